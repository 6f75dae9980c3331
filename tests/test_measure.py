"""`measure`, on geometry whose answer is known."""

import json
import math

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import torch

import bnclib
from bnclib import InputError, theory
from tests.helpers import ROOT, cli

RING = theory.ring(23, 5) @ np.eye(2, 30)
NOISE = np.random.default_rng(1).standard_normal((23, 400))


def test_a_rings_values_stand_beside_a_random_matrixs():
    result = bnclib.measure(torch.tensor(RING) + 5)
    cosine = math.cos(2 * math.pi / 23)
    assert (
        result.best_cyclic_score,
        result.frequency,
        result["participation_rank"],
    ) == pytest.approx((1, 5, 2))
    assert (result.alpha, result.delta) == pytest.approx((cosine, 1 - cosine))
    assert result.random["participation_rank"] == pytest.approx(
        22 * 30 / (22 + 30 + 1), rel=0.05
    )
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["fourier_power"][
        4
    ] == pytest.approx(1)
    assert "<table" in result._repr_html_()
    assert "image/png" in result._repr_html_()


@pytest.mark.parametrize(
    ("stored", "note"),
    [
        (RING.T, "transposed"),
        (np.vstack([RING, NOISE[:1, :30]]), "dropped"),
        (RING[:, :23], "square"),
    ],
)
def test_the_modulus_settles_the_layout(stored, note):
    result = bnclib.measure(stored, modulus=23)
    assert (result.K, result.frequency) == (23, 5)
    assert note in " ".join(result.notes)
    with pytest.raises(InputError, match="neither side"):
        bnclib.measure(stored, modulus=11)


def test_many_classes_get_bounds_for_the_margin_and_too_many_are_refused():
    result = bnclib.measure(theory.ring(300))
    assert result.delta is None
    assert result.delta_bounds[0] == pytest.approx(1 - math.cos(2 * math.pi / 300))
    with pytest.raises(InputError, match="limit"):
        bnclib.measure(np.broadcast_to(np.nan, (10**6, 10**4)))


def test_features_and_labels_from_files(tmp_path, capsys):
    labels = np.arange(2300) % 23
    np.save(tmp_path / "w.npy", RING)
    np.save(tmp_path / "h.npy", 3 * RING[labels])
    pd.Series(labels).to_csv(tmp_path / "y.csv")
    files = [
        "--features",
        tmp_path / "h.npy",
        "--labels",
        tmp_path / "y.csv",
        "--embedding",
        tmp_path / "w.npy",
    ]
    assert (
        cli(
            "measure",
            *map(
                str, [tmp_path / "w.npy", *files, "--json", "--plot", tmp_path / "v1.2"]
            ),
        )
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    expected = {
        "nc1": 0,
        "nc2": math.sqrt(2 - 2 * math.sqrt(2 / 22)),
        "nc3": 0,
        "nc4": 1,
    }
    expected |= {"feature_alignment": 1, "token_alignment": 1}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert abs(found["shuffled_feature_alignment"]) < 0.2
    assert (tmp_path / "v1.2.svg").exists()


def blobs(K):
    generator = np.random.default_rng(K)
    means, labels = generator.standard_normal((K, 8)), np.arange(1500) % K
    return means, means[labels] + generator.standard_normal((1500, 8)) + 3, labels


def textbook_collapse(features, labels):
    """NC1, and each example's nearest class mean."""
    means = np.array([features[labels == k].mean(axis=0) for k in np.unique(labels)])
    within, between = (
        np.cov((features - means[labels]).T, bias=True),
        np.cov(means.T, bias=True),
    )
    nearest = np.linalg.norm(features[:, None] - means, axis=2).argmin(axis=1)
    return np.trace(within @ np.linalg.pinv(between, 1e-10)) / len(means), nearest


@pytest.mark.parametrize("K", [2, 5])
def test_nc4_uses_the_bias(K):
    means, features, labels = blobs(K)
    weight, bias = 7 * means, -7 * (means @ np.full(8, 3) + (means**2).sum(axis=1) / 2)
    nc1, nearest = textbook_collapse(features, labels)
    nc4 = ((features @ weight.T + bias).argmax(axis=1) == nearest).mean()
    result = bnclib.measure(weight, features, labels, bias=torch.tensor(bias))
    assert (result.nc1, result.nc4) == pytest.approx((nc1, nc4))
    assert "Shape: " in result._repr_html_()
    assert bnclib.metrics.neural_collapse(features, labels, weight, bias)[
        "nc4"
    ] == pytest.approx(nc4)
    assert bnclib.measure(weight, features, labels).nc4 < nc4 - 0.1
    with pytest.raises(InputError, match="the bias has 9 numbers"):
        bnclib.measure(weight, features, labels, bias=np.ones(9))
    if K == 2:
        logit = bnclib.measure(
            weight[1:] - weight[:1], features, labels, bias=bias[1:] - bias[:1]
        )
        assert (logit.shape, logit.nc3, logit.nc4) == (
            "none",
            pytest.approx(result.nc3),
            pytest.approx(nc4),
        )


@pytest.mark.parametrize("K", [2, 5])
def test_a_hidden_layers_features_alone(K):
    _, features, labels = blobs(K)
    nc1, nearest = textbook_collapse(features, labels)
    result = bnclib.measure(features=features, labels=10 * labels - 1)
    assert (result.K, result.nc1, result.nearest_mean_accuracy) == pytest.approx(
        (K, nc1, (nearest == labels).mean())
    )
    assert "nc4" not in result
    assert bnclib.metrics.neural_collapse(features, labels)["nc1"] == pytest.approx(nc1)


def test_the_plot_is_a_picture_in_a_fresh_kernel():
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [
        nbformat.v4.new_code_cell(
            "import bnclib\nbnclib.measure(bnclib.theory.ring(7)).plot()"
        )
    ]
    (output,) = (
        nbclient.execute(notebook, cwd=str(ROOT), kernel_name="python3")
        .cells[0]
        .outputs
    )
    assert "image/png" in output.data


def test_a_data_frames_row_names_are_never_a_feature(tmp_path):
    pd.DataFrame(RING).to_csv(tmp_path / "w.csv")
    frame = pd.read_csv(tmp_path / "w.csv")
    for arguments in ([frame], [RING, frame, np.arange(23)[::-1]]):
        with pytest.raises(InputError, match='"Unnamed: 0" looks like row names'):
            bnclib.measure(*arguments)
    assert bnclib.measure(frame.set_index("Unnamed: 0")).frequency == 5
    assert "If it is an index" in " ".join(bnclib.measure(frame.to_numpy()).notes)


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ("w.npy", "bnc measure"),
        (torch.nn.Linear(4, 5), "layer.weight"),
        ({"w": RING}, "whole dict"),
    ],
)
def test_what_holds_a_matrix_is_refused_with_the_remedy(given, remedy):
    with pytest.raises(InputError, match=remedy):
        bnclib.measure(given)


def test_a_key_for_an_array_without_a_name_gets_its_true_cause(tmp_path, capsys):
    np.save(tmp_path / "W.npy", np.eye(5))
    assert cli("measure", tmp_path / "W.npy", "--key", "head") == 2
    assert "has no name" in capsys.readouterr().err


def test_nc1_comes_with_a_note_where_it_misleads():
    labels, noise = (
        np.arange(2300) % 23,
        np.random.default_rng(0).normal(0, 0.01, (2300, 22)),
    )
    ring, simplex = (
        bnclib.measure(
            features=means[labels] + noise[:, : means.shape[1]], labels=labels
        )
        for means in (RING[:, :2] @ NOISE[:2, :16], theory.simplex(23))
    )
    assert ring.nc1 > 1
    assert "NC1 misleads" in str(ring.notes)
    assert "NC1 misleads" not in str(simplex.notes)


def test_a_data_frame_is_read_by_its_index_or_refused():
    assert bnclib.measure(pd.DataFrame(RING).sample(23, random_state=0)).frequency == 5
    _, features, labels = blobs(5)
    frame = pd.DataFrame(features)
    with pytest.raises(InputError, match='Drop column "target"'):
        bnclib.measure(features=frame.assign(target=labels), labels=labels)
    with pytest.raises(InputError, match="differ in order"):
        bnclib.measure(features=frame, labels=pd.Series(labels)[::-1])
    assert bnclib.measure(features=frame, labels=pd.Series(labels)).K == 5


def test_a_data_frames_numbered_columns_are_sorted_as_a_files_are():
    shuffled = pd.DataFrame(RING).sample(23, random_state=0)
    assert bnclib.measure(shuffled.T, modulus=23).best_cyclic_score > 0.9

    generator = np.random.default_rng(0)
    head, bias = generator.normal(size=(5, 4)), 3 * generator.normal(size=5)
    labels = np.arange(100) % 5
    features = head[labels] + generator.normal(size=(100, 4))
    plain = bnclib.measure(head, features, labels, bias=bias)
    labelled = bnclib.measure(
        pd.DataFrame(head).iloc[::-1, [1, 0, 3, 2]],
        pd.DataFrame(features)[[2, 3, 1, 0]],
        labels,
        bias=pd.Series(bias)[::-1],
    )
    assert [labelled.nc3, labelled.nc4] == pytest.approx([plain.nc3, plain.nc4])


def test_a_data_frames_total_is_no_class():
    frame = pd.DataFrame(RING)
    frame.loc["Total"] = frame.sum()
    with pytest.raises(InputError, match='"Total" looks like a total'):
        bnclib.measure(frame)


def test_two_matrices_whose_named_rows_differ_in_order_are_refused(tmp_path, capsys):
    head = pd.DataFrame(RING, index=list("zyxwvutsrqponmlkjihgfed")).add_prefix("f")
    with pytest.raises(InputError, match="differ in order"):
        bnclib.measure(head, embedding=head.sort_index())
    head.to_csv(tmp_path / "a.csv")
    head.sort_index().to_csv(tmp_path / "b.csv")
    assert cli("measure", tmp_path / "a.csv", "--embedding", tmp_path / "b.csv") == 2
    assert "one order" in capsys.readouterr().err


def test_another_order_of_classes_reaches_every_input(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("W.npy", NOISE.T)
    np.savez("h.npz", features=NOISE, labels=np.arange(23))
    assert cli("measure W.npy --columns 1:,0 --embedding W.npy --json") == 0
    assert json.loads(capsys.readouterr().out)["token_alignment"] == pytest.approx(1)
    np.savez("m.npz", W_U=NOISE[:22, :22].T, W_E=NOISE[:, :22])
    assert cli("measure m.npz --key W_U --columns 0: --embedding-key W_E --json") == 0
    assert json.loads(capsys.readouterr().out)["token_alignment"] == pytest.approx(1)
    assert cli("measure W.npy --columns 1:,0 --features h.npz --labels h.npz") == 2


def test_a_matrix_whose_classes_may_be_on_either_side_is_refused(tmp_path):
    with pytest.raises(InputError, match="either side"):
        bnclib.measure(NOISE[:, :22], modulus=22)
    with pytest.raises(InputError, match="modulus to Tracker"):
        bnclib.Tracker(tmp_path / "log.csv").record(0, NOISE, modulus=22)


def test_named_columns_in_two_orders_are_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    head = pd.DataFrame(NOISE[:, :3], columns=list("abc"))
    features = head[list("cab")]
    with pytest.raises(InputError, match="differ in order"):
        bnclib.measure(head, features, np.arange(23))
    head.to_csv("w.csv", index=False)
    features.assign(label=range(23)).to_csv("h.csv", index=False)
    assert cli("measure w.csv --features h.csv --labels h.csv") == 2
    assert "another order" in capsys.readouterr().err


def test_rows_that_were_sorted_as_text_are_read_by_their_numbers():
    hours = pd.DataFrame(RING, index=[f"{hour}:00" for hour in range(23)])
    assert bnclib.measure(hours.sort_index()).best_cyclic_score == pytest.approx(1)
