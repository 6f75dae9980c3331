"""Each local learning rule is the rule that it claims to be, and resumes exactly."""

import pytest
import torch
from torch.nn.functional import cosine_similarity, cross_entropy, one_hot, softplus

from bnclib import load_runs
from bnclib.experiments import parameters
from bnclib.networks.source import find
from bnclib.runs.folders import read_runs
from bnclib.training.request import runs_of
from tests.helpers import ROOT, train

K = 5
NAMES = [
    "Backpropagation",
    "NodePerturbation",
    "WeightMirror",
    "ResidualMirror",
    "EquilibriumPropagation",
]
NAMES += ["Pepita", "ForwardForward"]


def rule(name, **arguments):
    torch.manual_seed(0)
    return (
        find(f"{ROOT}/notebooks/local_rules.py:{name}").load()(K, **arguments).double()
    )


def clusters(n, seed):
    """Noisy copies of a prototype a class: what PEPITA and Forward-Forward are for."""
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(n) % K
    prototypes = torch.randn(K, 2 * K, generator=torch.Generator().manual_seed(99))
    return (
        prototypes[labels] + 0.4 * torch.randn(n, 2 * K, generator=generator)
    ).double(), one_hot(labels).double()


def error_of(network, loss=None):
    """Of both updates, relative to autograd's gradients."""
    x, y = clusters(20, 1)
    loss = (
        cross_entropy(network.logits(x), y, reduction="sum") if loss is None else loss
    )
    true = torch.autograd.grad(loss, [network.W, network.U])
    with torch.no_grad():
        return max(
            float((ours - it).norm() / it.norm())
            for ours, it in zip(network.updates(x, y), true, strict=True)
        )


def test_backpropagation_is_autograd_and_the_surrogate_hands_it_on():
    network, pairs, labels = (
        rule("Backpropagation"),
        torch.tensor([[0, 1], [4, 2], [3, 3]]),
        torch.tensor([1, 1, 0]),
    )
    assert error_of(network) < 1e-12
    losses = network.loss(pairs, labels), cross_entropy(network(pairs), labels)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, [network.W, network.U]) for loss in losses)
    )


def test_node_perturbation_tends_to_the_gradient_as_one_over_the_root_of_the_draws():
    few, many = (
        error_of(rule("NodePerturbation", sigma=1e-5, draws=draws))
        for draws in (50, 5000)
    )
    assert many < 0.06
    assert 5 < few / many < 20


def test_equilibrium_propagation_tends_to_the_gradient_with_beta():
    large, small = (
        error_of(rule("EquilibriumPropagation", beta=beta, sweeps=60))
        for beta in (0.1, 1e-5)
    )
    assert small < 1e-4 < 0.01 < large


def test_equilibrium_propagation_settles_where_autograd_finds_the_nudged_energy_flat():
    network, (x, y), beta = (
        rule("EquilibriumPropagation", beta=0.05, sweeps=60),
        clusters(20, 1),
        0.05,
    )
    network.W.data, x = network.W.data.abs(), x.abs()  # no unit is at the ReLU's kink

    def energy(z, o):
        return (
            (z - x @ network.W).square().sum()
            + (o - z.relu() @ network.U.T).square().sum()
        ) / 2

    state = [
        (x @ network.W).detach().requires_grad_(),
        network.logits(x).detach().requires_grad_(),
    ]
    for _ in range(300):
        slopes = torch.autograd.grad(
            energy(*state) + beta * cross_entropy(state[1], y, reduction="sum"), state
        )
        state = [
            (each - 0.3 * slope).detach().requires_grad_()
            for each, slope in zip(state, slopes, strict=True)
        ]
    expected = torch.autograd.grad(energy(*state) / beta, [network.W, network.U])
    torch.testing.assert_close(network.updates(x, y), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "least"), [("WeightMirror", 0.98), ("ResidualMirror", 0.9999)]
)
def test_a_mirror_aligns_from_responses_alone(name, least):
    network = rule(name, rate=0.05)
    U = network.U.detach().clone()
    assert abs(cosine_similarity(network.B.flatten(), U.flatten(), dim=0)) < 0.3
    network.U.data.fill_(torch.nan)  # whatever read it would be NaN
    for _ in range(200):
        noise = torch.randn(64, U.shape[1], dtype=U.dtype)
        network.B += network.rate * network.change(noise, noise @ U.T)
    assert cosine_similarity(network.B.flatten(), U.flatten(), dim=0) > least
    assert (
        network.eval()
        .hidden_error(U, None, torch.eye(K).double(), None)
        .isfinite()
        .all()
    )


def test_forward_forward_descends_its_layers_own_loss():
    network, (x, y) = rule("ForwardForward", threshold=3.0), clusters(20, 1)
    torch.manual_seed(1)
    true, goodness = y.argmax(dim=1), network.logits(x)
    false = (true + torch.randint(1, K, (20,))) % K
    torch.manual_seed(1)
    loss = (
        softplus(3 - goodness[range(20), true]).sum()
        + softplus(goodness[range(20), false] - 3).sum()
    )
    assert error_of(network, loss) < 1e-6


@pytest.mark.parametrize("name", ["Pepita", "ForwardForward"])
def test_a_rule_that_is_no_gradient_learns_clusters(name):
    network, (x, y), (test_x, test_y) = rule(name), clusters(100, 1), clusters(200, 2)
    if name == "Pepita":
        assert error_of(network) > 0.5
    optimizer = network.optimizer(0.01, 0)

    def accuracy():
        return (
            (network.logits(test_x).argmax(dim=1) == test_y.argmax(dim=1))
            .double()
            .mean()
        )

    assert accuracy() < 0.5
    for _ in range(300):
        with torch.no_grad():
            network.W.grad, network.U.grad = network.updates(x, y)
        optimizer.step()
    assert accuracy() > 0.95


@pytest.mark.parametrize("name", NAMES)
def test_each_resumes_exactly(name, tmp_path, capsys):
    values = {
        "protocol": "fig1",
        "network": f"local_rules.py:{name}",
        "architectures": None,
        "moduli": 7,
        "epochs": 12,
    }
    (whole,) = train(tmp_path / "whole", record_every=4, **values)
    train(tmp_path / "broken", stop_after=6, record_every=4, **values)
    (broken,) = train(tmp_path / "broken", record_every=4, **values)
    assert broken.record["resumed"] == [6]
    assert broken.record["files"] == whole.record["files"]
    assert "resume" not in capsys.readouterr().err
    assert "inexact" not in broken.record


def test_pepita_is_feedback_alignment_through_fw_for_a_small_f():
    """To first order h changes by -eFW where a unit is on, as under feedback -FW."""
    network, (x, y) = rule("Pepita", feedback=1e-6), clusters(20, 1)
    with torch.no_grad():
        e = network.logits(x).softmax(dim=1) - y
        expected = x.T @ (-(e @ network.F @ network.W) * (x @ network.W > 0))
        assert (network.updates(x, y)[0] - expected).norm() < 1e-4 * expected.norm()


def test_each_tuned_class_has_the_settings_that_won_an_equal_search():
    trials = load_runs(study="local_search").summary
    assert set(trials.groupby("architecture").size()) == {18}
    assert set(trials["seed"]) == {1}
    for run in load_runs(study="local_rules", seed=11):
        own = trials[trials["architecture"] == run.settings.architecture]
        winner = own.sort_values(
            ["test_accuracy", "test_loss"], ascending=[False, True]
        ).iloc[0]
        assert {name: winner[name] for name, _ in run.settings.defaults} == dict(
            run.settings.defaults
        )


def test_every_bundled_run_of_a_class_was_trained_from_its_file():
    for path in (ROOT / "parameters/variations").glob("*.yaml"):
        if "network" in (values := parameters.read(path)):
            stored = {
                run.settings
                for run in read_runs(ROOT / "paper_data/variations" / path.stem)
            }
            assert stored == set(runs_of(values, path.parent).values()), path.name
