"""The plain step: each objective as its formula, autograd, and a torch optimiser."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bnclib.experiments.protocols import PROTOCOLS
from bnclib.experiments.settings import Settings
from bnclib.networks.weights import matrix


def classification(
    network: Any, run: Settings, epoch: int, pairs: Tensor, labels: Tensor
) -> Tensor:
    """Cross-entropy, plus any price on the sum of the classifier's singular values."""
    loss = cross_entropy(network(pairs), labels)
    if run.nuclear_weight:
        W = network.classifier.nan_to_num(0, 0, 0)  # an SVD raises an error at NaN
        loss = loss + run.nuclear_weight * torch.linalg.matrix_norm(W, "nuc")
    return loss


def rank_homotopy(
    network: Any, run: Settings, epoch: int, pairs: Tensor, labels: Tensor
) -> Tensor:
    """S1: the head A·B as its tail fades, its core alone, and λ times the tail."""
    h, head = network.features(pairs), network.W_U
    core = h @ head.A[:, :2] @ head.B[:2]
    tail = h @ head.A[:, 2:] @ head.B[2:]
    faded = core + run.gate(epoch) * tail
    loss = cross_entropy(faded, labels) + cross_entropy(core, labels)
    return loss + run.lambda_reg * head.tail_size()


def participation(
    network: Any, run: Settings, epoch: int, pairs: Tensor, labels: Tensor
) -> Tensor:
    """S2: cross-entropy, plus ½ Σ ln²(PR / 2) over the mean features of x and of y."""
    tokens = torch.arange(run.classes, device=pairs.device)
    h = network.features(torch.cartesian_prod(tokens, tokens))
    h = h.unflatten(0, (run.classes, -1))  # x × y × width
    codes = torch.stack([h.mean(dim=1), h.mean(dim=0)]) - h.mean(dim=(0, 1))
    energy = codes.square().sum(dim=(1, 2))  # Σσ², for x and for y
    ranks = energy.square() / (codes @ codes.mT).square().sum(dim=(1, 2))
    penalty = (ranks / 2).log().square().sum() / 2
    loss = cross_entropy(network.W_U(h[pairs[:, 0], pairs[:, 1]]), labels)
    return loss + run.ramp(epoch) * (run.participation_weight or 0) * penalty


OBJECTIVES = {
    "classification": classification,
    "rank_homotopy": rank_homotopy,
    "participation": participation,
}


def objective(
    network: Any, run: Settings, epoch: int, pairs: Tensor, labels: Tensor
) -> Tensor:
    """What this epoch minimises: the network's own `loss`, or else the protocol's."""
    if hasattr(network, "loss"):
        return network.loss(pairs, labels)
    formula = OBJECTIVES[PROTOCOLS[run.protocol].objective]
    return formula(network, run, epoch, pairs, labels)


def step(
    network: Any,
    optimizer: Any,
    run: Settings,
    epoch: int,
    pairs: Tensor,
    labels: Tensor,
) -> Tensor:
    """One epoch, counted from 1: a step on all training pairs. Returns its loss."""
    if run.min_lr is not None:
        slow, others = optimizer.param_groups
        slow["lr"] = run.learning_rate(epoch, embedding=True)
        others["lr"] = run.learning_rate(epoch)
    for W in planted(network, run):  # with no gradient, AdamW leaves it as it is
        W.requires_grad_(not run.frozen(epoch))

    def gradients() -> Tensor:
        optimizer.zero_grad()
        loss = objective(network, run, epoch, pairs, labels)
        loss.backward()
        return loss

    return optimizer.step(gradients).detach()


def adamw(network: nn.Module, run: Settings) -> torch.optim.Optimizer:
    """The protocol's optimiser. The embeddings have a rate and a decay of their own."""
    slow = embeddings(network)
    others = [W for W in network.parameters() if id(W) not in map(id, slow)]
    own_rates = {"lr": run.embedding_lr, "weight_decay": run.embedding_weight_decay}
    groups: Any = [{"params": slow, **own_rates}, {"params": others}]
    return torch.optim.AdamW(groups, run.lr, run.betas, run.eps, run.weight_decay)


def planted(network: Any, run: Settings) -> list[nn.Parameter]:
    if run.plant == "none":
        return []
    return [network.classifier] if run.plant_in == "classifier" else embeddings(network)


def embeddings(network: nn.Module) -> list[nn.Parameter]:
    """The weights of every nn.Embedding, and the one that `embedding` is a view of."""
    layers = [each for each in network.modules() if isinstance(each, nn.Embedding)]
    tables = [matrix(network, "embedding"), *(layer.weight for layer in layers)]
    places = {W.untyped_storage().data_ptr() for W in tables}
    return [W for W in network.parameters() if W.untyped_storage().data_ptr() in places]
