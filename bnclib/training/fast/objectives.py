"""The gradients of cross-entropy, and of the two objectives with a low-rank head.

All go the same way. The pairs' share is added up in the tables, in closed form and a
tile at a time, while that tile's activations are still in the cache. Autograd does the
little that is left: the tables themselves, and the penalties.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from bnclib.networks.weights import Tensors
from bnclib.training.fast.base import (
    Backward,
    Model,
    read_out,
    table_gradients,
    through_read_out,
    transposed,
)
from bnclib.training.fast.lookup import Tile


def gated(B: Tensor, gate: Tensor) -> Tensor:
    return torch.cat([B[:, :2], gate * B[:, 2:]], dim=1)


def tail_penalty(w: Tensors) -> Tensor:
    A, B = w["A"][:, :, 2:], w["B"][:, 2:]
    return (A.square().mean(dim=(1, 2)) + B.square().mean(dim=(1, 2))) / 2


def participation_penalty(codes: Tensor) -> Tensor:
    """½ Σ ln²(PR / 2) over the two role codes, B × 2 × K × width.

    PR is tr(G)² / ‖G‖², which needs no SVD.
    """
    codes = codes - codes.mean(dim=2, keepdim=True)
    energy = codes.square().sum(dim=(2, 3))
    ranks = energy.square() / (codes @ codes.mT).square().sum(dim=(2, 3))
    return (ranks / 2).log().square().sum() / 2


def nuclear_gradient(W: Tensor) -> Tensor:
    """The gradient of the sum of W's singular values: U Vᵀ."""
    finite = W.nan_to_num(0, 0, 0)  # a run that has diverged must not stop the others
    U, _, Vt = torch.linalg.svd(finite, full_matrices=False)
    return U @ Vt


def _through_cross_entropy(
    parts: Tensors, t: Tensors, to: Tensors, tile: Tile
) -> Tensors:
    """The gradient of each part.

    The read-out z is the logits, or gives them through `B`, and again through `core`.
    """
    z = read_out(t, parts)
    if "B" not in t:
        return through_read_out(tile.error(z), parts, t, to)

    def through(name: str, z: Tensor) -> Tensor:
        error, sums = tile.scaled_error(torch.bmm(t[name].mT, z))
        if z.shape[1] == 2:  # in both cases MKL is four times as slow the other way
            to[name].baddbmm_(z / sums, error.mT)
        else:
            to[name] += torch.bmm(error, transposed(z / sums)).mT
        return torch.bmm(t[name], error).div_(sums)

    to_z = through("B", z)
    if "core" in t:
        to_z[:, :2].add_(through("core", z[:, :2]))
    return through_read_out(to_z, parts, t, to)


def cross_entropy(
    model: Model, tables: Tensors, train: Iterable[Tile], weight: float = 1
) -> None:
    with (
        table_gradients(tables, model.run.train_size / weight) as (t, to),
        torch.inference_mode(),
    ):
        for tile in train:
            parts, backward = model.forward(t, tile)
            backward(_through_cross_entropy(parts, t, to, tile), to)


def rank_homotopy(
    model: Model, w: Tensors, train: list[Tile], gate: Tensor, lambdas: Tensor
) -> None:
    """S1: cross-entropy through the gated head and its core, and λ times the tail."""
    A, B = w["A"], w["B"]
    # Once the gate has closed, the head is its core. A captured step cannot ask that.
    if not gate.is_cuda and gate == 0:
        tables = model.tables(w, A[:, :, :2], False) | {"B": B[:, :2]}
        cross_entropy(model, tables, train, weight=2)
    else:
        tables = model.tables(w, A, False) | {"B": gated(B, gate), "core": B[:, :2]}
        cross_entropy(model, tables, train)
    for W, tail in ((A, np.s_[:, :, 2:]), (B, np.s_[:, 2:])):
        assert W.grad is not None
        values = W.detach()[tail]
        share = 1 / values[0].numel()
        W.grad[tail].addcmul_(lambdas[:, None, None], values, value=share)


def participation(
    model: Model, w: Tensors, train: list[Tile], test: list[Tile], weight: Tensor
) -> None:
    """S2: cross-entropy, and the participation penalty.

    The penalty needs the features of all pairs, so every forward pass comes first.
    """
    K, pairs = model.K, model.run.train_size
    tables = model.tables(w, w["A"], True) | {"B": w["B"]}
    with table_gradients(tables, pairs) as (t, to):
        passes: list[tuple[Tile, Tensors, Backward]] = []
        sums: Tensors = {}
        with torch.inference_mode():
            for tile in train + test:
                parts, backward = model.forward(t, tile)
                passes.append((tile, parts, backward))
                for name, h in parts.items():
                    if name in sums:
                        tile.both.add_to(sums[name], h)
                    else:
                        sums[name] = tile.both.pool(h)
        sums = {name: total.clone().requires_grad_() for name, total in sums.items()}
        codes = model.features(w, sums).unflatten(1, (2, K)) / K
        participation_penalty(codes).backward(weight)
        to_sums = {
            name: total.grad * pairs
            for name, total in sums.items()
            if total.grad is not None
        }
        with torch.inference_mode():
            while passes:  # the last tiles are the likeliest to be in the cache still
                tile, parts, backward = passes.pop()
                to_parts = {name: tile.both.gather(to_sums[name]) for name in to_sums}
                if tile in train:
                    from_loss = _through_cross_entropy(parts, t, to, tile)
                    for name in from_loss:
                        to_parts[name] += from_loss[name]
                backward(to_parts, to)
