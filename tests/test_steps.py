"""The plain step and the fast one: against each other and independent references."""

import numpy as np
import pytest
import torch

from bnclib.experiments.protocols import ARCHITECTURES, PROTOCOLS
from bnclib.experiments.settings import settings
from bnclib.runs.validate import validate
from bnclib.training.fast import has_twin
from bnclib.training.fast.trainer import FastTrainer
from bnclib.training.jobs import machine
from bnclib.training.start import starting_weights
from bnclib.training.trainer import PlainTrainer
from tests.helpers import train
from tests.textbook import Textbook

SMALL = {"embedding_dim": 8, "hidden_dim": 12}
CASES = [
    (protocol, name, {})
    for protocol in ("dense", "fig_s1", "fig_s2")
    for name in ARCHITECTURES
]
CASES += [
    ("fig1", name, {"plant": "ring", "release_epoch": 3}) for name in ("mlp", "lstm")
]
CASES += [
    ("fig1", name, {"plant": "ring", "plant_in": "embedding", "release_epoch": 2})
    for name in ("mlp", "rnn")
]
CASES += [
    ("fig1", "mlp", {"nuclear_weight": 0.05, "min_lr": 1e-5}),
    ("fig1", "residual", {"frozen_blocks": True}),
]
CASES += [
    ("fig1", name, {"learning_rule": rule})
    for name in ("mlp", "residual_ln")
    for rule in ("fa", "dfa", "kp")
]


def make(protocol, architecture, changes, seed=1):
    strength = 0.7 if protocol == "fig_s1" else None
    return settings(
        protocol,
        architecture,
        13,
        seed,
        epochs=8,
        lambda_reg=strength,
        **SMALL | changes,
    )


def doubled(run):
    return {name: W.double() for name, W in starting_weights(run).items()}


def error(state, expected, start):
    """The largest, relative to how far a weight has moved. A frozen one must stay."""
    return max(
        float((state[name] - W).norm() / ((W - start[name]).norm() + 1e-30))
        for name, W in expected.items()
    )


def stepped(trainer, steps):
    for _ in range(steps):
        trainer.step()
    return trainer.state(0)


@pytest.mark.parametrize(("protocol", "architecture", "changes"), CASES)
def test_either_step_is_the_textbooks_also_from_the_others_checkpoint(
    protocol, architecture, changes
):
    run = make(protocol, architecture, changes)
    start, reference = doubled(run), Textbook(run, doubled(run))
    for _ in range(6):
        reference.step()
    kinds = {
        "plain": lambda state, at: PlainTrainer(run, state, "cpu", at),
        "fast": lambda state, at: FastTrainer([run], [state], "cpu", at),
    }
    mixed = [("plain", "fast"), ("fast", "plain")] if has_twin(run) else []
    for first, second in [("plain", "plain"), *mixed]:
        state = stepped(kinds[second](stepped(kinds[first](start, 0), 2), 2), 4)
        assert error(state, reference.named(), start) < 1e-5, (first, second)


@pytest.mark.parametrize("eps", [1e-8, 1e-3])
def test_both_steps_are_an_mlp_and_adamw_written_in_numpy(eps):
    run, K = make("dense", "mlp", {"eps": eps}), 13
    start = doubled(run)
    w = {name: W.numpy().copy() for name, W in start.items()}
    chosen = torch.randperm(K * K, generator=torch.Generator().manual_seed(1))[
        : int(0.7 * K * K)
    ].numpy()
    x, y, one_hot = chosen // K, chosen % K, np.eye(K)
    first, second = ({name: 0 * W for name, W in w.items()} for _ in range(2))
    for t in range(1, 6):
        inputs = np.hstack([w["W_x"][x], w["W_y"][y]])
        h = np.maximum(inputs @ w["W"], 0)
        p = np.exp(h @ w["W_U"])
        e = (p / p.sum(axis=1, keepdims=True) - one_hot[(x + y) % K]) / len(x)
        back = e @ w["W_U"].T * (h > 0)
        to_x, to_y = np.hsplit(back @ w["W"].T, 2)
        for name, g in {
            "W_U": h.T @ e,
            "W": inputs.T @ back,
            "W_x": one_hot[x].T @ to_x,
            "W_y": one_hot[y].T @ to_y,
        }.items():
            rate, decay = (2e-4, 0) if name in ("W_x", "W_y") else (2e-3, 0.8)
            first[name], second[name] = (
                0.9 * first[name] + 0.1 * g,
                0.98 * second[name] + 0.02 * g * g,
            )
            update = (
                first[name]
                / (1 - 0.9**t)
                / (np.sqrt(second[name] / (1 - 0.98**t)) + eps)
            )
            w[name] = w[name] * (1 - rate * decay) - rate * update
    for trainer in (PlainTrainer(run, start), FastTrainer([run], [start])):
        assert (
            error(
                stepped(trainer, 5),
                {name: torch.tensor(W) for name, W in w.items()},
                start,
            )
            < 1e-5
        )


RECORDED = [
    {"protocol": protocol, "architectures": name}
    for protocol in PROTOCOLS
    for name in ("mlp", "rnn")
]
RECORDED += [{"protocol": "fig1", "plant": "log_ring", "task": "multiplication"}]


@pytest.mark.parametrize(
    "values", RECORDED, ids=lambda values: "-".join(values.values())
)
def test_a_protocol_records_the_same_table_by_either_step(values, tmp_path):
    values = (
        values
        | SMALL
        | {"epochs": 4, "moduli": 11}
        | ({"lambdas": 1} if values["protocol"] == "fig_s1" else {})
    )
    fast, plain = (
        train(tmp_path / str(plain), plain=plain, **values)[0]
        for plain in (False, True)
    )
    assert (fast.record["step"], plain.record["step"]) == ("fast", "plain")
    assert not validate(tmp_path / "True").faults
    assert list(fast.curves) == list(plain.curves)
    for name, curve in fast.curves.items():
        assert plain.curves[name] == pytest.approx(curve, rel=2e-3, abs=2e-4), name


def test_a_run_that_changes_its_step_says_so(tmp_path):
    train(tmp_path, protocol="fig1", stop_after=4, **SMALL)
    (run,) = train(tmp_path, protocol="fig1", plain=True, **SMALL)
    assert (run.state, run.record["step"], run.record["earlier"][0]["step"]) == (
        "complete",
        "plain",
        "fast",
    )


def test_tf32_is_off_for_cudnn_too_unless_it_is_asked_for(tmp_path):
    for asked in (True, False):
        machine.allow_tf32(not asked)
        train(tmp_path / str(asked), protocol="fig1", epochs=1, tf32=asked, **SMALL)
        assert (
            torch.backends.cudnn.allow_tf32
            is torch.backends.cuda.matmul.allow_tf32
            is asked
        )


def test_tf32_is_off_even_if_the_newer_switch_was_on(tmp_path):
    torch.backends.fp32_precision = "tf32"
    try:
        train(tmp_path, protocol="fig1", epochs=1, **SMALL)
        cudnn = torch.backends.cudnn
        kernels = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn
        assert [each.fp32_precision for each in kernels] == ["ieee"] * 3
    finally:
        torch.backends.fp32_precision = "none"
