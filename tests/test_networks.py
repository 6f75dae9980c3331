"""The plain networks, against their stored runs and against PyTorch's own layers."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from bnclib import networks
from bnclib.errors import InputError
from bnclib.experiments import tasks
from bnclib.experiments.protocols import ARCHITECTURES, MODELS
from bnclib.experiments.settings import settings
from bnclib.networks.weights import build, load, stored
from bnclib.runs.store import WEIGHTS, read_run
from bnclib.training.start import starting_weights
from tests.helpers import ROOT, train

SMALL = {"embedding_dim": 8, "hidden_dim": 12}


def assert_gives_the_recorded_fit(run):
    network = load(run.settings, load_file(run.folder / WEIGHTS))
    for part, (pairs, labels) in zip(
        ("train", "test"), tasks.split(run.settings), strict=True
    ):
        logits = network(pairs).detach()
        torch.testing.assert_close(
            logits, network.features(pairs) @ network.classifier.T, atol=1e-4, rtol=1e-4
        )
        assert nn.functional.cross_entropy(logits, labels) == pytest.approx(
            run.last[f"{part}_loss"], 1e-3, 1e-6
        )
    assert len(network.embedding) == len(network.classifier) == run.settings.classes


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bundled_weights_give_the_recorded_losses(architecture):
    assert_gives_the_recorded_fit(
        read_run(ROOT / f"paper_data/dense/{architecture}/K97/seed_1")
    )


@pytest.mark.parametrize(
    "values",
    [
        {
            "protocol": "fig_s1",
            "lambdas": 0.5,
            "gate_epochs": 15,
            "architectures": "lstm",
        },
        {"protocol": "fig_s1", "lambdas": 0.5, "gate_epochs": 5},
        {"protocol": "fig_s2", "architectures": "transformer"},
        {"protocol": "fig1", "task": "multiplication", "architectures": "rnn"},
        {"protocol": "fig1", "learning_rule": "kp"},
        {
            "protocol": "fig1",
            "learning_rule": "fa",
            "architectures": "residual",
            "frozen_blocks": True,
        },
        {"protocol": "fig1", "learning_rule": "dfa", "architectures": "residual_ln"},
    ],
)
def test_every_kind_of_run_loads(values, tmp_path):
    assert_gives_the_recorded_fit(*train(tmp_path, **SMALL, **values))


def test_attention_is_pytorchs_and_a_hook_sees_its_pattern():
    network, seen = networks.Transformer(5, 8, 12), []
    network.pattern.register_forward_hook(
        lambda layer, inputs, pattern: seen.append(pattern)
    )
    usual = nn.MultiheadAttention(8, 4, bias=False, batch_first=True)
    projections = torch.cat(
        [W.mT.flatten(0, 1) for W in (network.W_Q, network.W_K, network.W_V)]
    )
    usual.load_state_dict(
        {"in_proj_weight": projections, "out_proj.weight": network.W_O.flatten(0, 1).T}
    )
    r, future = torch.randn(7, 3, 8), torch.ones(3, 3, dtype=torch.bool).triu(1)
    expected = usual(r, r, r, attn_mask=future, average_attn_weights=False)
    torch.testing.assert_close((network.attention(r), *seen), expected)


@pytest.mark.parametrize("architecture", MODELS)
def test_writing_into_the_two_matrices_edits_the_network(architecture):
    network, pairs = (
        build(settings("fig1", architecture, 5, 1, **SMALL)),
        torch.tensor([[0, 3], [1, 3]]),
    )
    with torch.no_grad():
        assert not torch.allclose(*network(pairs))
        network.embedding[1] = network.embedding[0]
        network.classifier[2] = 0
        assert torch.allclose(*network(pairs))
        assert not network(pairs)[:, 2].any()


def test_a_seeded_new_network_is_that_seeds_start_and_loading_draws_nothing():
    run = settings("fig1", "mlp", 7, 3)
    torch.manual_seed(3)
    weights, before = stored(networks.MLP(7)), torch.get_rng_state()
    torch.testing.assert_close(weights, starting_weights(run), rtol=0, atol=0)
    load(run, weights)
    assert torch.equal(torch.get_rng_state(), before)


def test_an_unknown_architecture_and_foreign_weights_are_errors():
    with pytest.raises(InputError, match='Did you mean "lstm"'):
        starting_weights(settings("fig1", "lsmt", 7, 1))
    with pytest.raises(InputError, match="do not fit the run's lstm"):
        load(
            settings("fig1", "lstm", 7, 1),
            starting_weights(settings("fig1", "rnn", 7, 1)),
        )
