"""The `bnc` command: its arguments and its exit status."""

import argparse
import atexit
import gc
import importlib
import io
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from bnclib import __version__
from bnclib.disk.files import PAPER_DATA
from bnclib.disk.outputs import named, typed
from bnclib.errors import BncError, InputError

FIGURES = ["fig1", "fig2", "fig_s1", "fig_s2", "fig_s3", "fig_s4"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


class _Several(argparse.Action):
    """A repeatable option. Unlike with "append", the first value replaces the default."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: object, option: object = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [value] if earlier is self.default else [*earlier, value])


def _at_least(low: float, kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {low:g}, not {text}")
        return kind(text)

    return number


def _minutes(text: str) -> int:
    """A time as Slurm reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Seconds are rounded up."""
    if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", text.strip()):
        raise argparse.ArgumentTypeError(f"must be M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, not {text}")
    parts = [int(part) for part in re.split("[-:]", text)]
    units = (86400, 3600, 60, 1) if "-" in text else (3600, 60, 1) if len(parts) == 3 else (60, 1)
    return math.ceil(sum(part * unit for part, unit in zip(parts, units, strict=False)) / 60)


def _seeds(text: str) -> list[int] | str:
    try:
        return text if text == "all" else [int(seed) for seed in text.strip("[]").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be all, or whole numbers such as 1,2,3, not {text}") from None


def parsers() -> dict[str, argparse.ArgumentParser]:
    """The program's parser, and each command's."""
    top = _Parser(prog="bnc", description="Reproduce 'Beyond Neural Collapse', and measure your own networks.")
    top.add_argument("--version", action="version", version=f"bnclib {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, data: bool = False, json: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if data:
            what = "a runs folder (default: bundled)"
            sub.add_argument("--data", type=typed, default=PAPER_DATA, metavar="DIR", help=what)
        if json:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    add = command("book", "execute the notebooks that need it, and build the site", data=True).add_argument
    add("--output", type=typed, metavar="DIR", help="where the site goes (default: book/_build/html)")
    add("--source", type=typed, metavar="DIR", help="use the notebooks and parameters that bnc init wrote there")
    add("--fresh", action="store_true", help="execute every notebook, whether or not anything has changed")
    add("--repository", metavar="URL", help="the code's web address, for links to the source and the install line")

    train = command("train", "train the runs that a runs folder lacks")
    add = train.add_mutually_exclusive_group(required=True).add_argument
    add("--config", type=typed, metavar="FILE", help="a parameter file, or the name of a bundled one, such as fig2")
    add("--all", action="store_true", help="every run of the paper's protocols in the book, the most needed first")
    add = train.add_argument
    add("--output", type=typed, default=Path("runs"), metavar="DIR", help="the runs folder (default: runs)")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="change a parameter; repeatable")
    add("--jobs", type=_at_least(1, int), metavar="N", help="runs, or batches on a GPU, at once (default: all cores)")
    add("--plain", action="store_true", help="train by the plain step, even where the fast one could")
    add("--extend", action="store_true", help="go on with stored runs that ended at fewer epochs")
    add("--dry-run", action="store_true", help="list the runs to do, with a time estimate measured here")
    add("--max-minutes", type=_at_least(0, float), metavar="M", help="stop at a checkpoint after this long")
    add("--slurm", action="store_true", help="submit the runs to Slurm as job arrays")
    add("--partition", help="the Slurm partition")
    add("--time", type=_at_least(1, _minutes), help="a Slurm job's limit, as sbatch reads it (default: 240 minutes)")
    add("--gpus", type=int, choices=[0, 1], help="GPUs for each Slurm job (default: 1 if device is cuda)")
    options = "any option of sbatch without its dashes, such as account=lab mem-per-cpu=2G; repeatable"
    add("--sbatch", action="extend", nargs="*", metavar="KEY=VALUE", help=options)

    command("status", "count the complete, running, failed and missing runs of each figure", data=True, json=True)

    add = command("validate", "check the runs' settings, tables and hashes", data=True, json=True).add_argument
    add("--figure", choices=[*FIGURES, "all"], default="all", help="check only this figure's runs")

    add = command("aggregate", "write a figure's means and deviations over seeds as a CSV table").add_argument
    add("--figure", choices=FIGURES, required=True)
    source = "a runs folder, a metrics table or a folder of tables; repeatable (default: bundled)"
    add("--runs-root", "--data", action=_Several, type=typed, default=[PAPER_DATA], metavar="DIR", help=source)
    seeds = "only these seeds of the runs (default: all of yours; for a bundled figure, the paper's)"
    add("--seeds", type=_seeds, metavar="1,2|all", help=seeds)
    add("--output", required=True, metavar="FILE", help="a file, a folder for it, or - for standard output")

    plot = command("plot", "draw figures as PNG, PDF and SVG, with their data as CSV")
    add = plot.add_argument
    add("--data", action=_Several, type=typed, default=[PAPER_DATA], metavar="DIR", help=source)
    what = plot.add_mutually_exclusive_group(required=True).add_argument
    what("--figure", choices=[*FIGURES, "all"], help="one of the paper's figures")
    what(
        "--column",
        action="append",
        metavar="NAME",
        help="any recorded column, with a curve for each variant; repeatable",
    )
    where = "with --column, only the runs with these settings, such as K=97 architecture=mlp,lstm"
    add("--where", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=where)
    add("--seeds", type=_seeds, metavar="1,2|all", help=seeds)
    add("--source", type=typed, metavar="DIR", help="draw as the edited notebooks there do")
    add("--output", metavar="STEM|DIR", help="a stem for one figure, a folder for all (default: figures)")

    command("audit", "give a computed verdict on each claim", data=True, json=True)

    add = command("import", "merge runs that were made elsewhere into a runs folder").add_argument
    add("runs", type=typed, metavar="RUNS", help="the runs folder to take them from")
    add("--into", type=typed, required=True, metavar="DIR")
    add("--compact", action="store_true", help="gzip the tables, and take only the files that the book bundles")

    add = command("measure", "test whether a matrix is a ring, a simplex or another shape", json=True).add_argument
    add("file", type=typed, nargs="?", metavar="FILE", help="CSV, .npy, .safetensors, a checkpoint or a model's folder")
    add("--key", metavar="NAME", help="which tensor, if the file holds several")
    add("--rows", metavar="LIST", help="the classes' rows, in order and counted from 0, such as 0:97 or 7,3,12")
    add("--columns", metavar="LIST", help="the same, where the classes are columns")
    add("--modulus", type=_at_least(2, int), metavar="K", help="the number of classes; it settles which axis they are")
    add("--plot", type=partial(named, default="measured"), metavar="STEM", help="also draw STEM.png, .pdf and .svg")
    add("--features", type=typed, metavar="FILE", help="examples × width, for NC1 to NC4; FILE is then the classifier")
    add("--labels", type=typed, metavar="FILE", help="the class of each example")
    add("--bias", type=typed, metavar="FILE", help="the classifier's bias, for NC4 (default: the one in FILE)")
    add("--bias-key", metavar="NAME", help="which tensor is the bias; in FILE, unless --bias is given")
    add("--embedding", type=typed, metavar="FILE", help="an embedding to align with FILE, the classifier")
    add("--embedding-key", metavar="NAME", help="which tensor is the embedding; in FILE, unless --embedding is given")
    add("--embedding-rows", metavar="LIST", help="the embedding's rows for those classes, if it has other tokens too")
    for axis, holds in (("header", "row holds column names"), ("index", "column holds row names")):
        add(f"--{axis}", action=argparse.BooleanOptionalAction, help=f"whether a text file's first {holds}")

    add = command("init", "write editable copies of the notebooks, parameter files and manual").add_argument
    add("folder", type=typed, nargs="?", metavar="DIR", help="with --study, this folder by default")
    add("--study", metavar="NAME", help="also write a new study: a class, a parameter file and a notebook")
    return {"bnc": top, **commands.choices}


def _drop_unwritable_output() -> None:
    """Or Python would try again as it ends, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours. Sweeping what PyTorch and pandas import would cost it seconds
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # λ and × must not crash a terminal that lacks them
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    try:
        known = parsers()
        args, unknown = known["bnc"].parse_known_args(arguments)
        if unknown:
            hint = ". Options of sbatch go without dashes: --sbatch account=lab" if vars(args).get("slurm") else ""
            known[args.command].error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        module = {"import": "merge"}.get(args.command, args.command)
        status = importlib.import_module(f"bnclib.commands.{module}").run(args)
        sys.stdout.flush()  # a closed pipe or a full disk shows here
        return status
    except BncError as error:
        print(f"bnc: {error}", file=sys.stderr)
        return error.exit_status
    except MemoryError:
        print("bnc: out of memory. Give it less data, or more memory.", file=sys.stderr)
        return 1
    except OSError as error:
        _drop_unwritable_output()
        if isinstance(error, BrokenPipeError):
            return 1
        where = f"{error.filename2 or error.filename}: " if error.filename else ""
        print(f"bnc: {where}{error.strerror or error}.", file=sys.stderr)
        return (
            2 if isinstance(error, FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError) else 1
        )
    except KeyboardInterrupt:
        return 130
