"""Nothing is lost: real processes are interrupted, killed and starved of disk space."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from bnclib.commands.main import main
from bnclib.runs.folders import read_runs
from bnclib.runs.store import CHECKPOINT, WEIGHTS, read_run
from bnclib.runs.validate import validate
from bnclib.training.jobs import pool
from tests.helpers import BNC, ROOT, bnc, cli, contents, train, wait_for

SMALL = {
    "moduli": 11,
    "embedding_dim": 8,
    "hidden_dim": 16,
    "epochs": 1500,
    "dense_epochs": 1500,
}
DENSE, LOW = "dense/mlp/K11/seed_1", "fig_s1/mlp/K11/seed_1/lambda_0.5"


def command(root, **changes):
    values = (
        SMALL
        | {
            "formal": False,
            "architectures": "mlp",
            "seeds": 1,
            "lambdas": 0.5,
            "device": "cpu",
        }
        | changes
    )
    return [
        "train",
        "--config",
        "fig_s1",
        "--output",
        str(root),
        "--set",
        *(f"{k}={v}" for k, v in values.items()),
    ]


def start(root, every="0.05", **options):
    environment = os.environ | {"BNC_CHECKPOINT_SECONDS": every}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*BNC, *command(root), "--jobs=1"],
        env=environment,
        start_new_session=True,
        **quiet,
        **options,
    )


def hashes(root):
    assert not validate(root).faults
    return {
        run.folder.relative_to(root): run.record["files"] for run in read_runs(root)
    }


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole")
    train(root, protocol="fig_s1", lambdas=0.5, **SMALL)
    return hashes(root)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_a_signal_saves_a_checkpoint_from_which_the_run_goes_on(
    number, status, tmp_path, uninterrupted
):
    process = start(tmp_path, every="3600")
    wait_for((tmp_path / LOW / "run.json").exists)
    os.killpg(process.pid, number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert 0 < read_run(tmp_path / LOW).record["epoch"] < 1500
    assert (tmp_path / LOW / CHECKPOINT).exists()
    train(tmp_path, protocol="fig_s1", lambdas=0.5, **SMALL)
    assert hashes(tmp_path) == uninterrupted


def test_kill_9_again_and_again(tmp_path, uninterrupted):
    for folder, epoch in ((DENSE, 300), (LOW, 700)):
        process = start(tmp_path)
        wait_for(
            lambda f=folder, e=epoch: (
                (run := read_run(tmp_path / f)) and run.record["epoch"] >= e
            )
        )
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert read_run(tmp_path / folder).state == "running"
    process = start(tmp_path)
    # It goes on from the checkpoint, and never back to the start.
    while process.poll() is None:
        assert read_run(tmp_path / LOW).record["epoch"] >= 700
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
    assert process.communicate()
    assert hashes(tmp_path) == uninterrupted


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, uninterrupted):
    def little_room():  # the checkpoint grows with its table, and outgrows this
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    process = start(tmp_path, every="0.005", preexec_fn=little_room)
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "cannot write" in message
    assert "Traceback" not in message
    assert read_run(tmp_path / LOW).record["epoch"] > 0
    assert not list(tmp_path.rglob("*.partial"))
    train(tmp_path, protocol="fig_s1", lambdas=0.5, **SMALL)
    assert hashes(tmp_path) == uninterrupted


def test_the_same_command_twice_at_once(tmp_path, uninterrupted):
    processes, seen = [start(tmp_path), start(tmp_path)], {DENSE: 0, LOW: 0}
    while any(process.poll() is None for process in processes):
        for folder, epoch in seen.items():  # a second trainer would set the epoch back
            seen[folder] = (
                run.record["epoch"] if (run := read_run(tmp_path / folder)) else 0
            )
            assert seen[folder] >= epoch
        with contextlib.suppress(subprocess.TimeoutExpired):
            processes[0].wait(0.02)
    assert [process.communicate() and process.returncode for process in processes] == [
        0,
        0,
    ]
    assert hashes(tmp_path) == uninterrupted


def test_max_minutes_stops_cleanly(tmp_path, capsys):
    assert main([*command(tmp_path, dense_epochs=10**5), "--max-minutes=0.1"]) == 0
    assert "Run the same command" in capsys.readouterr().err
    assert not validate(tmp_path).faults
    assert not any(run.finished for run in read_runs(tmp_path))


def test_a_last_checkpoint_that_cannot_be_written_is_an_error(
    tmp_path, monkeypatch, capsys
):
    def now():  # time is up as soon as the run has begun
        return 10**9 if (tmp_path / DENSE / "run.json").exists() else 0

    monkeypatch.setattr(pool, "time", SimpleNamespace(time=now))
    (tmp_path / DENSE / f".{CHECKPOINT}.partial").mkdir(parents=True)
    assert main([*command(tmp_path, dense_epochs=10**5), "--max-minutes=1"]) == 1
    assert "cannot write" in capsys.readouterr().err


def test_other_settings_are_refused_and_nothing_changes(tmp_path, capsys):
    train(
        tmp_path,
        protocol="fig_s1",
        lambdas=0.5,
        **SMALL | {"epochs": 3, "dense_epochs": 3},
    )
    before = contents(tmp_path)
    assert main(command(tmp_path, epochs=3, dense_epochs=3, lr=0.5)) == 2
    assert '"lr"' in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_run_that_diverges_is_kept_and_the_others_go_on(tmp_path, capsys):
    assert (
        main(
            [
                *command(tmp_path, epochs=20, dense_epochs=3, lr="[1e-3,1e30]"),
                "--jobs=2",
            ]
        )
        == 1
    )
    good, bad = read_runs(tmp_path, "fig_s1")
    assert (good.state, bad.state) == ("complete", "failed")
    assert f"epoch {bad.record['epoch']}" in bad.record["reason"]
    assert not validate(tmp_path).faults
    assert (
        cli("plot --figure fig_s1 --data", tmp_path, "--output", tmp_path / "s1") == 0
    )
    assert (
        json.loads((tmp_path / "plot_status.json").read_text())["fig_s1"]["failed"] == 1
    )
    assert "1 failed" in (tmp_path / "s1.svg").read_text()


def test_a_network_that_decays_to_nothing_is_degenerate(tmp_path):
    (run,) = train(tmp_path, protocol="fig1", weight_decay=1000, lr=1e-3, epochs=60)
    assert run.state == "degenerate"
    assert "do not depend on its input" in run.record["reason"]
    assert not validate(tmp_path).faults


def test_absent_dense_weights_are_trained_again_beside_the_stored_run(tmp_path):
    (dense,) = train(tmp_path, protocol="dense")
    (dense.folder / WEIGHTS).unlink()
    before = contents(dense.folder)
    (run,) = train(tmp_path, protocol="fig_s2")
    assert run.record["start"]["source"] == "retrained"
    assert contents(dense.folder) == before
    assert run.record["start"]["weights_sha256"] == dense.record["files"][WEIGHTS]


def test_bundled_dense_weights_start_a_low_rank_run_at_once(tmp_path):
    (run,) = train(
        tmp_path, protocol="fig_s2", moduli=97, epochs=1, dense_epochs=10_000
    )
    assert run.record["start"]["source"] == "bundled"
    assert not (tmp_path / "dense").exists()


def test_a_dry_run_lists_the_work_and_writes_nothing(tmp_path, capsys):
    assert main([*command(tmp_path / "runs"), "--dry-run"]) == 0
    dense, low, summary = capsys.readouterr().out.splitlines()
    assert DENSE in dense
    assert LOW in low
    assert summary.startswith("2 run(s) to train: about")
    assert not (tmp_path / "runs").exists()


def test_a_record_names_no_host_user_or_path(tmp_path):
    (run,) = train(tmp_path, protocol="fig_s2")
    assert "/" not in json.dumps(run.record | {"hardware": None})
    assert set(run.record["hardware"]) == {"device", "name", "batch_size"}


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], ["torch", "numpy"]),
        (["validate", "--figure", "fig1"], ["torch"]),
        (["plot", "--figure", "fig1"], ["torch"]),
        (
            ["train", "--config", "smoke"],
            ["matplotlib", "seaborn", "IPython", "papermill", "pydantic"],
        ),
    ],
)
def test_commands_work_without_the_libraries_that_they_should_not_need(
    arguments, absent, tmp_path
):
    (tmp_path / "site").mkdir()
    for name in absent:
        (tmp_path / f"site/{name}.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'site'}:{ROOT}"}
    done = bnc(*arguments, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert subprocess.run(
        [sys.executable, "-c", f"import {absent[0]}"],
        env=environment,
        capture_output=True,
    ).returncode


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("killed", ["command", "worker"])
def test_a_kill_leaves_no_orphan_and_loses_nothing(killed, tmp_path, uninterrupted):
    process = start(tmp_path, every="3600")
    wait_for((tmp_path / DENSE / "run.json").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    (worker,) = [each for each in children if "--process-name" in each.cmdline()]
    (process if killed == "command" else worker).kill()
    said = process.communicate()[1]
    wait_for(lambda: all(map(has_ended, children)))
    if killed == "command":
        assert read_run(tmp_path / DENSE).record["epoch"] > 0
    else:
        assert process.returncode == 1
        assert "Lower --jobs" in said
    assert "Traceback" not in said
    train(tmp_path, protocol="fig_s1", lambdas=0.5, **SMALL)
    assert hashes(tmp_path) == uninterrupted
