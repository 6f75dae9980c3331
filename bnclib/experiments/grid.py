"""From parameters to the runs that they ask for, and the folder of each."""

import hashlib
import math
import re
import sys
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from bnclib.errors import InputError, suggest
from bnclib.experiments.paper import book_grid
from bnclib.experiments.parameters import SETTINGS
from bnclib.experiments.possible import refuse_if_impossible
from bnclib.experiments.protocols import PROTOCOLS
from bnclib.experiments.settings import MAX_K, Settings, settings
from bnclib.experiments.task_table import read_task_table
from bnclib.experiments.tasks import TASKS

MAX_RUNS = 10_000
AXES = {"architectures": "architecture", "moduli": "K", "seeds": "seed"}
AXES["lambdas"] = "lambda_reg"
# Settings that only some protocols have. Exploratory runs of the others pass over
# them, so that one set of changes serves every notebook.
OF_SOME = ["lambdas", "controls", "dense_epochs", "rank", "min_lr", "gate_epochs"]
OF_SOME += ["participation_weight", "ramp_epochs"]
Grid = dict[str, Settings]  # by the run's path inside a runs folder


def _label(value: Any) -> str:
    if isinstance(value, tuple):
        return "-".join(map(_label, value))
    word = str(value).lower().removesuffix(".0")
    return re.sub(r"[^\w.+-]", "_", word, flags=re.ASCII)


def segment(key: str, value: Any) -> str:
    """The folder for one value of a setting, such as lr_0.001."""
    if key in ("task_table", "task_order"):
        value = hashlib.sha256(repr(value).encode()).hexdigest()[:8]
    return f"{key}_{_label(value)}"


def path_of(run: Settings, swept: Iterable[str] = ()) -> str:
    model = run.architecture
    if run.source_sha256:
        model += f"-{run.source_sha256[:8]}"
    parts = [run.protocol, model, f"K{run.K}", f"seed_{run.seed}"]
    if run.lambda_reg is not None:
        parts.append(segment("lambda", run.lambda_reg))
    return "/".join(parts + [segment(key, run.named[key]) for key in swept])


def without(values: Mapping[str, Any], keys: list[str], why: str) -> dict[str, Any]:
    """The parameters but these, with a note on any of them that were given."""
    if given := [key for key in keys if key in values]:
        print(f"{why}, so it ignores: {', '.join(given)}.", file=sys.stderr)
    return {key: value for key, value in values.items() if key not in keys}


def _usable(values: Mapping[str, Any]) -> Mapping[str, Any]:
    name = values["protocol"]
    moves_a_plant = "release_epoch" in values or values.get("plant_in") == "embedding"
    if moves_a_plant and "plant" not in values:
        raise InputError('"plant_in" and "release_epoch" need a "plant", such as ring.')
    if values.get("formal", True):
        return values
    used = set(PROTOCOLS[name].values)
    if name == "fig_s1":
        used.add("lambdas")
    if "nuclear_weight" in values:  # at a constant rate AdamW jumps across its kink
        used.add("min_lr")
    unused = [key for key in OF_SOME if key not in used]
    return without(values, unused, f"{name} has no use for these")


def _task(name: str, folder: Path) -> dict[str, Any]:
    """The settings of a task. A file's table is one of them, so a run needs no path."""
    if name.lower() in TASKS:
        return {"task": name.lower()}
    for path in (Path(name).expanduser(), folder / name):
        if path.is_file():
            table, order = read_task_table(path, MAX_K)
            name = path.name if path.suffix else f"{path.name}.table"
            return {"task": name, "task_table": table, "task_order": order}
    fault = f'"task" is {name}, which is neither a task nor a file'
    raise InputError(f"{fault}. {suggest(name, TASKS)}")


def _refuse_if_too_many(count: int) -> None:
    if count > MAX_RUNS:
        fault = f"these parameters ask for {count:,} runs"
        raise InputError(f"{fault}, and the limit is {MAX_RUNS:,}. Split the sweep.")


def expand(values: Mapping[str, Any], folder: Path, **own: Any) -> Grid:
    """Every run that clean parameters without nulls ask for.

    A task's file is looked for here, and then in `folder`. `own` has the settings
    that describe a user's class.
    """
    values = _usable(values)
    protocol, arguments = PROTOCOLS[values["protocol"]], values.get("arguments", {})
    given = {key: values[key] for key in SETTINGS if key in values} | arguments
    swept = [key for key in given if isinstance(given[key], list)]
    options = {key: given[key] if key in swept else [given[key]] for key in given}
    tasks = {name: _task(name, folder) for name in options.get("task", [])}
    sizes = {len(task["task_table"]) for task in tasks.values() if "task_table" in task}
    axes: list[Any] = [
        values.get("architectures", protocol.architectures),
        values.get("moduli", sorted(sizes) or protocol.moduli),
        values.get("seeds", protocol.seeds),
        values.get("lambdas", protocol.lambdas),
        *options.values(),
    ]
    _refuse_if_too_many(math.prod(map(len, axes)))

    grid, kept = {}, sorted(values.get("keep_weights", []))
    for architecture, K, seed, strength, *chosen in product(*axes):
        change = dict(zip(options, chosen, strict=True))
        change |= tasks.get(change.get("task"), {})
        if "moduli" not in values and len(change.get("task_table", range(K))) != K:
            continue  # each table of a sweep sets its own K
        picked = {(name, change.pop(name)) for name in arguments}
        change["arguments"] = picked - own.get("defaults", {}).items()
        change |= {"formal": values.get("formal", True), "lambda_reg": strength, **own}
        epochs = change.get("epochs", protocol.values["epochs"])
        change["keep_weights"] = [epoch for epoch in kept if epoch <= epochs]
        run = settings(values["protocol"], architecture, K, seed, **change)
        refuse_if_impossible(run)
        path = path_of(run, swept)
        if path in grid:
            raise InputError(f"two swept values would share the folder {path}.")
        grid[path] = run

    last = max(run.epochs for run in grid.values())
    if kept and kept[-1] > last:
        fault = f'"keep_weights" has epoch {kept[-1]:,}, but the runs end at {last:,}'
        raise InputError(f"{fault}. Lower it, or raise epochs.")
    return grid


def expand_book(values: Mapping[str, Any]) -> Grid:
    """The book's own runs, narrowed to the given protocol, models, K or seeds."""
    runs = book_grid()
    for key, wanted in values.items():
        if key not in (*AXES, "protocol", "device", "plain"):
            fault = f'--all trains the paper\'s settings, so "{key}" cannot be set'
            raise InputError(f"{fault}. Use --config to change it.")
        if wanted and key == "protocol":
            runs = [run for run in runs if run.protocol == wanted]
        if wanted and key in AXES:
            runs = [run for run in runs if getattr(run, AXES[key]) in wanted]
    if not runs:
        raise InputError("none of the book's runs has these settings. Use --config.")
    return {path_of(run): run for run in runs}
