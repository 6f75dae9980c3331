"""One column's rows from runs folders, logs and loaded runs, as one table."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnclib.errors import InputError, suggest
from bnclib.experiments.columns import IDENTITY
from bnclib.experiments.settings import KEYS
from bnclib.experiments.values import items_of
from bnclib.files import PAPER_DATA, data_folder
from bnclib.measuring.readers.log_rows import RATES, RUN, joined, setting_in, stacked
from bnclib.measuring.readers.logs import read_tables
from bnclib.outputs import is_ours
from bnclib.runs.alike import variants
from bnclib.runs.figure_data import COUNTS, PANEL
from bnclib.runs.folders import require_top, run_folders, studies
from bnclib.runs.load import Runs, load_runs
from bnclib.runs.store import RECORD, Run

CURVE = [*PANEL, "source", "protocol", "lambda_reg"]
Filters = dict[str, Any]


def located(source: str | os.PathLike[str] | None) -> Path:
    path = data_folder(source)
    if not path.exists():
        raise InputError(
            f"{path}: no such file or folder. Name a runs folder or a log."
        )
    return path


def has_runs(path: Path) -> bool:
    return path.is_dir() and any((each / RECORD).exists() for each in run_folders(path))


def short_name(path: Path, others: list[Path]) -> str:
    """As much of a path's end as tells it from the others. The rest is private."""
    if path == PAPER_DATA:
        return "bundled"
    parts = path.absolute().parts
    rivals = {other.absolute().parts for other in others} - {parts}
    rivals.add(("bundled",))
    length = 1
    while any(rival[-length:] == parts[-length:] for rival in rivals):
        length += 1
    return Path(*parts[-length:]).as_posix()


def _note(words: str) -> None:
    warnings.warn(words, stacklevel=5)


def _recording(runs: Runs, column: str, name: str) -> Runs:
    """Those of the runs that recorded a column."""
    found = Runs(run for run in runs if column in run.curves)
    if not runs:
        raise InputError(f"{name}: holds no such finished runs.")
    if not found:
        hint = suggest(column, [key for key in runs[0].curves if key not in IDENTITY])
        raise InputError(f'{name}: its runs have no column "{column}". {hint}')
    if lacking := len(runs) - len(found):
        _note(f'{name}: {lacking} run(s) did not record "{column}", and were left out.')
    return found


def _matching(values: pd.Series, wanted: Any) -> pd.Series:
    """Which of a log's cells have the wanted value, or one of them."""
    words = pd.Series(wanted).astype(str).str.lower()
    numbers = pd.to_numeric(words, errors="coerce").dropna()
    return values.astype(str).str.lower().isin(words) | values.isin(numbers)


def _note_unmatched(parts: list[Runs | pd.DataFrame], filters: Filters) -> None:
    """A mistyped value in a filter's list would only leave a curve out."""
    for key, wanted in filters.items():
        for value in items_of(wanted) or ():
            tables = [getattr(part, "summary", part) for part in parts]
            columns = [table[key] for table in tables if key in table]
            if columns and not any(_matching(each, value).any() for each in columns):
                _note(f"No run has {key} = {value}.")


def _logs(path: Path, column: str, filters: Filters) -> pd.DataFrame:
    """The chosen rows of a log or a folder of logs."""
    tables, _ = read_tables(path, [column, "step"])
    logs = {file: table for file, table in tables.items() if not is_ours(file)}
    usable = {file: table for file, table in logs.items() if column in table}
    if not usable:
        known = dict.fromkeys(name for table in logs.values() for name in table)
        hint = suggest(column, known) if known else "Name a runs folder or a log."
        raise InputError(f'{path}: has no runs, and no log of "{column}". {hint}')
    if lacking := sum("seed" in logs[file] for file in logs if file not in usable):
        _note(f'{path}: {lacking} log(s) have no column "{column}", and were left out.')
    for file, table in usable.items():
        needed = ["architecture", "K", "seed", "step" if "step" in table else "epoch"]
        if absent := ", ".join(name for name in needed if name not in table):
            raise InputError(f"{file}: to name its runs, add the columns {absent}.")
    rows = stacked(usable)
    for key, value in filters.items():
        if key not in rows:
            _note(
                f'{path}: has no column "{key}", so that filter does not apply to it.'
            )
            continue
        setting = setting_in(rows, key) if RATES.search(key) else None
        rows = rows[_matching(rows[key] if setting is None else setting, value)]
    # Steps are the axis if there are no epochs, or several values in one.
    measured = rows.dropna(subset=column)
    steps = measured.groupby(["file", *IDENTITY])["step"].nunique()
    if steps.empty or steps.max() > 1:
        rows = rows.assign(epoch=rows["step"], by_step=True)
    whole = rows.dropna(subset=[*IDENTITY, column])
    if whole.empty:
        raise InputError(f'{path}: has no such row with a value of "{column}".')
    if lacking := rows.groupby(RUN).ngroups - whole.groupby(RUN).ngroups:
        fault = f'{lacking} run(s) have no "{column}" at any epoch'
        _note(f"{path}: {fault}, and were left out.")
    keys = [key for key in (*CURVE, "seed", "epoch") if key in rows and key != "source"]
    rows = joined(rows.dropna(subset=IDENTITY), keys, [column]).dropna(subset=column)
    return rows.astype({"K": int}).assign(protocol=rows.get("protocol", ""))


def _read(path: Path, column: str, filters: Filters) -> Runs | pd.DataFrame:
    require_top(path)
    if not has_runs(path):
        return _logs(path, column, filters)
    for file, table in read_tables(path, [column], beside_runs=True)[0].items():
        if column in table:
            _note(
                f"{file}: is no run, and was left out. To draw it, name it as a source."
            )
    return _recording(load_runs(path, **filters), column, str(path))


def _bundled(others: list[Runs | pd.DataFrame], column: str, filters: Filters) -> Runs:
    """The book's runs of the paper, or failing those, of its studies.

    Beside other sources they are those of the same protocol and K.
    """
    if others:
        theirs = pd.concat(
            pd.DataFrame(getattr(each, "summary", each))[["protocol", "K"]]
            for each in others
        )
        same = {key: sorted(set(theirs[key]) - {""}) or None for key in theirs}
        filters = same | {key: filters[key] for key in filters if key in KEYS}
    runs: list[Run] = []
    refusal = None
    for folder in (PAPER_DATA, *studies(PAPER_DATA)):
        try:
            found = load_runs(folder, **filters)
        except InputError as error:  # perhaps only another study has that setting
            refusal = refusal or error
            continue
        if folder == PAPER_DATA and any(column in run.curves for run in found):
            return _recording(found, column, "bundled")
        runs += found
    if not runs:
        asked = " and ".join(
            f"{key} {value}" for key, value in filters.items() if value
        )
        raise refusal or InputError(
            f"no bundled run has {asked}. Train a baseline with architectures=mlp."
        )
    # The studies are many, so those that repeat the user's own runs come first.
    own = {
        replace(run.settings, seed=0)
        for each in others
        if isinstance(each, Runs)
        for run in each
    }
    twins = [run for run in runs if replace(run.settings, seed=0) in own]
    return _recording(Runs(twins or runs), column, "bundled")


def rows_of(column: str, sources: list[Runs | Path], filters: Filters) -> pd.DataFrame:
    """A row for each run and epoch, with its `source`, in the order of the sources."""
    paths = [source for source in sources if isinstance(source, Path)]
    parts: dict[str, Any] = {}
    for place, source in enumerate(sources, 1):
        if isinstance(source, Runs):
            name = f"runs {place}"
            parts[name] = _recording(source.where(**filters), column, name)
        elif source == PAPER_DATA:
            parts["bundled"] = None  # it depends on the others, and keeps its place
        else:
            parts[short_name(source, paths)] = _read(source, column, filters)
    if PAPER_DATA in paths:
        others = [part for part in parts.values() if part is not None]
        parts["bundled"] = _bundled(others, column, filters)
    _note_unmatched(list(parts.values()), filters)

    # A variant names the settings that vary among the runs of all the sources.
    runs = [run for part in parts.values() if isinstance(part, Runs) for run in part]
    words = iter(variants(runs))
    tables = []
    for name, part in parts.items():
        table = part
        if isinstance(part, Runs):
            lengths = [max(1, len(run.curves["epoch"])) for run in part]
            variant = np.repeat([next(words) for _ in part], lengths)
            table = part.table.assign(variant=variant)
        numbers = ["lambda_reg", "seed", "epoch", "by_step", *COUNTS, column]
        table = table.reindex(columns=[*PANEL, "protocol", *numbers])
        tables.append(table.astype(dict.fromkeys(numbers, float)).assign(source=name))
    return pd.concat(tables, ignore_index=True)
