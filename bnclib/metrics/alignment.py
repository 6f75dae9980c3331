"""How closely the classifier agrees with the embedding and with the features."""

from collections.abc import Callable, Iterable

import numpy as np

from bnclib.errors import InputError, UndefinedMetric
from bnclib.metrics.rows import ZERO, Matrix, Rows


def _cosines(rows: Rows) -> np.ndarray:
    """The cosine Gram matrix with its off-diagonal entries standardised and its diagonal at 0."""
    K = len(rows)
    gram = rows.unit @ rows.unit.T
    gram -= (gram.sum() - gram.trace()) / (K * (K - 1))
    np.fill_diagonal(gram, 0)
    spread = np.linalg.norm(gram)
    if spread <= ZERO * K:
        raise UndefinedMetric("all cosines between rows are equal, as in a simplex, so they have no correlation.")
    return gram / spread


def token_alignment(embedding: Matrix, classifier: Matrix) -> float:
    """Pearson's correlation between the cosines among centred embeddings and those among centred classifier rows."""
    embedding, classifier = Rows.of(embedding), Rows.of(classifier)
    if len(embedding) != len(classifier):
        raise InputError(f"the embedding has {len(embedding)} rows and the classifier {len(classifier)}.")
    return float((_cosines(embedding) * _cosines(classifier)).sum().clip(-1, 1))


def feature_alignment(class_means: Matrix, classifier: Matrix) -> float:
    """The mean cosine between a class's centred mean features and its centred classifier row.

    It measures self-duality and not shape: a simplex can score 1 as well as a ring.
    """
    means, rows = Rows.of(class_means).unit, Rows.of(classifier).unit
    if means.shape != rows.shape:
        raise InputError(f"the class means have shape {means.shape} and the classifier {rows.shape}.")
    return float((means * rows).sum(axis=1).mean().clip(-1, 1))


def shuffled_control(
    metric: Callable[[Matrix, Matrix], float], rows: Matrix, classifier: Matrix, permutations: Iterable[Matrix]
) -> float:
    """The mean of `metric(rows, classifier)` over permutations of the classifier's rows: its value by chance."""
    rows, classifier = Rows.of(rows), Rows.of(classifier).values
    return float(np.mean([metric(rows, classifier[np.asarray(order)]) for order in permutations]))
