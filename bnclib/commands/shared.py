"""Options that several commands have."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from bnclib.files import PAPER_DATA, data_folder


def add_data(parser: ArgumentParser) -> None:
    about = "a runs folder (default: bundled)"
    parser.add_argument(
        "--data", type=data_folder, default=PAPER_DATA, metavar="DIR", help=about
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def which_runs(root: Path) -> str:
    """A report's first line, so that nobody takes the bundled runs for theirs."""
    if root == PAPER_DATA:
        return "The bundled runs. Name your own with --data."
    return f"The runs in {root}."


def at_least(low: float, kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) < math.inf:
            raise ArgumentTypeError(f"must be at least {low:g}, not {text}")
        return kind(text)

    return number
