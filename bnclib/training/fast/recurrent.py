"""An RNN and an LSTM on the tokens x, y and "=".

The first step has K distinct states, so the second step's inputs are a sum of two table
rows. Only the third step needs a matrix product for each pair.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from bnclib.networks.weights import Tensors
from bnclib.training.fast.base import Backward, Model, through_relu, transposed
from bnclib.training.fast.lookup import Tile

aten = torch.ops.aten
sigmoid_backward = aten.sigmoid_backward.grad_input
tanh_backward = aten.tanh_backward.grad_input
MINUS_ONE = torch.tensor(-1.0)
# From the gradients of h and c to those of the gates and of the cell before them.
CellBackward = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]


class FastRNN(Model):
    def first_step(self, inputs: Tensor) -> tuple[Tensor, Tensors]:
        """The hidden state after x, and any other state."""
        return inputs.relu(), {}

    def tables(self, w: Tensors, head: Tensor, features: bool) -> Tensors:
        inputs, last = (w["W_E"] @ w["W_ih"].mT).split([self.K, 1], dim=1)
        h, state = self.first_step(inputs)
        second = torch.cat([h @ w["W_hh"].mT, inputs], dim=1)
        return {
            "second": second,
            "last": last,
            "W_hh": w["W_hh"],
            "h_out": transposed(head),
            **state,
        }

    def forward(self, t: Tensors, tile: Tile) -> tuple[Tensors, Backward]:
        second = tile.both.gather(t["second"]).relu_()
        h = _third(second, t).relu_()

        def backward(to_parts: Tensors, to: Tensors) -> None:
            to_second = _through_third(through_relu(to_parts["h"], h), second, t, to)
            tile.both.add_to(to["second"], through_relu(to_second, second))

        return {"h": h}, backward


class FastLSTM(FastRNN):
    tile_pairs = 416

    def first_step(self, inputs: Tensor) -> tuple[Tensor, Tensors]:
        i, _, g, o = inputs.chunk(4, dim=-1)
        c = i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), {"cell": c}

    def forward(self, t: Tensors, tile: Tile) -> tuple[Tensors, Backward]:
        cell = _fused_cell if t["cell"].is_cuda else _cell
        gates, c = tile.both.gather(t["second"]), tile.first.gather(t["cell"])
        second, c, through_second_cell = cell(gates, c)
        h, _, through_third_cell = cell(_third(second, t), c)

        def backward(to_parts: Tensors, to: Tensors) -> None:
            to_gates, to_c = through_third_cell(to_parts["h"], None)
            to_second = _through_third(to_gates, second, t, to)
            to_gates, to_c = through_second_cell(to_second, to_c)
            tile.both.add_to(to["second"], to_gates)
            tile.first.add_to(to["cell"], to_c)

        return {"h": h}, backward


def _third(second: Tensor, t: Tensors) -> Tensor:
    """The third step's inputs, from the second step's hidden state."""
    return torch.baddbmm(t["last"], second, t["W_hh"].mT)


def _through_third(to_third: Tensor, second: Tensor, t: Tensors, to: Tensors) -> Tensor:
    to["last"] += to_third.sum(dim=1, keepdim=True)
    to["W_hh"].baddbmm_(to_third.mT, second)
    return torch.bmm(to_third, t["W_hh"])


def _cell(gates: Tensor, before: Tensor) -> tuple[Tensor, Tensor, CellBackward]:
    """The element-wise half of an LSTM step, which gives h and c.

    It works in `gates`, both ways.

    On some CPUs PyTorch's sigmoid is three times as fast as its tanh, so tanh(x) is
    computed as 2 sigmoid(2x) - 1.
    """
    i, f, g, o = gates.chunk(4, dim=-1)
    g.add_(g)
    gates.sigmoid_()
    torch.add(MINUS_ONE, g, alpha=2, out=g)
    c = (f * before).addcmul_(i, g)
    squashed = (c + c).sigmoid_()
    torch.add(MINUS_ONE, squashed, alpha=2, out=squashed)

    def backward(to_h: Tensor, to_c: Tensor | None) -> tuple[Tensor, Tensor]:
        # Each gate is overwritten by its own gradient, once nothing else needs it.
        total = tanh_backward(to_h, squashed, grad_input=c)  # what reaches the cell
        total = total.mul_(o) if to_c is None else to_c.addcmul_(total, o)
        sigmoid_backward(to_h.mul_(squashed), o, grad_input=o)
        to_i = torch.mul(total, g, out=to_h)
        tanh_backward(torch.mul(total, i, out=squashed), g, grad_input=g)
        sigmoid_backward(to_i, i, grad_input=i)
        to_f = torch.mul(total, before, out=to_h)
        total.mul_(f)
        sigmoid_backward(to_f, f, grad_input=f)
        return gates, total

    return o * squashed, c, backward


def _fused_cell(gates: Tensor, before: Tensor) -> tuple[Tensor, Tensor, CellBackward]:
    """The same on a GPU, where nn.LSTMCell's kernels take one pass each way."""
    runs, rows, earlier = gates.shape[:2], gates.flatten(0, 1), before.flatten(0, 1)
    zeros = rows.new_zeros(()).expand_as(rows)
    h, c, workspace = aten._thnn_fused_lstm_cell(rows, zeros, earlier)

    def backward(to_h: Tensor, to_c: Tensor | None) -> tuple[Tensor, Tensor]:
        given = to_h.flatten(0, 1), None if to_c is None else to_c.flatten(0, 1)
        to_gates, to_before, _ = aten._thnn_fused_lstm_cell_backward_impl(
            *given, earlier, c, workspace, False
        )
        return to_gates.unflatten(0, runs), to_before.unflatten(0, runs)

    return h.unflatten(0, runs), c.unflatten(0, runs), backward
