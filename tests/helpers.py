"""What several test files share."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from bnclib import parameters
from bnclib.grid import expand
from bnclib.runs.store import read_run
from bnclib.training.claims import work
from bnclib.training.plan import plan

ROOT = Path(__file__).resolve().parent.parent
BNC = [sys.executable, "-m", "bnclib"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def bnc(*arguments, **options):
    """Run the command in a process of its own."""
    return subprocess.run([*BNC, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def train(root, device="cpu", **values):
    """Train exploratory runs in this process, which saves starting a worker, and return them."""
    defaults = {"formal": False, "architectures": "mlp", "moduli": 17, "seeds": 1, "epochs": 10, "dense_epochs": 10}
    grid = expand(parameters.check(defaults | values))
    root.mkdir(parents=True, exist_ok=True)
    work(root, plan(grid, root), device, 1, 1, threading.Event(), lambda jobs, epoch: None)
    return [read_run(root / path) for path in grid]


def contents(root):
    """Every file under a folder, to show that nothing changed."""
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and path.name != ".lock"}
