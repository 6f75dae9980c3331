"""Other tasks and learning rules, against their definitions written out by hand."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, layer_norm, one_hot

from bnclib import metrics
from bnclib.experiments import tasks
from bnclib.experiments.settings import settings
from bnclib.networks.weights import load, stored
from bnclib.training.start import starting_weights
from bnclib.training.trainer import PlainTrainer
from tests.helpers import train
from tests.textbook import Textbook

K, RULES, MODELS = 11, ["bp", "fa", "dfa", "kp"], ["mlp", "residual", "residual_ln"]


def make(architecture="mlp", **changes):
    return settings(
        "fig1",
        architecture,
        K,
        3,
        formal=False,
        embedding_dim=8,
        hidden_dim=12,
        **changes,
    )


def double(run):
    return {name: W.double() for name, W in starting_weights(run).items()}


def updates(run, w):
    network = load(run, w).train()
    cross_entropy(network(tasks.split(run)[0][0]), tasks.split(run)[0][1]).backward()
    grads = stored(network, lambda W: W.grad if W.requires_grad else W.new_empty(0, 0))
    return {name: grad for name, grad in grads.items() if grad.numel()}


def forward(run, w):
    """Each layer's input and pre-activation, for the training pairs."""
    pairs = tasks.split(run)[0][0] @ torch.tensor([K, 1])
    inputs, pre = (
        {"W": torch.cat([w["W_x"][pairs // K], w["W_y"][pairs % K]], dim=1)},
        {},
    )
    pre["W"] = inputs["W"] @ w["W"]
    states = [pre["W"].relu()]
    for block in range(0 if run.architecture == "mlp" else 4):
        inputs[f"W_in{block}"], pre[block] = states[-1], states[-1] @ w[f"W_in{block}"]
        inputs[f"W_out{block}"] = pre[block].relu()
        states.append(states[-1] + inputs[f"W_out{block}"] @ w[f"W_out{block}"])
    inputs["W_U"] = (
        layer_norm(states[-1], (12,))
        if run.architecture == "residual_ln"
        else states[-1]
    )
    return (
        pairs,
        inputs,
        pre,
        states,
        inputs["W_U"] @ w["W_U"],
        (pairs // K + pairs % K) % K,
    )


def closed_form(run, w):
    pairs, inputs, pre, states, logits, labels = forward(run, w)
    e = (logits.softmax(dim=1) - one_hot(labels, K)) / len(pairs)
    direct, update = run.learning_rule == "dfa", {}

    def back(name, error):
        update[name] = inputs[name].T @ error
        return (e if direct else error) @ w[
            name if run.learning_rule == "bp" else f"feedback_{name}"
        ].T

    to_h = back("W_U", e)
    if run.architecture == "residual_ln":
        n, spread = (
            inputs["W_U"],
            (states[-1].var(dim=1, correction=0, keepdim=True) + 1e-5).sqrt(),
        )
        to_h = (
            to_h
            - to_h.mean(dim=1, keepdim=True)
            - n * (to_h * n).mean(dim=1, keepdim=True)
        ) / spread
    for block in reversed(range(len(states) - 1)):
        branch = back(f"W_in{block}", back(f"W_out{block}", to_h) * (pre[block] > 0))
        to_h = branch if direct else to_h + branch
    to_x, to_y = back("W", to_h * (pre["W"] > 0)).chunk(2, dim=1)
    update["W_x"], update["W_y"] = (
        one_hot(pairs // K, K).double().T @ to_x,
        one_hot(pairs % K, K).double().T @ to_y,
    )
    if run.learning_rule == "kp":
        update |= {f"feedback_{name}": update[name] for name in inputs}
    return update


@pytest.mark.parametrize("architecture", MODELS)
@pytest.mark.parametrize("rule", RULES)
def test_each_rule_makes_its_closed_form_update(rule, architecture):
    run = make(architecture, learning_rule=rule)
    expected, plain = closed_form(run, double(run)), Textbook(run, double(run))
    torch.testing.assert_close(updates(run, double(run)), expected)
    plain.loss(1).backward()
    found = plain.named(lambda W: W if W.grad is None else W.grad)
    torch.testing.assert_close({name: found[name] for name in expected}, expected)


@pytest.mark.parametrize("architecture", MODELS)
@pytest.mark.parametrize("rule", ["fa", "kp"])
def test_feedback_equal_to_the_forward_weights_is_backpropagation(rule, architecture):
    run = make(architecture, learning_rule=rule)
    w = double(run)
    w = {name: w[name.removeprefix("feedback_")].clone().requires_grad_() for name in w}
    cross_entropy(*forward(run, w)[-2:]).backward()
    ours = updates(run, {name: W.detach() for name, W in w.items()})
    for name in double(make(architecture)):
        torch.testing.assert_close(ours[name], w[name].grad)


def test_direct_feedback_by_the_head_is_backpropagation_down_to_the_hidden_layer():
    """Below it a fixed matrix stands for the ReLU's mask only if every unit is on."""
    run = make(learning_rule="dfa")
    w = double(run)
    for positive in (False, True):
        w |= {
            name: w[name].abs() if positive else w[name] for name in ("W_x", "W_y", "W")
        }
        w |= {"feedback_W_U": w["W_U"], "feedback_W": w["W"] @ w["W_U"]}
        ours, true = updates(run, w), closed_form(make(), w)
        for name in true if positive else ("W", "W_U"):
            torch.testing.assert_close(ours[name], true[name])


@pytest.mark.parametrize("architecture", MODELS)
def test_all_rules_start_from_the_same_weights(architecture):
    for rule in RULES:
        w = starting_weights(make(architecture, learning_rule=rule))
        assert all(
            torch.equal(w[name], W)
            for name, W in starting_weights(make(architecture)).items()
        )


@pytest.mark.parametrize(
    ("rule", "factor"), [("fa", None), ("dfa", None), ("kp", (1 - 1e-3) ** 20)]
)
def test_feedback_is_fixed_or_nears_the_forward_weights_at_the_rate_of_decay(
    rule, factor
):
    run = make(learning_rule=rule)
    before = double(run)
    batch = PlainTrainer(run, before)
    for _ in range(20):
        batch.step()
    after = batch.state(0)
    for name in ("W", "W_U"):
        B = f"feedback_{name}"
        if factor:
            torch.testing.assert_close(
                after[B] - after[name], factor * (before[B] - before[name])
            )
        else:
            assert torch.equal(after[B], before[B])
            assert not torch.equal(after[name], before[name])


@pytest.mark.parametrize("rule", RULES)
def test_frozen_blocks_stay_at_their_start(rule):
    run = make("residual", learning_rule=rule, frozen_blocks=True)
    before = double(run)
    batch = PlainTrainer(run, before)
    batch.step()
    moved = {
        name for name, W in before.items() if not torch.equal(batch.state(0)[name], W)
    }
    assert {name.removeprefix("feedback_") for name in moved} == {
        "W_x",
        "W_y",
        "W",
        "W_U",
    }


@pytest.mark.parametrize("architecture", ["residual", "residual_ln"])
@pytest.mark.parametrize("rule", RULES)
def test_diagnostics(rule, architecture):
    run = make(architecture, learning_rule=rule)
    found = PlainTrainer(run, starting_weights(run)).snapshots()[0]
    w = {name: W.requires_grad_() for name, W in double(run).items()}
    *_, states, logits, labels = forward(run, w)
    (gradient,) = torch.autograd.grad(
        cross_entropy(logits, labels, reduction="sum"), states[-1]
    )
    norms = np.array([h.detach().norm(dim=1).mean() for h in states])
    ours, true = (
        closed_form(run, double(run)),
        closed_form(make(architecture), double(run)),
    )
    ours, true = (
        torch.cat([each[n].flatten() for n in true if n != "W_U"])
        for each in (ours, true)
    )
    order = torch.randperm(len(gradient), generator=torch.Generator().manual_seed(0))
    means = [gradient[part].mean(dim=0) for part in order.tensor_split(8)]
    drift = np.mean(
        [
            torch.cosine_similarity(a, b, dim=0)
            for i, a in enumerate(means)
            for b in means[:i]
        ]
    )
    assert found["extra_update_cosine"] == pytest.approx(
        float(torch.cosine_similarity(ours, true, dim=0))
    )
    assert found["extra_block_growth"] == pytest.approx((norms[1:] / norms[:-1]).max())
    assert found["extra_hidden_gradient_norm"] == pytest.approx(
        float(gradient.norm(dim=1).mean())
    )
    assert found["extra_gradient_drift"] == pytest.approx(drift)


def test_task_tables():
    assert tasks.table(make(task="subtraction"))[3, 5] == 9
    assert tasks.table(make(task="multiplication"))[3 - 1, 5 - 1] == 15 % K - 1
    random = tasks.table(make(task="random"))
    assert Counter(random.ravel().tolist()) == dict.fromkeys(range(K), K)
    assert (random != random.T).mean() > 0.7


@pytest.mark.parametrize("prime", [5, 11, 47])
def test_in_logarithm_order_multiplication_is_addition(prime):
    order = tasks.logarithm_order(prime)
    table = tasks.table(settings("fig1", "mlp", prime, 1, task="multiplication"))
    exponents = np.arange(prime - 1)
    assert (
        table[np.ix_(order, order)]
        == order[np.add.outer(exponents, exponents) % (prime - 1)]
    ).all()


def test_multiplication_is_measured_in_both_orders(tmp_path):
    from safetensors.numpy import load_file

    (run,) = train(tmp_path, protocol="fig1", task="multiplication", moduli=11)
    rows, last = (
        load_file(run.folder / "weights.safetensors")["W_U"].T,
        run.table.iloc[-1],
    )
    powers_of_two = [0, 1, 3, 7, 4, 9, 8, 6, 2, 5]
    for column, order in (("unrestricted", powers_of_two), ("natural", range(10))):
        expected = metrics.best_cyclic_score(rows[list(order)], coprime=False)
        assert last[f"classifier_{column}_cyclic_score"] == pytest.approx(
            expected, abs=1e-6
        )
