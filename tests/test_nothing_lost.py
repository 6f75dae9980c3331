"""Extending and importing lose nothing, and a run's folder leaks nothing."""

import os
import subprocess
import sys

import pytest

import bnclib
from bnclib import InputError, load_runs, metrics
from bnclib.commands.main import main
from bnclib.runs import store
from bnclib.runs.validate import validate
from bnclib.training.jobs.plan import plan
from bnclib.training.jobs.work import work
from bnclib.training.request import runs_of
from tests.helpers import ROOT, cli, contents, edit_table, train

SMALL = {"protocol": "fig1", "moduli": 11, "hidden_dim": 8, "record_every": 5}


@pytest.mark.parametrize(
    ("decay", "state"), [(2100, "failed"), (500, "degenerate")], ids=str
)
def test_an_extension_that_goes_wrong_leaves_the_complete_run(decay, state, tmp_path):
    values = SMALL | {"weight_decay": decay, "record_every": 100}
    (short,) = train(tmp_path, **values, epochs=1)
    before = contents(short.folder)
    for _ in range(2):  # the second time it is a result, and is not tried again
        (long,) = train(tmp_path, **values, epochs=1000, extend=True)
    assert (short.state, long.state) == ("complete", state)
    assert before.items() <= contents(short.folder).items()
    assert len(load_runs(tmp_path)) == 2
    assert not validate(tmp_path).faults


def test_one_folder_holds_one_training(tmp_path):
    (short,) = train(tmp_path / "a", **SMALL, keep_weights=5)
    (short.folder / store.STATE).unlink()
    values = SMALL | {"epochs": 20, "plain": True}
    (long,) = train(tmp_path / "a", **values, extend=True)
    (whole,) = train(tmp_path / "b", **values, keep_weights=[5, 10])
    assert long.record["files"] == whole.record["files"]
    assert long.kept_epochs == [5, 10, 20]
    assert not validate(tmp_path / "a").faults


def test_a_shorter_extension_does_not_undo_a_longer_one(tmp_path):
    train(tmp_path, **SMALL)
    train(tmp_path, **SMALL, epochs=100, keep_weights=30, extend=True, stop_after=40)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="on its way to 100 epochs"):
        train(tmp_path, **SMALL, epochs=20, extend=True)
    assert contents(tmp_path) == before
    assert train(tmp_path, **SMALL, epochs=110, extend=True)[0].kept_epochs == [
        10,
        30,
        110,
    ]


def test_a_dense_run_that_was_extended_still_gives_a_start(tmp_path):
    values = SMALL | {"protocol": "fig_s1", "record_every": None}
    (first,) = train(tmp_path, **values, lambdas=0.5)
    train(tmp_path, **values | {"protocol": "dense"}, epochs=20, extend=True)
    _, second = train(tmp_path, **values, lambdas=[0.5, 1])
    assert second.record["start"] == first.record["start"]
    assert not validate(tmp_path).faults


def test_a_notebook_trains_other_settings_beside_the_stored_run(tmp_path):
    (first,) = train(tmp_path, **SMALL, plant="ring", plant_frequency=2)
    values = {"protocol": "fig1", "formal": False, "moduli": [11], "seeds": [1]}
    values |= {"hidden_dim": 8, "record_every": 5, "epochs": 10, "plant": "ring"}
    (job,) = plan(runs_of(values | {"plant_frequency": 3}), tmp_path, beside=True)
    assert job.folder == first.folder / "plant_frequency_3"
    with pytest.raises(InputError, match="extend = True"):
        more = {"plant_frequency": 2, "epochs": 20}
        plan(runs_of(values | more), tmp_path, beside=True)


def test_an_import_adds_the_files_that_are_missing(tmp_path, capsys):
    train(tmp_path / "a", **SMALL, keep_weights=5)
    train(tmp_path / "b", **SMALL, keep_weights=7)
    into = ["--into", str(tmp_path / "merged")]
    for source in (["a", "--compact"], ["a"], ["b"], ["b"]):
        assert cli("import", tmp_path / source[0], *source[1:], *into) == 0
    said = [line.split(": ")[1] for line in capsys.readouterr().out.splitlines()]
    assert said[1:] == ["1 given their missing files."] * 2 + ["1 already there."]
    (run,) = load_runs(tmp_path / "merged")
    assert run.kept_epochs == [5, 7, 10]
    assert run.file(store.STATE)
    assert run.has_trajectory
    assert not validate(tmp_path / "merged").faults


def test_joining_runs_never_drops_one(tmp_path):
    for name in "abc":
        (run,) = train(tmp_path / name, **SMALL)
    edit_table(run.folder, lambda table: table.assign(test_loss=1.0))
    assert len(load_runs(tmp_path / "a") + load_runs(tmp_path / "b")) == 1
    with pytest.raises(InputError, match="seed 1, with different numbers"):
        load_runs(tmp_path / "a") + load_runs(tmp_path / "c")


CLASS = """from tests.ideas import Bilinear
import settings
PASSWORD = "secret-1"
class Module:  # no parent of Net's, though one has its name
    token = "secret-2"
class Net(Bilinear):
    def __init__(self, K, key=settings.KEY, style="plain"):
        super().__init__(K)
        self.width = settings.WIDTH
"""
CALL = "import bnclib; bnclib.train('fig1', network=Net, moduli=7, seeds=1, epochs=2)"


@pytest.mark.parametrize("where", ["file", "script"])
def test_a_run_holds_nothing_of_the_users_but_their_class(where, tmp_path):
    (tmp_path / "settings.py").write_text("WIDTH = 8\nKEY = 'secret-3'\n")
    (tmp_path / "net.py").write_text(CLASS + CALL * (where == "script"))
    if where == "script":
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run(
            [sys.executable, "net.py"], cwd=tmp_path, env=environment, check=True
        )
    else:
        network = f"{tmp_path}/net.py:Net"
        train(tmp_path / "runs", protocol="fig1", architectures=None, network=network)
    stored = b"".join(contents(tmp_path / "runs").values())
    assert b"class Net(Bilinear)" in stored
    assert b'"style": "plain"' in stored
    assert b"secret" not in stored
    assert str(tmp_path).encode() not in stored


def test_a_later_measure_is_taken_of_each_kept_epoch(tmp_path):
    train(tmp_path, **SMALL, seeds=[1, 2], keep_weights=[0, 5])
    runs = bnclib.load_runs(tmp_path)

    def later(network, test):
        right = network(test[0]).argmax(dim=1) == test[1]
        rank = metrics.participation_rank(network.classifier)
        return {"right": right.float().mean(), "spread": rank}

    table = runs.measure(later)
    assert list(table["epoch"]) == [0, 5, 10] * 2
    assert list(table["right"]) == pytest.approx(list(runs.table["test_accuracy"]))
    recorded = list(runs.table["classifier_participation_rank"])
    assert list(table["spread"]) == pytest.approx(recorded, rel=1e-5)
    with pytest.raises(InputError, match="seed 1.*ZeroDivisionError"):
        runs.measure(lambda network: 1 / 0)


def planned(root, how, **values):
    usual = SMALL | {"moduli": [11], "seeds": [1], "formal": False, "epochs": 10}
    return plan(runs_of(usual | values), root, **{how: True})


@pytest.mark.parametrize("stop_after", [None, 15])
def test_a_queued_extension_does_not_undo_a_longer_one(stop_after, tmp_path):
    train(tmp_path, **SMALL)
    queued = planned(tmp_path, "extend", epochs=20)
    (longer,) = train(tmp_path, **SMALL, epochs=30, extend=True, stop_after=stop_after)
    if longer:
        (longer.folder / store.STATE).unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="30"):
        work(queued, "cpu", lambda: False, lambda *_: None)
    assert contents(tmp_path) == before


def test_an_extension_leaves_the_users_own_files(tmp_path):
    (run,) = train(tmp_path, **SMALL)
    mine = run.folder / "weights_10_pruned.safetensors"
    mine.write_text("mine")
    train(tmp_path, **SMALL, epochs=20, extend=True)
    assert mine.read_text() == "mine"


def test_a_formal_run_does_not_pass_for_an_exploratory_one(tmp_path):
    smoke = {"protocol": "smoke", "epochs": 2}
    (formal,) = train(tmp_path, **smoke, formal=True)
    with pytest.raises(InputError, match='"formal" is True, not False'):
        train(tmp_path, **smoke)
    grid = runs_of(smoke | {"formal": False, "architectures": ["mlp"]})
    (job,) = plan(grid, tmp_path, beside=True)
    assert job.folder == formal.folder / "formal_false"


def test_an_import_knows_a_run_that_a_sweep_put_in_another_folder(tmp_path, capsys):
    (run,) = train(tmp_path / "ours", **SMALL, lr=0.01)
    train(tmp_path / "swept", **SMALL, lr=[0.01, 0.02])
    command = ["import", str(tmp_path / "swept"), "--into", str(tmp_path / "ours")]
    assert main(command) == 0
    assert "1 already there, 1 imported" in capsys.readouterr().out
    edit_table(run.folder, lambda table: table.assign(test_loss=1.0))
    assert main(command) == 1
    assert "other results" in capsys.readouterr().err
