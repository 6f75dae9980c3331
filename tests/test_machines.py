"""Machines unlike this one: short of memory, with several GPUs, or unable to lock."""

import contextlib
import os
import subprocess
import sys
import threading
import time

import pytest
import torch
from filelock import FileLock

from bnclib import InputError
from bnclib.experiments import parameters
from bnclib.runs.store import LOCK
from bnclib.training.jobs import machine, queue, work
from tests.helpers import cli, train

RUN = "fig1/mlp/K17/seed_1"
TRAIN = [
    "train",
    "--config",
    "fig1",
    "--jobs",
    "1",
    "--set",
    "formal=false",
    "device=cpu",
    "seeds=1",
]
# Runs `bnc` and its workers with little more memory than PyTorch needs to load.
CAPPED = """
import resource, sys, psutil, torch
from bnclib.commands.main import main
cap = psutil.Process().memory_info().vms + 500 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
sys.exit(main(sys.argv[1:]))
"""


def test_out_of_memory_is_one_line_on_what_to_lower(tmp_path):
    large = ["moduli=512", "hidden_dim=4096", "embedding_dim=4096"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *TRAIN, *large, "--output", tmp_path],
        capture_output=True,
    )
    said = done.stderr.decode()
    assert done.returncode == 1
    assert "Traceback" not in said
    assert (
        said.splitlines()[-1] == "bnc: training ran out of memory on cpu. "
        "Lower --jobs, or else moduli or hidden_dim."
    )


@pytest.fixture
def two_gpus(monkeypatch):
    """PyTorch's view of a machine with two GPUs. Returns each thread's current one."""
    current = {}

    @contextlib.contextmanager
    def device(name):
        current[threading.get_ident()] = torch.device(name).index
        yield

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: current[threading.get_ident()])
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    return current


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_the_last_gpu_trains(tmp_path):
    number = torch.cuda.device_count() - 1
    assert (
        cli("train --config smoke --output", tmp_path, "--set", f"device=cuda:{number}")
        == 0
    )
    torch.cuda.init()
    torch.cuda.reset_peak_memory_stats(number)
    (run,) = train(tmp_path, f"cuda:{number}", protocol="fig1")
    assert run.state == "complete"
    assert run.record["hardware"]["device"] == "cuda"
    assert torch.cuda.max_memory_allocated(number) > 0


def leave_lock(path, age):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("4242\nanother-node\n")
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_an_old_lock_file_is_no_obstacle_where_locks_work(tmp_path):
    leave_lock(tmp_path / RUN / LOCK, age=3600)
    assert train(tmp_path, protocol="fig1")[0].state == "complete"


def test_a_gpu_is_chosen_by_its_number(two_gpus, tmp_path, monkeypatch):
    used = []

    def trained(jobs, device, stop, report):
        used.append((device, two_gpus[threading.get_ident()]))

    monkeypatch.setattr(work, "_train", trained)
    monkeypatch.setattr(machine, "batch_limit", lambda job, **_: 1)
    device = machine.choose_device(parameters.assignments(["device=CUDA:1"])["device"])
    train(tmp_path, device, protocol="fig1", stop_after=1)
    assert used == [("cuda", 1)]
    with pytest.raises(InputError, match="the last GPU here is cuda:1"):
        machine.choose_device("cuda:2")


def test_a_run_that_another_process_holds_is_waited_for(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(queue, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(queue, "RETRY_SECONDS", 0)
    with FileLock(tmp_path / RUN / LOCK):
        assert train(tmp_path, protocol="fig1", stop_after=3) == [None]
    assert f"Waiting for {tmp_path / RUN / LOCK}" in capsys.readouterr().err
    assert train(tmp_path, protocol="fig1")[0].state == "complete"
