"""The parameters that the build gives a notebook."""

import sys
from pathlib import Path
from typing import Any

import yaml

from bnclib.experiments import parameters
from bnclib.files import PAPER_DATA, PROJECT, data_folder, decode
from bnclib.notebook import saved
from bnclib.notebook.declared import as_typed


def defaults_of(notebook: Path) -> dict[str, Any]:
    return saved.defaults_of(saved.code_cells(notebook))


def _read(path: Path, defaults: dict[str, Any], is_ours: bool) -> dict[str, Any]:
    own = {
        key: str if isinstance(default, str) else as_typed
        for key, default in defaults.items()
    }
    if not is_ours:  # only its keys are checked, and it gets what papermill would give
        parameters.read(path, dict.fromkeys(own | parameters.KEYS, str), True)
        return yaml.safe_load(decode(path.read_bytes())) or {}
    values = parameters.read(path, own | parameters.KEYS, may_be_empty=True)
    values.pop("output", None)
    if values.get("data"):
        values["data"] = str(data_folder(values["data"]).resolve())
    return values


def parameters_of(notebook: Path, source: Path, data: Path) -> dict[str, Any]:
    """Those of its parameter file, and the runs folder."""
    file = f"parameters/{notebook.stem}.yaml"
    path = source / file if (source / file).exists() else PROJECT / file
    is_ours, defaults = b"bnclib" in notebook.read_bytes(), defaults_of(notebook)
    values = _read(path, defaults, is_ours) if path.exists() else {}
    for key, value in values.items():
        if defaults.get(key) not in (None, value):
            wins = f"{file} wins with {key} = {value}"
            print(f"{wins}, over the notebook's {defaults[key]}.", file=sys.stderr)
    # The smoke test always trains, and must not do so into the book's runs.
    takes_runs = "data" in defaults and defaults.get("protocol") != "smoke"
    is_its_own = not is_ours and (defaults | values).get("data")
    if takes_runs and data != PAPER_DATA and not is_its_own:
        values["data"] = str(data)
    return values
