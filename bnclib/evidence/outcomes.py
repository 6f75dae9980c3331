"""One row for each run, with how it ended: what the chapters' sentences and tables are computed from."""

import math

import pandas as pd

from bnclib.evidence.claims import GENERALISED, halfway, is_sound, onsets
from bnclib.runs.columns import MATRICES
from bnclib.runs.store import Run

OPTIONAL = ["nc1", "nc1_ratio", "nc2", "nc3", "nc4", "update_cosine"]
OPTIONAL += ["block_growth", "hidden_gradient_norm", "gradient_drift"]
OPTIONAL += [
    f"{matrix}_{name}"
    for matrix in MATRICES
    for name in ("simplex_distance", "fourier_power", "coordinates", "natural_cyclic_score")
]


def _outcome(run: Run) -> dict[str, object]:
    # A failed run's last row is not of the last epoch, and only some runs have the optional measures.
    measured = dict.fromkeys(run.last, math.nan) if run.state == "failed" else run.last | run.final
    row = dict.fromkeys(OPTIONAL, math.nan) | {k: v for k, v in measured.items() if v is not None} | vars(run.settings)
    row |= {f"{matrix}_onset": math.nan if epoch is None else epoch for matrix, epoch in onsets(run).items()}
    generalised = run.table["epoch"][run.table["test_accuracy"] >= GENERALISED]
    row |= {"generalised_at": generalised.min(), "tuned": run.settings.tuned_on, "sound": is_sound(run)}
    if run.settings.rank:
        epoch = halfway(run)
        row["halfway_epoch"] = math.nan if epoch is None else epoch
        row["start_accuracy"] = run.record.get("start", {}).get("test_accuracy", math.nan)
    return row | {"state": run.state, "wall_seconds": run.record["wall_seconds"], "run": run}


def outcomes(runs: list[Run]) -> pd.DataFrame:
    """Settings, the table's last row, the final measures and the epochs of events. NaN is censored or undefined."""
    return pd.DataFrame(map(_outcome, runs))
