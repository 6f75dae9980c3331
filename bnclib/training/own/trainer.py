"""A user's class under the plain step. Each trainer loads the class afresh."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

from bnclib.errors import InputError
from bnclib.experiments.settings import Settings
from bnclib.networks import arguments, measures, randomness
from bnclib.networks.own import build
from bnclib.networks.weights import Tensors
from bnclib.training.own.lacks import differences
from bnclib.training.own.optimizers import Optimizers
from bnclib.training.step import adamw
from bnclib.training.trainer import MEMORY, PlainTrainer, Snapshot, Step, pack, unpack


def optimizer_of(network: Any, run: Settings) -> Any:
    if not hasattr(network, "optimizer"):
        return adamw(network, run)
    rates = {name: run.named[name] for name in arguments.of_optimizer(type(network))}
    # A default that no record could hold is None here, and is left to the class.
    return network.optimizer(**{n: x for n, x in rates.items() if x is not None})


class OwnTrainer(PlainTrainer):
    _is_disturbed = False  # by the last record, which a longer run does not take

    def _restore(self, state: Tensors) -> tuple[Any, Any]:
        source = self.run.source
        with source.blamed():
            self.network = network = build(source.load(), self.run, self.device)
            if any(map(nn.parameter.is_lazy, network.parameters())):
                with super().evaluating():  # its first input gives it its weights
                    network(self.train[0])
            optimizers = Optimizers(optimizer_of(network, self.run), source.closures)
            if state:
                network.load_state_dict({n: W for n, W in state.items() if n != MEMORY})
                optimizers.load_state_dict(self._memory(state))
        return network, optimizers

    def _memory(self, state: Tensors) -> dict[str, Any]:
        try:
            return unpack(state[MEMORY])
        except pickle.UnpicklingError:
            fault = "its optimiser's state_dict must hold only tensors and plain values"
            name = self.run.architecture
            raise InputError(f"{name} cannot resume: {fault}.") from None

    def state(self, index: int = 0, moments: bool = True) -> Tensors:
        mode = nullcontext() if moments else self.optimizer.evaluating()
        with self.run.source.blamed(" in a checkpoint"), mode:
            weights = self.network.state_dict().items()
            state = {name: W.to("cpu", copy=True).contiguous() for name, W in weights}
            if moments:
                generators = {"generators": randomness.generators(self.device)}
                state[MEMORY] = pack(self.optimizer.state_dict() | generators)
        return state

    def step(self) -> None:
        with self.run.source.blamed(" in a step"):
            super().step()

    def own_loss(self) -> float | None:
        loss = self.optimizer.loss
        if loss is None or not hasattr(self.network, "loss"):
            return None
        return loss.item()

    def snapshots(self, last: bool = False) -> list[Snapshot]:
        if not last:
            return super().snapshots()
        before = self.state(moments=False)
        found = super().snapshots(last)
        after = self.state(moments=False)
        self._is_disturbed = any(differences(before, after, "weights", {}))
        return found

    def tested_step(self, step: Step, state: Tensors) -> list[str]:
        """A copy from `state` takes the same step, and the two are compared."""
        try:
            step()
        except InputError:
            if self.epoch <= self.run.epochs:
                raise
            return ["step after the last"]  # a schedule may refuse that one
        if self._is_disturbed:
            return ["state before the last record"]
        with randomness.keeping_generators(self.device):
            try:
                copy = OwnTrainer(self.run, state, self.device, self.epoch - 1)
                copy.train = self.train
                copy.step()
            except InputError:
                return ["state_dict, which cannot be loaded"]
        ours, theirs = (
            [each.network, each.optimizer.optimizers, each.optimizer.schedulers]
            for each in (self, copy)
        )
        names = dict.fromkeys(differences(ours, theirs, "attributes", {}))
        effects = {part for name in state for part in name.split(".")}
        effects |= {"state", "exp_avg", "exp_avg_sq", "params"}
        return [name for name in names if name not in effects][:3] or list(names)[:1]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        blamed = self.run.source.blamed(" in a record")
        with blamed, self.optimizer.evaluating(), super().evaluating():
            yield

    def _extras(self) -> Tensors:
        if not callable(getattr(self.network, "measures", None)):
            return {}
        split = self.train, self.test
        with measures.replacing_gradients(self.network):
            measured = measures.with_pairs(self.network.measures, split)
        return {
            f"own_{name}": torch.tensor(value, dtype=torch.float64)
            for name, value in measures.numbers(measured, self.run).items()
        }
