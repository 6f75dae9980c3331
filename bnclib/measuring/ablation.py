"""Cutting a plane or some frequencies out of trained weights, without retraining."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from bnclib import metrics
from bnclib.errors import InputError, suggest
from bnclib.experiments.columns import MATRICES
from bnclib.experiments.tasks import class_order
from bnclib.networks import weights
from bnclib.networks.paper import Transformer
from bnclib.runs.alike import settings_of, variants
from bnclib.runs.load import Runs, with_seeds
from bnclib.runs.store import Run

BATCH = 256  # on a CPU that is quicker than all pairs at once


@torch.no_grad()
def ablate(
    runs: Iterable[Run] | Run,
    network: type | str | None = None,
    *,
    epoch: int | None = None,
    matrix: str = "classifier",
    frequencies: Iterable[int | None] = (1, 2, 3, 5),
) -> pd.DataFrame:
    """The test `accuracy` of runs whose `matrix` keeps, or loses, some frequencies.

    `frequencies` lists how many, and None is the top plane. `network` and `epoch` are
    those of `run.network`. There is a row for each run, `action` (keep or remove) and
    count: for the strongest frequencies (`leading`), and for as many random ones. The
    mean row always stays.
    """
    runs = list(Runs(runs))
    counts = list(frequencies)
    if matrix not in MATRICES:
        raise InputError(f'there is no matrix "{matrix}". {suggest(matrix, MATRICES)}')
    for run, count in product(runs, counts):
        most = 0 if class_order(run.settings) is None else run.settings.classes // 2
        if count is not None and count not in range(1, most + 1):
            raise InputError(
                f"{run!r} has {most} frequencies in the order of its task, "
                f"so it cannot lose {count}."
            )
    rows = []
    for run, about, label in zip(runs, settings_of(runs), variants(runs), strict=True):
        about["variant"] = label
        about["epoch"] = run.settings.epochs if epoch is None else epoch
        edits = _edits(run, run.network(network, epoch), matrix, counts)
        rows += [about | edit for edit in edits]
    return with_seeds(pd.DataFrame(rows))


def _edits(
    run: Run, network: Any, name: str, counts: list[int | None]
) -> Iterator[dict[str, Any]]:
    """Each edit of one network, with the accuracy after it."""
    K = run.settings.classes
    cycle = class_order(run.settings)
    order = list(range(K) if cycle is None else cycle)
    tables = _tables(network, name, K)
    trained = [W[order] for W in tables]
    accuracy = _accuracy(run, network, name)
    unedited = accuracy()
    power = torch.tensor(metrics.fourier_power(trained[0]))
    generator = torch.Generator().manual_seed(run.settings.seed)

    for action, leading, count in product(["keep", "remove"], [True, False], counts):
        ranked = power.argsort(descending=True)
        if not leading:
            ranked = torch.randperm(len(power), generator=generator)
        for W, rows in zip(tables, trained, strict=True):
            if count is None:
                part = in_plane(rows, leading, generator)
            else:
                part = at_frequencies(rows, 1 + ranked[:count])
            W[order] = rows.mean(dim=0) + part if action == "keep" else rows - part
        yield {
            "matrix": name,
            "action": action,
            "leading": leading,
            "frequencies": count,
            "accuracy": accuracy(),
            "unedited": unedited,
        }
        if not torch.equal(weights.matrix(network, name), tables[0]):
            raise InputError(
                f"the {name} of {run!r} is computed from other weights, "
                "so it cannot be edited."
            )


def _tables(network: nn.Module, name: str, K: int) -> list[Tensor]:
    """The weights to edit. The embedding is every table of tokens: the MLP has two."""
    tables = [weights.matrix(network, name)]
    for layer in network.modules():
        if name == "embedding" and isinstance(layer, nn.Embedding):
            is_new = layer.weight.data_ptr() != tables[0].data_ptr()
            if is_new and len(layer.weight) in (K, K + 1):
                tables.append(layer.weight)
    return tables


def _accuracy(run: Run, network: Any, name: str) -> Callable[[], float]:
    """A function that tests the network as it then is, with shortcuts for our own."""
    pairs, labels = run.split()[1]
    inputs, forward = pairs, network
    is_ours = not run.settings.source_sha256
    if is_ours and isinstance(network, Transformer):
        # Only the position of "=" is read, so the MLP block can skip x and y.
        network.W_in.register_forward_pre_hook(lambda _, given: given[0][:, -1:])
    if is_ours and name == "classifier":
        # Nothing follows our classifiers, and editing them leaves the features alone.
        inputs = torch.cat([network.features(batch) for batch in pairs.split(BATCH)])
        forward = partial(nn.functional.linear, weight=network.classifier)

    def accuracy() -> float:
        logits = torch.cat([forward(batch) for batch in inputs.split(BATCH)])
        return (logits.argmax(dim=1) == labels).float().mean().item()

    return accuracy


def in_plane(W: Tensor, leading: bool, generator: torch.Generator) -> Tensor:
    """The centred rows' projection on their top plane, or else on a random one."""
    directions = centred = W - W.mean(dim=0)
    if not leading:
        directions = torch.randn(2, W.shape[1], generator=generator, dtype=W.dtype)
    plane = torch.linalg.svd(directions, full_matrices=False).Vh[:2]
    return centred @ plane.T @ plane


def at_frequencies(W: Tensor, frequencies: Tensor) -> Tensor:
    """Those terms of the Fourier transform along the classes."""
    terms = torch.fft.rfft(W, dim=0)
    chosen = torch.zeros_like(terms)
    chosen[frequencies] = terms[frequencies]
    return torch.fft.irfft(chosen, len(W), dim=0)
