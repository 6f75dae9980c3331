"""What the fast step needs of a model.

There are K² pairs and only K tokens. So `tables` computes, once a step and under
autograd, whatever depends on a single token. `forward` does the rest for one tile of
pairs, and brings its own backward pass. The time that is not in matrix products goes on
passes over memory. Small tiles keep those in a CPU's cache, but only pay without
autograd's cost for each tile, and if each gradient overwrites the activation that it
belongs to.

Throughout, B is the number of runs in a batch, which is every tensor's first axis, and
n the number of pairs in a tile.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from bnclib.experiments.settings import Settings
from bnclib.networks.weights import Tensors
from bnclib.training.fast.lookup import Tile

# Given the gradient of each of `forward`'s parts, it adds each table's to its second
# argument. It can be called once.
Backward = Callable[[Tensors, Tensors], None]


class Model(ABC):
    def __init__(self, run: Settings) -> None:
        self.run, self.K = run, run.classes

    @property
    def tile_pairs(self) -> int:
        """How many pairs a CPU takes at once, under a full classifier."""
        return 32 * max(13, 3840 // self.run.hidden_dim)

    @abstractmethod
    def tables(self, w: Tensors, head: Tensor, features: bool) -> Tensors:
        """The tables that give features @ head; with `features`, those too."""

    @abstractmethod
    def forward(self, t: Tensors, tile: Tile) -> tuple[Tensors, Backward]:
        """The activations, each B × n × its width, that `read_out` adds up."""

    def features(self, w: Tensors, parts: Tensors) -> Tensor:
        """The features, as a linear function of `forward`'s parts."""
        return parts["h"]


def transposed(W: Tensor) -> Tensor:
    """BLAS is faster with a narrow side first, so read-outs are B × outputs × n."""
    return W.mT.contiguous()


def read_out(t: Tensors, parts: Tensors) -> Tensor:
    """The sum of the parts, each times its table `<part>_out` if it has one."""
    terms = [
        torch.bmm(t[f"{name}_out"], h.mT) if f"{name}_out" in t else h.mT
        for name, h in parts.items()
    ]
    return sum(terms[1:], terms[0])


def through_read_out(
    to_out: Tensor, parts: Tensors, t: Tensors, to: Tensors
) -> Tensors:
    """The gradient of each part."""
    to_parts = {}
    for name, h in parts.items():
        if f"{name}_out" in t:
            to[f"{name}_out"].baddbmm_(to_out, h)
            to_parts[name] = torch.bmm(to_out.mT, t[f"{name}_out"])
        else:
            to_parts[name] = to_out.mT
    return to_parts


def through_relu(to_h: Tensor, h: Tensor) -> Tensor:
    """The gradient before the ReLU that gave h. It overwrites h."""
    return torch.ops.aten.threshold_backward.grad_input(to_h, h, 0, grad_input=h)


@contextmanager
def table_gradients(tables: Tensors, pairs: float) -> Iterator[tuple[Tensors, Tensors]]:
    """The tables' values, and zeros to add gradients to.

    Their mean over the pairs then goes back to the weights.
    """
    to = {
        name: torch.zeros_like(table)
        for name, table in tables.items()
        if table.requires_grad
    }
    yield {name: table.detach() for name, table in tables.items()}, to
    torch._foreach_div_(list(to.values()), pairs)
    torch.autograd.backward([tables[name] for name in to], list(to.values()))
