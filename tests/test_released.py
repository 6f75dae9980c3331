"""What 223bdbf and fa8b3e19 stored opens whole, keeps its identity, and goes on."""

import json
import sys

import numpy as np
import pytest

import bnclib
from bnclib.networks.source import find
from bnclib.runs.folders import read_runs
from bnclib.runs.validate import validate
from bnclib.training.request import requested
from tests.helpers import ROOT, contents, train, unpack_released


def unpacked(release, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack_released(tmp_path, release))
    studies = json.loads((tmp_path / "studies.json").read_bytes())
    return [{"architectures": None} | study for study in studies]


def assert_went_on(folder, unbroken, since):
    assert validate(folder).faults == []
    for ours, theirs in zip(read_runs(folder), read_runs(unbroken), strict=True):
        had_begun = dict(ours.settings.arguments) == {"width": 4} or "Mine" not in str(
            ours
        )
        assert ours.settings == theirs.settings
        assert ours.record.get("resumed") == since or not had_begun
        losses = ours.curves["train_loss"], theirs.curves["train_loss"]
        np.testing.assert_allclose(*losses, rtol=1e-4)


@pytest.mark.parametrize("release", ["223bdbf", "fa8b3e19"])
def test_runs_are_not_trained_again_and_checkpoints_resume(
    release, tmp_path, monkeypatch
):
    studies = unpacked(release, tmp_path, monkeypatch)
    before = contents(tmp_path / "finished")
    for study in studies:
        train(tmp_path / "finished", **study)
        train(tmp_path / "stopped", **study)
    assert contents(tmp_path / "finished") == before
    assert_went_on(tmp_path / "stopped", tmp_path / "finished", since=[10])


@pytest.mark.parametrize(
    ("name", "since"), [("finished", [20]), ("extending", [20, 30])]
)
def test_stored_state_extends(name, since, tmp_path, monkeypatch):
    for study in unpacked("fa8b3e19", tmp_path, monkeypatch):
        for run in train(tmp_path / name, **study | {"epochs": 40, "extend": True}):
            assert run.kept_epochs == [5, 20, 40]
    assert_went_on(tmp_path / name, tmp_path / "longer", since)


def test_an_inexact_run_loads_counts_for_nothing_and_is_trained_again(
    tmp_path, monkeypatch
):
    study = unpacked("fa8b3e19", tmp_path, monkeypatch)[0]
    study |= {"network": "mine.py:Counts", "arguments": None}
    claim = bnclib.evidence.Claim("It ends", lambda run: True)
    runs = bnclib.load_runs("inexact")
    assert len(runs) == 1
    assert claim.judge(runs)["n"].sum() == 0
    (again,), (whole,) = (
        train(tmp_path / each, **study) for each in ("inexact", "new")
    )
    assert again.record["files"] == whole.record["files"] != runs[0].record["files"]
    assert claim.judge(bnclib.load_runs("inexact"))["n"].sum() == 1


def test_a_new_seed_is_alike_with_the_released_ones(tmp_path, monkeypatch):
    for study in unpacked("fa8b3e19", tmp_path, monkeypatch):
        train(tmp_path / "finished", **study | {"seeds": 2})
    assert [len(each) for each in bnclib.load_runs("finished").apart().values()] == [
        2
    ] * 5


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="they hash 3.11's code")
def test_a_cells_class_keeps_its_hash_whatever_of_ours_it_uses(tmp_path):
    hashes = json.loads(
        (unpack_released(tmp_path, "fa8b3e19") / "hashes.json").read_bytes()
    )
    changed = []
    for cell, sha256 in hashes.items():
        exec(cell, namespace := {"__name__": "__main__"})
        changed += [cell.split()[3]] * (find(namespace["Net"]).sha256 != sha256)
    assert changed == []


@pytest.mark.parametrize("release", ["345ec89", "223bdbf", "fa8b3e19"])
def test_a_released_studys_file_asks_for_the_bundled_runs(release, tmp_path):
    first = release == "345ec89"
    project = (
        ROOT / "tests/released/project" if first else unpack_released(tmp_path, release)
    )
    for file in project.glob("parameters/variations/*.yaml"):
        asked = requested(file, {})[0]
        stored = ROOT / "paper_data/variations" / file.stem
        assert all((stored / path / "run.json").exists() for path in asked), file.name
