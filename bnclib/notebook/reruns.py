"""Where a running notebook's project is, and the commands that its page prints.

The commands are to be run in the project's root, and name no whole path.
"""

import importlib
import json
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from bnclib.files import PROJECT, project

# The book's build sets these: the folder for a page's files, and its notebook's file.
BUILD_FIGURES, BUILD_NOTEBOOK = "BNC_FIGURES", "BNC_NOTEBOOK"


def own_or_bundled(file: str) -> Path:
    return project() / file if (project() / file).exists() else PROJECT / file


def beside(name: str) -> Path:
    """A file among the notebooks: the project's own, or else the bundled one."""
    return own_or_bundled(f"notebooks/{name}")


def import_beside(name: str) -> ModuleType:
    """Import the module `name` from among the notebooks, wherever this one runs."""
    folders = [str(root / "notebooks") for root in (project(), PROJECT)]
    sys.path[:] = dict.fromkeys(folders + sys.path)
    return importlib.import_module(name)


def runs_folder(data: str | None) -> Path:
    """The folder that a printed command trains into. It is never the bundled one."""
    if data is None:
        return Path("runs")
    # Unlike resolve, this leaves a link its name.
    folder = Path(os.path.abspath(Path(data).expanduser()))  # noqa: PTH100
    if folder.is_relative_to(project()):
        return folder.relative_to(project())
    return Path("runs") if BUILD_FIGURES in os.environ else folder


def open_file(namespace: dict[str, Any]) -> Path | None:
    """The running notebook, if JupyterLab or VS Code has it open."""
    named = namespace.get("__vsc_ipynb_file__") or os.getenv("JPY_SESSION_NAME", "")
    if not named.endswith(".ipynb"):
        return None
    file = Path(Path(named).name)
    # A notebook that only starts papermill hands its name down to the one that runs.
    text = file.read_bytes() if file.exists() else b""
    return None if b"papermill" in text and b"Chapter(" not in text else file


def papermills_words() -> list[str]:
    """The command line of the papermill that runs this notebook, if one does."""
    with suppress(psutil.Error):  # the parent may be hidden, as in a container
        words = psutil.Process(os.getppid()).cmdline()
        if "papermill" in [Path(word).name for word in words[:3]]:
            return words
    return []


def given_file() -> Path | None:
    """The running notebook, if the build or papermill's command line names it."""
    named = [Path(word) for word in papermills_words() if word.endswith(".ipynb")]
    if named:
        places = [named[0], Path(named[0].name)]  # --cwd may name its folder
        return next(filter(Path.exists, places), None)
    return Path(os.environ[BUILD_NOTEBOOK]) if BUILD_NOTEBOOK in os.environ else None


def is_bundled(file: str) -> bool:
    """Whether the project has this file as the library does, or lacks it."""
    ours = PROJECT / file
    return ours.exists() and own_or_bundled(file).read_bytes() == ours.read_bytes()


def _words(changes: dict[str, Any]) -> dict[str, str]:
    """Each value as YAML, which needs a space after a colon."""
    return {
        key: json.dumps(value, separators=(",", ": "), default=str)
        for key, value in changes.items()
        if (key, value) != ("device", "auto")
    }


def train(config: str, changes: dict[str, Any], folder: Path) -> str:
    words = [f"{key}={value}" for key, value in _words(changes).items()]
    command = ["bnc", "train", "--config", config, "--output", folder.as_posix()]
    return shlex.join([*command, "--set", *words] if words else command)


def papermill(notebook: str, changes: dict[str, Any], folder: Path) -> str:
    command = ["papermill", f"notebooks/{notebook}.ipynb", "out.ipynb"]
    command += ["-p", "data", folder.as_posix()]
    for key, value in _words(changes).items():
        command += ["-y", f"{key}: {value}"]
    return shlex.join(command)
