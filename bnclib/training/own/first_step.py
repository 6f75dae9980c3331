"""Whether a class still does what it did for a stored run.

Its hash cannot see a data file or an environment variable, but its first step can.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import torch

from bnclib.errors import InputError
from bnclib.experiments.settings import Settings
from bnclib.networks.source import imported_since
from bnclib.runs.store import Run
from bnclib.training.own.trainer import OwnTrainer

ROUNDING = 1e-4
# Adam turns a gradient that is nearly zero into a step of any size, so the step as a
# whole differs more between machines.
ROUNDING_OF_A_STEP = 1e-2
OPTIONS = ("lr", "weight_decay", "betas", "momentum", "eps")


def _options(trainer: OwnTrainer) -> dict[str, float]:
    """The optimisers' options, each summed. A first step hardly feels some of them."""
    found = defaultdict[str, float](float)
    for optimizer in trainer.optimizer.optimizers:
        for group, name in product(optimizer.param_groups, OPTIONS):
            found[name] += float(np.array(group.get(name) or 0, float).sum())
    return found


def first_step(run: Settings) -> dict[str, Any]:
    """A few numbers of a run's start and first step, always computed on the CPU.

    This is also where an optimiser shows that it needs a closure.
    """
    trainer = OwnTrainer(run, {})
    known = set(run.source.closures)
    found = _options(trainer)
    found["train_loss"] = float(trainer.snapshots()[0]["train_loss"])
    before = torch.cat([W.detach().flatten() for W in trainer.parameters()])
    try:
        trainer.step()
    except InputError:
        if run.source.closures == known:
            raise
        return first_step(run)  # this time with a closure
    after = torch.cat([W.detach().flatten() for W in trainer.parameters()])
    found["weight_norm"] = before.norm().item()
    found["objective"] = trainer.optimizer.loss.item()
    found["step_size"] = (after[: len(before)] - before).norm().item()
    numbers = {name: value for name, value in found.items() if math.isfinite(value)}
    return numbers | {"imports": imported_since()}  # its methods may import helpers


def _stored(run: Run) -> dict[str, Any]:
    """A run of an earlier release has only its first row to go by."""
    if "first_step" in run.record or not run.finished:
        return run.record.get("first_step", {})
    names = ["train_loss"]
    if run.record["hardware"]["device"] == "cpu":  # a GPU draws other random numbers
        names.append("objective")
    first = {name: run.curves.get(name, ())[:1] for name in names}
    return {name: x for name in first for x in first[name] if math.isfinite(x)}


def changes(then: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    """Words for each way in which two first steps differ."""
    for module, digest in then.get("imports", {}).items():
        if now["imports"].get(module, digest) != digest:
            yield f"another text of {module}"
    for name in [name for name in then if name != "imports"]:
        tolerance = ROUNDING_OF_A_STEP if name == "step_size" else ROUNDING
        value = now.get(name, math.nan)
        if not math.isclose(value, then[name], rel_tol=tolerance, abs_tol=1e-9):
            yield f"a {name} of {value:.6g} and not {then[name]:.6g}"


def refuse_if_changed(stored: Run, asked: Settings) -> None:
    """`asked` is a run of the same class, which brings its source."""
    run = replace(stored.settings, source=asked.source, defaults=asked.defaults)
    found = list(changes(_stored(stored), first_step(run)))
    for name, then in stored.settings.defaults:
        if (now := run.named.get(name, then)) != stored.settings.named[name]:
            found.append(f"a {name} of {now} and not {then}")
    if found:
        raise InputError(
            f"{stored.folder}: {asked.architecture} now starts differently, with "
            f"{found[0]}. Something that it reads has changed. Nothing was "
            "overwritten; make that an argument, or choose another folder."
        )
