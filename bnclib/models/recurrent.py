"""An RNN and an LSTM on the tokens x, y and "=".

The first step has K distinct states, so the second step's inputs are a sum of two table rows. Only the third step
needs a matrix product for each pair.
"""

import math
from typing import Any

import torch
from torch import Tensor

from bnclib.models.base import LastLayerModel, Tensors
from bnclib.models.lookup import Tile

aten = torch.ops.aten


class RNN(LastLayerModel):
    gates = 1

    def draw(self, generator: torch.Generator) -> Tensors:
        K, d, H = self.K, self.d, self.H

        def uniform(*shape: int) -> Tensor:
            return torch.empty(shape).uniform_(-1 / math.sqrt(H), 1 / math.sqrt(H), generator=generator)

        torch.randn(K + 1, d, generator=generator)  # the authors draw the embedding twice
        return {
            "W_E": torch.empty(K + 1, d).normal_(std=1 / math.sqrt(d), generator=generator),
            "W_ih": uniform(self.gates * H, d),
            "W_hh": uniform(self.gates * H, H),
            "W_U": uniform(K, H).T.contiguous(),
        }

    def first_step(self, inputs: Tensor) -> tuple[Tensor, Tensors]:
        """The hidden state after x, and any other state."""
        return inputs.relu(), {}

    def token_tables(self, w: Tensors) -> Tensors:
        inputs, last = (w["W_E"] @ w["W_ih"].mT).split([self.K, 1], dim=1)
        h, state = self.first_step(inputs)
        return {"second": torch.cat([h @ w["W_hh"].mT, inputs], dim=1), "last": last, "W_hh": w["W_hh"].mT, **state}

    def features(self, t: Tensors, tile: Tile) -> Tensor:
        h = tile.both.gather(t["second"], relu=True)
        return torch.baddbmm(t["last"], h, t["W_hh"]).relu_()


class LSTM(RNN):
    gates = 4

    def first_step(self, inputs: Tensor) -> tuple[Tensor, Tensors]:
        i, _, g, o = inputs.chunk(4, dim=-1)
        c = i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), {"cell": c}

    def features(self, t: Tensors, tile: Tile) -> Tensor:
        h, c = _cell(tile.both.gather(t["second"]), tile.first.gather(t["cell"]))
        return _cell(torch.baddbmm(t["last"], h, t["W_hh"]), c)[0]


def _cell(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The element-wise half of an LSTM step. It may overwrite `gates`."""
    if not gates.is_cuda:
        return _Cell.apply(gates, c)
    gates = gates.flatten(0, 1)  # on a GPU, the kernel behind nn.LSTMCell does it in one pass
    h, new, _ = aten._thnn_fused_lstm_cell(gates, gates.new_zeros(()).expand_as(gates), c.flatten(0, 1))
    return h.view_as(c), new.view_as(c)


class _Cell(torch.autograd.Function):
    """Works in place, where autograd would allocate and join four slices each way.

    On a CPU PyTorch's sigmoid is three times as fast as its tanh, so tanh(x) is computed as 2 sigmoid(2x) - 1.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        gates = gates.detach()
        i, f, g, o = gates.chunk(4, dim=-1)
        minus_one = gates.new_tensor(-1)
        g.mul_(2)
        gates.sigmoid_()
        torch.add(minus_one, g, alpha=2, out=g)
        c = (f * before).addcmul_(i, g)
        squashed = (2 * c).sigmoid_()
        torch.add(minus_one, squashed, alpha=2, out=squashed)
        ctx.save_for_backward(gates, before, squashed)
        ctx.set_materialize_grads(False)
        return o * squashed, c

    @staticmethod
    def backward(ctx: Any, to_h: Tensor, to_c: Tensor | None) -> tuple[Tensor, Tensor]:
        gates, before, squashed = ctx.saved_tensors
        i, f, g, o = gates.chunk(4, dim=-1)
        spare = aten.tanh_backward(to_h, squashed)
        total = spare * o if to_c is None else torch.addcmul(to_c, spare, o)  # all that reaches the cell
        # Each gate is overwritten by its own gradient, once nothing else needs it.
        aten.sigmoid_backward(torch.mul(to_h, squashed, out=spare), o, grad_input=o)
        to_g = total * i
        aten.sigmoid_backward(torch.mul(total, g, out=spare), i, grad_input=i)
        aten.tanh_backward(to_g, g, grad_input=g)
        to_before = torch.mul(total, f, out=to_g)
        aten.sigmoid_backward(total.mul_(before), f, grad_input=f)
        return gates, to_before
