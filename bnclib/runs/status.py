"""How much of the paper's grid a runs folder holds."""

import os
from collections import Counter, defaultdict
from typing import Any

from bnclib.experiments.paper import book_grid, paper_grid, stage
from bnclib.experiments.protocols import FIGURES, NAMES
from bnclib.experiments.settings import Settings
from bnclib.files import data_folder
from bnclib.runs.folders import read_runs, require_top, studies
from bnclib.runs.store import FINISHED

STATES = (*FINISHED, "running", "missing")


def status(data: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """How many runs a folder has and lacks, as `bnc status --json` has it."""
    root = data_folder(data)
    require_top(root)
    states = {run.settings: run.state for run in read_runs(root)}

    def count(grid: list[Settings]) -> dict[str, int]:
        found = Counter(states.get(run, "missing") for run in grid)
        return {"expected": len(grid)} | {state: found[state] for state in STATES}

    figures, steps = {}, {}
    for figure, protocol in (FIGURES | {"dense": "dense"}).items():
        grid = paper_grid(protocol)
        others = [run for run in states.keys() - grid if run.protocol == protocol]
        further = sum(run.formal for run in others)
        figures[figure] = count(grid)
        figures[figure] |= {"further": further, "exploratory": len(others) - further}
    for step in (1, 2, 3, 4):
        n = count([run for run in book_grid() if stage(run) == step])
        steps[str(step)] = n | {"done": n["running"] + n["missing"] == 0}
    return {
        "figures": figures,
        "steps": steps,
        "exploratory": Counter(states[run] for run in states if not run.formal),
        "variations": {
            study.name: Counter(run.state for run in read_runs(study))
            for study in studies(root)
        },
    }


def describe(runs: list[Settings]) -> list[str]:
    """Runs in few words, such as "LSTM, K = 79, 113, seeds 2, 3"."""
    seeds = defaultdict(list)
    for run in runs:
        seeds[run.architecture, run.K, run.lambda_reg].append(str(run.seed))
    lines = defaultdict(list)  # the values that share the words before and after them
    for (architecture, K, strength), numbers in seeds.items():
        before = f"{NAMES.get(architecture, architecture)}, K = "
        after = f"{'seeds' if numbers[1:] else 'seed'} {', '.join(numbers)}"
        if strength is None:
            lines[before, after].append(str(K))
        else:
            lines[f"{before}{K}, λ = ", after].append(f"{strength:g}")
    return [
        before + ", ".join([*each, after]) for (before, after), each in lines.items()
    ]
