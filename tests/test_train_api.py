"""`bnclib.train`, as a notebook calls it."""

import os
import signal
import threading

import pytest
from IPython.core.interactiveshell import InteractiveShell

import bnclib
from bnclib.experiments.settings import settings
from bnclib.runs.store import read_run
from bnclib.training.job import Job
from bnclib.training.jobs import progress
from tests.helpers import contents, wait_for

TINY = {
    "formal": False,
    "moduli": [11],
    "embedding_dim": 8,
    "hidden_dim": 16,
    "device": "cpu",
}


def test_it_trains_what_is_missing_and_returns_what_was_asked_for(tmp_path):
    runs = bnclib.train("fig1", tmp_path, jobs=1, seeds=[1, 2], epochs="1e1", **TINY)
    assert [(run.settings.seed, run.state, run.last["epoch"]) for run in runs] == [
        (s, "complete", 10) for s in (1, 2)
    ]
    before = contents(tmp_path)
    (again,) = bnclib.train("fig1", str(tmp_path), seeds=2, epochs=10, **TINY)
    assert again.folder == runs[1].folder
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"epcohs": 3}, 'mean "epochs"'),
        ({"jobs": 0}, '"jobs" must be'),
        ({"data": "elsewhere"}, "parameter of notebooks"),
    ],
)
def test_bad_input_is_refused_before_any_work(bad, message, tmp_path):
    with pytest.raises(bnclib.InputError, match=message):
        bnclib.train("fig1", tmp_path / "runs", **bad)
    assert not (tmp_path / "runs").exists()


def test_an_interrupt_in_a_notebook_is_one_line_that_names_the_epoch(tmp_path, capsys):
    folder = tmp_path / "fig1/mlp/K11/seed_1"

    def interrupt():
        wait_for((folder / "run.json").exists)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    shell = InteractiveShell(
        ipython_dir=str(tmp_path),
        user_ns={"bnclib": bnclib, "root": tmp_path, "TINY": TINY},
    )
    try:
        result = shell.run_cell(
            "bnclib.train('fig1', root, seeds=1, epochs=10**5, **TINY)"
        )
    finally:
        shell.restore_sys_module_state()
    assert isinstance(result.error_in_exec, KeyboardInterrupt)
    (line,) = capsys.readouterr().out.strip().splitlines()
    assert f"stopped at epoch {read_run(folder).record['epoch']:,}." in line


def test_the_time_left_does_not_count_start_up(tmp_path, monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress([Job(settings("fig1", "mlp", 97, 1), tmp_path)])
    # Half a minute to start, and then 200 epochs a second.
    for now[0], epoch in (
        (30, 1),
        (40, 2001),
    ):
        shown.update(str(tmp_path), epoch)
    first, second = capsys.readouterr().err.splitlines()
    assert "left" not in first
    assert second.endswith("about 40 s left")
