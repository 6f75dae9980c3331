"""Which runs are counted together: groups of alike runs, with one trial a seed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bnclib.errors import InputError
from bnclib.experiments.settings import KEYS
from bnclib.experiments.values import frozen
from bnclib.runs import alike
from bnclib.runs.store import Run

Arms = Sequence[Mapping[str, Any]] | str
Trials = dict[int, list[Run]]  # for each seed, the runs that a rule takes
Values = dict[str, Any]  # settings by their names


def _key(values: Values) -> frozenset[Any]:
    if values["plant"] == "none":  # it may or may not name the frequency that it lacks
        values = values | {"plant_frequency": None}
    return frozenset(values.items())


def _moved(row: Values, changes: Mapping[str, Any]) -> frozenset[Any]:
    """The key with these changes. The embedding's rate goes with `lr` if it did."""
    following = {
        name: changes[leader]
        for name, leader in alike.FOLLOWS.items()
        if leader in changes and row[name] == row[leader]
    }
    return _key(row | following | dict(changes))


def _stored(name: str, value: Any, rows: list[Values]) -> Any:
    """An arm's value as the runs have it. One that none has would count no seed."""
    present = {row[name] for row in rows if name in row}
    if frozen(value) not in present:
        there = ", ".join(sorted(map(repr, present)))
        fault = f"no run has {name} = {value!r}, for this arm"
        raise alike.UnknownSetting(f"{fault}. The runs have {there:.200}.")
    return frozen(value)


def _without_brought(rows: list[Values], along: set[str]) -> list[Values]:
    """A model brings its widths and a task its table, so those split no such arms."""
    arguments = {name for row in rows for name in row}.difference(KEYS)
    brings = {
        "architecture": ["embedding_dim", "hidden_dim", "source_sha256", *arguments],
        "task": ["task_table", "task_order"],
    }
    for leader in brings.keys() & along:
        values = {row[leader] for row in rows}
        for name in set(brings[leader]) - along:
            if len({(row[leader], row.get(name)) for row in rows}) == len(values):
                rows = [row | {name: None} for row in rows]
    return rows


def groups(runs: Sequence[Run], arms: Arms) -> list[tuple[Values, Trials]]:
    """Each group's settings and trials. A seed that lacks an arm is no trial."""
    along = {arms} if isinstance(arms, str) else set().union(*arms)
    rows = alike.settings_of(runs)
    alike.require_known(along, rows)
    rows = _without_brought(rows, along)
    stored: dict[frozenset[Any], Run] = {}
    for row, run in zip(rows, runs, strict=True):
        if stored.setdefault(_key(row), run) is not run:
            raise InputError(f"{run.folder} repeats a seed of these runs. Keep one.")
    if not rows:
        return []
    if isinstance(arms, str):
        return _sweeps(rows, runs, arms)

    arms = [{name: _stored(name, arm[name], rows) for name in arm} for arm in arms]
    found: dict[frozenset[Any], Trials] = defaultdict(dict)
    for row in rows:
        wanted = [_moved(row, arm) for arm in arms]
        if wanted[0] == _key(row) and all(key in stored for key in wanted):
            group = _key(row | {"seed": None})
            found[group][row["seed"]] = [stored[key] for key in wanted]
    return [(dict(group), trials) for group, trials in found.items()]


def _sweeps(
    rows: list[Values], runs: Sequence[Run], along: str
) -> list[tuple[Values, Trials]]:
    """A trial is a seed's runs by rising value, if it has the lowest and highest."""
    swept: dict[frozenset[Any], dict[int, dict[Any, Run]]] = defaultdict(dict)
    for row, run in zip(rows, runs, strict=True):
        if row.get(along) is not None:
            group = _moved(row, {"seed": None, along: None})
            swept[group].setdefault(row["seed"], {})[row[along]] = run
    found = []
    for group, seeds in swept.items():
        values = set().union(*seeds.values())
        trials = {
            seed: [sweep[value] for value in sorted(sweep)]
            for seed, sweep in seeds.items()
            if len(sweep) > 1 and min(values) in sweep and max(values) in sweep
        }
        found.append((dict(group), trials))
    return found


def variant(row: Values, rows: list[Values]) -> str:
    """Words for what sets a group apart from the others of its architecture and K."""
    peers = [
        each
        for each in rows
        if each["architecture"] == row["architecture"] and each["K"] == row["K"]
    ]
    names = sorted(alike.varying(peers))
    return ", ".join(f"{name}={row.get(name)!s:.40}" for name in names)
