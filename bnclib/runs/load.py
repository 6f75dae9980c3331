"""Runs as Python objects and as tables: what `load_runs` returns."""

import hashlib
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnclib.errors import InputError, suggest
from bnclib.experiments.columns import EVENTS, FIT, GEOMETRY, LABELS, MATRICES
from bnclib.experiments.protocols import ARCHITECTURES, MODELS, NAMES, PROTOCOLS
from bnclib.experiments.settings import KEYS, changes
from bnclib.files import data_folder
from bnclib.runs import alike, events
from bnclib.runs.filters import choose, protocols
from bnclib.runs.folders import studies
from bnclib.runs.store import Run
from bnclib.runs.validate import validate

CURVES = ["epoch", *FIT, *(f"{m}_{name}" for m in MATRICES for name in GEOMETRY)]
DISTANCES = [f"{matrix}_simplex_distance" for matrix in MATRICES]
Row = dict[str, Any]


def _labels(runs: list[Run]) -> list[Row]:
    rows = alike.settings_of(runs)
    for run, row, variant in zip(runs, rows, alike.variants(runs), strict=True):
        row["kind"] = "formal" if run.settings.formal else "exploratory"
        row |= {"variant": variant, "state": run.state}
        row |= {state: run.state == state for state in ("failed", "degenerate")}
        row["tuned"] = run.settings.tuned_on
    return rows


def _ending(run: Run, labels: Row) -> Row:
    if run.state == "failed":  # its last row is not of the last epoch
        ends = dict.fromkeys([*run.last, *DISTANCES])
    else:
        ends = run.last | run.final
    ends["fit_epoch"] = events.reaches(run, "train_accuracy")
    ends["generalisation_epoch"] = events.reaches(run, "test_accuracy")
    if "classifier_best_cyclic_score" in run.curves:  # a rule may be shown none
        onsets = events.onsets(run)
        ends |= {f"{matrix}_onset": onsets[matrix] for matrix in MATRICES}
    ends["delay"] = events.delay(run)
    if run.settings.rank:
        ends["halfway_epoch"] = events.halfway(run)
        ends["start_accuracy"] = run.record.get("start", {}).get("test_accuracy")
    ends = {name: math.nan if value is None else value for name, value in ends.items()}
    return labels | ends | labels | {"sound": events.is_sound(run), "run": run}


def _order(run: Run) -> tuple[Any, ...]:
    """Formal runs first, the models in the paper's order, and sweeps rising."""

    def rising(name: str, value: Any) -> tuple[Any, ...]:
        is_text = not isinstance(value, int | float)
        return name, value is not None, is_text, str(value) if is_text else value

    s = run.settings
    model = [*ARCHITECTURES, s.architecture].index(s.architecture)
    rest = [rising(name, value) for name, value in s.named.items()]
    return not s.formal, list(PROTOCOLS).index(s.protocol), model, rest


def _word(name: str, value: Any) -> str:
    """A setting in a label. Two long values still get two labels."""
    if value is None:
        return f"default {name}"
    text = str(value)
    if len(text) > 40:
        text = f"{text:.16}… ({hashlib.sha256(text.encode()).hexdigest()[:6]})"
    return f"{name}={text}"


def _model(row: Row) -> str:
    """The model in a label. A user's class may have the name of one of ours."""
    name: str = row["architecture"]
    if row["source_sha256"] and name in (*MODELS, *NAMES.values()):
        return f"your {name}"
    return NAMES.get(name, name)


class _Seeds(tuple[int, ...]):
    """The seed of each row. Pandas would copy a plain tuple at every operation."""

    def __deepcopy__(self, _: object) -> "_Seeds":
        return self


def with_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """Its columns inherit `attrs`, so a tally can see when one repeats a seed."""
    table.attrs["seeds"] = _Seeds(table.get("seed", ()))
    return table


class Runs:
    """Finished runs, each once. Index them, loop over them, or join two by adding."""

    def __init__(self, runs: Iterable[Run] | Run = ()) -> None:
        runs = [runs] if isinstance(runs, Run) else list(runs)
        if not all(isinstance(run, Run) for run in runs):
            raise InputError("expected runs, as load_runs gives, and not their table.")
        self._runs = alike.distinct(runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Runs(self._runs[index])
        if not self._runs:
            remedy = "Loosen the filters, or train them."
            raise InputError(f"there are no such runs. {remedy}")
        return self._runs[index]

    def __add__(self, other: "Runs") -> "Runs":
        return Runs([*self, *other])

    def __repr__(self) -> str:
        parts = []
        for key in ("protocol", "architecture", "K", "seed"):
            values = dict.fromkeys(getattr(run.settings, key) for run in self)
            parts.append(f"{key} {list(values)}")
        return f"<{len(self)} runs: {'; '.join(parts)}>"

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each run and recorded epoch: its settings, and what it recorded."""
        if not self:
            return pd.DataFrame(columns=KEYS + LABELS + CURVES)
        # A run that failed before its first record still counts, with one empty row.
        empty = {"epoch": np.zeros(1)}
        curves = [run.curves if len(run.curves["epoch"]) else empty for run in self]
        labels = pd.DataFrame(_labels(self._runs))
        repeated = labels.index.repeat([len(each["epoch"]) for each in curves])
        numbers = {
            name: np.concatenate([c.get(name, c["epoch"] * np.nan) for c in curves])
            for name in dict.fromkeys(name for run in self for name in run.curves)
            if name not in labels
        }
        table = labels.loc[repeated].reset_index(drop=True)
        return with_seeds(table.join(pd.DataFrame(numbers).astype({"epoch": int})))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each run: its settings, its final measures and its events."""
        if not self:
            ends = [*CURVES, *DISTANCES, *EVENTS, "delay", "sound", "run"]
            return pd.DataFrame(columns=KEYS + LABELS + ends)
        return with_seeds(pd.DataFrame(map(_ending, self, _labels(self._runs))))

    def measure(
        self, function: Callable[..., Any], network: type | str | None = None
    ) -> pd.DataFrame:
        """Like `table`, with a row for each kept epoch and what `function` says of it.

        It gets the network, and `train` or `test` if it has such arguments: each is
        `(pairs, labels)`. It returns a number, or a dict of them. `network` is your
        class.
        """
        from bnclib.networks.measures import of_kept_weights

        rows = []
        for run, labels in zip(self, _labels(self._runs), strict=True):
            if run.state == "failed":  # it still counts among the seeds
                rows.append(labels | {"epoch": run.record["epoch"], "run": run})
                continue
            kind = network if run.settings.source_sha256 else None
            for epoch in run.kept_epochs or [run.settings.epochs]:
                loaded = run.network(kind, epoch)
                found = of_kept_weights(function, loaded, run.settings, repr(run))
                rows.append(labels | {"epoch": epoch, **found, "run": run})
        return with_seeds(pd.DataFrame(rows))

    def where(self, **filters: Any) -> "Runs":
        """Those with these settings, as in `load_runs`."""
        return Runs(choose(self._runs, filters))

    def _rows(self, *names: str) -> list[Row]:
        """Each run's settings, which must include these."""
        rows = alike.settings_of(self._runs)
        alike.require_known(names, rows)
        return rows

    def apart(self, *along: str) -> dict[str, "Runs"]:
        """Groups that differ only in their seed and `along` these settings."""
        rows, skipped = self._rows(*along), set(along)
        if not skipped & {"architecture", "protocol"}:
            changed = {name for run in self for name in changes(run.settings)}
            skipped |= {"embedding_dim", "hidden_dim"} - changed  # usual widths
        names = dict.fromkeys(["architecture", "K", *alike.varying(rows)])
        groups = defaultdict(list)
        for run, row in zip(self, rows, strict=True):
            words = {name: _word(name, row[name]) for name in names if name in row}
            words["architecture"] = _model(row)
            words["K"] = f"K = {row['K']}"
            label = ", ".join(words[name] for name in words if name not in skipped)
            groups[label].append(run)
        return {label: Runs(runs) for label, runs in groups.items()}

    def by(self, key: str, names: Mapping[Any, str] | None = None) -> dict[str, "Runs"]:
        """Groups that differ only in their seed, one for each value of `key`.

        `names` labels and orders those values. Any other setting that varies splits a
        group, and joins its label.
        """
        if key == "seed":
            raise InputError('runs cannot be grouped by "seed". Use where(seed=…).')
        names, rows = dict(names or {}), self._rows(key)
        others = [name for name in alike.varying(rows) if name != key]
        order = list(dict.fromkeys([*names, *(row.get(key) for row in rows)]))
        pairs = zip(self, rows, strict=True)
        groups = defaultdict(list)
        for run, row in sorted(pairs, key=lambda pair: order.index(pair[1].get(key))):
            first = names.get(row[key], row[key]) if key in row else row["architecture"]
            rest = [_word(name, row[name]) for name in others if name in row]
            groups[", ".join([str(first), *rest])].append(run)
        return {label: Runs(runs) for label, runs in groups.items()}


def finished_runs(root: Path, **filters: Any) -> tuple[Runs, list[str]]:
    """The chosen runs that have finished, and words for each of the others."""
    report = validate(root, protocols(filters.get("protocol")), filters)
    report.require_sound()
    runs = alike.distinct(report.runs)
    stopped = [
        f"{run.folder.relative_to(root)} stopped at epoch {run.record['epoch']}"
        for run in runs
        if not run.finished
    ]
    return Runs(sorted((run for run in runs if run.finished), key=_order)), stopped


def load_runs(
    data: str | os.PathLike[str] | None = None,
    *,
    study: str | None = None,
    **filters: Any,
) -> Runs:
    """The finished runs of a runs folder, by default the bundled one, once validated.

    Any setting filters them, by one value or a list: `protocol="fig2", seed=[1, 2]`.
    `study` names a folder under `variations`, such as `"plant"`.
    """
    root = data_folder(data)
    if study is not None:
        known = [path.name for path in studies(root)]
        if study not in known:
            hint = suggest(study, known) if known else "Train it first."
            raise InputError(f'there is no study "{study}". {hint}')
        root = root / "variations" / study
    runs, stopped = finished_runs(root, **filters)
    if stopped:
        which = "; ".join(stopped[:5])
        message = f"{len(stopped)} unfinished run(s) are left out: {which}."
        warnings.warn(message, stacklevel=2)
    return runs
