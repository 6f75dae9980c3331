"""Time and peak memory as K grows, each workload in a fresh process on one thread."""

import argparse
import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.common import dense_workloads, low_rank_workloads, report, table, timed
from benchmarks.cpu import product_shapes
from bnclib.experiments.settings import Settings
from bnclib.training.fast.trainer import FastTrainer
from bnclib.training.jobs.machine import keep_freed_memory, tuned
from bnclib.training.records import Records
from bnclib.training.start import starting_weights


def peak_gigabytes() -> float:
    # Linux counts in kB.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**9


def train(run: Settings) -> tuple[float, float]:
    keep_freed_memory()
    with tuned("cpu"):
        batch = FastTrainer([run], [starting_weights(run)])
        milliseconds = min(timed(batch.step) for _ in range(3))
        Records(run).record(run.epochs, batch.snapshots(last=True)[0])
    return milliseconds, peak_gigabytes()


def fresh(
    function: Callable[[Any], tuple[float, float]], argument: Any
) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, argument).result()


def arithmetic(run: Settings) -> int:
    return sum(n * a * b for n, a, b in product_shapes(run))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    args = parser.parse_args()
    rows = []
    for name, run in (dense_workloads() | low_rank_workloads()).items():
        if not name.startswith("S1"):  # the paper has S1 at one modulus
            small, medium, large = (
                fresh(train, replace(run, K=K)) for K in (97, 113, 307)
            )
            growth = (
                large[0] / small[0],
                arithmetic(replace(run, K=307)) / arithmetic(run),
            )
            memory = (f"{each[1]:.2f}" for each in (small, medium, large))
            rows.append(
                [
                    name,
                    f"{small[0]:.1f}",
                    f"{large[0]:.0f}",
                    *(f"{ratio:.0f}×" for ratio in growth),
                    *memory,
                ]
            )
    header = [
        "workload",
        "K = 97, ms",
        "K = 307, ms",
        "growth",
        "of the arithmetic",
        "K = 97, GB",
        "113, GB",
        "307, GB",
    ]
    report(table(header, rows), "cpu", args.output)


if __name__ == "__main__":
    main()
