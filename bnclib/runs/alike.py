"""Which runs are the same, and which are alike. Every count and curve goes by this.

Two runs are **the same** if their settings are, whatever folders hold them. They are
**alike** if only their seeds differ. A user's class can change without its hash, so in
both cases the shapes of its weights must agree too.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from bnclib.errors import InputError, suggest
from bnclib.experiments.settings import KEYS, Settings, variant
from bnclib.runs.store import Run

FOLLOWS = {"embedding_lr": "lr", "embedding_weight_decay": "weight_decay"}


class UnknownSetting(InputError):
    """None of the runs has this setting, or this value of it."""


def _agree(one: Run, other: Run) -> bool:
    return all(
        np.array_equal(one.curves[name], other.curves[name], equal_nan=True)
        for name in one.curves.keys() & other.curves
    )


def distinct(runs: Iterable[Run]) -> list[Run]:
    """Each run once. Two copies with different numbers are an error."""
    found: dict[Any, Run] = {}
    for run in runs:
        first = found.setdefault((run.settings, run.shapes), run)
        if first is run or not run.finished:
            continue
        if not first.counts:
            found[run.settings, run.shapes] = run
        elif run.counts and not _agree(first, run):
            raise InputError(
                f"{first.folder} and {run.folder} are the same run, seed "
                f"{run.settings.seed}, with different numbers. Leave one of them out."
            )
    return list(found.values())


def _named(runs: list[Settings]) -> list[dict[str, Any]]:
    """What a record does not say of its class, the class's other runs fill in.

    A default that no record could hold is None, which sets it apart from any value.
    """
    known: dict[Any, dict[str, Any]] = defaultdict(dict)
    for run in runs:
        of_its_class = known[run.architecture, run.source_sha256]
        for name in [*run.unused, *dict(run.arguments)]:
            of_its_class.setdefault(name, None)
        of_its_class.update(run.defaults)
    return [
        run.named
        | known[run.architecture, run.source_sha256]
        | dict(run.defaults + run.arguments)
        for run in runs
    ]


def settings_of(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's settings by name; and `shapes`, if those alone set runs apart."""
    rows = _named([run.settings for run in runs])
    shapes = defaultdict(set)
    for run in runs:
        if run.shapes:
            shapes[replace(run.settings, seed=0)].add(run.shapes)
    if ambiguous := [kind for kind in shapes if len(shapes[kind]) > 1]:
        for row, run in zip(rows, runs, strict=True):
            is_ambiguous = replace(run.settings, seed=0) in ambiguous
            row["shapes"] = run.shapes if is_ambiguous else None
    return rows


def require_known(names: Iterable[str], rows: list[dict[str, Any]]) -> None:
    """Refuse a name that is no setting of these runs, if there are any."""
    known = dict.fromkeys(name for row in (KEYS, *rows) for name in row)
    for name in names:
        if name not in known and (rows or get_close_matches(name, KEYS)):
            raise UnknownSetting(
                f'no run has a setting "{name}". {suggest(name, known)}'
            )


def varying(rows: list[dict[str, Any]]) -> list[str]:
    """The settings that take several values, but for the seed and mere followers."""

    def column(*names: str) -> list[Any]:
        return [tuple(map(row.get, names)) for row in rows]

    def only_follows(name: str) -> bool:
        if name == "source_sha256":  # it matters if one class has two versions
            versions = set(column("architecture", name))
            return len(versions) == len(set(column("architecture")))
        return name in FOLLOWS and column(name) == column(FOLLOWS[name])

    names = dict.fromkeys(name for row in rows for name in row if name != "seed")
    values = {name: {row[name] for row in rows if name in row} for name in names}
    return [name for name in names if len(values[name]) > 1 and not only_follows(name)]


def variants(runs: Sequence[Run]) -> list[str]:
    """Words for each run: how it departs from the paper, and what is swept."""
    rows = settings_of(runs)
    models = [(row["protocol"], row["architecture"], row["formal"]) for row in rows]
    groups = defaultdict(list)
    for model, row in zip(models, rows, strict=True):
        groups[model].append(row)
    swept = {key: set(varying(groups[key])) - {"K", "lambda_reg"} for key in groups}
    return [
        variant(run.settings, {name: row.get(name) for name in swept[model]})
        for run, row, model in zip(runs, rows, models, strict=True)
    ]
