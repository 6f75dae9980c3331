"""Several logs as one table, with a row for each run and epoch, as runs have."""

import re
from pathlib import Path

import pandas as pd
from pandas.api.typing import SeriesGroupBy

from bnclib.errors import InputError
from bnclib.experiments.columns import is_reserved
from bnclib.experiments.settings import KEYS
from bnclib.measuring.readers.logs import NUMBERS, WORDS

RUN = ["file", "architecture", "K", "seed"]
# A setting by one of these names may follow a schedule.
RATES = re.compile(r"(\b|_)(lr|learning_rate|wd|weight_decay|batch_size)(\b|_)")
# These say where and when a run was made.
NOT_SETTINGS = re.compile(
    r"(\b|_)(seed|timestamp|date|host|hostname|device)(\b|_)"
    r"|^(line|step|node|pid|user|command)$"
)
# These may be a setting, or else each run's own name or result.
DOUBTFUL = re.compile(
    r"(\b|_)(id|job|run|time|runtime|best|final|path|dir|file)(\b|_)"
    r"|_(loss|acc|accuracy|score|epoch|mean)$"
)
FOLDERS = r"(?<![\w.])(~|\w:)?[/\\]\S*[/\\]"  # of a whole path, which are private


def stacked(tables: dict[Path, pd.DataFrame]) -> pd.DataFrame:
    """These logs' rows, each with its `file` and `line`. Nothing vouches for them."""
    parts = [
        table.dropna(axis=1, how="all").assign(file=str(path), line=table.index)
        for path, table in tables.items()
    ]
    names = [name for table in tables.values() for name in table]
    names = list(dict.fromkeys([*names, *RUN, "line", "epoch", "step", "variant"]))
    rows = pd.concat(parts, ignore_index=True).reindex(columns=names)
    variant = rows["variant"].where(rows["variant"].notna(), "")
    rows = rows.rename(columns={"kind": "logged_kind"})  # ours replaces the log's own
    return rows.assign(kind="unverified", variant=variant)


def _looks_like_a_setting(runs: SeriesGroupBy, name: str) -> bool:
    """Whether a column with one value to a run is not the run's own name or result."""
    each = runs.first().dropna().reset_index()
    is_shared = each.duplicated(["architecture", "K", name], keep=False)
    if DOUBTFUL.search(name):
        return is_shared.all()
    if name == "name" or runs.size().max() == 1:
        return is_shared.any()
    return runs.count().max() > 1


def setting_in(rows: pd.DataFrame, name: str) -> pd.Series | None:
    """Each row's value of a setting, or None if this column is no setting."""
    # A comparison has a "source" of its own, but in a log it is the user's word.
    is_known = name in (*KEYS, "source", "logged_kind") or RATES.search(name)
    is_measure = name in NUMBERS or name in WORDS
    is_measure |= is_reserved(name) and rows[name].dtype == float
    if not is_known and (is_measure or NOT_SETTINGS.search(name)):
        return None
    runs = rows.groupby(RUN, dropna=False)[name]
    if runs.nunique().max() <= 1:
        is_setting = is_known or _looks_like_a_setting(runs, name)
        return runs.transform("first") if is_setting else None
    if not is_known:
        return None
    # Two values at one moment are two runs of a sweep. Otherwise it is a schedule,
    # which is known by its peak.
    moments = rows.groupby([*RUN, "epoch", "step"], dropna=False)[name]
    if moments.nunique().max() > 1 or rows[name].dtype != float:
        return rows[name]
    return runs.transform("max")


def _words(values: pd.Series) -> pd.Series:
    """Values as text without their folders, and numbered if two then look alike."""
    whole = values.astype(str).str.removesuffix(".0")
    words = whole.str.replace(FOLDERS, "", regex=True)
    if words.nunique() < whole.nunique():
        words += [f" ({number + 1})" for number in whole.factorize()[0]]
    return words


def _variants(rows: pd.DataFrame, skipped: list[str]) -> pd.Series:
    """Each row's variant, with the settings that differ among its model's runs."""
    variant = rows["variant"].astype(str)
    models = rows.groupby(["variant", "architecture", "K"], dropna=False).ngroup()
    for name in rows.columns.difference(skipped, sort=False):
        values = setting_in(rows, name)
        if values is None:
            continue
        words = _words(values)
        # A run without the setting differs from one with it. Means have no settings.
        of_runs = words.where(values.notna(), "").where(rows["seed"].notna())
        differs = of_runs.groupby(models).transform("nunique") > 1
        variant += (f", {name}=" + words).where(differs & values.notna(), "")
    return variant.str.removeprefix(", ")


def _require_one_schedule(rows: pd.DataFrame, keys: list[str]) -> None:
    """Schedules with the same peak may be two experiments, or adapt to each seed."""
    moments = [key for key in (*keys, "step") if key != "seed"]
    rates = list(filter(RATES.search, rows.select_dtypes(float)))
    at_once = rows.groupby(moments, dropna=False)[rates]
    differ = (at_once.max() > 1.01 * at_once.min()).any()
    if differ.any():
        raise InputError(
            f'these logs follow different schedules of "{differ.idxmax()}". Tell them '
            'apart by a column "variant"; or to average them, delete that column.'
        )


def joined(rows: pd.DataFrame, keys: list[str], measures: list[str]) -> pd.DataFrame:
    """One of the `stacked` rows for each value of `keys`, which include the variant.

    Some loggers spread an epoch over several rows, each with other columns filled in.
    """
    rows = rows.assign(variant=_variants(rows, [*keys, *measures, *RUN]))
    for name in rows.columns.intersection(measures):
        filled = rows.dropna(subset=name)
        twice = filled[filled.duplicated(keys, keep=False)].sort_values(keys)
        if len(twice):
            first, second = twice.iloc[0], twice.iloc[1]
            remedy = 'Drop one, or give it another seed or "variant".'
            if twice["step"].head(2).nunique() > 1:
                remedy = "Keep one step of each epoch, or use --column."
            raise InputError(
                f"{first['file']}, line {first['line']} and {second['file']}, "
                f"line {second['line']} are the same run and epoch. {remedy}"
            )
    _require_one_schedule(rows.drop(columns=measures, errors="ignore"), keys)
    return rows.groupby(keys, dropna=False, sort=False).first().reset_index()
