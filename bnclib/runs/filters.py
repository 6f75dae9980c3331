"""Choosing runs by their settings. A value may be text; a misspelt one is refused."""

import contextlib
import math
from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from bnclib.errors import InputError, suggest
from bnclib.experiments import parameters
from bnclib.experiments.protocols import MODELS, PROTOCOLS
from bnclib.experiments.settings import READERS
from bnclib.experiments.tasks import TASKS
from bnclib.experiments.values import frozen, items_of
from bnclib.runs.alike import require_known, settings_of
from bnclib.runs.store import Run

OUR_WORDS = {"architecture": list(MODELS), "task": list(TASKS)}  # users add to these


def protocols(wanted: Any) -> list[str]:
    names = [str(name).lower() for name in items_of(wanted) or [wanted]]
    unknown = [name for name in names if name not in PROTOCOLS]
    if wanted and unknown:
        hint = suggest(unknown[0], PROTOCOLS)
        raise InputError(f'there is no protocol "{unknown[0]}". {hint}')
    return names if wanted else list(PROTOCOLS)


def _meant(key: str, word: Any, present: set[Any]) -> list[Any]:
    """The values that a word stands for, given those that the runs have."""
    if isinstance(word, float) and word not in present:  # as np.arange rounds it
        floats = [value for value in present if isinstance(value, Real)]
        return [value for value in floats if math.isclose(value, word)]
    if not isinstance(word, str) or word in present:
        return [frozen(word)]
    same = [value for value in present if str(value).lower() == word.strip().lower()]
    with contextlib.suppress(ValueError):
        same += [value for value in present if value == float(word)]
    if same:
        return same
    if key in READERS and key not in OUR_WORDS:
        return [parameters.check({key: word}, READERS)[key]]
    known = OUR_WORDS.get(key, []) + [each for each in present if isinstance(each, str)]
    near = get_close_matches(word, known, n=1)
    if near and word.lower() not in known:
        raise InputError(f'no run has the {key} "{word}". Did you mean "{near[0]}"?')
    return []


def _allowed(key: str, wanted: Any, present: set[Any]) -> list[Any]:
    items = items_of(wanted)
    if items is None or (isinstance(wanted, str) and wanted in present):
        items = [wanted]
    if items and key == "protocol":
        return protocols(items)
    has_lists = any(isinstance(value, tuple) for value in present)
    if has_lists and items and all(map(np.isscalar, items)):  # that is one value
        items = [list(map(float, items)) if key == "betas" else items]
    return [value for item in items for value in _meant(key, item, present)]


def choose(runs: list[Run], filters: Mapping[str, Any]) -> list[Run]:
    """The runs with these settings: one value each, or any of a list. None is all."""
    rows, allowed = settings_of(runs), {}
    require_known(filters, rows)
    for key, wanted in filters.items():
        if wanted is not None:
            present = {row[key] for row in rows if key in row}
            allowed[key] = _allowed(key, wanted, present)

    def fits(row: dict[str, Any]) -> bool:
        return all(key in row and row[key] in allowed[key] for key in allowed)

    return [run for run, row in zip(runs, rows, strict=True) if fits(row)]
