"""Today's code retrains the first records of every bundled study and protocol."""

import shutil

import pytest

import bnclib
from bnclib.runs.folders import read_runs
from tests.helpers import ROOT, cli, contents, copy_runs, edit_record, edit_table, train

DATA = ROOT / "paper_data"
PROTOCOLS = ["fig1", "fig2", "dense", "alignment", "fig_s1", "fig_s2"]
STUDIES = sorted(path.name for path in (DATA / "variations").iterdir())
FIGURE_1 = "fig1/mlp/K97/seed_7"


def cheapest(name):
    if name in PROTOCOLS:
        return bnclib.load_runs(protocol=name, architecture="mlp", K=97, seed=1)[0]
    runs = [r for r in read_runs(DATA / "variations" / name) if r.state == "complete"]
    return min(runs, key=lambda run: (run.settings.K, run.settings.hidden_dim))


@pytest.mark.parametrize("name", PROTOCOLS + STUDIES)
def test_the_first_records_are_the_stored_ones(name):
    run = cheapest(name)
    result = bnclib.replicate(run, epochs=run.settings.records[1])
    assert result.agrees, str(result)
    assert result.parts_at != 0
    assert len(result.table) == 2


def replicate(*arguments):
    return cli("replicate", *arguments)


@pytest.mark.parametrize("change", [{"lr": 1.1e-3}, {"lr": 0.9e-3}, {"seed": 8}])
def test_a_setting_that_is_a_little_off_does_not_agree(change, tmp_path, capsys):
    folder = copy_runs(tmp_path, FIGURE_1) / FIGURE_1
    edit_record(folder, settings=change)
    before = contents(tmp_path)
    assert replicate(folder, "--epochs", 50) == 1
    assert contents(tmp_path) == before
    assert f"At epoch {0 if 'seed' in change else 50}," in capsys.readouterr().out


@pytest.mark.parametrize("column", ["test_accuracy", "test_loss"])
def test_a_record_that_was_improved_does_not_agree(column, tmp_path, capsys):
    (run,) = train(tmp_path, protocol="fig1", record_every=5, hidden_dim=8)
    assert replicate(run.folder) == 0
    assert "in all 3 records" in capsys.readouterr().out
    more = [0, 0, 0.2]
    edit_table(run.folder, lambda table: table.assign(**{column: table[column] + more}))
    assert replicate(run.folder) == 1
    assert f"At epoch 10, {column}" in capsys.readouterr().out


def test_what_cannot_be_tried_says_why(tmp_path, capsys):
    network = f"{ROOT}/tests/ideas.py:Restless"
    (run,) = train(tmp_path, protocol="fig1", architectures=None, network=network)
    assert replicate(run.folder, "--network", network) == 0
    damaged = shutil.copytree(run.folder, tmp_path / "damaged")
    (damaged / "run.json").write_text("{")
    for arguments, reason in [
        ([run.folder], "needs its class"),
        ([tmp_path], "is not a run"),
        ([damaged], "not a valid run record"),
        ([DATA / FIGURE_1, "--epochs", 10], "no record after its start"),
        ([DATA / "fig_s2/mlp/K79/seed_1"], "dense/mlp/K79/seed_1"),
    ]:
        assert replicate(*arguments) == 2
        assert reason in capsys.readouterr().err
