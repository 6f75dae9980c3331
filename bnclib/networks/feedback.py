"""Learning rules that never read the forward weights backwards.

They change a network's gradient, not its output.

For a layer y = x W that receives the error δ, every rule updates W by xᵀδ. They differ
in the error that x gets:

- bp (backpropagation): δ Wᵀ.
- fa (feedback alignment): δ Bᵀ, for a fixed random B.
- kp (Kolen–Pollack): δ Bᵀ, where B gets W's own update xᵀδ and W's decay.
- dfa (direct feedback alignment): e Bᵀ, for the error e at the logits and a fixed
  random B.
"""

from typing import Any

import torch
from torch import Tensor, nn

from bnclib.networks.layers import Network, normal
from bnclib.networks.residual import Block

DRIFT_BATCHES = 8


def only_gradient(values: Tensor) -> Tensor:
    """Exactly zero, with the gradient of `values`."""
    return values - values.detach()


class FeedbackLinear(nn.Linear):
    def __init__(self, layer: nn.Linear, rule: str, K: int) -> None:
        inputs, outputs = layer.in_features, layer.out_features
        super().__init__(inputs, outputs, bias=False, device="meta")
        self.weight, self.rule = layer.weight, rule
        B = normal(inputs, K if rule == "dfa" else outputs, fan=inputs)
        self.feedback = B.requires_grad_(rule == "kp")

    def forward(self, x: Tensor) -> Tensor:
        y, route = super().forward(x.detach()), only_gradient(x @ self.feedback)
        if self.rule == "dfa":
            self.route = route  # it joins the logits
            return y
        return y + route


def _join_routes(network: nn.Module, pairs: Any, logits: Tensor) -> Tensor:
    return logits + sum(
        vars(layer).pop("route")
        for layer in network.modules()
        if isinstance(layer, FeedbackLinear)
    )


def use_rule(network: Network, rule: str) -> None:
    """Give each linear layer a feedback matrix B.

    These are drawn last, so every rule starts from the same weights.
    """
    K = len(network.classifier)
    for module in list(network.modules()):
        for name, layer in module.named_children():
            if isinstance(layer, nn.Linear):
                setattr(module, name, FeedbackLinear(layer, rule, K))
        if rule == "dfa" and isinstance(module, Block):
            # A hidden state gets the direct error alone.
            module.skip.register_forward_hook(lambda _, inputs, h: h.detach())
    if rule == "dfa":
        network.register_forward_hook(_join_routes)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=-1, keepdim=True)


def _update(network: nn.Module, pairs: Tensor, labels: Tensor) -> Tensor:
    """The direction of its update below the head."""
    nn.functional.cross_entropy(network(pairs), labels, reduction="sum").backward()
    below = [
        W.grad.flatten()
        for name, W in network.named_parameters()
        if name.endswith("weight") and name != "W_U.weight" and W.grad is not None
    ]
    return _unit(torch.cat(below))


def _drift(errors: Tensor) -> Tensor:
    """The mean cosine between the mean errors of a few random batches of pairs."""
    order = torch.randperm(len(errors), generator=torch.Generator().manual_seed(0))
    batches = order.tensor_split(n := min(DRIFT_BATCHES, len(order)))
    means = _unit(torch.stack([errors[batch].mean(dim=0) for batch in batches]))
    return ((means @ means.T).sum() - n) / (n * (n - 1))


@torch.enable_grad()
def diagnose(
    by_rule: Any, by_backpropagation: Any, pairs: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    """A record's columns on a rule, from two copies of a network that it may change."""
    states: list[Any] = []

    def keep(layer: nn.Module, inputs: Any, h: Tensor) -> None:
        h.retain_grad()
        states.append(h)

    blocks = getattr(by_backpropagation, "blocks", ())
    for layer in (by_backpropagation.relu, *blocks):
        layer.register_forward_hook(keep)
    ours = _update(by_rule, pairs, labels)
    true = _update(by_backpropagation, pairs, labels)
    columns = {"update_cosine": ours @ true}
    if blocks:
        norms, errors = torch.stack(states).norm(dim=2).mean(dim=1), states[-1].grad
        columns["block_growth"] = (norms[1:] / norms[:-1]).max()
        columns["hidden_gradient_norm"] = errors.norm(dim=1).mean()
        columns["gradient_drift"] = _drift(errors)
    return columns
