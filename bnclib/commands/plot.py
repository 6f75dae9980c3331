"""bnc plot"""

import shlex
from argparse import Namespace
from pathlib import Path

from bnclib.commands.source import load
from bnclib.figures.export import export
from bnclib.figures.style import with_suffix
from bnclib.files import PAPER_DATA
from bnclib.protocols import FIGURES


def run(args: Namespace) -> int:
    figures = list(FIGURES) if args.figure == "all" else [args.figure]
    is_folder = args.figure == "all" or args.output is None or args.output.is_dir()
    stems = [(args.output or Path("figures")) / figure if is_folder else args.output for figure in figures]
    folder = "runs" if args.data == PAPER_DATA else shlex.quote(str(args.data))
    for data, stem in zip(load(args.data, figures, [with_suffix(s, "csv") for s in stems]), stems, strict=True):
        entry = export(data, stem, f"bnc train --config {data.figure} --output {folder}")
        files = f": {with_suffix(stem, 'png')}, .pdf, .svg and .csv" if entry["files"] else ""
        remedy = [f"To train them: {entry['command']}"] if data.missing else []
        print(f"{data.figure} is {data.state}{files}", *data.notes, *remedy, sep="\n  ")
    return 0
