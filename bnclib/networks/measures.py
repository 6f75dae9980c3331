"""A user's own measures: those of their class, and those that they think of later."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from bnclib.errors import InputError
from bnclib.experiments import tasks
from bnclib.experiments.columns import is_reserved
from bnclib.experiments.settings import Settings


def with_pairs(function: Callable[..., Any], split: Sequence[Any], *first: Any) -> Any:
    """Call it with gradients on, and with `train` and `test` if it names them."""
    asked = inspect.signature(function).parameters
    parts = zip(("train", "test"), split, strict=True)
    with torch.enable_grad():
        return function(*first, **{name: part for name, part in parts if name in asked})


@contextmanager
def replacing_gradients(network: nn.Module) -> Iterator[None]:
    """The last step's gradients can be read, but `backward` does not add to them."""
    stale = [W for W in network.parameters() if W.grad is not None and W.requires_grad]

    def forget(_: torch.Tensor) -> None:
        while stale:
            stale.pop().grad = None

    with ExitStack() as hooks:
        for W in stale:
            hooks.enter_context(W.register_hook(forget))
        yield


def numbers(measured: Any, run: Settings) -> dict[str, float]:
    """Measures as floats, under names that no other column has."""
    if not isinstance(measured, Mapping):
        kind = type(measured).__name__
        raise TypeError(f"measures() must return a dict of numbers, not a {kind}")
    found = {}
    for name, value in measured.items():
        if not str(name).isidentifier() or is_reserved(name) or name in run.named:
            rule = "a measure needs a name like weight_norm, that no other column has"
            raise ValueError(f'{rule}. Rename "{name}"')
        value = math.nan if value is None else value
        if isinstance(value, str) or torch.as_tensor(value).numel() != 1:
            raise TypeError(f'the measure "{name}" must be a single number')
        found[name] = torch.as_tensor(value, dtype=torch.float64).item()
    return found


def of_kept_weights(
    function: Callable[..., Any], network: nn.Module, run: Settings, about: str
) -> dict[str, float]:
    name = getattr(function, "__name__", "")
    name = name if name.isidentifier() else "value"
    try:
        found = with_pairs(function, tasks.split(run), network)
        return numbers(found if isinstance(found, Mapping) else {name: found}, run)
    except Exception as error:
        fault = f"{type(error).__name__}: {error}"
        raise InputError(f'the measure "{name}" failed on {about}: {fault}') from error
