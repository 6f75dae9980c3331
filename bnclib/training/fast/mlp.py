"""h = relu([W_x[x], W_y[y]] W) = relu((W_x W_top)[x] + (W_y W_bottom)[y])."""

import torch
from torch import Tensor

from bnclib.networks.weights import Tensors
from bnclib.training.fast.base import Backward, Model, through_relu, transposed
from bnclib.training.fast.lookup import Tile


class FastMLP(Model):
    def tables(self, w: Tensors, head: Tensor, features: bool) -> Tensors:
        embeddings = torch.stack([w["W_x"], w["W_y"]], dim=1)
        inputs = embeddings @ w["W"].unflatten(1, (2, -1))  # B × 2 × K × H
        return {"inputs": inputs.flatten(1, 2), "h_out": transposed(head)}

    def forward(self, t: Tensors, tile: Tile) -> tuple[Tensors, Backward]:
        h = tile.both.gather(t["inputs"]).relu_()

        def backward(to_parts: Tensors, to: Tensors) -> None:
            tile.both.add_to(to["inputs"], through_relu(to_parts["h"], h))

        return {"h": h}, backward
