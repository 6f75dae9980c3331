"""One of the paper's figures, from a runs folder or plain tables to its files and its entry in plot_status.json."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from matplotlib.figure import Figure

from bnclib.errors import InputError
from bnclib.figures import curves, rings, style
from bnclib.files import write_atomically, write_csv
from bnclib.grid import path_of
from bnclib.runs.store import LOCK
from bnclib.runs.tables import PANEL, FigureData

STATUS = "plot_status.json"
MOST_PANELS = 150


def _gaps(data: FigureData) -> dict[str, int]:
    states = [run.state for run in data.runs]
    return {"missing": len(data.missing), "failed": states.count("failed"), "degenerate": states.count("degenerate")}


def _footnotes(data: FigureData) -> Iterator[str]:
    if data.table.filter(like="_std").notna().any(axis=None):
        yield "Lines are means over seeds, and bands one sample deviation."
    if data.figure in ("fig_s1", "fig_s2"):
        yield "The dotted line is at 2."
    counts = _gaps(data)
    if data.is_a_study:
        del counts["missing"]
    if gaps := [f"{n} {word}" for word, n in counts.items() if n]:
        yield f"Runs: {', '.join(gaps)}."


@style.styled
def draw(data: FigureData) -> Figure:
    if (count := len(data.table.drop_duplicates(PANEL))) > MOST_PANELS:
        raise InputError(f"{data.figure} would have {count} panels, and the limit is {MOST_PANELS}. Plot fewer runs.")
    if data.figure == "fig1":
        figure = rings.rings(data.table)
    elif data.figure == "fig_s1":
        figure = curves.by_strength(data.table)
    else:
        figure = curves.by_modulus(data.figure, data.table)
    if footnote := " ".join(_footnotes(data)):
        figure.supxlabel(footnote, fontsize=9)
    return figure


def _read_status(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def export(data: FigureData, stem: Path, command: str) -> dict[str, Any]:
    """Write a figure's files and its status. A blocked one has no files, so older ones of ours are removed.

    `command` is the one that trains its missing runs.
    """
    table, status = style.with_suffix(stem, "csv"), stem.parent / STATUS
    files = []
    if data.state != "blocked":
        files = [*style.save(draw(data), stem), table]
        write_csv(table, data.table)
    entry = {
        "status": data.state,
        "kinds": sorted(set(data.table.get("kind", []))),
        "runs": len(data.runs),
        **_gaps(data),
        "missing_runs": [path_of(run) for run in data.missing],
        "notes": data.notes,
        "files": [path.name for path in files],
    }
    if data.state == "blocked":
        entry["reason"] = " ".join(["There is nothing to draw.", *data.notes])
    if data.missing:
        entry["command"] = command
    stem.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stem.parent / LOCK):  # notebooks run side by side
        known = _read_status(status)
        for path in (style.with_suffix(stem, kind) for kind in (*style.FORMATS, "csv") if not files):
            if path.name in known.get(data.figure, {}).get("files", []):
                path.unlink(missing_ok=True)
        write_atomically(status, (json.dumps(known | {data.figure: entry}, indent=1, sort_keys=True) + "\n").encode())
    return entry
