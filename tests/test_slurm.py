"""`bnc train --slurm` against a real one-node cluster."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from bnclib.commands.main import main
from bnclib.runs.folders import read_runs
from bnclib.runs.store import CHECKPOINT, read_run
from bnclib.runs.validate import validate
from tests.helpers import ROOT, bnc, cli, needs, train, wait_for

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged")
ABSENT = [
    name
    for name in PROGRAMS
    if not shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
]
TINY = [
    "--set",
    "formal=false",
    "architectures=mlp",
    "moduli=11",
    "embedding_dim=8",
    "hidden_dim=16",
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@pytest.fixture(scope="module")
def slurm():
    """Runs a command against the cluster, and returns what it printed."""
    needs(not ABSENT, f"Slurm is not installed: no {', '.join(ABSENT)}")
    with (
        tempfile.TemporaryDirectory(prefix="slurm") as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        # So that a checkpoint can only come from a signal.
        patch.setenv("BNC_CHECKPOINT_SECONDS", "3600")
        cluster = subprocess.Popen(
            ["bash", ROOT / "tests/slurm_cluster.sh", folder, free_port(), free_port()]
        )

        def command(*words):
            return subprocess.run(
                words, capture_output=True, text=True, check=False, cwd=folder
            ).stdout

        try:
            wait_for(
                lambda: (
                    Path(folder, "slurmd.pid").exists()
                    and "idle" in command("sinfo", "-h")
                )
            )
            yield command
        finally:
            command("scancel", "--me")
            wait_for(lambda: not command("squeue", "-h"))
            cluster.terminate()
            cluster.wait()


def test_a_study_is_extended_from_inside_another_job(slurm, tmp_path):
    """That job's memory clashes with ours, and it is bound to cores that ours lacks."""
    study = {
        "network": f"{ROOT}/tests/habits.py:Whole",
        "moduli": 7,
        "seeds": 1,
        "arguments.width": "4,6",
    }
    train(tmp_path, protocol="fig1", architectures=None, epochs=5, **study)
    words = [f"{key}={value}" for key, value in (study | {"epochs": 9}).items()]
    inside = os.environ | {
        "SLURM_MEM_PER_CPU": "100",
        "SLURM_CPU_BIND": "mask_cpu:0xF000000",
    }
    sent = bnc(
        "train --config fig1 --output",
        tmp_path,
        "--slurm",
        "--extend",
        "--set",
        *words,
        env=inside,
    )
    assert sent.returncode == 0, sent.stderr
    wait_for(lambda: not slurm("squeue", "-h"))
    assert [
        (run.settings.named["width"], run.kept_epochs) for run in read_runs(tmp_path)
    ] == [(4, [5, 9]), (6, [5, 9])]


def test_dense_starts_finish_before_the_runs_that_need_them(slurm, tmp_path):
    root = tmp_path / "my runs"
    options = [
        "seeds=[1,2]",
        "lambdas=0.5",
        "epochs=20",
        "dense_epochs=30",
        "--partition",
        "main",
        "--time",
        "0:05:00",
    ]
    options += ["--sbatch", "account=lab", "mem-per-cpu=2G"]
    sent = bnc("train --config fig_s1 --output", root, "--slurm", *TINY, *options)
    assert sent.returncode == 0, sent.stderr
    dense, later = re.findall(r"Submitted job (\d+): 2 task", sent.stdout)
    description = slurm("scontrol", "show", "job", later)
    assert f"afterany:{dense}" in description
    assert "TimeLimit=00:05:00" in description
    wait_for(lambda: not slurm("squeue", "-h"))
    report = validate(root)
    assert [run.state for run in report.runs] == ["complete"] * 4
    assert not report.faults
    small = {
        "moduli": 11,
        "embedding_dim": 8,
        "hidden_dim": 16,
        "lambdas": 0.5,
        "epochs": 20,
        "dense_epochs": 30,
    }
    (here,) = train(tmp_path / "here", protocol="fig_s1", **small)
    assert read_runs(root, "fig_s1")[0].record["files"] == here.record["files"]


def test_a_users_class_trains_as_it_was_when_submitted(slurm, tmp_path):
    file = shutil.copy(ROOT / "tests/ideas.py", tmp_path)
    (here,) = train(
        tmp_path / "here",
        protocol="fig1",
        architectures=None,
        network=f"{file}:Restless",
    )
    changes = ["network=ideas.py:Restless", "moduli=17", "seeds=1", "epochs=10"]
    sent = bnc("train --config fig1 --slurm --set", *changes, cwd=tmp_path)
    assert sent.returncode == 0, sent.stderr
    Path(file).unlink()
    wait_for(lambda: not slurm("squeue", "-h"))
    assert [run.record["files"] for run in read_runs(tmp_path / "runs")] == [
        here.record["files"]
    ]


@pytest.mark.slow
def test_a_job_that_times_out_or_is_preempted_requeues_and_resumes(slurm, tmp_path):
    other_signal = os.environ | {"SUBMITIT_PREEMPT_SIGNAL": "USR1"}
    sent = bnc(
        "train --config fig1 --output",
        tmp_path,
        "--slurm",
        "--time",
        1,
        *TINY,
        "seeds=1",
        "epochs=2e5",
        env=other_signal,
    )
    (job,) = re.findall(r"Submitted job (\d+)", sent.stdout)
    assert "--signal=USR1@" in (tmp_path / f".slurm/{job}_submission.sh").read_text()
    folder = tmp_path / "fig1/mlp/K11/seed_1"

    def restarts():
        return int(
            re.search(r"Restarts=(\d+)", slurm("scontrol", "show", "job", job))[1]
        )

    def saved():
        return read_run(folder).record["epoch"] if (folder / CHECKPOINT).exists() else 0

    # Slurm's own warning, before the minute is over.
    wait_for(lambda: restarts() and saved(), seconds=240)
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=30")
    first, written = saved(), (folder / "run.json").stat().st_mtime_ns
    # It has opened its checkpoint.
    wait_for(lambda: (folder / "run.json").stat().st_mtime_ns > written)
    assert saved() == first

    before = restarts()
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--mem=1", "--wrap=true")
    wait_for(lambda: restarts() > before and saved() > first)
    written = (folder / "run.json").stat().st_mtime_ns
    wait_for(lambda: (folder / "run.json").stat().st_mtime_ns > written)
    assert read_run(folder).record["epoch"] > first
    slurm("scancel", job)


def submitted(capsys, root, *words, config="fig1"):
    """A command's arrays, as {number: tasks}, and what it says. Slurm holds them."""
    arguments = [
        "train",
        "--config",
        config,
        "--output",
        root,
        "--slurm",
        *TINY,
        *words,
        "--sbatch",
        "hold",
    ]
    assert main(list(map(str, arguments))) == 0
    said = capsys.readouterr().out
    return {
        number: int(tasks)
        for number, tasks in re.findall(r"Submitted job (\d+): (\d+) task", said)
    }, said


@pytest.mark.parametrize(
    "time", ["90", "30:00", "30:01", "2:30:00", "1-12", "1-12:05", "0-0:10:30"]
)
def test_a_time_is_read_as_slurm_reads_it(time, slurm, tmp_path, capsys):
    (ours,), _ = submitted(capsys, tmp_path, "seeds=1", "--time", time)
    theirs = slurm(
        "sbatch", "--parsable", "--hold", f"--time={time}", "--wrap=true"
    ).strip()
    limits = [
        re.search(r"TimeLimit=\S+", slurm("scontrol", "show", "job", job))[0]
        for job in (ours, theirs)
    ]
    slurm("scancel", ours, theirs)
    assert limits[0] == limits[1]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ([], ["MinMemoryNode=3G", "JobName=bnc"]),
        (
            ["account=lab", "mem-per-cpu=500M", "job-name=mine"],
            ["Account=lab", "MinMemoryCPU=500M", "JobName=mine"],
        ),
        (
            ["mem=", "comment=two words", "exclusive"],
            ["MinMemoryNode=0", "Comment=two words", "OverSubscribe=NO"],
        ),
    ],
)
def test_any_option_of_sbatch_can_be_passed(options, shown, slurm, tmp_path, capsys):
    (job,), _ = submitted(capsys, tmp_path, "seeds=1", "--sbatch", "qos=long", *options)
    description = slurm("scontrol", "show", "job", job)
    slurm("scancel", job)
    assert [word for word in shown if word not in description] == []
    script = (tmp_path / f".slurm/{job}_submission.sh").read_text()
    assert "#SBATCH --qos=long\n" in script  # a cluster without accounting shows none
    assert "--wckey" not in script
    assert "--signal=USR2@" in script


def test_only_what_is_not_queued_is_submitted(slurm, tmp_path, capsys):
    def again(*words):
        return submitted(
            capsys, tmp_path, "epochs=5", "dense_epochs=5", *words, config="fig_s1"
        )

    (dense, first), _ = again("seeds=[1,2]", "lambdas=0.5")
    arrays, said = again("seeds=[1,2]", "lambdas=0.5")
    assert not arrays
    assert "4 run(s) are in Slurm's queue already" in said
    slurm("scancel", f"{first}_1")
    arrays, _ = again("seeds=[1,2]", "lambdas=[0.5,1]")
    ((second, tasks),) = arrays.items()
    assert tasks == 3
    assert f"afterany:{dense}" in slurm("scontrol", "show", "job", second)
    other = [
        "--config",
        "fig_s1",
        "--output",
        str(tmp_path),
        "--slurm",
        *TINY,
        "seeds=1",
        "lambdas=0.5",
        "epochs=6",
    ]
    assert cli("train", *other) == 2
    assert "is queued with other settings" in capsys.readouterr().err
    slurm("scancel", dense, first, second)
    arrays, _ = again("seeds=[1,2]", "lambdas=0.5")
    slurm("scancel", *arrays)
    assert list(arrays.values()) == [2, 2]


def test_jobs_that_slurm_has_forgotten_are_submitted_again(slurm, tmp_path, capsys):
    (job,), _ = submitted(capsys, tmp_path, "seeds=1")
    slurm("scancel", job)
    listed = tmp_path / ".slurm/submitted.json"
    listed.write_text(listed.read_text().replace(f'"{job}_0"', '"999999_0"'))
    (again,), _ = submitted(capsys, tmp_path, "seeds=1")
    slurm("scancel", again)
    assert again != job


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--sbatch acount=lab", 1, "acount"),
        ("--sbatch gres=gpu:a100:1", 1, "gres"),
        ("--partition nowhere", 1, "partition"),
        ("--max-minutes 0", 2, "Use --time"),
        ("--sbatch time=5", 2, "Use --time"),
        ("--sbatch --account=lab", 2, "without dashes"),
        ("--qos long", 2, "--sbatch account=lab"),
        ("--sbatch A=lab", 2, "long options"),
        ("--time 1:2:3:4", 2, "D-H:M:S"),
        ("--time 0:00", 2, "at least 1"),
    ],
)
def test_a_bad_option_is_a_short_error(words, status, message, slurm, tmp_path, capsys):
    assert (
        cli("train --config smoke --output", tmp_path, "--slurm", *words.split())
        == status
    )
    said = capsys.readouterr().err
    assert message in said
    assert said.count("\n") <= 2
