"""Whether a user's class keeps the contract. It is tried before anything is written."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from bnclib.errors import InputError
from bnclib.experiments import tasks
from bnclib.experiments.settings import Settings
from bnclib.networks import arguments
from bnclib.networks.own import build
from bnclib.networks.weights import matrix
from bnclib.training.own.first_step import changes, first_step
from bnclib.training.own.optimizers import parts_of
from bnclib.training.own.trainer import OwnTrainer, optimizer_of
from bnclib.training.step import embeddings

PAIRS = 1000  # enough for a trial


def _what(value: Any) -> str:
    if isinstance(value, Tensor):
        return " × ".join(map(str, value.shape)) or "a single number"
    return "None" if value is None else f"a {type(value).__name__}"


def _class_faults(kind: Any, run: Settings) -> Iterator[str]:
    if not issubclass(kind, nn.Module):
        yield "it must be a subclass of torch.nn.Module"
    if kind.__init__ is nn.Module.__init__:
        yield "it lacks __init__(K)"
    given = arguments.of_init(kind).keys() & dict(run.arguments)
    try:
        inspect.signature(kind.__init__).bind("self", "K", **dict.fromkeys(given))
    except TypeError:
        remedy = 'Give its other arguments defaults, or values in "arguments"'
        yield f"it must be made as {kind.__name__}(K). {remedy}"


def _matrix_faults(name: str, value: Any, rows: int, columns: Any) -> Iterator[str]:
    is_matrix = isinstance(value, Tensor) and value.ndim == 2
    if not is_matrix or value.shape != (rows, columns or value.shape[1]):
        yield f"{name} is {_what(value)}, and must be {rows} × {columns or 'width'}"
    if not value.is_floating_point():
        yield f"{name} must hold real floating-point numbers, not {value.dtype}"


def _shape_faults(network: Any, K: int, pairs: Tensor) -> Iterator[str]:
    embedding, classifier = matrix(network, "embedding"), matrix(network, "classifier")
    has = {
        "forward(pairs)": type(network).forward is not nn.Module.forward,
        "features(pairs)": callable(getattr(network, "features", None)),
        "embedding": embedding is not None,
        "classifier": classifier is not None,
    }
    if not all(has.values()):
        yield f"it lacks {', '.join(name for name in has if not has[name])}"
    features = network.features(pairs)
    yield from _matrix_faults("features(pairs)", features, len(pairs), None)
    yield from _matrix_faults("forward(pairs)", network(pairs), len(pairs), K)
    for name, width in (("embedding", None), ("classifier", features.shape[1])):
        yield from _matrix_faults(name, matrix(network, name), K, width)


def _training_faults(network: Any, run: Settings, *train: Tensor) -> Iterator[str]:
    if not any(W.requires_grad for W in network.parameters()):
        yield "it has no parameters to train"
    for name, value in network.state_dict().items():
        if not isinstance(value, Tensor):
            yield f'"{name}" in its state_dict is {_what(value)}, and must be a tensor'
    for name in ("loss", "optimizer"):
        if hasattr(network, name) and not inspect.isroutine(getattr(network, name)):
            yield f"{name} must be a method, not {_what(getattr(network, name))}"
    if not hasattr(network, "optimizer"):
        for name in ("optimiser", "configure_optimizers"):
            if inspect.isroutine(getattr(network, name, None)):
                yield f"its {name}() would be ignored. Name it optimizer"
        if run.has_two_rates and not embeddings(network):
            yield (
                "its embedding is computed, so no weight takes embedding_lr and "
                "embedding_weight_decay. Set them to lr and weight_decay"
            )
    parts = parts_of(optimizer_of(network, run))
    for part in [p for p in parts if not isinstance(p, LRScheduler)] or [None]:
        if not isinstance(part, torch.optim.Optimizer):
            wanted = "a torch.optim.Optimizer, or a list of optimisers and schedulers"
            yield f"optimizer() must return {wanted}, not {_what(part)}"
    loss = network.loss(*train) if hasattr(network, "loss") else network(train[0]).sum()
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        yield f"loss(pairs, labels) is {_what(loss)}, and must be a single number"
    if not loss.requires_grad:
        yield "what it returns has no gradient. Do not detach it"


def _faults(run: Settings) -> Iterator[str]:
    """Only the first is read, so each check may rely on those before it."""
    kind = run.source.load()
    pairs, labels = (part[:PAIRS] for part in tasks.split(run)[0])
    yield from _class_faults(kind, run)
    network = build(kind, run)
    yield from _shape_faults(network, run.classes, pairs)
    yield from _training_faults(network, run, pairs, labels)


def check(run: Settings) -> Iterator[str]:
    """Refuse a class that breaks the contract, and yield notes for its author."""
    source, name = run.source, run.architecture
    with source.blamed():
        if fault := next(_faults(run), None):
            raise InputError(f"{name} cannot be trained at K = {run.K}: {fault}.")
    if change := next(changes(first_step(run), first_step(run)), None):
        raise InputError(
            f"{name} starts differently each time, with {change}. Seed any generator "
            "of its own from torch.initial_seed()."
        )
    other = OwnTrainer(replace(run, seed=run.seed + 1), {}).state(moments=False)
    trainer = OwnTrainer(run, {})
    start = trainer.state(moments=False)
    if all(key in other and torch.equal(W, other[key]) for key, W in start.items()):
        yield f"{name} starts alike whatever the seed. Do not call manual_seed in it."

    trainer.train = trainer.train[0][:PAIRS], trainer.train[1][:PAIRS]
    trainer.step()
    trainer.step()
    state = safetensors.torch.load(safetensors.torch.save(trainer.state()))
    OwnTrainer(run, state)  # a state that cannot even be loaded is refused
    if lacks := trainer.tested_step(trainer.step, state):
        source.lacks = lacks
        yield (
            f"{name} will train from the start if it is interrupted, as no checkpoint "
            f"holds its {', '.join(lacks)}. Keep whatever changes in a buffer, and "
            "return schedulers from optimizer()."
        )
    covered = set(trainer.optimizer.weights())
    idle = [
        key
        for key, W in trainer.network.named_parameters()
        if W.requires_grad and W not in covered and W.equal(start.get(key, W + 1))
    ]
    if idle:
        yield f"{name} never trains {', '.join(idle)}: no optimiser has them."
