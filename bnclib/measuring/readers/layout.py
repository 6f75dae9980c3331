"""A matrix in a text file: telling its header and its row names from its numbers."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bnclib.errors import InputError
from bnclib.tables import (
    Cells,
    is_number,
    is_numbering,
    is_word,
    number_in,
    read_cells,
    sorting,
)

INDEX_HEADING = re.compile(
    r"(?i)|unnamed.*|(.*[_ ])?(index|idx|id)|row|k|token|class|label|residue|name|#"
)
TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt):?")
SUMMARY = re.compile(rf"{TOTAL.pattern}|all|mean|average|avg|median|std")

RowNames = list[tuple[str, list[str]]]  # each such column's heading and cells


def names_in(cells: Cells, top: int, column: int) -> tuple[str, list[str]]:
    """A column's heading and names, spelt so that those of two files compare."""
    heading = cells.rows[0][column].lower() if top else ""
    return heading, [name.removesuffix(".0") for name in cells.column(top, column)]


def numbered_order(names: Iterable[object]) -> np.ndarray | None:
    """The order that sorts names by their numbers and puts "=" last, or else None."""
    words = list(map(str, names))
    leading = [int(found[0]) for word in words if (found := re.match(r"\d+", word))]
    if len(set(leading)) == len(words) and words == sorted(words):
        return np.argsort(leading)  # they were sorted as text, with 105 before 15
    after_all = str(max(map(number_in, words), default=0) + 1)
    words = [after_all if word == "=" else word for word in words]
    return sorting(words) if is_numbering(words) else None


def is_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def _word_columns(cells: Cells, top: int) -> list[int]:
    """The columns at either edge that are mostly words, or hold the token "="."""
    width = len(cells.rows[0])
    found = []
    for index in sorted({0, 1 % width, width - 1}):
        column = cells.column(top, index)
        if 2 * sum(map(is_word, column)) > len(column) or "=" in column:
            found.append(index)
    return found[: width - 1]  # one is left for the numbers


def _has_header(cells: Cells) -> bool:
    first = cells.rows[0]
    wordy = _word_columns(cells, 1 if len(cells.rows) > 1 else 0)
    columns = [index for index in range(len(first)) if index not in wordy]
    headings = [first[index] for index in columns if first[index]]
    if any(is_number(cell) and not cell.isdigit() for cell in headings):
        return False
    if any(map(is_word, headings)):
        return True
    if len(headings) < 2 or not all(map(str.isdigit, headings)):
        return False
    if not first[0]:
        return True  # numbers above an index
    is_numbered = is_numbering(headings)
    is_data_whole = is_whole(cells.numbers(1, columns))
    rises = len(headings) > 2 and (np.diff(list(map(int, headings))) > 0).all()
    # A numbering may be data among whole numbers, and rising ones may head fractions.
    if (is_numbered or rises) and is_numbered == is_data_whole:
        raise InputError(
            f"{cells.path}: the first row may be column numbers or data. "
            "Pass --header or --no-header."
        )
    return is_numbered


class TextMatrix:
    """A file's `values` in the file's order, with its `headings` and `row_names`.

    `header` and `index` say whether the first row and column are names. None leaves it
    to the cells, and `notes` gets a line for each choice.
    """

    def __init__(
        self, path: Path, header: bool | None = None, index: bool | None = None
    ) -> None:
        cells = read_cells(path)
        top = int(_has_header(cells) if header is None else header)
        if top == len(cells.rows):
            raise InputError(f"{path}: has column names, but no numbers.")
        width = len(cells.rows[0])
        headings = cells.rows[0] if top else [""] * width

        named = [0] if index else []
        if index is not False:
            named += _word_columns(cells, top)
        columns = [column for column in range(width) if column not in named]
        values = cells.numbers(top, columns)
        if index is not False:
            named += _index_columns(cells, top, columns, values)
        kept = [column not in named for column in columns]
        columns = [column for column in columns if column not in named]

        self.values = values[:, kept]
        self.headings = [headings[column] for column in columns]
        self.row_names: RowNames = []
        self.notes = ["The first row was read as column names."] if top else []
        for column in sorted(set(named)):
            self.row_names.append(names_in(cells, top, column))
            self.notes.append(f"Column {column + 1} was read as row names.")
        self._check(cells, top, columns)

    def _check(self, cells: Cells, top: int, columns: list[int]) -> None:
        if not columns:
            raise InputError(f"{cells.path}: has row names, but no numbers.")
        last_names = [names[-1] for _, names in self.row_names]
        totals = [*filter(SUMMARY.fullmatch, last_names)]
        totals += filter(TOTAL.fullmatch, self.headings[-1:])
        if totals:
            raise InputError(
                f'{cells.path}: its last row or column, "{totals[0]}", looks like a '
                "summary of the others. Delete it, or else rename it."
            )
        # A row of NaN would still have its name, so with names a hollow row is blank.
        hollow = [n for n in cells.hollow if cells.lines[top] < n < cells.lines[-1]]
        if hollow and not self.row_names:
            raise InputError(
                f"{cells.path}: line {hollow[0]} has only empty cells: a blank row, "
                "or NaN? Delete it if it is blank."
            )
        if not np.isfinite(self.values).all():
            row, column = np.argwhere(~np.isfinite(self.values))[0]
            place = cells.place(top + row, columns[column])
            raise InputError(f"{place} is empty, NaN or infinite.")

    def sort_columns(self) -> None:
        if (order := numbered_order(self.headings)) is not None:
            self.values = self.values[:, order]
            self.headings = [self.headings[column] for column in order]

    def sort_rows(self) -> None:
        for _, names in reversed(self.row_names):
            if (order := numbered_order(names)) is not None:
                self.values = self.values[order]
                self.row_names = []  # their order is settled
                self.notes.append("The rows are in the order of their numbers.")
                return


def _index_columns(
    cells: Cells, top: int, columns: list[int], values: np.ndarray
) -> list[int]:
    """The columns of whole numbers that name the rows."""
    has_fractions = not is_whole(values)
    found = []
    for column, numbers in zip(columns, values.T, strict=True):
        if not is_whole(numbers):
            continue
        counts = numbers.min() in (0, 1) and (np.diff(np.sort(numbers)) == 1).all()
        is_headed = top and INDEX_HEADING.fullmatch(cells.rows[0][column])
        is_distinct = len(set(numbers)) == len(numbers) > 2
        if is_headed or (counts and has_fractions):
            found.append(column)
        elif column == 0 and is_distinct and (counts or has_fractions):
            raise InputError(
                f"{cells.path}: column 1 may be row numbers or data. "
                'Head it "id", or for a matrix pass --index or --no-index.'
            )
    return found
