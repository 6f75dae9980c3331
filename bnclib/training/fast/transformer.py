"""One causal block on the tokens x, y and "=", read at the last position.

The query there is the same for every pair, so scores and values are per-token tables.
After attention the residual r is a weighted sum of nine table rows, and the features
are r + h W_out, for h = relu(r W_in).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from bnclib.networks.paper import HEADS
from bnclib.networks.weights import Tensors
from bnclib.training.fast.base import Backward, Model, through_relu, transposed
from bnclib.training.fast.lookup import Tile


class FastTransformer(Model):
    # Folding W_in into the nine rows trades arithmetic for memory traffic: a gain on a
    # CPU and a loss on a GPU.
    folds_on = ("cpu",)
    tile_pairs = 832

    def tables(self, w: Tensors, head: Tensor, features: bool) -> Tensors:
        K = self.K
        last = w["W_E"][:, K:] + w["W_pos"][:, 2:]  # B × 1 × d
        # Attention weights sum to 1, so x and y can be taken relative to "=", which
        # leaves a constant.
        placed = w["W_E"][:, None, :K] + w["W_pos"][:, :2, None]
        inputs = placed.flatten(1, 2) - last  # B × 2K × d
        query = last[:, None] @ w["W_Q"] / math.sqrt(w["W_Q"].shape[-1])
        scores = inputs @ (w["W_K"] * query).sum(dim=-1).mT  # B × 2K × heads
        values = inputs[:, None] @ w["W_V"]  # B × heads × 2K × d/heads
        constant = last + (last[:, None] @ w["W_V"] @ w["W_O"]).sum(dim=1)

        # Row x plus row K + y lists the scores of x, y and "=" in turn.
        of_x = pad(scores[:, :K], (0, 2 * HEADS))
        of_y = pad(scores[:, K:], (HEADS, HEADS))
        t = {"scores": torch.cat([of_x, of_y], dim=1), "h_out": head.mT @ w["W_out"].mT}
        # This takes the values, and the constant 1, to r.
        out = torch.cat([w["W_O"].flatten(1, 2), constant], dim=1)
        folds = last.device.type in self.folds_on
        if folds and not features:  # r is then read out already
            out = out @ torch.cat([w["W_in"], head], dim=2)
        elif folds:
            out, t["r_out"] = torch.cat([out @ w["W_in"], out], dim=2), transposed(head)
        else:
            t |= {"W_in": w["W_in"], "r_out": transposed(head)}
        out, base = out.split([out.shape[1] - 1, 1], dim=1)
        rows = (values @ out.unflatten(1, (HEADS, -1))).flatten(1, 2)
        return t | {"rows": torch.cat([rows, base.expand(-1, K, -1)], dim=1)}

    def forward(self, t: Tensors, tile: Tile) -> tuple[Tensors, Backward]:
        # A softmax over three values is much faster with the pairs as its last axis.
        scores = tile.both.gather(t["scores"]).mT.unflatten(1, (3, HEADS))
        attention = scores.softmax(dim=1)
        on_x_and_y = attention[:, :2].flatten(1, 2).mT
        weights = pad(on_x_and_y, (0, 1), value=1.0).contiguous()  # B × n × 9
        sums = tile.heads.gather(t["rows"], weights)
        if "W_in" in t:
            h, r = torch.bmm(sums, t["W_in"]), sums
        else:
            h, r = sums.tensor_split([self.run.hidden_dim], dim=2)
        h.relu_()

        def backward(to_parts: Tensors, to: Tensors) -> None:
            through_relu(to_parts["h"], h)
            if "W_in" in t:
                to["W_in"].baddbmm_(r.mT, h)
                torch.baddbmm(to_parts["r"], h, t["W_in"].mT, out=r)
            else:
                r.copy_(to_parts["r"])
            # By now `sums` holds its own gradient.
            tile.heads.add_to(to["rows"], sums, weights)
            to_weights = tile.heads.dots(sums, t["rows"])
            # Through the softmax. The weight of "=" scales no row.
            to_attention = pad(to_weights[..., :-1].mT, (0, 0, 0, HEADS))
            scaled = attention * to_attention.unflatten(1, (3, HEADS))
            total = scaled.sum(dim=1, keepdim=True)
            to_scores = scaled.addcmul_(attention, total, value=-1)
            tile.both.add_to(to["scores"], to_scores.flatten(1, 2).mT)

        return {"h": h, "r": r}, backward

    def features(self, w: Tensors, parts: Tensors) -> Tensor:
        return torch.baddbmm(parts["r"], parts["h"], w["W_out"].to(parts["h"].dtype))
