"""Finding the classes in what a user passes: their axis, and which rows are extra."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bnclib.errors import InputError
from bnclib.measuring.readers.layout import SUMMARY, numbered_order
from bnclib.metrics.rows import Matrix, Rows, as_array
from bnclib.theory import checks

MOST_ROWS = 5000
MOST_CELLS = 50_000_000


def refuse_row_names(frame: Any, name: str) -> None:
    """Unless it is told otherwise, pandas reads a file's index as a column."""
    if not hasattr(frame, "columns") or frame.select_dtypes("floating").empty:
        return
    for heading, column in frame.select_dtypes(exclude="floating").items():
        if column.nunique() > 1:
            raise InputError(
                f'the {name}\'s column "{heading}" looks like row names. Drop it or '
                "make it the index, or convert it to float if it is a feature."
            )


def by_labels(values: Matrix, first_axis: int = 0) -> Matrix:
    """A pandas table or series with its numbered axes sorted, as a file's are."""
    if not hasattr(values, "iloc"):
        return values
    for axis in range(first_axis, values.ndim):
        if (order := numbered_order(values.axes[axis])) is not None:
            values = values.take(order, axis=axis)
    return as_array(values)


def _require_same_order(names: Iterable[Any], others: Iterable[Any], of: str) -> None:
    """Refuse two axes that have the same names, but not one for one."""
    names, others = list(names), list(others)
    if names != others and set(names) == set(others):
        raise InputError(f"{of} have the same names, but differ in order. Sort both.")


def check_tables(
    classifier: Matrix, embedding: Matrix, features: Matrix, labels: Matrix
) -> None:
    """Refuse DataFrames whose names disagree, and features that hold their labels."""
    are_tables = hasattr(classifier, "iloc") and hasattr(embedding, "iloc")
    if are_tables and numbered_order(classifier.index) is None:
        _require_same_order(classifier.index, embedding.index, "the matrices' rows")
    if not hasattr(features, "columns"):
        return
    answers = as_array(labels).ravel()
    for heading, column in features.items():
        if np.array_equal(column, answers):
            raise InputError(f'the features hold the labels. Drop column "{heading}".')
    refuse_row_names(features, "feature table")
    if hasattr(classifier, "columns") and numbered_order(features.columns) is None:
        _require_same_order(features, classifier, "the two tables' columns")
    if hasattr(labels, "iloc"):
        _require_same_order(features.index, labels.index, "the features and the labels")


def require_size(K: int, width: int) -> None:
    if K > MOST_ROWS or K * width > MOST_CELLS:
        raise InputError(
            f"{K:,} × {width:,} is over the limit of {MOST_ROWS:,} classes and "
            f"{MOST_CELLS:,} numbers. Pick some rows; bnc measure has --rows for that."
        )


def class_rows(
    matrix: Matrix, modulus: int | None, notes: list[str], name: str = "matrix"
) -> Rows:
    """One row for each class. The size is checked before any of it is copied."""
    refuse_row_names(matrix, name)
    if hasattr(matrix, "iloc") and len(matrix):
        last = str(matrix.index[-1])
        if SUMMARY.fullmatch(last):
            raise InputError(f'the {name}\'s row "{last}" looks like a total. Drop it.')
    matrix = by_labels(matrix)
    if not hasattr(matrix, "shape"):
        matrix = as_array(matrix)
    shape = tuple(matrix.shape)
    if len(shape) != 2:
        raise InputError(f"the {name} needs a row for each class, not shape {shape}.")
    K = shape[0] if modulus is None else checks.count("the modulus", modulus, 2)
    side = K if K in shape else K + 1
    if side not in shape:
        option = "--embedding-rows" if name == "embedding" else "--rows"
        raise InputError(
            f"the {name} is {shape[0]} × {shape[1]}, and neither side is {K} or "
            f"{K + 1}. Pick the classes' rows; bnc measure has {option} for that."
        )
    if shape == (K + 1, K):
        raise InputError(
            f"the {name} is {K + 1} × {K}, so either side may be the {K} classes. "
            f"Pick them, as in weight[:{K}]; bnc measure has --rows and --columns."
        )
    least = 3 if name == "matrix" else 2
    if least > K:
        raise InputError(
            f"the {name} has {K} row(s), and at least 3 are needed, or 2 with features "
            "and labels. If columns are classes, give the modulus."
        )
    if shape[0] == shape[1]:
        notes.append(f"The {name} is square, so its rows were read as the classes.")
    elif shape[0] != side:
        matrix = matrix.T
        notes.append(f"The {name} was transposed: its {side} columns are the classes.")
    elif modulus is None:
        notes.append(
            f"Its {K} rows were read as the classes. If they are not, give the modulus."
        )
    if side > K:
        notes.append(f'The {name}\'s last class was dropped, as the "=" token.')
    require_size(K, matrix.shape[1])
    rows = Rows(matrix[:K])
    if K > 2 and (np.diff(rows.values[:, 0]) == 1).all():
        notes.append(
            f"The {name}'s first feature counts up. If it is an index, leave it out."
        )
    return rows


def head(
    weight: Matrix, bias: Matrix | None, modulus: int | None, notes: list[str]
) -> tuple[Rows, np.ndarray | None]:
    """A classifier and its bias. One logit z stands for the two logits ∓z/2."""
    if not hasattr(weight, "shape"):
        weight = as_array(weight)
    shape = list(weight.shape)
    offsets = None if bias is None else as_array(by_labels(bias)).ravel()
    if len(shape) == 2 and shape[0] == 1 and modulus in (None, 2):
        notes.append("The classifier has one logit, whose positive side is class 1.")
        weight = np.outer([-0.5, 0.5], as_array(by_labels(weight)))
        if offsets is not None:
            offsets = np.outer([-0.5, 0.5], offsets).ravel()
    rows = class_rows(weight, modulus, notes, "classifier")
    had_equals_token = len(rows) + 1 in shape
    if had_equals_token and offsets is not None and len(offsets) == len(rows) + 1:
        offsets = offsets[:-1]
    return rows, offsets
