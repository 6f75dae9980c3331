"""`measure` and the tracker, on geometry whose answer is known."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
import torch

import bnclib
from bnclib import InputError, theory
from bnclib.cli import main

RING = theory.ring(23, 5) @ np.eye(2, 30)
NOISE = np.random.default_rng(1).standard_normal((23, 400))


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (RING * 1e-20, "A ring at frequency 5, whose plane holds 100%"),
        (np.eye(23), "A simplex"),
        (np.outer((-1) ** np.arange(22), np.ones(400)) + 0.1 * NOISE[:22], "Neither.*splits even from odd"),
        (NOISE, "Neither a ring nor a simplex.*as a random matrix"),
        (theory.fourier_code(23, [1, 4, 9]) * [1.2, 1.2, 1, 1, 1, 1], "A ring at frequency 1 .*only 42%"),
        (theory.fourier_code(23, [1, 4, 9]), "Neither one ring nor a simplex: 3 frequencies"),
        (np.random.default_rng(0).permutation(RING), "near a plane.*no ring in this order"),
        (theory.ring(24, 4) @ np.eye(2, 30), r"A ring at frequency 4 \(which folds the classes onto 6 places\)"),
    ],
)
def test_verdicts(rows, verdict):
    assert re.search(verdict, bnclib.measure(rows).verdict)


def test_a_rings_values_stand_beside_a_random_matrixs():
    result = bnclib.measure(torch.tensor(RING) + 5)
    cosine = math.cos(2 * math.pi / 23)
    assert (result.best_cyclic_score, result.frequency, result["participation_rank"]) == pytest.approx((1, 5, 2))
    assert (result.alpha, result.delta) == pytest.approx((cosine, 1 - cosine))
    assert result.random["participation_rank"] == pytest.approx(22 * 30 / (22 + 30 + 1), rel=0.05)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["fourier_power"][4] == pytest.approx(1)
    assert "<table" in result._repr_html_() and "image/png" in result._repr_html_()


@pytest.mark.parametrize(
    ("stored", "note"),
    [(RING.T, "transposed"), (np.vstack([RING, NOISE[:1, :30]]), "dropped"), (RING[:, :23], "square")],
)
def test_the_modulus_settles_the_layout(stored, note):
    result = bnclib.measure(stored, modulus=23)
    assert (result.K, result.frequency) == (23, 5) and note in " ".join(result.notes)
    with pytest.raises(InputError, match="neither side"):
        bnclib.measure(stored, modulus=11)


def test_many_classes_get_bounds_for_the_margin_and_too_many_are_refused():
    result = bnclib.measure(theory.ring(300))
    assert result.delta is None and result.delta_bounds[0] == pytest.approx(1 - math.cos(2 * math.pi / 300))
    with pytest.raises(InputError, match="limit"):
        bnclib.measure(np.broadcast_to(np.nan, (10**6, 10**4)))


def test_features_and_labels_from_files(tmp_path, capsys):
    labels = np.arange(2300) % 23
    np.save(tmp_path / "w.npy", RING)
    np.save(tmp_path / "h.npy", 3 * RING[labels])
    pd.Series(labels).to_csv(tmp_path / "y.csv")
    files = ["--features", tmp_path / "h.npy", "--labels", tmp_path / "y.csv", "--embedding", tmp_path / "w.npy"]
    assert main(["measure", *map(str, [tmp_path / "w.npy", *files, "--json", "--plot", tmp_path / "v1.2"])]) == 0
    found = json.loads(capsys.readouterr().out)
    expected = {"nc1": 0, "nc2": math.sqrt(2 - 2 * math.sqrt(2 / 22)), "nc3": 0, "nc4": 1}
    expected |= {"feature_alignment": 1, "token_alignment": 1}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert abs(found["shuffled_feature_alignment"]) < 0.2 and (tmp_path / "v1.2.svg").exists()


def test_the_tracker_writes_a_table_that_plot_reads(tmp_path):
    state = torch.get_rng_state()
    for seed in (0, 1):
        tracker = bnclib.Tracker(tmp_path / "log.csv", architecture="=mine", seed=seed)
        tracker.record(0, NOISE, NOISE)
        tracker.record(9, torch.tensor(RING, requires_grad=True), RING, test_accuracy=torch.tensor(0.5))
    table = pd.read_csv(tmp_path / "log.csv")
    assert table.iloc[-1][["seed", "epoch", "classifier_best_frequency", "test_accuracy"]].tolist() == [1, 9, 5, 0.5]
    assert torch.equal(state, torch.get_rng_state()) and set(table["architecture"]) == {"'=mine"}
    assert main(["plot", "--figure", "all", "--data", str(tmp_path / "log.csv"), "--output", str(tmp_path / "f")]) == 0
    assert {path.stem for path in tmp_path.glob("f/*.png")} == {"fig2", "fig_s3"}


def test_the_tracker_loses_nothing_and_survives_nan(tmp_path):
    path = tmp_path / "log.csv"
    for epoch in (0, 1, 2):
        bnclib.Tracker(path).record(epoch, RING)
    with pytest.raises(InputError, match="overwrite=True"):
        bnclib.Tracker(path).record(1, RING)
    assert len(pd.read_csv(path)) == 3
    with pytest.warns(UserWarning, match="left empty"):
        bnclib.Tracker(path, overwrite=True).record(1, RING * np.nan)
    assert pd.read_csv(path)["classifier_best_cyclic_score"].isna().tolist() == [False, True]
    path.write_text("something,else\n")
    with pytest.raises(InputError, match="not a tracker's table"):
        bnclib.Tracker(path).record(0, RING)


def test_a_data_frames_row_names_are_never_a_feature(tmp_path):
    pd.DataFrame(RING).to_csv(tmp_path / "w.csv")
    frame = pd.read_csv(tmp_path / "w.csv")
    for arguments in ([frame], [RING, frame, np.arange(23)]):
        with pytest.raises(InputError, match='"Unnamed: 0" looks like row names'):
            bnclib.measure(*arguments)
    assert bnclib.measure(frame.set_index("Unnamed: 0")).frequency == 5
    assert "If it is an index" in " ".join(bnclib.measure(frame.to_numpy()).notes)


@pytest.mark.parametrize(
    ("given", "remedy"),
    [("w.npy", "bnc measure"), (torch.nn.Linear(4, 5), "layer.weight"), ({"w": RING}, "whole dict")],
)
def test_what_holds_a_matrix_is_refused_with_the_remedy(given, remedy):
    with pytest.raises(InputError, match=remedy):
        bnclib.measure(given)
