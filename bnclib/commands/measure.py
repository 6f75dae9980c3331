"""bnc measure"""

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial
from typing import Any

import numpy as np

from bnclib.commands import shared
from bnclib.errors import BncError, InputError
from bnclib.experiments.tasks import class_order
from bnclib.measuring.orientation import require_size
from bnclib.measuring.readers.matrices import MatrixFile, are_unpaired, read_examples
from bnclib.measuring.readers.selection import positions
from bnclib.measuring.result import measure
from bnclib.outputs import check_figure, named, typed
from bnclib.runs.store import RECORD, read_run

FILES = {
    "features": "examples × width, for NC1 to NC4; FILE is then the classifier",
    "labels": "the class of each example",
    "bias": "the classifier's bias, for NC4 (default: the one in FILE)",
    "embedding": "an embedding to align with FILE, the classifier",
}
KEYS = {
    "key": "which tensor, if the file holds several",
    "bias-key": "which tensor is the bias; in FILE, or in --bias",
    "embedding-key": "which tensor is the embedding; in FILE, or in --embedding",
}
LISTS = {
    "rows": "the classes' rows, in order and counted from 0, such as 0:97 or 7,3,12",
    "columns": "the same, where the classes are columns",
    "embedding-rows": "the embedding's rows for those classes, if it has other tokens",
}
SWITCHES = {
    "header": "whether a text file's first row holds column names",
    "index": "whether a text file's first column holds row names",
}


def options(parser: ArgumentParser) -> None:
    shared.add_json(parser)
    add = parser.add_argument
    add(
        "file",
        type=typed,
        nargs="?",
        metavar="FILE",
        help="CSV, .npy, .safetensors, a checkpoint or a model's folder",
    )
    add(
        "--modulus",
        type=shared.at_least(2, int),
        metavar="K",
        help="the number of classes; it settles which axis they are",
    )
    add(
        "--plot",
        type=partial(named, default="measured"),
        metavar="STEM",
        help="also draw STEM.png, .pdf and .svg",
    )
    for name, text in FILES.items():
        add(f"--{name}", type=typed, metavar="FILE", help=text)
    for name, text in KEYS.items():
        add(f"--{name}", metavar="NAME", help=text)
    for name, text in LISTS.items():
        add(f"--{name}", metavar="LIST", help=text)
    for name, text in SWITCHES.items():
        add(f"--{name}", action=BooleanOptionalAction, help=text)


def run(args: Namespace) -> int:
    _check(args)
    source = MatrixFile(args.file) if args.file else None
    given = _from_file(args, source) if source else {"modulus": args.modulus}
    if args.features:
        headings = source.headings if source else ()
        examples = read_examples(args.features, args.labels, headings)
        given["features"], given["labels"] = examples
    try:
        result = measure(**given)
    except InputError as error:
        paths = dict.fromkeys(vars(args)[name] for name in ["file", *FILES])
        names = ", ".join(str(path) for path in paths if path)
        raise InputError(f"{names}: {error}") from None
    if source:
        result.notes[:0] = source.notes
    if args.plot:
        from bnclib.plot import save

        save(result.plot(), args.plot)
    print(json.dumps(result, allow_nan=False) if args.json else result)
    return 0


def _check(args: Namespace) -> None:
    of_the_file = ["bias", "embedding", *KEYS, *LISTS, *SWITCHES]
    needs_file = any(vars(args)[n.replace("-", "_")] is not None for n in of_the_file)
    if args.file is None and (args.features is None or needs_file):
        raise InputError("name the FILE, or give --features and --labels alone.")
    if (args.features is None) != (args.labels is None):
        raise InputError("--features and --labels go together. Give both, or neither.")
    if args.rows is not None and args.columns is not None:
        raise InputError("--rows and --columns both name the classes. Give one.")
    if args.embedding_rows is not None and not (args.embedding or args.embedding_key):
        raise InputError("--embedding-rows needs --embedding or --embedding-key.")
    if args.plot:
        check_figure(args.plot)


def _from_file(args: Namespace, source: MatrixFile) -> dict[str, Any]:
    """The arguments of `measure` that come with the matrix."""
    matrix = source.matrix(args.key, args.header, args.index)
    bias: Any = None
    embedding: Any = None
    if args.bias or args.bias_key:
        other = MatrixFile(args.bias or args.file)
        bias = other.matrix(args.bias_key, option="--bias-key").reshape(-1)
    elif args.features:
        bias = source.bias()
    if args.embedding or args.embedding_key:
        other = MatrixFile(args.embedding or args.file)
        embedding = other.matrix(args.embedding_key, option="--embedding-key")
        is_whole = len(embedding) == len(matrix) and args.embedding_rows is None
        if is_whole and are_unpaired(source.row_names, other.row_names):
            fault = f"{args.file} and {other.path} name their rows differently"
            raise InputError(f"{fault}. Put both in one order.")
    if args.embedding_rows is not None:
        tokens = _picks(embedding, "--embedding-rows", args.embedding_rows)
        embedding = embedding[tokens]
    beside = {"bias": bias, "embedding": embedding}

    if args.columns is not None:
        matrix = matrix.T
        chosen = _picks(matrix, "--columns", args.columns)
        sides = [size - len(matrix) in (0, 1) for size in np.shape(embedding)]
        if sides == [False, True]:  # its classes are columns too
            beside["embedding"] = embedding.T
    elif args.rows is not None:
        chosen = _picks(matrix, "--rows", args.rows)
    elif args.modulus is None:
        return beside | _of_our_run(source, matrix)
    else:
        return beside | {"rows": matrix, "modulus": args.modulus}

    in_order = list(range(len(chosen)))
    if args.features and chosen != in_order and sorted(chosen) == in_order:
        raise InputError(
            "the labels may count the classes as the file does, or as they were "
            "picked. Measure the features without changing the classes' order."
        )
    if args.modulus not in (None, len(chosen), len(chosen) - 1):
        raise InputError(f"{len(chosen)} classes were picked, so leave --modulus out.")
    source.notes.append(f"{len(chosen)} of its {len(matrix):,} classes were picked.")
    for name, values in beside.items():
        is_picked = name == "embedding" and args.embedding_rows is not None
        if values is not None and len(values) - len(matrix) in (0, 1) and not is_picked:
            beside[name] = values[chosen]  # it has the same tokens
    return beside | {"rows": matrix[chosen], "modulus": args.modulus or len(chosen)}


def _picks(matrix: Any, option: str, text: str) -> list[int]:
    """The numbers of the rows that an option asks for."""
    if matrix.ndim != 2:
        raise InputError(f"{option} needs a matrix, not shape {tuple(matrix.shape)}.")
    try:
        chosen = positions(text, len(matrix))
    except InputError as error:
        raise InputError(f"{option} {error}") from None
    require_size(len(chosen), matrix.shape[1])
    return chosen


def _of_our_run(source: MatrixFile, matrix: Any) -> dict[str, Any]:
    """The matrix, with its number of classes if a run's record beside it gives that."""
    try:
        run = read_run(source.path.parent)
    except BncError:
        run = None  # some other program's run.json
    if run is None or matrix.ndim != 2:
        return {"rows": matrix}
    K = run.settings.classes
    rows, option = (
        (matrix.T, "--columns") if source.name == "W_U" else (matrix, "--rows")
    )
    if len(rows) not in (K, K + 1):
        return {"rows": matrix}
    source.notes.append(f"It has {K} classes, by the {RECORD} beside it.")
    order = class_order(run.settings)
    if order is None:
        source.notes.append("Its task gives the classes no cyclic order.")
    elif list(order) != list(range(K)):
        listed = ",".join(map(str, order))
        source.notes.append(
            f"For its task a ring may be in the order {option} {listed}"
        )
    return {"rows": rows[:K], "modulus": K}
