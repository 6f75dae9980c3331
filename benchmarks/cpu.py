"""Our step against the textbook's, the bare matrix products and TransformerLens: one thread, K = 97."""

import argparse
import statistics
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import safetensors.torch
import torch

from benchmarks.common import dense_workloads, fastest, low_rank_workloads, report, table
from bnclib.files import PAPER_DATA
from bnclib.grid import path_of
from bnclib.models.base import Tensors
from bnclib.protocols import Settings, settings
from bnclib.runs.store import WEIGHTS
from bnclib.training.batch import Batch, starting_weights
from bnclib.training.machine import tuned
from bnclib.training.records import Log, snapshots
from tests.textbook import Textbook


def bare_products(run: Settings) -> Callable[[], None]:
    """The products for each pair that no table avoids, forwards and twice backwards, into reused buffers."""
    H, gates = run.hidden_dim, {"lstm": 4, "rnn": 1}.get(run.architecture, 0)
    shapes = [(run.train_size, H, run.rank or run.K)]
    shapes += [(run.train_size, run.rank, run.K)] if run.rank else []
    shapes += [(run.K**2 if run.protocol == "fig_s2" else run.train_size, H, gates * H)] if gates else []
    buffers = [[torch.randn(shape) for shape in 2 * [(n, a), (a, b), (n, b)]] for n, a, b in shapes]

    def products() -> None:
        for x, W, error, to_x, to_W, y in buffers:
            torch.mm(x, W, out=y)
            torch.mm(error, W.T, out=to_x)
            torch.mm(x.T, error, out=to_W)

    return products


def transformer_lens(reference: Textbook) -> Callable[[], None]:
    """The same Transformer as it is usually trained for this task."""
    from transformer_lens import HookedTransformer, HookedTransformerConfig

    K = reference.run.K
    shape = {"n_layers": 1, "n_heads": 4, "d_model": 128, "d_head": 32, "d_mlp": 512, "n_ctx": 3}
    config = HookedTransformerConfig(
        **shape, d_vocab=K + 1, d_vocab_out=K, act_fn="relu", normalization_type=None, device="cpu"
    )
    model = HookedTransformer(config)
    optimizer = torch.optim.AdamW([W for name, W in model.named_parameters() if ".b_" not in name], lr=2e-3)
    tokens, labels = reference.tokens[reference.train_pairs], reference.labels[reference.train_pairs]

    def step() -> None:
        model.zero_grad()
        torch.nn.functional.cross_entropy(model(tokens)[:, -1], labels).backward()
        optimizer.step()

    return step


def late_weights(run: Settings) -> Tensors:
    """The bundled dense run's final weights. MLP-512 has none, so it is trained for 2,000 epochs here."""
    if run.protocol == "fig2":
        batch = Batch([run], [starting_weights(run)])
        for _ in range(2000):
            batch.step()
        return batch.state(0, moments=False)
    dense = settings("dense", run.architecture, run.K, run.seed)
    return starting_weights(run, safetensors.torch.load_file(PAPER_DATA / path_of(dense) / WEIGHTS))


def measure(run: Settings, rounds: int, late: bool) -> dict[str, float]:
    weights = late_weights(run) if late else starting_weights(run)
    batch, reference, log = Batch([run], [weights]), Textbook(run, weights), Log(run)
    contenders: dict[str, Callable[[], object]] = {
        "textbook": reference.step,
        "step": batch.step,
        "record": lambda: log.record(1, snapshots(batch)[0]),
        "bare": bare_products(run),
    }
    if run.architecture == "transformer" and not run.rank and not late and find_spec("transformer_lens"):
        contenders["lens"] = transformer_lens(reference)
    ms = fastest(contenders, rounds)
    return ms | {"ours": ms["step"] + ms["record"] * len(run.records) / run.epochs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--output", type=Path)
    args = parser.parse_args()
    rows, notes, ratios = [], [], []
    with tuned("cpu"):  # the textbook gets the same allocator and flushed denormals
        for name, run in (dense_workloads() | low_rank_workloads()).items():
            early, late = (measure(run, args.rounds, late) for late in (False, True))
            speedups = [ms["textbook"] / ms["ours"] for ms in (early, late)]
            times = [f"{early[key]:.1f}" for key in ("textbook", "step", "ours", "bare")]
            rows.append([name, *times, *(f"{ratio:.1f}×" for ratio in speedups)])
            ratios += [] if run.rank else [[*speedups, early["ours"] / early["bare"]]]
            if "lens" in early:
                ratio = early["lens"] / early["ours"]
                notes.append(f"TransformerLens takes {early['lens']:.0f} ms for the Transformer, {ratio:.1f}× ours.")
    at_start, at_end, over_bare = map(statistics.geometric_mean, zip(*ratios, strict=True))
    header = ["workload", "textbook (ms)", "ours (ms)", "with records (ms)", "bare products (ms)"]
    summary = (
        f"Geometric mean of the five dense workloads: **{at_start:.1f}×** the textbook's speed at the start of training "
        f"and **{at_end:.1f}×** late in it; {over_bare:.2f}× the time of the bare products."
    )
    report(f"{table([*header, 'speed-up', 'late'], rows)}\n\n{' '.join([summary, *notes])}", "cpu", args.output)


if __name__ == "__main__":
    main()
