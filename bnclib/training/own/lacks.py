"""Where a copy that was rebuilt from a checkpoint differs from its original.

Equal weights after one step prove little, since a counter may act much later. So all
that the two can reach is compared: attributes, containers, closures, and the user's
classes and globals. What cannot be looked into counts as different.
"""

import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from numbers import Number
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from bnclib.networks.fingerprint import globals_read, is_users_function, members

BOOKKEEPING = ("torch._", "torch.utils.hooks")  # torch.compile's caches; hooks' numbers


def _of_a_function(function: FunctionType) -> dict[Any, Any]:
    if function.__globals__.get("__name__", "").startswith(BOOKKEEPING):
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    parts: dict[Any, Any] = {0: function.__defaults__}
    parts |= {name: c.cell_contents for name, c in cells if "empty" not in repr(c)}
    if is_users_function(function):
        parts |= globals_read(function) | vars(function)
    return parts


def _parts(thing: Any) -> dict[Any, Any]:
    """What a thing holds, by name or by number."""
    if type(thing).__module__.startswith(BOOKKEEPING):
        return {"_modules": getattr(thing, "_modules", None)}
    match thing:
        case Mapping() if all(isinstance(key, str) for key in thing):
            return dict(thing)
        case Mapping():
            return dict(enumerate(thing.values()))
        case list() | tuple() | deque():
            return dict(enumerate(thing))
        case MethodType():
            return {0: thing.__self__, 1: thing.__func__}
        case FunctionType():
            return _of_a_function(thing)
        case property():
            return {0: thing.fget}
        case staticmethod() | classmethod():
            return {0: thing.__func__}
        case type():
            return members(thing) | {0: thing.__bases__}
        case ModuleType():
            return members(thing)
        case weakref.ref():
            return {}
        case nn.Module() | torch.optim.Optimizer() | LRScheduler():
            return vars(thing) | {0: type(thing)}
    if hasattr(thing, "__wrapped__"):
        return {0: thing.__wrapped__}
    try:
        return dict(enumerate(thing.__reduce_ex__(4)[1:3]))  # what pickle would keep
    except Exception:
        return {0: id(thing)}


def _are_equal(ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, Tensor):
        return np.array_equal(ours, theirs) or str(ours) == str(theirs) == "nan"
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    rounding = 1e-3 if ours.is_cuda else 0  # a GPU adds in another order each time
    pair = ours.to_dense().cpu(), theirs.to_dense().cpu()
    return torch.allclose(*pair, rounding, rounding, equal_nan=True)


def differences(
    original: Any, copy: Any, name: str, seen: dict[int, Any]
) -> Iterator[str]:
    """The names of the attributes and variables that differ."""
    if original is copy or id(original) in seen:
        return
    if type(original).__name__ != type(copy).__name__:
        yield name
    elif isinstance(original, Tensor | np.ndarray | Number | str | bytes):
        if not _are_equal(original, copy):
            yield name
    else:
        seen[id(original)] = original
        ours, theirs = _parts(original), _parts(copy)
        # Loading an optimiser may add options to the copy, so those do not count.
        numbers = [key for key in theirs if isinstance(key, int)]
        for key in dict.fromkeys([*ours, *numbers]):
            is_private = str(key).startswith("_")
            inner = key if isinstance(key, str) and not is_private else name
            if key in ours and key in theirs:
                yield from differences(ours[key], theirs[key], inner, seen)
            elif not str(key).startswith(("_opt_called", "__")):
                yield inner
