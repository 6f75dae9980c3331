"""bnc plot"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import matplotlib

from bnclib import plot
from bnclib.book import cells
from bnclib.book.inputs import defaults_of, parameters_of
from bnclib.commands import compare
from bnclib.commands.figure_inputs import add_sources, load, sources_of, which_data
from bnclib.errors import InputError
from bnclib.experiments import parameters
from bnclib.experiments.grid import AXES
from bnclib.experiments.protocols import FIGURES, PROTOCOLS
from bnclib.files import PAPER_DATA
from bnclib.notebook.export import check_output, export
from bnclib.outputs import named, typed, with_suffix
from bnclib.runs.figure_data import FigureData


def options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_sources(parser)
    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("--figure", choices=[*FIGURES, "all"], help="one of the paper's figures")
    what(
        "--column",
        action="append",
        metavar="NAME",
        help="any recorded column, with a curve for each variant; repeatable",
    )
    add(
        "--where",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="with --column, only runs with these settings, such as K=97 seed=1,2",
    )
    add(
        "--source",
        type=typed,
        metavar="DIR",
        help="draw as the edited notebooks there do",
    )
    add(
        "--output",
        metavar="STEM|DIR",
        help="a stem for one figure, a folder for all (default: figures)",
    )


def _narrowed(notebook: Path, source: Path | None, figure: str) -> dict[str, Any]:
    """The runs that an edited notebook's parameters choose, as filters."""
    if source is None:
        return {}
    values = parameters.check(
        {key: value for key, value in defaults_of(notebook).items() if key in AXES}
    )
    values |= parameters_of(notebook, source, PAPER_DATA)
    paper = PROTOCOLS[FIGURES[figure]]
    return {
        AXES[key]: values[key]
        for key in AXES
        if values.get(key) not in (None, list(getattr(paper, key)))
    }


def _export(data: FigureData, notebook: Path, stem: Path, folder: str) -> None:
    command = f"bnc train --config {data.figure} --output {folder}"
    try:
        draw = cells.exported(notebook).get("draw")
        if draw is None:
            raise InputError(f'{notebook}: no cell with the tag "export" defines draw.')
        entry = export(data, draw, stem, command)
    except Exception as error:
        raise cells.fault_in(notebook, error) or error from None
    lines = [f"{data.figure} is {data.state}", *data.notes]
    if entry["files"]:
        lines[0] += f": {with_suffix(stem, 'png')}, .pdf, .svg and .csv"
    if stale := ", ".join(entry.get("stale", [])):
        lines.append(f"Stale, from earlier data, and left as they are: {stale}.")
    if data.missing and not data.is_a_study:
        lines.append(f"To train them: {command}")
    print(*lines, sep="\n  ")


def run(args: Namespace) -> int:
    matplotlib.use("agg")
    if args.column:
        return compare.run(args)
    if args.where:
        raise InputError("--where goes with --column.")
    if args.source and not (args.source / "notebooks").is_dir():
        raise InputError(f"{args.source}: has no notebooks. Make them with bnc init.")
    figures = list(FIGURES) if args.figure == "all" else [args.figure]
    output = args.output or "figures/"
    if args.figure == "all" and output != "-":
        output += "/"
    stems = [named(output, figure) for figure in figures]
    for stem in stems:
        check_output(stem)
    notebooks = {figure: cells.find(figure, args.source) for figure in figures}
    chosen = {name: _narrowed(notebooks[name], args.source, name) for name in figures}
    sources = sources_of(args)
    tables = [with_suffix(stem, "csv") for stem in stems]
    found = load(sources, figures, tables, args.seeds, chosen)
    print(which_data(sources, args.seeds))
    folder = "runs" if sources[0] == PAPER_DATA else shlex.quote(str(sources[0]))
    for data, stem in zip(found, stems, strict=True):
        with plot.style():  # a style that one notebook sets ends with its figure
            _export(data, notebooks[data.figure], stem, folder)
    return 0
