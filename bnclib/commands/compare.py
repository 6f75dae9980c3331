"""bnc plot --column"""

import sys
import warnings
from argparse import Namespace
from typing import Any

from bnclib.commands.figure_inputs import sources_of, which_data
from bnclib.errors import InputError
from bnclib.outputs import check_figure, named, with_suffix
from bnclib.plot.comparison import compare


def _filters(pairs: list[str]) -> dict[str, Any]:
    filters: dict[str, Any] = {}
    for pair in pairs:
        key, equals, values = pair.partition("=")
        if not equals:
            raise InputError(f'--where takes pairs such as K=97, and not "{pair}".')
        words = [word.strip() for word in values.strip("[]").split(",")]
        filters[key] = values if key == "study" else filters.get(key, []) + words
    return filters


def run(args: Namespace) -> int:
    if args.source:
        raise InputError("--source goes with --figure.")
    stem = named(args.output or "figures/", "comparison")
    stems = {name: stem.with_name(f"{stem.name}_{name}") for name in args.column}
    if len(stems) == 1:
        stems = dict.fromkeys(stems, stem)
    for stem in stems.values():
        check_figure(stem, "csv")
    sources = sources_of(args)
    filters = _filters(args.where)
    if args.seeds and "seed" in filters:
        raise InputError("--seeds and --where both choose the seeds. Give one.")
    filters.setdefault("seed", None if args.seeds == "all" else args.seeds)
    for column, stem in stems.items():
        with warnings.catch_warnings(record=True) as notes:
            figure = compare(column, sources, output=stem, **filters)
        for note in notes:
            print(note.message, file=sys.stderr)
        print(which_data(sources, "all"))
        _, labels = figure.axes[0].get_legend_handles_labels()
        files = f"{with_suffix(stem, 'png')}, .pdf, .svg and .csv"
        print(f"{column}: {files}", *labels, sep="\n  ")
    return 0
