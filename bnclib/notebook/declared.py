"""A running notebook's parameters, which are its variables.

Its saved file only tells the defaults' types, and which variables nothing reads.
"""

import ast
import contextlib
import inspect
import sys
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from bnclib.errors import InputError, suggest
from bnclib.experiments import parameters
from bnclib.notebook import reruns, saved

PLAIN = (bool, int, float, str, list, tuple, range, dict)
FLAGS = dict.fromkeys(["true", "yes", "on"], True)
FLAGS |= dict.fromkeys(["false", "no", "off"], False)
OTHER_NAMES = {"K": "moduli", "lambda_reg": "lambdas", "learning_rate": "lr"}


def as_typed(value: Any) -> Any:
    """The numbers, flags and lists in what papermill or a file left as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(yaml.YAMLError):
            value = yaml.load(value, yaml.BaseLoader)
    if isinstance(value, list):
        return [as_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: as_typed(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(value)
    return FLAGS.get(value.lower(), value)


def _like(default: Any, value: Any) -> Any:
    """A parameter of the notebook's own, with the type of its default."""
    if isinstance(default, str | None) or value is None:
        return value
    if isinstance(default, list) and isinstance(value, str | int | float):
        value = f"[{str(value).strip('[] ')}]"  # one item, or several with commas
    return value if repr(value) == repr(default) else as_typed(value)


def _meant(name: str, keys: list[str]) -> str | None:
    """The parameter for which this name may be a slip."""
    if OTHER_NAMES.get(name) in keys:
        return OTHER_NAMES[name]
    return next(iter(get_close_matches(name, keys, n=1, cutoff=0.75)), None)


def checked(
    namespace: dict[str, Any], file: Path, settings: bool, is_saved: bool, again: bool
) -> dict[str, Any]:
    """Clean values of the known keys and of the names in the parameters cell.

    A misspelt name is refused if `file` `is_saved` as it runs, and else gets a hint.
    `again` says that the cells below `Chapter(...)` have been run before.
    """
    cells = saved.code_cells(file) if file.exists() else []
    starts = [n for n, cell in enumerate(cells, 1) if "Chapter(" in cell["source"]]
    start = min(starts, default=len(cells))
    set_above = saved.names_in(cells[:start], ast.Store)
    set_below = saved.names_in(cells[start:], ast.Store)
    defaults = saved.defaults_of(cells)
    is_saved = is_saved and bool(cells)

    left_over = set_below - set_above if again else set()
    variables = {
        name: value
        for name, value in namespace.items()
        if not (name in left_over or name.startswith("_"))
        and not (inspect.isroutine(value) or inspect.ismodule(value))
    }
    known = {key: value for key, value in variables.items() if key in parameters.KEYS}
    unused = [key for key in known if key not in {*set_above, "output"}]
    if unused and is_saved and not settings:
        raise InputError(
            f'this notebook has no use for "{unused[0]}". '
            f"Its parameters are: {', '.join(defaults)}."
        )

    own = set_above & saved.names_in(cells, ast.Load)
    keys = [*defaults, *parameters.KEYS] if settings else list(defaults)
    for name, value in variables.items():
        if name in known or name in own - set_below or not isinstance(value, PLAIN):
            continue
        if meant := _meant(name, [key for key in keys if key != name]):
            hint = f'Did you mean "{meant}"?'
            if is_saved and name not in own:
                raise InputError(f'unknown key "{name}". {hint}')
            print(f'"{name}" is a variable of your own. {hint}', file=sys.stderr)

    names = set_above | saved.names_in(cells, ast.Load) | {*keys, "output"}
    for option, name in pairwise(reruns.papermills_words() if is_saved else []):
        if option in ("-p", "--parameters") and name not in names:
            raise InputError(f'unknown key "{name}". {suggest(name, keys)}')

    declared = (variables.keys() & defaults.keys()) - known.keys()
    typed = {name: _like(defaults[name], variables[name]) for name in declared}
    return parameters.check(known) | typed


def unread(namespace: dict[str, Any], file: Path) -> set[str]:
    """The plain variables that are no key, and that no cell of the notebook reads."""
    read = saved.names_in(saved.code_cells(file) if file.exists() else [], ast.Load)
    plain = {name for name, value in namespace.items() if isinstance(value, PLAIN)}
    return plain - read - parameters.KEYS.keys()
