"""Planted rings and the nuclear penalty. `test_reference` checks their steps."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from bnclib.experiments.protocols import ARCHITECTURES
from bnclib.experiments.settings import settings
from bnclib.experiments.tasks import logarithm_order
from bnclib.networks.weights import load
from bnclib.runs.store import WEIGHTS
from bnclib.runs.validate import validate
from bnclib.training.start import starting_weights
from tests.helpers import cli, train

K = 11
SMALL = {"formal": False, "embedding_dim": 8, "hidden_dim": 12}


def start(architecture="mlp", **changes):
    return starting_weights(settings("fig1", architecture, K, 1, **SMALL, **changes))


def assert_is_a_ring(rows, frequency):
    """Each column is 0.5 cos(2π m k / K + φ), with a phase of its own."""
    waves = np.fft.rfft(np.asarray(rows), axis=0) * 2 / len(rows)
    expected = np.zeros(waves.shape)
    expected[frequency] = 0.5
    np.testing.assert_allclose(np.abs(waves), expected, atol=1e-6)
    assert len(set(np.angle(waves[frequency]).round(4))) == rows.shape[1]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("place", ["classifier", "embedding"])
def test_a_ring_is_planted_where_asked_and_the_other_weights_stay_as_drawn(
    place, architecture
):
    run = settings(
        "fig1",
        architecture,
        K,
        1,
        **SMALL,
        plant="ring",
        plant_in=place,
        plant_frequency=3,
    )
    planted, usual = starting_weights(run), start(architecture)
    assert_is_a_ring(getattr(load(run, planted), place).detach(), 3)
    changed = {name for name in usual if not torch.equal(planted[name], usual[name])}
    assert changed == (
        {"W_U"}
        if place == "classifier"
        else {"W_x", "W_y"}
        if architecture == "mlp"
        else {"W_E"}
    )


def test_the_controls_have_the_rings_rows_or_its_norm():
    usual, ring, shuffled, random = (
        start(plant=name)["W_U"].T
        for name in ("none", "ring", "shuffled_ring", "random")
    )
    assert_is_a_ring(ring, 1)
    assert sorted(shuffled.tolist()) == sorted(ring.tolist())
    assert not torch.equal(shuffled, ring)
    torch.testing.assert_close(random, usual * ring.norm() / usual.norm())


def test_a_log_ring_is_a_ring_in_logarithm_order():
    rows = start(plant="log_ring", plant_frequency=2, task="multiplication")["W_U"].T
    assert_is_a_ring(rows[logarithm_order(K)], 2)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("release_epoch", [30, 70])
def test_a_run_resumed_before_or_after_its_release_ends_as_an_uninterrupted_one(
    release_epoch, architecture, tmp_path
):
    values = SMALL | {
        "protocol": "fig1",
        "architectures": architecture,
        "moduli": K,
        "seeds": 1,
        "epochs": 80,
    }
    values |= {
        "plant": "ring",
        "release_epoch": release_epoch,
        "nuclear_weight": 0.01,
        "min_lr": 1e-5,
    }
    (whole,) = train(tmp_path / "whole", **values)
    (stopped,) = train(tmp_path, **values, stop_after=50)
    assert stopped.record["epoch"] == 50
    (resumed,) = train(tmp_path, **values)
    assert resumed.record["files"] == whole.record["files"]


def test_the_mechanisms_columns_are_those_of_the_final_weights(tmp_path):
    (run,) = train(
        tmp_path,
        protocol="fig1",
        moduli=K,
        plant="ring",
        plant_frequency=3,
        lr=0.03,
        **SMALL,
    )
    w = load_file(run.folder / WEIGHTS)
    E, C = (
        rows - rows.mean(axis=0)
        for rows in (w["W_x"].astype(float), w["W_U"].T.astype(float))
    )
    U, _, Vt = np.linalg.svd(C)
    plane = np.linalg.qr(w["W"][:8] @ Vt[:2].T)[0]
    expected = {
        "class_locking": np.sum((U[:, :2].T @ E) ** 2) / np.sum(E**2),
        "class_locking_chance": 2 / (K - 1),
        "literal_locking": np.sum((E @ plane) ** 2) / np.sum(E**2),
        "embedding_planted_share": 2
        * np.sum(np.abs(np.fft.fft(E, axis=0)[3]) ** 2)
        / K
        / np.sum(E**2),
        "classifier_planted_share": 1,
    }
    assert {name: run.last[name] for name in expected} == pytest.approx(
        expected, abs=1e-4
    )
    assert not validate(tmp_path).faults


def test_a_frequency_without_a_plant_only_adds_columns(tmp_path):
    (usual,) = train(tmp_path / "usual", protocol="fig1", **SMALL)
    (watched,) = train(
        tmp_path / "watched", protocol="fig1", plant_frequency=3, **SMALL
    )
    assert watched.record["files"][WEIGHTS] == usual.record["files"][WEIGHTS]
    added = {"classifier_planted_share", "embedding_planted_share", "literal_locking"}
    assert set(watched.table) - set(usual.table) == added


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        ("fig_s1", "plant=ring", "low-rank head"),
        ("fig_s2", "plant=none,random plant_in=embedding", "low-rank head"),
        ("fig_s2", "nuclear_weight=0.1", "low-rank head"),
        (
            "fig1",
            "plant=ring plant_frequency=0",
            '"plant_frequency" must be a whole number from 1',
        ),
        (
            "fig1",
            "plant=ring plant_frequency=1,6 moduli=12",
            "under half of the 12 classes",
        ),
        (
            "fig1",
            "plant=ring plant_frequency=5 moduli=11 task=multiplication",
            "under half of the 10 classes",
        ),
        ("fig1", "plant=log_ring", 'needs the "task" multiplication'),
        ("fig1", "plant=circle", '"plant" must be one of'),
        ("fig1", "plant=ring plant_in=head", '"plant_in" must be one of'),
        ("fig1", "plant=ring release_epoch=-1", '"release_epoch" must be'),
        ("fig1", "release_epoch=0", 'need a "plant"'),
        ("fig1", "plant=none plant_in=embedding", 'need a "plant"'),
        ("fig1", "nuclear_weight=-1", '"nuclear_weight" must be'),
        ("fig1", "plant=ring formal=true", "Set formal=false"),
        ("fig1", "nuclear_weight=0.1 formal=true", "Set formal=false"),
    ],
)
def test_bad_combinations_are_refused_before_any_work(
    config, changes, message, tmp_path, capsys
):
    assignments = (
        changes.split() if "formal" in changes else [*changes.split(), "formal=false"]
    )
    assert (
        cli(
            "train --config",
            config,
            "--output",
            tmp_path / "runs",
            "--set",
            *assignments,
        )
        == 2
    )
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
