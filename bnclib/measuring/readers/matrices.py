"""A matrix, or features and labels, from people's files. No file can run code."""

import re
from collections.abc import Sequence
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from bnclib.errors import InputError
from bnclib.measuring.readers.arrays import holds_arrays, read_arrays, weights_file
from bnclib.measuring.readers.layout import (
    INDEX_HEADING,
    RowNames,
    TextMatrix,
    is_whole,
    names_in,
)
from bnclib.measuring.readers.selection import tensor_name
from bnclib.measuring.readers.weights import refuse_a_part, with_whole_weights
from bnclib.metrics.rows import as_array
from bnclib.tables import is_word, number_in, read_cells

LABEL_HEADINGS = ("label", "labels", "class", "target", "targets")


class MatrixFile:
    """A file or a model's folder. `notes` says how it was read."""

    def __init__(self, path: Path) -> None:
        self.path = weights_file(path)
        self.arrays = {}
        if holds_arrays(self.path):
            self.arrays = with_whole_weights(read_arrays(self.path))
        self.name = ""  # of the tensor that was read last
        self.notes: list[str] = []
        self.row_names: RowNames = []
        self.headings: list[str] = []

    def tensor(self, key: str | None, remedy: str) -> Any:
        self.name = tensor_name(self.path, self.arrays, key, remedy)
        refuse_a_part(self.path, self.arrays, self.name)
        if self.name:
            self.notes.append(f'Read the tensor "{self.name}".')
        return self.arrays[self.name].open()

    def matrix(
        self,
        key: str | None = None,
        header: bool | None = None,
        index: bool | None = None,
        option: str = "--key",
    ) -> Any:
        """An array or a tensor, left on the disk where the format allows."""
        if self.arrays:
            if header is not None or index is not None:
                raise InputError(f"{self.path}: --header and --index are for text.")
            return self.tensor(key, f"Choose one with {option}")
        text = TextMatrix(self.path, header, index)
        if key is not None:
            raise InputError(f"{self.path}: holds one matrix, so leave {option} out.")
        text.sort_rows()
        text.sort_columns()
        self.notes += text.notes
        self.row_names, self.headings = text.row_names, text.headings
        return text.values

    def ids(self) -> RowNames:
        """The arrays that name the examples."""
        names = filter(re.compile("(?i)ids?|index|indices").fullmatch, self.arrays)
        ids = {name: np.ravel(self.arrays[name].open()) for name in names}
        return [(name, list(map(str, ids[name]))) for name in ids]

    def bias(self) -> Any:
        """The last tensor's bias, by PyTorch's, Flax's or TransformerLens's name."""
        name = re.sub("W_U$", "b_U", re.sub("(weight|kernel)$", "bias", self.name))
        if name == self.name or name not in self.arrays:
            return None
        self.notes.append(f'Its bias is "{name}".')
        return self.arrays[name].open()


def _features(text: TextMatrix, labels: Any, path: Path) -> np.ndarray:
    """A column that holds the labels is no feature, whatever its heading."""
    answers = as_array(labels).ravel()
    kept = [not np.array_equal(column, answers) for column in text.values.T]
    features = text.values[:, kept]
    if is_whole(features):
        return features
    for heading, column in zip(compress(text.headings, kept), features.T, strict=True):
        is_named = heading and number_in(heading) < 0
        if is_named and np.ptp(column) and is_whole(column):
            raise InputError(
                f'{path}: the column "{heading}" holds whole numbers, as an id or a '
                "prediction does. Delete it; or if it is a feature, number it."
            )
    return features


def read_examples(
    features_path: Path, labels_path: Path, headings: Sequence[str] = ()
) -> tuple[Any, Any]:
    """The features, examples × width, and a label for each, in the files' order.

    `headings` are those of the classifier's columns, if it has any.
    """
    source = MatrixFile(features_path)
    if source.arrays:
        key = "features" if "features" in source.arrays else None
        features = source.tensor(key, 'Name the one with the features "features"')
        labels, label_ids = _labels(labels_path, len(features))
        ids = source.ids()
    else:
        text = TextMatrix(features_path)
        text.sort_columns()
        shared = [heading for heading in text.headings if heading in headings]
        if len(shared) == len(headings) and shared != list(headings):
            fault = "has the classifier's columns in another order"
            raise InputError(f"{features_path}: {fault}. Put both in one order.")
        labels, label_ids = _labels(labels_path, len(text.values))
        features, ids = _features(text, labels, features_path), text.row_names
    if are_unpaired(ids, label_ids):
        raise InputError(
            f"{features_path} and {labels_path} do not list the same ids in the same "
            "order. Sort both by id, or join them into one file."
        )
    return features, labels


def are_unpaired(left: RowNames, right: RowNames) -> bool:
    """Whether two tables name their rows alike, but not row for row."""
    agreed = [
        names for (_, names), (_, others) in product(left, right) if names == others
    ]
    for (heading, names), (other_heading, others) in product(left, right):
        is_alike = heading == other_heading != "" or sorted(names) == sorted(others)
        if is_alike and names not in agreed and others not in agreed:
            return True
    return False


def _labels(path: Path, examples: int) -> tuple[Any, RowNames]:
    """The labels, and the columns beside them that name the examples."""
    source = MatrixFile(path)
    if source.arrays:
        shapes = {name: tuple(array.shape) for name, array in source.arrays.items()}
        vectors = [name for name in shapes if shapes[name] == (examples,)]
        found = ["labels"] if "labels" in shapes else vectors or list(shapes)
        if len(found) > 1:
            raise InputError(f'{path}: name the tensor with the labels "labels".')
        return source.tensor(found[0], ""), source.ids()

    cells = read_cells(path)
    first = cells.rows[0]
    columns = list(range(len(first)))
    if len(cells.rows) == 1:
        return cells.numbers(0, columns)[0], []
    is_headed_by_pandas = first in (["0"], ["", "0"]) and len(cells.rows) > examples
    top = int(any(map(is_word, first)) or is_headed_by_pandas)
    named = {column for column in columns if INDEX_HEADING.fullmatch(first[column])}
    if len(first) > 1 and len(set(cells.column(top, 0))) == len(cells.rows) - top:
        named.add(0)
    chosen = (
        [column for column in columns if first[column].lower() in LABEL_HEADINGS]
        or [column for column in columns if first[column].lower() == "y"]
        or [column for column in columns if column not in named]
    )
    if len(chosen) != 1:
        raise InputError(f'{path}: give one column, the labels\', the heading "label".')
    named |= {column for column in columns if is_word(cells.rows[-1][column])}
    row_names = [names_in(cells, top, column) for column in named.difference(chosen)]
    return cells.numbers(top, chosen), row_names
