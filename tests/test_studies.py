"""The classes of the fair tests compute what the book says that they do."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from bnclib import load_runs, metrics, networks, theory
from bnclib.notebook import import_beside

planted = import_beside("planted")
UnitNorms = import_beside("unit_norms").UnitNorms
Plane = import_beside("readout").Plane
K = 11
PAIRS = torch.cartesian_prod(torch.arange(K), torch.arange(K))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("rings", [1, 3, 5])
def test_a_planted_code_has_that_many_equal_rings(rings):
    power = np.sort(
        metrics.fourier_power(planted.planted_code(K, "ring", rings, 0, 32))
    )[::-1]
    assert power == pytest.approx([1 / rings] * rings + [0] * (5 - rings), abs=1e-6)


def test_noise_is_in_steps_between_neighbours():
    clean = planted.planted_code(K, "ring", 1, 0, 2000)
    torch.manual_seed(0)
    noisy = planted.planted_code(K, "ring", 1, 0.25, 2000)
    step = torch.pdist(clean).min().item()
    assert torch.cosine_similarity(clean, noisy).acos().tan().tolist() == pytest.approx(
        [step / 4] * K, rel=0.02
    )


def test_the_planted_network_is_the_mlp_and_its_plane_is_that_of_autograds_jacobians():
    network = planted.Planted(K)
    torch.testing.assert_close(
        network.features(PAIRS), networks.MLP.features(network, PAIRS)
    )

    def logits(x, y):
        found = network.W(torch.cat([x, y])).relu() @ network.classifier.T
        return found - found.mean()

    rows = network.W_x.weight[PAIRS[:, 0]], network.W_y.weight[PAIRS[:, 1]]
    expected = torch.linalg.svd(
        torch.vmap(torch.func.jacrev(logits))(*rows).flatten(0, 1), full_matrices=False
    ).Vh[:2]
    assert (expected @ network.planes()[0]).square().sum().item() == pytest.approx(
        2, abs=1e-3
    )


def test_the_predicted_plane_is_fixed_at_its_epoch():
    network = planted.Planted(K)
    optimizer, seen = torch.optim.Adam(network.parameters(), 0.01), []
    for _ in range(55):
        seen.append(network.planes())
        optimizer.zero_grad()
        network.loss(PAIRS, PAIRS.sum(dim=1) % K).backward()
        optimizer.step()
    assert torch.equal(network.predicted, seen[50])
    assert not torch.allclose(seen[50], seen[54])


@pytest.mark.parametrize(
    ("head", "nuclear"), [("ring", np.sqrt(2 * K)), ("simplex", np.sqrt(K * (K - 1)))]
)
def test_a_held_head_has_its_codes_nuclear_norm_and_the_features_have_unit_norm(
    head, nuclear
):
    network = UnitNorms(K, head)
    assert network.measures()["nuclear"] == pytest.approx(nuclear, rel=1e-5)
    torch.testing.assert_close(network.features(PAIRS).norm(dim=1), torch.ones(K * K))


def test_the_price_on_balanced_factors_is_that_on_the_nuclear_norm():
    network, labels = UnitNorms(K, price=3, anneal=1), PAIRS.sum(dim=1) % K
    left, singular, right = torch.linalg.svd(network.classifier.detach())
    network.U.data, network.V.data = left * singular.sqrt(), right.T * singular.sqrt()
    paid = network.loss(PAIRS, labels) - torch.nn.functional.cross_entropy(
        network(PAIRS), labels
    )
    assert paid.item() == pytest.approx(
        network.strength * singular.sum().item(), rel=1e-4
    )


def plane_of(rows, features):
    labels = PAIRS.sum(dim=1) % K
    split = [(PAIRS[:66], labels[:66]), (PAIRS[66:], labels[66:])]
    run = SimpleNamespace(split=lambda: split, settings=SimpleNamespace(seed=1))
    return Plane(run, SimpleNamespace(classifier=rows, features=features))


def test_a_plane_can_hold_the_sum_where_its_rows_cannot_read_it():
    ring = torch.tensor(theory.ring(K)).float()

    def scores(rows, code):
        plane = plane_of(rows, lambda pairs: ring[code(pairs) % K])
        return plane.by_its_rows(), plane.by_nearest_mean(), plane.by_nearest_pair()

    assert scores(ring, lambda pairs: pairs.sum(dim=1)) == (1, 1, 1)
    assert scores(-ring, lambda pairs: pairs.sum(dim=1)) == (0, 1, 1)
    assert max(scores(ring, lambda pairs: pairs[:, 1])) < 0.2


def test_a_constant_feature_off_the_plane_acts_as_a_bias():
    """With a bias of -|w|² / 2 the nearest row wins, even one inside the ring."""
    points = torch.cat(
        [torch.tensor([[0.2, 0]]), torch.tensor(theory.ring(K - 1)).float()]
    )
    rows = torch.cat(
        [points, -0.01 * points.square().sum(dim=1, keepdim=True) / 2], dim=1
    )
    plane = plane_of(
        rows,
        lambda pairs: torch.nn.functional.pad(
            points[pairs.sum(dim=1) % K], (0, 1), value=100
        ),
    )
    assert plane.by_its_rows() == 1
    assert plane.by_its_rows(keep_mean=False) == pytest.approx(1 - 1 / K)


def test_aligning_a_replays_frames_undoes_flips_and_turns():
    points = np.random.default_rng(0).standard_normal((9, 2))
    turned = [points @ ortho_group.rvs(2, random_state=seed) for seed in range(6)]
    frames = import_beside("slider").aligned(turned)
    assert np.ptp(frames, axis=0).max() < 1e-12
    assert pdist(frames[0]) == pytest.approx(pdist(points))


def test_the_variations_count_the_order_as_the_summary_has_it():
    claims, runs = import_beside("variation_claims"), load_runs(study="rates_equal")
    runs += load_runs(study="rates_paper")
    for end in runs.summary.itertuples():
        classifier, embedding = end.classifier_onset, end.embedding_onset
        is_alone = np.isnan(embedding) and not np.isnan(classifier)
        assert claims.first(end.run) == (classifier < embedding)
        assert claims.first_or_alone(end.run) == (classifier < embedding or is_alone)
