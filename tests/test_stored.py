"""What release 0.1 stored opens whole and goes on. A damaged checkpoint never does."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import bnclib
from bnclib.commands.main import main
from bnclib.runs.checksum import read_checkpoint
from bnclib.runs.folders import read_runs
from bnclib.runs.store import CHECKPOINT, DamagedRun
from bnclib.runs.validate import validate
from bnclib.training.records import Records
from tests.helpers import contents, train, unpack_released

STUDIES = json.loads((Path(__file__).parent / "released/studies.json").read_bytes())
FIRST = "fig1/mlp/K7/seed_1"


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def released(tmp_path):
    return unpack_released(tmp_path)


def test_released_runs_open_and_are_not_trained_again(released):
    for name in ("finished", "compact", "stopped"):
        report = validate(released / name)
        assert (len(report.runs), report.faults) == (8, [])
        assert run("validate", "--data", released / name) == 0
    before = contents(released / "finished")
    for study in STUDIES:
        train(released / "finished", **study)
    assert contents(released / "finished") == before
    for each in bnclib.load_runs(released / "finished"):
        network, (_, (pairs, labels)) = each.network(), each.split()
        loss = -network(pairs).log_softmax(1)[range(len(labels)), labels].mean()
        assert loss.item() == pytest.approx(each.last["test_loss"], rel=1e-4)
    assert run("import", released / "compact", "--into", released / "finished") == 0


def test_released_checkpoints_resume_to_the_releases_own_results(released):
    stopped = [each for each in read_runs(released / "stopped") if not each.finished]
    assert len(stopped) == 7
    assert all(0 < each.record["epoch"] < 20 for each in stopped)
    for study in STUDIES:
        train(released / "stopped", **study)
    assert validate(released / "stopped").faults == []
    for ours, theirs in zip(
        read_runs(released / "stopped"), read_runs(released / "finished"), strict=True
    ):
        assert ours.settings == theirs.settings
        assert ours.state == theirs.state
        # Not anew.
        assert (
            ours.settings.protocol == "dense"
            or ours.record["earlier"][0]["until_epoch"] > 0
        )
        for column in (
            "epoch",
            "train_loss",
            "test_loss",
            "classifier_participation_rank",
        ):
            np.testing.assert_allclose(
                ours.curves[column], theirs.curves[column], rtol=1e-3
            )


def test_a_run_that_the_release_trained_in_between_still_finishes(
    tmp_path, monkeypatch
):
    """The release records none of the optional columns, so they have a gap."""
    train(tmp_path, **STUDIES[3], stop_after=5)
    with monkeypatch.context() as patch:
        patch.setattr(Records, "_mechanism", lambda *_: {})
        train(tmp_path, **STUDIES[3], stop_after=5)
    (each,) = train(tmp_path, **STUDIES[3])
    assert each.state == "complete"
    assert "class_locking" not in each.curves
    assert validate(tmp_path).faults == []


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A run of today's, with its checkpoint at epoch 5."""
    root = tmp_path_factory.mktemp("stopped")
    (each,) = train(root, **STUDIES[0], stop_after=5)
    assert (each.state, each.record["epoch"]) == ("running", 5)
    return root


def test_every_damaged_part_of_a_checkpoint_is_noticed(stopped, tmp_path):
    whole = (stopped / FIRST / CHECKPOINT).read_bytes()
    zeroed = [
        whole[:at] + bytes(512) + whole[at + 512 :]
        for at in range(0, len(whole) - 512, 256)
    ]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in range(0, len(whole), 7)
    ]
    cut = [whole[:at] for at in (0, 4, 100, len(whole) - 1)]
    passed = []
    for content in zeroed + flipped + cut:
        (tmp_path / CHECKPOINT).write_bytes(content)
        with contextlib.suppress(DamagedRun):
            passed.append(read_checkpoint(tmp_path / CHECKPOINT))
    assert [content for content in passed if content != whole] == []


def test_a_damaged_checkpoint_is_a_fault_until_it_is_deleted(stopped, tmp_path, capsys):
    root = shutil.copytree(stopped, tmp_path / "runs")
    path = root / FIRST / CHECKPOINT
    whole = path.read_bytes()
    # The release, and any other reader, still opens it.
    assert "W_U" in safetensors.numpy.load(whole)
    at = 8 + int.from_bytes(whole[:8], "little") + 100  # among the weights
    path.write_bytes(whole[:at] + bytes(512) + whole[at + 512 :])
    before = contents(root)
    assert run("validate", "--data", root) == 1
    assert f"{path}: is damaged" in capsys.readouterr().out
    with pytest.raises(DamagedRun, match="Delete it"):
        train(root, **STUDIES[0])
    assert contents(root) == before
    path.unlink()
    assert (
        train(root, **STUDIES[0])[0].record["files"]
        == train(tmp_path / "whole", **STUDIES[0])[0].record["files"]
    )


def test_another_runs_checkpoint_is_refused(stopped, released):
    shutil.copy(stopped / FIRST / CHECKPOINT, released / "stopped/fig1/mlp/K7/seed_2")
    with pytest.raises(DamagedRun, match="belongs to another run"):
        train(released / "stopped", **STUDIES[1])
