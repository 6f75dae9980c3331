"""Reading logs, which are plain tables of metrics: one file, or a folder of them."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bnclib.errors import InputError
from bnclib.experiments.columns import CONTROL, FEATURES, MATRICES, TOKENS
from bnclib.experiments.protocols import NAMES, PROTOCOLS
from bnclib.files import from_text, walk
from bnclib.outputs import is_ours
from bnclib.runs.alike import variants
from bnclib.runs.figure_data import COUNTS, CURVES, POINT, measures
from bnclib.runs.store import RECORD, TABLE, DamagedRun, read_run
from bnclib.tables import Cells, read_cells

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
WORDS = ["architecture", "variant", "matrix"]
METRICS = {name for figure in CURVES for name in measures(figure)}
MEANS = {f"{name}_{statistic}" for name in METRICS for statistic in ("mean", "std")}
NUMBERS = {*METRICS, *MEANS, *COUNTS, *POINT} - {"matrix"}
NUMBERS |= {"K", "epoch", "n", "lambda_reg", "fourier_power"}

# What the authors' released tables call our columns.
FIGURE_2 = {
    f"{matrix}_{theirs}": f"{matrix}_best_cyclic_score{ours}"
    for matrix in MATRICES
    for theirs, ours in {"score": "", "mean": "_mean", "sample_sd": "_std"}.items()
}
ALIGNMENTS = {
    "matched": TOKENS,
    "shuffled": CONTROL[TOKENS],
    "centered_matched": FEATURES,
    "centered_shuffled": CONTROL[FEATURES],
}
AUTHORS = FIGURE_2 | {"k": "K", "n_seeds": "seeds", "valid_seed_count": "seeds"}
AUTHORS |= {
    f"{theirs}_{statistic}": f"{ours}_{statistic}"
    for theirs, ours in ALIGNMENTS.items()
    for statistic in ("mean", "std")
}


def _word(cell: str) -> str:
    """Text that looks the same is the same, whatever its spaces and unseen marks."""
    seen = re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", from_text(cell))
    return " ".join(unicodedata.normalize("NFC", seen).split())


def spelt(heading: str) -> str:
    return _word(heading).lower().replace(" ", "_")


def _headed(path: Path) -> tuple[list[str], Cells]:
    """A table's headings, and the cells below them."""
    if re.search(r"\.(nd)?jsonl?(\.gz)?$", path.name.lower()):
        raise InputError(f"{path}: JSON is not read. Save its rows as CSV.")
    cells = read_cells(path)
    first = [list(map(spelt, row)) for row in cells.rows[:10]]
    headers = [row for row in first if "architecture" in row or "epoch" in row]
    top = first.index(headers[0]) if headers else 0
    # Tables that were joined end to end repeat their header.
    below = zip(cells.lines[top:], cells.rows[top:], strict=True)
    kept = {line: row for line, row in below if row != cells.rows[top]}
    if not kept:
        raise InputError(f"{path}: has column names, but no rows.")
    return first[top], replace(cells, lines=list(kept), rows=list(kept.values()))


def _fill_in(table: pd.DataFrame, headings: list[str], path: Path) -> None:
    """Add what the authors' tables leave out, and what a run's record knows."""
    if "architecture" not in table and FIGURE_2.keys() & headings:
        named = NAMES.keys() & re.split("[^a-z]+", path.name.lower())
        architecture = named.pop() if len(named) == 1 else "mlp"
        table["architecture"] = architecture
        table.attrs["note"] = (
            f"{path.name} has no architecture column, "
            f"and was read as the {NAMES[architecture]}'s."
        )
    if "K" not in table and {"lambda_reg", "valid_seed_count"} <= set(headings):
        table["K"] = 97
        table.attrs["note"] = (
            f"{path.name} has no K column, and was read as K = 97, "
            "as in the authors' Figure S1."
        )
    with suppress(DamagedRun):
        if path.name.startswith(TABLE) and (run := read_run(path.parent)):
            table["variant"] = variants([run])[0]


def _table(headings: list[str], cells: Cells, more: Sequence[str]) -> pd.DataFrame:
    asked = {spelt(name): name for name in more if name not in WORDS}
    # Where a table has a column under our name, the authors' name is some other column.
    ours = {old: new for old, new in AUTHORS.items() if new not in headings}
    names = [(ours | asked).get(heading, heading) for heading in headings]
    numeric = NUMBERS.union(asked.values())
    places = [place for place, name in enumerate(names) if name in numeric]
    table = pd.DataFrame(
        cells.numbers(0, places) if places else None,
        index=cells.lines,
        columns=[names[place] for place in places],
    )
    for place, name in enumerate(names):
        if names.count(name) > 1 and (name in numeric or name in WORDS):
            raise InputError(f'{cells.path}: has two columns named "{name}". Keep one.')
        if name and name not in (*table, *WORDS):
            with suppress(InputError):
                table[name] = cells.numbers(0, [place])
        if name and name not in table:
            table[name] = [_word(row[place]) for row in cells.rows]
    if "architecture" in table:
        lower = table["architecture"].str.lower()
        table["architecture"] = lower.where(lower.isin(NAMES), table["architecture"])
    _fill_in(table, headings, cells.path)
    return table


def read_table(path: Path, more: Sequence[str] = ()) -> pd.DataFrame:
    """A log under our column names, indexed by its lines.

    The figures' columns must hold numbers, and so must `more`, which keep their
    spelling. Any other column holds numbers if it can, and else text.
    """
    return _table(*_headed(path), more)


def read_tables(
    source: Path, more: Sequence[str] = (), beside_runs: bool = False
) -> tuple[dict[Path, pd.DataFrame], dict[Path, str]]:
    """One log or those in a folder; and why each other table there was left out.

    With `beside_runs` it is a runs folder, whose runs' own tables are not logs.
    """
    if source.is_file():
        return {source: read_table(source, more)}, {}
    tables, left_out = {}, {}
    for path in walk(source):
        if path.name.startswith(".") or not path.name.lower().endswith(SUFFIXES):
            continue
        is_a_runs = path.name.startswith(TABLE) and path.with_name(RECORD).exists()
        if beside_runs and is_a_runs:
            if path.relative_to(source).parts[0] not in (*PROTOCOLS, "variations"):
                left_out[path] = "belongs to another runs folder"
            continue
        if (beside_runs or path.name.endswith("_drawn.csv")) and is_ours(path):
            left_out[path] = "is an earlier output"
            continue
        headings: list[str] = []
        try:
            headings, cells = _headed(path)
            tables[path] = _table(headings, cells, more)
        except InputError as error:
            names = {AUTHORS.get(heading, heading) for heading in headings}
            if names & {*METRICS, *MEANS, *map(spelt, more[:1])} and not beside_runs:
                raise  # it is a log, and a figure without it would mislead
            left_out[path] = str(error).removeprefix(f"{path}: ").removesuffix(".")
    return tables, left_out
