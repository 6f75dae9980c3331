"""Recording the geometry of someone else's training loop."""

import math
import os
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

from bnclib import metrics
from bnclib.errors import InputError, UndefinedMetric
from bnclib.experiments.columns import COLLAPSE, CONTROL, FEATURES, GEOMETRY, TOKENS
from bnclib.measuring.geometry import Values, alignment, hidden_means, if_defined
from bnclib.measuring.orientation import by_labels, check_tables, class_rows, head
from bnclib.measuring.tracker_file import add_row
from bnclib.metrics.collapse import class_means, collapse_onto, numbered
from bnclib.metrics.rows import Matrix, Rows, as_array
from bnclib.theory.checks import count


def _number(name: str, value: Any) -> int | float | None:
    """As it was given: a whole number stays whole, and nothing is rounded."""
    try:
        plain = value.item() if hasattr(value, "item") else value
        if plain is None:
            return None
        return int(plain) if isinstance(plain, Integral) else float(plain)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f'"{name}" must be a single number.') from None


def _of_matrices(matrices: dict[str, Rows], problems: list[str]) -> Values:
    found: Values = {}
    for matrix, rows in matrices.items():
        for key, metric in GEOMETRY.items():
            is_of_a_ring = key.endswith(("_score", "_frequency"))
            if len(rows) > 2 or not is_of_a_ring:
                with if_defined(found, problems, f"{matrix}_{key}"):
                    found[f"{matrix}_{key}"] = metric(rows)
    if len(matrices) == 2:
        with if_defined(found, problems, TOKENS, CONTROL[TOKENS]):
            found[TOKENS], found[CONTROL[TOKENS]] = alignment(
                metrics.token_alignment, matrices["embedding"], matrices["classifier"]
            )
    return found


def _of_examples(
    features: Matrix, labels: Matrix, W: Rows, bias: Matrix | None, problems: list[str]
) -> Values:
    found: Values = {}
    with if_defined(found, problems, FEATURES, CONTROL[FEATURES], *COLLAPSE):
        means = Rows(class_means(features, labels, len(W)))
        found |= collapse_onto(means, features, labels, W, bias)
        pair = alignment(metrics.feature_alignment, means, W)
        found[FEATURES], found[CONTROL[FEATURES]] = pair
    return found


class Tracker:
    """Adds a row to a CSV table at each `record`. `bnc plot --data` reads the table.

    `modulus` is the number of classes, as in `measure`. Runs with another
    `architecture` or `seed` can share a file, also at the same time. Recording an epoch
    again is an error, unless `overwrite` is true: then the run's rows from that epoch
    on are replaced, as a restart from a checkpoint needs.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        modulus: int | None = None,
        architecture: str = "model",
        seed: int = 0,
        overwrite: bool = False,
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        self._modulus = modulus
        self._architecture = architecture
        self._seed = count("the seed", seed, 0)
        self._overwrite = overwrite
        self._K = modulus

    def record(
        self,
        step: float | None = None,
        /,
        classifier: Matrix | None = None,
        embedding: Matrix | None = None,
        *,
        features: Matrix | None = None,
        labels: Matrix | None = None,
        bias: Matrix | None = None,
        **values: float | None,
    ) -> dict[str, Any]:
        """Measure the matrices, write the row and return it.

        `step` goes into the column `epoch`, and can be given as `epoch=`. Further
        numbers become columns. Features and labels add NC1 and NC2; with the classifier
        and any `bias`, NC3 and NC4 too. A measure that is undefined, say because the
        weights are NaN, leaves an empty cell and a warning.
        """
        if step is None:
            step = values.pop("epoch", values.get("step"))
        epoch = _number("epoch", step)
        if epoch is None or not 0 <= epoch < math.inf:
            raise InputError(f"the epoch must be a number of at least 0, not {epoch}.")
        is_empty = classifier is None and embedding is None and features is None
        if is_empty or (features is None) != (labels is None):
            raise InputError(
                "record needs a classifier, an embedding, or features and labels."
            )
        check_tables(classifier, embedding, features, labels)
        features = by_labels(features, first_axis=1)  # the rows go with the labels
        is_one_logit = False
        if classifier is not None and features is not None:
            is_one_logit = as_array(classifier).shape[:1] == (1,)
        if bias is not None and as_array(bias).size == 1 and not is_one_logit:
            values["bias"], bias = bias, None  # a logged number like any other

        problems: list[str] = []
        found = self._measure(classifier, embedding, features, labels, bias, problems)
        if values.get("modulus", self._K) != self._K:
            raise InputError("give the modulus to Tracker(…), and not to record.")
        row = {
            "architecture": self._architecture,
            "K": self._K,
            "seed": self._seed,
            "epoch": int(epoch) if epoch == int(epoch) else epoch,
            **found,
        }
        for name, value in values.items():
            is_ours = name in row and name not in COLLAPSE
            row[f"logged_{name}" if is_ours else name] = _number(name, value)
        if problems:
            warnings.warn(f"Some measures were left empty. {problems[0]}", stacklevel=2)
        add_row(self.path, row, self._overwrite)
        return row

    def _measure(
        self,
        classifier: Matrix | None,
        embedding: Matrix | None,
        features: Matrix | None,
        labels: Matrix | None,
        bias: Matrix | None,
        problems: list[str],
    ) -> Values:
        """The row's measures. It also settles the run's K."""
        matrices = {}
        K = self._modulus
        if classifier is not None:
            matrices["classifier"], bias = head(classifier, bias, K, [])
            self._K = K = len(matrices["classifier"])
        if embedding is not None:
            matrices["embedding"] = class_rows(embedding, K, [], "embedding")
            self._K = len(matrices["embedding"])
        found = _of_matrices(matrices, problems)
        if features is None:
            return found
        if classifier is not None:
            W = matrices["classifier"]
            return found | _of_examples(features, labels, W, bias, problems)

        self._K = self._K or len(numbered(labels)[0])
        with if_defined(found, problems, *COLLAPSE[:3], "nearest_mean_accuracy"):
            means, labels = hidden_means(features, labels, self._modulus, [])
            if len(means) != self._K:
                raise UndefinedMetric(
                    f"these labels have {len(means)} classes, and the run {self._K}."
                )
            found |= collapse_onto(means, features, labels)
        return found
