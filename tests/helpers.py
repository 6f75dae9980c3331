"""What several test files share."""

import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import time
from collections import Counter
from pathlib import Path

import pytest
import torch

from bnclib.commands.main import main
from bnclib.experiments import parameters
from bnclib.runs.folders import Finder
from bnclib.runs.store import TABLE, digest, read_run, write_record
from bnclib.training.jobs.plan import plan
from bnclib.training.jobs.work import work
from bnclib.training.request import how, runs_of

ROOT = Path(__file__).resolve().parent.parent
BNC = [sys.executable, "-m", "bnclib"]
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
    ),
]


def needs(present, reason):
    """Skip a test whose program is absent, except in CI, which has them all."""
    if not present:
        (pytest.fail if os.environ.get("BNC_SKIP_NOTHING") else pytest.skip)(reason)


def cli(words, *more):
    """Run the command in this process. Only `words` is split at its spaces."""
    return main([*words.split(), *map(str, more)])


def bnc(words, *more, **options):
    """The same, in a process of its own."""
    return subprocess.run(
        [*BNC, *words.split(), *map(str, more)],
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def train(root, device="cpu", stop_after=None, **values):
    """Train exploratory runs in this process, which saves starting a worker."""
    usual = {"formal": False, "architectures": "mlp", "moduli": 17, "seeds": 1}
    usual |= {"epochs": 10}
    usual |= {"dense_epochs": 10} if values["protocol"] in ("fig_s1", "fig_s2") else {}
    values = parameters.check(usual | values)
    grid, asked = runs_of(values), itertools.count()

    def stop():  # it is asked at the start, and after each step
        return bool(stop_after) and next(asked) >= stop_after

    work(plan(grid, root, **how(values)), device, stop, lambda *_: None)
    return list(map(Finder(root), grid.values()))


def work_here(grid, root, device=None, **how):
    """Stands in for `train_grid`, without its worker processes."""
    work(plan(grid, root, **how), "cpu", lambda: False, lambda *_: None)
    return Counter()


def copy_runs(root, *paths):
    """A runs folder with copies of these bundled runs."""
    for path in paths:
        shutil.copytree(ROOT / "paper_data" / path, root / path)
    return root


def unpack_released(root, name="stored"):
    """What a release stored, as the scripts in tests/released made it."""
    with tarfile.open(ROOT / f"tests/released/{name}.tar.xz") as archive:
        # Python 3.11.4 brought the filter.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(root)
    return root


def edit_record(folder, **changes):
    record = read_run(folder).record
    write_record(
        folder,
        record
        | {k: record[k] | v if isinstance(v, dict) else v for k, v in changes.items()},
    )


def edit_table(folder, change):
    """Rewrite a run's table, and its hash to match."""
    run = read_run(folder)
    content = change(run.table).to_csv(index=False).encode()
    run.file(TABLE).unlink()
    (folder / TABLE).write_bytes(content)
    edit_record(folder, files={TABLE: digest(TABLE, content)})


def wait_for(condition, seconds=180):
    """Poll until something has happened. The limit only ends a broken test."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def contents(root):
    """Every file under a folder, to show that nothing changed."""
    return {
        path: path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and path.name != ".lock"
    }
