"""The arguments of a user's class: which it has, and their typed values."""

import contextlib
import inspect
import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

from bnclib.errors import InputError, suggest
from bnclib.experiments import values
from bnclib.experiments.columns import is_reserved
from bnclib.experiments.settings import KEYS

WIDTHS = ["embedding_dim", "hidden_dim"]
ADAMW = ["lr", "weight_decay", "embedding_lr", "embedding_weight_decay", "betas", "eps"]
REQUIRED = inspect.Parameter.empty


def of_init(kind: type) -> dict[str, Any]:
    """Each argument after K, with its default. `**options` go to the parent class."""
    found: dict[str, Any] = {}
    for owner in kind.__mro__:
        if "__init__" not in vars(owner):
            continue
        listed = list(inspect.signature(vars(owner)["__init__"]).parameters.values())
        for each in listed[2:]:
            is_named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            if is_named and (owner is kind or each.default is not REQUIRED):
                found.setdefault(each.name, each.default)
        if not any(each.kind == each.VAR_KEYWORD for each in listed):
            break
    return found


def of_optimizer(kind: type) -> dict[str, Any]:
    """Which of `lr` and `weight_decay` its `optimizer` takes, with their defaults."""
    method = getattr(kind, "optimizer", None)
    listed = inspect.signature(method).parameters if inspect.isroutine(method) else {}
    return {name: listed[name].default for name in ADAMW[:2] if name in listed}


def unused(kind: type) -> list[str]:
    """The settings that it decides itself. A rate with a default is an argument."""
    if not hasattr(kind, "optimizer"):
        return WIDTHS
    rates = of_optimizer(kind)
    return WIDTHS + [key for key in ADAMW if rates.get(key) is not REQUIRED]


def _is_a_whole_path(word: str) -> bool:
    return word.startswith("/") and "/" in word[1:]


def _is_plain(value: Any, text: str) -> bool:
    """A word must stand in the class's `text` and be no path, or it may be private."""
    if isinstance(value, list | tuple):
        return all(_is_plain(item, text) for item in value)
    if type(value) is str:
        return value in text and not _is_a_whole_path(value)
    return value is None or (type(value) in (bool, int, float) and math.isfinite(value))


def _is_free(name: str, kind: type) -> bool:
    is_taken = name in KEYS or is_reserved(name)
    return not is_taken or name in (*unused(kind), "rank", "eps")


def defaults(kind: type, text: str) -> dict[str, Any]:
    """Those that a record can hold, and that hide no setting or column.

    A parent's are left out, since the class may hand it other values.
    """
    own = inspect.signature(kind).parameters
    known = {name: value for name, value in of_init(kind).items() if name in own}
    return {
        name: values.frozen(value)
        for name, value in (known | of_optimizer(kind)).items()
        if _is_plain(value, text) and _is_free(name, kind)
    }


def _number(given: Any, default: Any) -> float:
    if not isinstance(default, float):
        with contextlib.suppress(ValueError):
            return int(str(given))
    x = values.number(-1e300, 1e300)(given)
    return int(x) if isinstance(default, int) and x.is_integer() else x


def _value(default: Any, given: Any) -> Any:
    """Text is read as the default's type, or else as a number, flag or word."""
    word = str(given).strip()
    if given is None or word in ("", "~", "null"):
        return None
    if not isinstance(given, str | Real):
        raise ValueError("a number, a flag or a word, which the record can hold")
    if _is_a_whole_path(word):
        raise ValueError("a path from this folder, since runs and figures show it")
    if isinstance(default, str):
        return word
    says_a_flag = word.lower() in ("true", "false") and not isinstance(default, Real)
    if isinstance(default, bool) or says_a_flag:
        return values.flag(given)
    with contextlib.suppress(ValueError):
        return _number(given, default)
    if isinstance(default, Real) or not isinstance(given, str):
        raise ValueError("a finite number")
    return None if word == "None" else word


def _reader(default: Any) -> values.Reader:
    """A list is swept. Where the default is a list itself, a list of lists is."""
    if not isinstance(default, list | tuple):
        return values.sweepable(partial(_value, default))

    def read(given: Any) -> tuple[Any, ...]:
        items, example = values.items_of(given), next(iter(default), None)
        return tuple(_value(example, x) for x in ([given] if items is None else items))

    return values.sweepable(read, depth=1)


def typed(kind: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of those `given` that the class has. A null leaves the default."""
    known, found = of_init(kind) | of_optimizer(kind), {}
    for name, value in given.items():
        if name not in known:  # it is another class's
            continue
        if not _is_free(name, kind):
            fault = f'the argument "{name}" has the name of a setting or a column'
            raise InputError(f"{fault}. Rename it in the class.")
        if value is None and known[name] not in (None, REQUIRED):
            remedy = "For its default, leave it out; to pass None, write [None]."
            raise InputError(f'the argument "{name}" is None. {remedy}')
        try:
            found[name] = _reader(known[name])(value)
        except ValueError as allowed:
            fault = f'the argument "{name}" must be {allowed}, not {value!s:.60}.'
            raise InputError(fault) from None
    return {name: value for name, value in found.items() if value is not None}


def refuse_unknown(kinds: list[type], given: Mapping[str, Any]) -> None:
    if given and not kinds:
        raise InputError('"arguments" are those of your class. Name it in "network".')
    known = [name for kind in kinds for name in of_init(kind) | of_optimizer(kind)]
    if unknown := [name for name in given if name not in known]:
        names = " or ".join(kind.__name__ for kind in kinds)
        hint = suggest(unknown[0], known) if known else "Name it in __init__, after K."
        raise InputError(f'{names} has no argument "{unknown[0]}". {hint}')
