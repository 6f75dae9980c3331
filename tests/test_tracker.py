"""The tracker: what it records, and that its log loses nothing."""

import multiprocessing
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import bnclib
from bnclib import InputError, Tracker, theory
from bnclib.measuring.readers.logs import read_table
from tests.helpers import ROOT, cli

RING = theory.ring(23, 5) @ np.eye(2, 30)
NOISE = np.random.default_rng(1).standard_normal((23, 400))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.csv"


def test_it_writes_a_table_that_plot_reads(path, tmp_path):
    state = torch.get_rng_state()
    for seed in (0, 1):
        tracker = Tracker(path, architecture="=mine", seed=seed)
        tracker.record(0, NOISE, NOISE)
        tracker.record(
            9,
            torch.tensor(RING, requires_grad=True),
            RING,
            test_accuracy=torch.tensor(0.5),
        )
    table = pd.read_csv(path)
    assert table.iloc[-1][
        ["seed", "epoch", "classifier_best_frequency", "test_accuracy"]
    ].tolist() == [1, 9, 5, 0.5]
    assert torch.equal(state, torch.get_rng_state())
    assert set(table["architecture"]) == {"'=mine"}
    assert cli("plot --figure all --data", path, "--output", tmp_path / "f") == 0
    assert {each.stem for each in tmp_path.glob("f/*.png")} == {"fig2", "fig_s3"}


def test_it_replaces_rows_only_if_asked_and_survives_nan(path):
    for epoch in (0, 1, 2):
        Tracker(path).record(epoch, RING)
    with pytest.raises(InputError, match="overwrite=True"):
        Tracker(path).record(1, RING)
    assert len(pd.read_csv(path)) == 3
    with pytest.warns(UserWarning, match="left empty"):
        Tracker(path, overwrite=True).record(
            1, RING * np.nan, features=RING, labels=range(23)
        )
    assert pd.read_csv(path)["classifier_best_cyclic_score"].isna().tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "text", ["something,else\n", "architecture,K,seed,epoch\nmlp,3,1,last\n", "no end"]
)
def test_someone_elses_file_is_left_alone(text, path):
    tracker = Tracker(path)
    tracker.record(0, RING)
    path.write_text(text)
    with pytest.raises(InputError, match="not a tracker's table"):
        tracker.record(1, RING)
    assert path.read_text() == text


def test_it_records_neural_collapse_as_measure_gives_it(path):
    labels = np.arange(230) % 23
    features, bias = (
        RING[labels] + np.random.default_rng(0).normal(0, 0.1, (230, 30)),
        NOISE[:, 0] / 10,
    )
    Tracker(path).record(0, RING, features=features, labels=labels, bias=bias)
    Tracker(path, architecture="hidden").record(0, features=features, labels=labels)
    Tracker(path, architecture="two").record(
        0, RING[:2], features=features[labels < 2], labels=labels[labels < 2]
    )
    whole, hidden, two = (row for _, row in pd.read_csv(path).iterrows())
    expected, names = (
        bnclib.measure(RING, features, labels, bias=bias),
        ["nc1", "nc1_ratio", "nc2", "nc3", "nc4"],
    )
    assert whole[names].tolist() == pytest.approx([expected[name] for name in names])
    assert (hidden["K"], hidden["nc1"]) == (23, pytest.approx(expected.nc1))
    assert (two["K"], two["nc4"]) == (2, 1)


def test_values_are_kept_as_given_even_under_its_own_names(path):
    logs = {
        "epoch": 0.25,
        "step": 123456789,
        "time": 1766680000.5,
        "seed": 2**62 + 1,
        "bias": 0.1,
        "Val Loss": 1 / 3,
    }
    Tracker(path).record(7, RING, **logs)
    Tracker(path).record(epoch=8, classifier=RING)
    first = pd.read_csv(path, dtype=str).iloc[0]
    assert [first.get(f"logged_{name}", first[name]) for name in logs] == list(
        map(str, logs.values())
    )
    table = read_table(path, more=["Val Loss", "absent"])
    assert table["epoch"].tolist() == [7, 8]
    assert table["Val Loss"].iloc[0] == 1 / 3
    assert "absent" not in table


def test_one_number_named_bias_is_a_log_unless_it_is_a_single_logits(path):
    assert Tracker(path).record(0, RING, bias=torch.tensor([0.5]))["bias"] == 0.5
    row = Tracker(path).record(
        1, [[1.0]], features=np.array([[1.0], [3.0]]), labels=[0, 1], bias=-2.0
    )
    assert row["nc4"] == 1
    assert "bias" not in row


def test_a_layer_or_a_path_through_a_file_gets_its_cause(path):
    with pytest.raises(InputError, match="not a whole Linear"):
        Tracker(path).record(0, torch.nn.Linear(4, 5))
    path.touch()
    with pytest.raises(InputError, match="is a file"):
        Tracker(path / "log.csv").record(0, RING)


def test_a_tilde_is_home_and_a_link_stays_a_link(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link.csv").symlink_to(path)
    Tracker("~/link.csv").record(0, RING)
    Tracker("~/link.csv").record(1, RING, new_column=1)
    assert (tmp_path / "link.csv").is_symlink()
    assert pd.read_csv(path)["epoch"].tolist() == [0, 1]


def track(path, seed, start):
    tracker = Tracker(path, seed=seed)
    start.wait()
    for epoch in range(100):
        # New columns make it rewrite the file.
        tracker.record(epoch, RING, **{f"loss_{seed}_{epoch // 40}": epoch})


def test_two_processes_on_one_file_keep_every_row(path):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(2)
    processes = [
        context.Process(target=track, args=(path, seed, start)) for seed in (1, 2)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    table = pd.read_csv(path)
    assert sorted(zip(table["seed"], table["epoch"], strict=True)) == [
        (s, e) for s in (1, 2) for e in range(100)
    ]
    assert table.filter(like="loss_").sum(axis=1).tolist() == table["epoch"].tolist()


def test_a_record_is_appended_and_sees_what_others_did(path):
    one, other = Tracker(path), Tracker(path, overwrite=True)
    one.record(0, RING)
    with path.open() as reader:
        reader.read()
        other.record(5, RING)
        # The same file, and not a new one in its place.
        assert reader.read().startswith("model,23,0,5,")
    with pytest.raises(InputError, match="epoch 5 or later"):
        one.record(5, RING)
    other.record(2, NOISE)
    one.record(3, RING)
    assert pd.read_csv(path)["epoch"].tolist() == [0, 2, 3]


def test_a_full_disk_or_a_crash_leaves_no_half_row(path, monkeypatch):
    tracker = Tracker(path)
    tracker.record(0, RING)
    before = path.read_bytes()

    def full(file):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        tracker.record(1, RING)
    assert path.read_bytes() == before
    path.write_bytes(before + b"model,23,0,1,0.9")
    with pytest.warns(UserWarning, match="cut short"):
        tracker.record(1, RING)
    assert pd.read_csv(path)["classifier_best_frequency"].tolist() == [5, 5]


@pytest.mark.parametrize(
    "saved", [bytes, lambda log: b"\xef\xbb\xbf" + log.strip().replace(b"\n", b"\r\n")]
)
def test_a_released_log_is_continued(saved, path):
    shutil.copy(ROOT / "tests/released/tracker_log.csv", path)
    before = pd.read_csv(path)
    path.write_bytes(saved(path.read_bytes()))
    tracker, ring = Tracker(path, architecture="=mine", seed=1), theory.ring(7, 2)
    with pytest.raises(InputError, match="epoch 10 or later"):
        tracker.record(10, ring)
    tracker.record(20, ring, ring, test_accuracy=0.75)
    tracker.record(30, ring, ring, features=ring, labels=np.arange(7), nc1=0.125)
    after = pd.read_csv(path)
    pd.testing.assert_frame_equal(
        after.loc[before.index, before.columns], before, check_dtype=False
    )
    assert after.iloc[-1][["seed", "epoch", "nc1", "nc4"]].tolist() == [1, 30, 0.125, 1]
    assert len(after) == 6


def test_a_batch_that_lacks_a_class_stays_in_its_run(path):
    tracker, labels = Tracker(path), np.arange(23) % 5
    tracker.record(0, features=NOISE, labels=labels)
    with pytest.warns(UserWarning, match="have 4 classes"):
        tracker.record(1, features=NOISE[labels < 4], labels=labels[labels < 4])
    assert list(pd.read_csv(path)["K"]) == [5, 5]


def test_the_log_stays_where_it_was_opened(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    tracker = Tracker(path.name)
    tracker.record(0, RING)
    (path.parent / "other").mkdir()
    monkeypatch.chdir("other")
    tracker.record(1, RING)
    assert list(pd.read_csv(path)["epoch"]) == [0, 1]
