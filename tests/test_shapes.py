"""The verdict of `measure`: what it calls each shape, and how often it is wrong."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import toeplitz

import bnclib
from benchmarks.measuring import FAMILIES, ring_rate
from bnclib import metrics, theory
from bnclib.measuring import chance, plane

NOISE = np.random.default_rng(1).standard_normal((100, 400))
RING = theory.ring(23, 5) @ np.eye(2, 30)
UNEQUAL = theory.fourier_code(23, [1, 4, 9]) * [1.2, 1.2, 1, 1, 1, 1]


def circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ NOISE[:2, :64]


SHAPES = {
    "a tiny ring": (
        RING * 1e-20,
        "ring",
        "A ring at frequency 5, whose plane holds 100%",
    ),
    "a flat ring": (theory.ring(12), "ring", "A ring at frequency 1,"),
    "a folded ring": (
        theory.ring(24, 4),
        "ring",
        r"frequency 4 \(which folds the classes onto 6 places\)",
    ),
    "a ring among others": (
        UNEQUAL @ np.eye(6, 64),
        "ring",
        "only 42%.* 3 of the 11 frequencies",
    ),
    "the same, too narrow to stand out": (
        UNEQUAL,
        "several frequencies",
        "A ring at frequency 1 .*only 42%",
    ),
    "five points": (
        theory.ring(5) @ NOISE[:2, :64],
        "ring",
        "an arc and a ring can barely be told apart",
    ),
    "a period": (
        circle(2 * np.pi * np.arange(100) / 12) + 0.05 * NOISE[:, :64],
        "ring",
        "circle of period 12 ",
    ),
    "nearly whole turns": (
        circle(2 * np.pi * np.arange(98) / 12),
        "ring",
        "circle of period 12 ",
    ),
    "a half circle": (
        circle(np.linspace(0, np.pi, 100)),
        "open curve",
        "An open curve:",
    ),
    "seven eighths of a circle": (
        circle(np.linspace(0, 1.75 * np.pi, 100)),
        "open curve",
        "An open curve:",
    ),
    "two thirds of a circle in seven rows": (
        circle(np.linspace(0, 4 * np.pi / 3, 7)),
        "open curve",
        "An open curve:",
    ),
    "an arc in another order": (
        circle(np.arange(23) * 5 % 23 * np.pi / 20),
        "open curve",
        "order of frequency 5",
    ),
    "a random walk": (NOISE[:30, :256].cumsum(axis=0), "open curve", "An open curve:"),
    "a line": (np.outer(range(20), NOISE[0, :8]), "open curve", "An open curve:"),
    "a simplex": (np.eye(23), "simplex", "A simplex"),
    "a triangle": (theory.ring(3), "simplex", "A simplex"),
    "an orthoplex": (
        np.vstack([np.eye(16), -np.eye(16)]),
        "orthoplex",
        "16 opposite pairs",
    ),
    "a noisy orthoplex": (
        theory.cross_polytope(8) @ np.eye(8, 64) + 0.01 * NOISE[:16, :64],
        "orthoplex",
        "8 opp",
    ),
    "three frequencies": (
        theory.fourier_code(23, [1, 4, 9]),
        "several frequencies",
        "3 frequencies hold 90%",
    ),
    "three frequencies in noise": (
        theory.fourier_code(97, [5, 14, 33]) @ np.eye(6, 64) + 0.1 * NOISE[:97, :64],
        "several frequencies",
        "3 frequencies stand out",
    ),
    "noise": (NOISE[:23], "none", "Neither a ring nor a simplex.*as a random matrix"),
    "even and odd": (
        np.outer((-1) ** np.arange(22), np.ones(400)) + 0.1 * NOISE[:22],
        "none",
        "even from odd",
    ),
    "a shuffled ring": (
        np.random.default_rng(0).permutation(RING),
        "none",
        "near a plane.*no ring in this order",
    ),
    "large coordinates": (
        NOISE[:30, :64] * np.where(np.arange(64) < 3, 15, 1),
        "none",
        r"dominate: 3 of 64 \(0, 1, 2",
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_named_and_has_a_p_value(name):
    rows, shape, sentence = SHAPES[name]
    result = bnclib.measure(rows)
    assert result.shape == shape and re.search(sentence, result.verdict), result.verdict
    assert (result.p_value <= 0.01) == (shape != "none")
    assert f"p = {result.p_value:.3g}" in str(result)
    assert result.null in str(result) or result.p_value == 1


@pytest.mark.parametrize(
    ("family", "K"),
    [
        ("Gaussian", 4),
        ("Gaussian", 5),
        ("Gaussian", 7),
        ("Gaussian, column j scaled by 1/j", 7),
    ]
    + [
        (family, K)
        for family in ("random walk", "half circle", "noisy half circle")
        for K in (7, 30)
    ]
    + [("noisy random walk", 7)],
)
def test_at_most_two_in_a_hundred_others_are_called_rings(family, K):
    assert ring_rate(FAMILIES[family], K, 200) <= 0.02


@pytest.mark.parametrize(
    "family", ["noisy ring, frequency 1", "noisy ring, any frequency"]
)
@pytest.mark.parametrize("K", [7, 12, 30, 100])
def test_rings_with_as_much_noise_as_signal_are_found(family, K):
    assert ring_rate(FAMILIES[family], K, 100) >= 0.95


def test_a_sequence_that_closes_only_in_its_plane_is_no_ring():
    # Neighbours correlate by a half.
    rows = np.linalg.cholesky(toeplitz(0.5 ** np.arange(12))) @ np.eye(12, 64)
    result = bnclib.measure(rows)
    assert result.best_cyclic_score > 0.95
    assert result.shape == "open curve"
    assert "seem to in the plane" in result.verdict


def test_a_noisy_simplex_whose_plane_happens_to_score_well_is_no_ring():
    generator = np.random.default_rng(0)
    noisy = (
        np.eye(7, 64) + generator.normal(0, scale, (7, 64))
        for scale in (0.01, 0.1)
        for _ in range(500)
    )
    lucky = [
        bnclib.measure(rows)
        for rows in noisy
        if metrics.best_cyclic_score(rows) >= 0.92
    ]
    assert {result.verdict.split(":")[0] for result in lucky} == {
        "A simplex",
        "No better than random",
    }


def test_rows_too_narrow_for_a_simplex_are_not_held_to_one():
    result = bnclib.measure(np.random.default_rng(0).standard_normal((1000, 512)))
    assert "of 512 possible directions" in result.verdict
    assert "cannot go below 0.754" in result.verdict


@pytest.mark.parametrize(("K", "width"), [(6, 40), (13, 3), (70, 80)])
def test_the_null_is_that_of_whole_gaussian_matrices(K, width):
    generator = np.random.default_rng(2)
    matrices = [
        metrics.rows.Rows(generator.standard_normal((K, width))) for _ in range(300)
    ]
    for name, drawn in chance.gaussian(K, width).items():
        if name == "score":
            direct = [
                plane.scores(metrics.principal_coordinates(rows) @ [1, 1j]).max()
                for rows in matrices
            ]
        elif name == "rounded_score":
            direct = [
                plane.scores(rows.svd[0][:, :2] @ [1, 1j]).max() for rows in matrices
            ]
        else:
            direct = [getattr(metrics, name)(rows) for rows in matrices]
        assert stats.ks_2samp(direct, drawn).pvalue > 0.001, name


def test_the_p_value_is_seeded_and_leaves_the_callers_stream_alone():
    rows, state = SHAPES["a half circle"][0][::17], np.random.get_state()[1].copy()
    first = bnclib.measure(rows).p_value
    chance.gaussian.cache_clear()
    assert 0.001 < first == bnclib.measure(rows).p_value < 1
    assert (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize("clusters", [2, 3])
@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_clusters_are_neither_a_curve_nor_a_ring(clusters, noise):
    rows = (
        np.repeat(NOISE[-clusters:, :64], 10, axis=0)
        + noise * NOISE[: 10 * clusters, :64]
    )
    assert bnclib.measure(rows).shape not in ("open curve", "ring")


def test_columns_that_are_single_frequencies_are_called_that():
    generator = np.random.default_rng(0)
    tuned = np.cos(
        2 * np.pi * np.outer(range(23), np.arange(22) % 11 + 1) / 23
        + generator.uniform(0, 7, 22)
    )
    found, shuffled = (
        bnclib.measure(tuned),
        bnclib.measure(generator.permutation(tuned)),
    )
    assert found.shape == "several frequencies"
    assert found.p_value <= 0.01
    assert "single frequencies" in found.verdict
    assert shuffled.shape == "none"
    assert "single frequencies" not in str(shuffled)


@pytest.mark.parametrize("ratio", [2, 3, 10])
@pytest.mark.parametrize(("K", "frequency"), [(8, 1), (23, 1), (97, 10)])
def test_an_ellipse_is_called_that_with_its_ratio(ratio, K, frequency):
    result = bnclib.measure(theory.ring(K, frequency) * [ratio, 1] @ np.eye(2, 16))
    assert result.shape == "ellipse"
    assert result.period == K / frequency
    assert f"An ellipse at frequency {frequency}" in result.verdict
    assert f"{ratio}.0:1" in result.verdict


def test_a_ring_that_is_not_round_says_so():
    petals = 1 + 0.4 * np.cos(2 * np.pi * 5 * np.arange(97) / 97)
    star = theory.ring(97) * petals[:, None]
    assert "uneven: its rows lie 0.6 to 1.3" in bnclib.measure(star).verdict
    assert "1.5:1" in bnclib.measure(theory.ring(97) * [1.5, 1]).verdict
    assert "It is" not in bnclib.measure(theory.ring(97)).verdict
