"""The columns of a metrics table, and the range of each."""

import math
from collections.abc import Callable
from functools import cache, partial

from bnclib import metrics
from bnclib.experiments.settings import Settings
from bnclib.metrics.rows import Rows

MATRICES = ("classifier", "embedding")
IDENTITY = ["architecture", "K", "seed", "epoch"]
FIT = ["train_loss", "test_loss", "train_accuracy", "test_accuracy"]
# Each of these is recorded for both matrices. A new metric goes at the end; and into
# NEEDS_AN_ORDER too, if it reads the classes in their cyclic order.
GEOMETRY: dict[str, Callable[[Rows], float]] = {
    "best_cyclic_score": metrics.best_cyclic_score,
    "best_frequency": metrics.best_frequency,
    "unrestricted_cyclic_score": partial(metrics.best_cyclic_score, coprime=False),
    "unrestricted_frequency": partial(metrics.best_frequency, coprime=False),
    "participation_rank": metrics.participation_rank,
    "top2_variance": metrics.top2_variance,
    "spectral_gap": metrics.spectral_gap,
    "frequency_count": metrics.frequency_count,
}
FORMAT_1 = list(GEOMETRY)[:8]  # every stored run has these; any later one is optional
SPECTRUM = ["participation_rank", "entropy_rank", "top2_tail"]
TOKENS, FEATURES = "matched_alignment", "centered_feature_classifier_alignment"
CONTROL = {TOKENS: "shuffled_alignment", FEATURES: f"shuffled_{FEATURES}"}
OBJECTIVE = "objective"  # the value of a class's own loss
COLLAPSE = ["nc1", "nc1_ratio", "nc2", "nc3", "nc4"]
# What the tables of loaded runs add: labels, and the epochs of events.
LABELS = ["kind", "variant", "state", "failed", "degenerate", "tuned"]
EVENTS = ["fit_epoch", "generalisation_epoch", "classifier_onset", "embedding_onset"]
RESERVED = {
    *(*IDENTITY, *FIT, *LABELS, *EVENTS, *COLLAPSE, *CONTROL, *CONTROL.values()),
    *(OBJECTIVE, "delay", "sound", "run", "source", "shapes", "seeds", "n"),
    *("class_locking", "class_locking_chance"),
    *("predicted_classes", "probability_range", "js_divergence"),
}
NEEDS_AN_ORDER = (
    *("best_cyclic_score", "best_frequency", "frequency_count", "fourier_power"),
    *("unrestricted_cyclic_score", "unrestricted_frequency"),
    *("own_plane_score", "own_plane_chance", "onset"),
)
RANGES = {  # `bnc validate` holds a column to these, by the ending of its name
    ("_accuracy", "_score", "_variance", "_tail", "_gate"): (0, 1),
    ("_locking", "_chance", "_share"): (0, 1),
    ("_alignment", "_cosine", "_drift"): (-1, 1),
    ("_gap",): (1, 10**6),
    ("_loss", "_rate", "_reg", "_regularizer", "_growth", "_norm"): (0, math.inf),
}


def needs_an_order(column: str) -> bool:
    """Whether it reads the classes in a cyclic order."""
    matrix, _, measure = column.partition("_")
    return matrix in MATRICES and measure in NEEDS_AN_ORDER


def is_reserved(name: str) -> bool:
    """Whether a table of ours has this column, so that no argument or measure may."""
    matrix, _, measure = name.partition("_")
    of_a_matrix = (*GEOMETRY, *NEEDS_AN_ORDER, "simplex_distance", "coordinates")
    return name in RESERVED or (matrix in MATRICES and measure in of_a_matrix)


def required(run: Settings) -> list[str]:
    """The columns of format 1, under the names that the paper's authors use."""
    columns = IDENTITY + FIT
    columns += [f"{matrix}_{name}" for matrix in MATRICES for name in FORMAT_1]
    if run.controls:
        columns += [TOKENS, CONTROL[TOKENS], FEATURES, CONTROL[FEATURES]]
    if run.rank:
        columns += ["learning_rate", "classifier_numerical_rank"]
        for part in ("rx", "ry", "effective_mean", "classifier"):
            columns += [f"{part}_{name}" for name in SPECTRUM]
    if run.lambda_reg is not None:
        columns += ["lambda_reg", "tail_gate", "rank_regularizer"]
    return list(dict.fromkeys(columns))


@cache
def bounds(column: str, K: int) -> tuple[float, float]:
    """The lowest and the highest value that a column can hold."""
    by_size = {
        ("_frequency", "_count"): (1, K // 2),
        ("_numerical_rank",): (1, K),
        ("_rank",): (1, K - 1),
    }
    for endings, limits in {**RANGES, **by_size}.items():
        if column.endswith(endings):
            return limits
    return -math.inf, math.inf


def rank_limit(run: Settings, epoch: int) -> float:
    """The rank invariant: the most that the head's numerical rank can be."""
    return 2 if run.gate(epoch) == 0 else run.rank or math.inf
