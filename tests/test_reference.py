"""Our step against the textbook's, and against numbers from other implementations."""

import csv
from collections import defaultdict

import numpy as np
import pytest
import torch

from bnclib.experiments.protocols import ARCHITECTURES
from bnclib.experiments.settings import settings
from bnclib.training.fast.base import Model
from bnclib.training.fast.batch import Batch
from bnclib.training.fast.graph import checked, fastest_step
from bnclib.training.fast.recurrent import FastLSTM
from bnclib.training.fast.transformer import FastTransformer
from bnclib.training.jobs.machine import tuned
from bnclib.training.start import starting_weights
from tests.helpers import DEVICES, ROOT, train
from tests.textbook import Textbook

OBJECTIVES = ["dense", "fig_s1", "fig_s2"]


def make(protocol, architecture, seed=1, strength=0.7, **changes):
    return settings(
        protocol,
        architecture,
        19,
        seed,
        lambda_reg=strength if protocol == "fig_s1" else None,
        **changes,
    )


def weights(run, dtype=torch.float64):
    return {name: W.to(dtype) for name, W in starting_weights(run).items()}


def start(runs, device="cpu", epoch=0, dtype=torch.float32):
    return Batch(runs, [weights(run, dtype) for run in runs], device, epoch)


def relative_error(ours, theirs):
    return float(
        (ours.detach().cpu().double() - theirs.double()).norm() / theirs.double().norm()
    )


@pytest.fixture(autouse=True)
def several_tiles(monkeypatch):
    for model in (Model, FastLSTM, FastTransformer):
        monkeypatch.setattr(model, "tile_pairs", 70)
    monkeypatch.setattr("bnclib.training.fast.batch.LOW_RANK_TILE_PAIRS", 70)


def assert_agrees_with_textbook(protocol, architecture, device, epoch=150):
    runs = [
        make(protocol, architecture, seed, strength)
        for seed, strength in ((1, 0.7), (2, 3.0))
    ]
    batch = start(runs, device, epoch)
    gradients = batch.gradients()
    with torch.no_grad():
        logits = torch.cat(
            [logits.mT for _, logits, _ in batch.outputs(batch.train, features=False)],
            dim=1,
        )
    pairs = torch.cat(
        [torch.cat([tile.x, tile.y], dim=-1) for tile in batch.train], dim=1
    ).cpu()
    for index, run in enumerate(runs):
        reference = Textbook(run, weights(run))
        reference.loss(epoch).backward()
        if run.rank:
            reference.network.W_U.gate = run.gate(epoch)
        assert (
            relative_error(logits[index], reference.network(pairs[index]).detach())
            < 1e-5
        )
        expected = reference.named(lambda parameter: parameter.grad)
        assert expected.keys() == gradients.keys()
        for name, gradient in expected.items():
            assert relative_error(gradients[name][index], gradient) < 2e-5, name


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("protocol", OBJECTIVES)
def test_logits_and_all_gradients_are_the_textbooks(protocol, architecture, device):
    assert_agrees_with_textbook(protocol, architecture, device)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("epoch", [3000, 6000])
def test_gradients_while_the_gate_closes(epoch, architecture):
    assert_agrees_with_textbook("fig_s1", architecture, "cpu", epoch)


@pytest.mark.parametrize("protocol", OBJECTIVES)
def test_the_transformer_as_a_gpu_computes_it(protocol, monkeypatch):
    monkeypatch.setattr(FastTransformer, "folds_on", ())
    assert_agrees_with_textbook(protocol, "transformer", "cpu")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("protocol", OBJECTIVES)
def test_a_batch_trains_like_single_runs_and_like_the_textbook(
    protocol, architecture, device
):
    runs = [
        make(protocol, architecture, seed, strength, epochs=8)
        for seed, strength in ((1, 0.1), (4, 3.0))
    ]
    with tuned(device):
        # In float32 one ReLU that rounds the other way would show.
        batch = start(runs, device, dtype=torch.float64)
        with fastest_step(batch) as step:
            assert (step == batch.step) == (device == "cpu")
            for _ in range(5):
                step()
        states = [batch.state(index) for index in range(len(runs))]
    for run, state in zip(runs, states, strict=True):
        before = weights(run)
        single, reference = start([run], dtype=torch.float64), Textbook(run, before)
        for _ in range(5):
            single.step()
            reference.step()
        # Of the change, which is far smaller than the weights.
        for (
            name,
            W,
        ) in reference.named().items():
            assert (
                relative_error(
                    state[name] - before[name], single.state(0)[name] - before[name]
                )
                < 1e-5
            ), name
            assert (
                relative_error(state[name] - before[name], W - before[name]) < 1e-5
            ), name


def test_a_captured_step_is_used_only_if_it_is_right():
    batch = start([make("fig_s1", "mlp", epochs=4)])
    before = [tensor.clone() for tensor in batch.changing()]

    def right():
        batch.step()

    def frozen_schedule():
        batch.steps.zero_()
        batch.step()

    def broken():
        raise RuntimeError("operation not permitted when stream is capturing")

    assert checked(batch, lambda: right) is right
    with pytest.warns(UserWarning, match="other numbers"):
        assert checked(batch, lambda: frozen_schedule) == batch.step
    with pytest.warns(UserWarning, match="not permitted"):
        assert checked(batch, broken) == batch.step
    assert all(
        torch.equal(now, then)
        for now, then in zip(batch.changing(), before, strict=True)
    )


def check_values():
    groups = defaultdict(list)
    with (ROOT / "tests/data/check_values.csv").open() as file:
        for row in csv.DictReader(file):
            groups[row["source"], row["protocol"], row["architecture"]].append(row)
    return groups


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("source", "protocol", "architecture"), check_values())
def test_check_values(source, protocol, architecture, device, tmp_path):
    rows = check_values()[source, protocol, architecture]
    first, _, last = rows[0]["seeds"].partition("-")
    seeds = list(range(int(first), int(last or first) + 1))
    runs = train(
        tmp_path,
        device,
        protocol=protocol,
        architectures=architecture,
        moduli=rows[0]["K"],
        seeds=seeds,
        lambdas=1,
    )
    for row in rows:
        ours = np.mean(
            [
                run.table.set_index("epoch").loc[int(row["epoch"]), row["column"]]
                for run in runs
            ]
        )
        if source == "authors":
            tolerance = {"abs": 5e-4 if architecture == "rnn" else 2e-4}
        else:
            tolerance = {
                "abs": 2e-4,
                "rel": 5e-3 if architecture == "transformer" else 1e-3,
            }
        assert ours == pytest.approx(float(row["value"]), **tolerance), row


INTERVENTIONS = {
    "frozen classifier": {"plant": "ring"},
    "released classifier": {"plant": "shuffled_ring", "release_epoch": 3},
    "released embedding": {
        "plant": "ring",
        "plant_in": "embedding",
        "release_epoch": 1,
    },
    "frozen embedding": {
        "plant": "ring",
        "plant_in": "embedding",
        "plant_frequency": 3,
    },
    "released at once": {"plant": "random", "release_epoch": 0},
    "nuclear norm": {"nuclear_weight": 0.05},
    "annealed nuclear norm": {"nuclear_weight": 0.05, "min_lr": 1e-5, "epochs": 8},
}
FROZEN = {"frozen classifier": ["W_U"], "frozen embedding": ["W_E", "W_x", "W_y"]}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", INTERVENTIONS)
def test_an_intervention_trains_like_the_plain_network_across_a_resume(
    name, architecture, device
):
    runs = [
        make("fig1", architecture, seed, formal=False, **INTERVENTIONS[name])
        for seed in (1, 2)
    ]
    states = [weights(run) for run in runs]
    with tuned(device):
        for epoch, steps in ((0, 2), (2, 4)):
            batch = Batch(runs, states, device, epoch)
            with fastest_step(batch) as step:
                assert (step == batch.step) == (
                    device == "cpu" or "nuclear norm" in name
                )
                for _ in range(steps):
                    step()
            states = [batch.state(index) for index in range(len(runs))]
    for run, state in zip(runs, states, strict=True):
        before = weights(run)
        reference = Textbook(run, before)
        for _ in range(6):
            reference.step()
        for key, W in reference.named().items():
            if key in FROZEN.get(name, ()):
                assert torch.equal(state[key], before[key])
                assert torch.equal(W, before[key])
            else:
                assert (
                    relative_error(state[key] - before[key], W - before[key]) < 1e-5
                ), key
