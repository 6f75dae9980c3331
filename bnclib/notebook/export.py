"""One of the paper's figures, from its data to its files and its status."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from matplotlib import pyplot
from matplotlib.figure import Figure

from bnclib import outputs, plot
from bnclib.errors import InputError
from bnclib.experiments.grid import path_of
from bnclib.experiments.protocols import ARCHITECTURES
from bnclib.files import write_atomically, write_csv
from bnclib.outputs import PICTURES, STATUS, drawn_table, with_suffix
from bnclib.runs.figure_data import PANEL, FigureData
from bnclib.runs.store import LOCK

MOST_PANELS = 150
ABSOLUTE_PATH = re.compile(r"'(/|\w:\\)[^']*'|(?<=\s)/\S+")  # in a shell command
Draw = Callable[[pd.DataFrame], Figure]  # the `draw` of the figure's notebook


def save(figure: Figure, stem: Path, footnote: str = "") -> list[Path]:
    """Write a figure's pictures and the numbers that are drawn in it."""
    numbers = plot.drawn(figure)
    unused = [name for name in ("x_label", "y_label") if not numbers[name].any()]
    if footnote:
        figure.supxlabel(f"{figure.get_supxlabel()}\n{footnote}".strip())
    files = [*plot.save(figure, stem), drawn_table(stem)]
    write_csv(files[-1], numbers.drop(columns=unused))
    return files


def _figure(data: FigureData, draw: Draw) -> Figure:
    """Call `draw`, with formal runs first and architectures in the paper's order."""
    rows = data.rows
    if (count := len(rows.drop_duplicates(PANEL))) > MOST_PANELS:
        raise InputError(
            f"{data.figure} would have {count} panels, and the limit is {MOST_PANELS}. "
            "Plot fewer runs."
        )
    places = {name: place for place, name in enumerate(ARCHITECTURES)}
    is_informal, place = rows["kind"] != "formal", rows["architecture"].map(places)
    order = rows.assign(kind=is_informal, architecture=place)
    order = order.sort_values(["kind", "variant", "architecture"])
    figure = draw(rows.loc[order.index])
    if not isinstance(figure, Figure):
        raise InputError(f"{data.figure}: its draw function must return the figure.")
    pyplot.close(figure)  # or a notebook would show it twice
    return figure


def read_status(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def check_output(stem: Path) -> None:
    outputs.check_figure(stem, "csv")
    outputs.check(drawn_table(stem))
    outputs.check(stem.parent / STATUS)


def export(
    data: FigureData, draw: Draw, stem: Path, command: str, name: str = ""
) -> dict[str, Any]:
    """Write a figure's files, and its status under `name`, which is also returned.

    `command` trains its missing runs. A blocked figure has no files: those of an
    earlier drawing stay, and its status lists them as stale.
    """
    check_output(stem)
    states = [run.state for run in data.runs]
    gaps = {"missing": 0 if data.is_a_study else len(data.missing)}
    gaps |= {state: states.count(state) for state in ("failed", "degenerate")}
    entry: dict[str, Any] = gaps | {
        "status": data.state,
        "kinds": sorted(set(data.rows.get("kind", []))),
        "runs": len(data.runs),
        "missing": len(data.missing),
        "missing_runs": [path_of(run) for run in data.missing],
        "notes": data.notes,
        "files": [],
    }
    if data.missing:  # the status file is published with the figure
        entry["command"] = ABSOLUTE_PATH.sub("PATH", command)
    table = with_suffix(stem, "csv")
    if data.state == "blocked":
        entry["reason"] = " ".join(["There is nothing to draw.", *data.notes])
        files = [with_suffix(stem, kind) for kind in PICTURES]
        files += [table, drawn_table(stem)]
        if stale := [path.name for path in files if outputs.is_ours(path)]:
            entry["stale"] = stale
    else:
        lacks = ", ".join(f"{count} {word}" for word, count in gaps.items() if count)
        with plot.style():
            files = save(_figure(data, draw), stem, lacks and f"Runs: {lacks}.")
        write_csv(table, data.table)
        entry["files"] = [path.name for path in (*files, table)]
    stem.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stem.parent / LOCK):  # notebooks run side by side
        known = read_status(stem.parent / STATUS) | {name or data.figure: entry}
        text = json.dumps(known, indent=1, sort_keys=True) + "\n"
        write_atomically(stem.parent / STATUS, text.encode())
    return entry
