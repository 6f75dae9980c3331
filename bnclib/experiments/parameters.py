"""The keys of a parameter file, and reading one."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bnclib.errors import InputError, suggest
from bnclib.experiments.protocols import FIGURES, MODELS, PROTOCOLS
from bnclib.experiments.settings import DECLARED, MAX_K, READERS, SEED, WEIGHT
from bnclib.experiments.tasks import TASKS
from bnclib.experiments.values import (
    Reader,
    choice,
    flag,
    load_yaml,
    number,
    several,
    sweepable,
    text,
    whole,
)
from bnclib.files import decode, require_file


def _task(value: Any) -> str | list[str]:
    """A comma separates tasks, unless it is a part of a file's name."""
    if isinstance(value, str) and Path(value).suffix and value.lstrip()[0] != "[":
        names = [name.strip() for name in value.split(",")]
        is_swept = all(name.lower() in TASKS or Path(name).suffix for name in names)
        value = names if is_swept and len(names) > 1 else Path(value)
    return sweepable(text)(value)


def _network(value: Any) -> str | type:
    if isinstance(value, type) and value.__name__.isidentifier():
        return value
    if not re.fullmatch(r".*\.py:\w+", str(value).strip()):
        example = "such as ideas.py:Bilinear"
        raise ValueError(f"FILE.py:Class, {example}, or in Python the class itself")
    return str(value).strip()


def _networks(value: Any) -> list[str | type]:
    if isinstance(value, str) and value.count(".py:") == 1 and value.lstrip()[0] != "[":
        value = [value]  # a file's name may hold a comma
    return several(_network)(value)


def _arguments(value: Any) -> dict[str, Any]:
    """They stay as typed, until the class's defaults give them their types."""
    value = load_yaml(value) if isinstance(value, str) else value
    if not (isinstance(value, Mapping) and all(str(n).isidentifier() for n in value)):
        raise ValueError("names with their values, such as {depth: [2, 3], width: 256}")
    return dict(value)


def _device(value: Any) -> str:
    name = str(value).strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise ValueError("auto, cpu, cuda, or a GPU by its number, such as cuda:1")
    return name


def _zero(value: Any) -> None:
    """For two terms of an older script of the authors'."""
    if number(-1e30, 1e30)(value):
        raise ValueError("0, with formal=false too (the protocol has no such term)")


GRID: dict[str, Reader] = {
    "protocol": choice(*PROTOCOLS),
    "architectures": several(choice(*MODELS)),
    "network": _networks,
    "arguments": _arguments,
    "moduli": several(whole(3, MAX_K)),
    "seeds": several(SEED),
    "lambdas": several(WEIGHT),
    "formal": flag,
    "keep_weights": several(whole(0, 10**6)),
    "device": _device,
    "plain": flag,
    "extend": flag,
    "tail_weight": _zero,
    "balance_weight": _zero,
}
SETTINGS = {
    key: sweepable(READERS[key], depth=isinstance(each.default, tuple))
    for key, each in DECLARED.items()
} | {"task": _task, "tf32": flag}
NOTEBOOK: dict[str, Reader] = {"data": text, "train": flag, "output": text}
KEYS = GRID | SETTINGS | NOTEBOOK


def _clean(key: str, value: Any, keys: Mapping[str, Reader]) -> Any:
    if key not in keys:
        raise InputError(f'unknown key "{key}". {suggest(key, keys)}')
    if str(value).strip().lower() in ("", "~", "null", "none"):
        return None
    try:
        return keys[key](value)
    except InputError as error:
        raise InputError(f'"{key}": {error}') from None
    except ValueError as allowed:
        shown = str(value).replace("'", "")
        raise InputError(f'"{key}" must be {allowed}, not {shown:.60}.') from None


def check(
    values: Mapping[str, Any], keys: Mapping[str, Reader] = KEYS
) -> dict[str, Any]:
    """Clean values for known keys. A null means the default, and stays None."""
    clean, arguments = {}, {}
    for key, value in values.items():
        if key.startswith("arguments.") and "arguments" in keys:
            arguments[key.removeprefix("arguments.")] = value
        else:
            clean[key] = _clean(key, value, keys)
    return changed(clean, {"arguments": arguments}) if arguments else clean


def changed(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Clean parameters with others on top. A class's arguments change one by one."""
    before = dict(values)
    if changes.get("network"):  # this and `architectures` name the models together
        before["architectures"] = None
    elif changes.get("architectures"):
        before |= {"network": None, "arguments": None}
    after = before | dict(changes)
    if changes.get("arguments"):
        after["arguments"] = (before.get("arguments") or {}) | changes["arguments"]
    return after


def _refuse_sections(values: dict[str, Any], keys: Mapping[str, Reader]) -> None:
    """The authors' configs have sections, and ours are flat."""
    for key, value in values.items():
        is_known = key in keys or get_close_matches(key, ["arguments"], cutoff=0.8)
        if isinstance(value, dict) and not is_known:
            raise InputError(
                f'has sections, such as "{key}", as the authors\' configs do, and ours '
                f"are flat. Use a bundled one, with --set for changes: bnc train "
                f"--config NAME, where NAME is one of {', '.join(FIGURES)}."
            )


def read(
    path: Path, keys: Mapping[str, Reader] = KEYS, may_be_empty: bool = False
) -> dict[str, Any]:
    """The clean values in a parameter file."""
    require_file(path, megabytes=1)
    try:
        typed = decode(path.read_bytes()).replace("\u00a0", " ")  # pasted from a page
        values = load_yaml(typed) or {}
        if not isinstance(values, dict) or not (values or may_be_empty):
            example = '"protocol: fig2"'
            raise InputError(f"holds no parameters. It needs lines such as {example}.")
        _refuse_sections(values, keys)
        return check(values, keys)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def assignments(pairs: Iterable[str]) -> dict[str, Any]:
    """The clean values in a command line's KEY=VALUE pairs."""
    values = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            example = "such as epochs=100"
            raise InputError(f'--set takes KEY=VALUE, {example}, not "{pair}".')
        if key in values:
            raise InputError(f'--set: the key "{key}" is given twice. Keep one.')
        values[key] = load_yaml(value) if value.startswith(("'", '"')) else value
    return check(values)
