"""A claim is a rule that one seed meets or misses."""

import inspect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from bnclib.errors import InputError, suggest
from bnclib.evidence.groups import Arms, Trials, groups, variant
from bnclib.evidence.trials import tally
from bnclib.experiments.columns import needs_an_order
from bnclib.experiments.tasks import is_cyclic
from bnclib.runs.alike import distinct, varying
from bnclib.runs.events import is_sound
from bnclib.runs.store import Run

Rule = Callable[..., Any]
COUNT = ["k", "n", "verdict", "interval", "settled", "seeds"]


def defaults(rule: Rule | None) -> dict[str, Any]:
    """A rule's thresholds, which are its parameters that have defaults."""
    parameters = inspect.signature(rule).parameters.values() if rule else ()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def among(thresholds: dict[str, Any], known: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in thresholds.items() if name in known}


def _in_words(rule: Rule, thresholds: dict[str, Any]) -> str:
    """The first paragraph of its docstring, with each `{threshold}` filled in."""
    docstring = inspect.getdoc(getattr(rule, "func", rule)) or ""
    words = " ".join(docstring.split("\n\n")[0].split())
    for name, default in defaults(rule).items():
        value = thresholds.get(name, default)
        if f"{{{name}}}" in words:
            words = words.replace(f"{{{name}}}", str(value))
        elif name in thresholds:
            words += f" ({name} = {value})"
    return words


def _shown(run: Run, rows: pd.DataFrame | None) -> Any:
    """What a rule is given. Without a cyclic order, measures that need one are gone."""
    if is_cyclic(run.settings):
        return run if rows is None else rows
    if rows is not None:
        return _orderless(rows)
    bare = replace(run)
    for part in ("table", "curves", "last", "final"):
        setattr(bare, part, _orderless(getattr(run, part)))
    return bare


def _orderless(measures: Any) -> Any:
    """A table or a dict, without the measures that read the classes' order."""
    kept = {name: measures[name] for name in measures if not needs_an_order(str(name))}
    return type(measures)(kept)


def _read(runs: Any) -> tuple[list[Run], dict[int, pd.DataFrame]]:
    """The runs that may be judged and, if they came as a table, the rows of each."""
    rows = {}
    if isinstance(runs, pd.DataFrame):
        if "run" not in runs:
            raise InputError('this table has no "run" column. Judge the runs instead.')
        rows = dict(list(runs.groupby(runs["run"].map(id).to_numpy())))
        runs = runs["run"]
    runs = list(runs) if isinstance(runs, Iterable) else [runs]
    if not all(isinstance(run, Run) for run in runs):
        raise InputError("a claim judges runs, as load_runs gives, or their table.")
    return distinct(run for run in runs if "inexact" not in run.record), rows


@dataclass(frozen=True)
class Claim:
    """A sentence, and the rule by which one seed meets or misses it.

    `rule(run)` returns true or false, or None for a run that it does not fit. Tables
    show its docstring. Its parameters with defaults are its thresholds, which the
    docstring may name as `{name}`.

    `planned` says that the rule was fixed before its runs were seen.

    `arms` gives the rule several runs of one seed that are otherwise alike. With
    `[{"lr": 0.1}, {"lr": 0.01}]` it takes those two. With `"lr"` it takes the whole
    sweep by rising value, and None in place of a failed or degenerate run.

    `second` is another rule for the same claim, chosen afterwards, which is counted
    beside the first. `source` says where somebody else makes the claim.
    """

    text: str
    rule: Rule
    planned: bool = False
    _: KW_ONLY
    arms: Arms = ({},)
    second: Rule | None = None
    source: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.text, str) and callable(self.rule)):
            raise InputError("a claim is a sentence and a function: Claim(text, rule).")
        if not isinstance(self.planned, bool):
            raise InputError(f"planned is True or False, not {self.planned!r}.")
        is_listed = self.arms and all(isinstance(arm, Mapping) for arm in self.arms)
        if not (isinstance(self.arms, str) or is_listed):
            example = '"lr", or [{"lr": 0.1}, {"lr": 0.01}]'
            raise InputError(f"arms is a setting or a list of dicts: {example}.")

    @property
    def thresholds(self) -> dict[str, Any]:
        """Those that `judge` takes, with their defaults."""
        return defaults(tally) | defaults(self.second) | defaults(self.rule)

    def judge(
        self, runs: Iterable[Run] | pd.DataFrame, **thresholds: Any
    ) -> pd.DataFrame:
        """A row for each group of runs that differ only in their seed.

        It has the settings that tell the groups apart, the columns of `tally`, and
        each seed's outcome in `seeds`. A failed or degenerate run counts, and misses.

        Given a table with a `run` column, such as `Runs.measure` makes, the rule takes
        one run's rows of it. `thresholds` replace the rule's own, or those of `tally`.
        """
        for name in thresholds:
            if name not in self.thresholds:
                hint = suggest(name, self.thresholds)
                raise InputError(f'"{self.text}" has no threshold "{name}". {hint}')
        judged, rows = _read(runs)
        found = groups(judged, self.arms)
        settings = [values for values, _ in found]
        about = describe(self, thresholds)
        results = [*COUNT, *(["second"] if self.second else []), "variant", *about]
        columns = {  # a class's argument may have the name of a result
            name: f"{name}_setting" if name in results else name
            for name in ["architecture", "K", *sorted(varying(settings))]
        }
        lines = []
        for values, trials in found:
            line: dict[str, Any] = {columns[name]: values.get(name) for name in columns}
            line |= self._count(self.rule, trials, rows, thresholds)
            if self.second:
                fitting = {seed: trials[seed] for seed in line["seeds"]}
                line["second"] = self._count(self.second, fitting, rows, thresholds)
            lines.append(line | {"variant": variant(values, settings)} | about)
        return pd.DataFrame(lines, columns=[*columns.values(), *results])

    def _count(
        self,
        rule: Rule,
        trials: Trials,
        rows: dict[int, pd.DataFrame],
        thresholds: dict[str, Any],
    ) -> dict[str, Any]:
        rule = partial(rule, **among(thresholds, defaults(rule)))
        met = {seed: self._outcome(rule, trials[seed], rows) for seed in sorted(trials)}
        seeds = {seed: outcome for seed, outcome in met.items() if outcome is not None}
        return tally(seeds, **among(thresholds, defaults(tally))) | {"seeds": seeds}

    def _outcome(
        self, rule: Rule, runs: list[Run], rows: dict[int, pd.DataFrame]
    ) -> bool | None:
        sound = [is_sound(run) for run in runs]
        if not (sound[0] if isinstance(self.arms, str) else all(sound)):
            return False
        given = [
            _shown(run, rows.get(id(run))) if is_whole else None
            for run, is_whole in zip(runs, sound, strict=True)
        ]
        on = "the table's rows of " if rows else ""
        where = f'the rule of "{self.text}", on {on}{runs[0].folder},'
        try:
            outcome = rule(*given)
        except Exception as error:
            if not all(sound):  # it needed the part of a sweep that broke down
                return False
            has_order = all(is_cyclic(run.settings) for run in runs)
            wanted = getattr(error, "name", None) or str(error).strip("'")
            if not has_order and needs_an_order(wanted):
                return None
            raise InputError(f"{where} raised {error!r:.200}.") from error
        if getattr(outcome, "shape", None) in [(), (1,)]:  # NumPy, PyTorch or pandas
            outcome = outcome.item()
        if outcome is not None and not isinstance(outcome, bool):
            kind = type(outcome).__name__
            raise InputError(f"{where} returned a {kind}, not True, False or None.")
        return outcome


def describe(claim: Claim, thresholds: dict[str, Any]) -> dict[str, Any]:
    """What each row of its verdicts says of the claim itself."""
    about = {
        "claim": claim.text,
        "rule": _in_words(claim.rule, thresholds),
        "planned": claim.planned,
    }
    if claim.source:
        about["source"] = claim.source
    if claim.second:
        about["second_rule"] = _in_words(claim.second, thresholds)
    return about
