"""The theory against independent reference values, and its identities."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.optimize import linprog, minimize

from bnclib import InputError, theory
from bnclib.theory import margins
from bnclib.theory.losses import fourier_ladder

partitions = st.lists(st.integers(1, 5), min_size=2, max_size=4)


@st.composite
def codes(draw):
    d = draw(st.integers(2, 6))
    rows = np.random.default_rng(draw(st.integers(0, 2**31))).standard_normal(
        (draw(st.integers(d + 2, 2 * d)), d)
    )
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def invariants(code):
    return (
        theory.coherence(code),
        theory.softmax_margin(code),
        theory.nuclear_norm(code),
    )


@pytest.mark.parametrize("n", [3, 4, 10, 97])
def test_the_simplex_and_the_polygon(n):
    assert invariants(theory.simplex(n)) == pytest.approx(
        (-1 / (n - 1), n / (n - 1), math.sqrt(n * (n - 1)))
    )
    cosine = math.cos(2 * math.pi / n)
    assert invariants(theory.ring(n, n - 1)) == pytest.approx(
        (cosine, 1 - cosine, math.sqrt(2 * n))
    )


@given(partitions, st.floats(0.05, 5))
def test_every_block_code(sizes, temperature):
    code = theory.block_code(sizes)
    assert invariants(code) == pytest.approx(
        (0, 1, sum(math.sqrt(d * (d + 1)) for d in sizes)), abs=1e-9
    )
    assert theory.rattlers(code) == []
    assert theory.hardmax_loss(code) == pytest.approx(-1)
    assert theory.block_code_loss(sizes, temperature) == pytest.approx(
        theory.code_loss(code, temperature)
    )


def test_named_codes():
    def gram(code):
        return pytest.approx(code @ code.T)

    for code, sizes in (
        (theory.low_entropy_code(7, 10), [5, 1, 1]),
        (theory.high_entropy_code(7, 10), [3, 2, 2]),
        (theory.cross_polytope(3), [1, 1, 1]),
    ):
        assert code @ code.T == gram(theory.block_code(sizes))
    every = theory.fourier_code(11, range(1, 6))
    assert every @ every.T == gram(theory.simplex(11))


def test_a_softmax_code_that_is_no_block_code():
    angles = np.radians([0, 100, 230])
    code = block_diag(np.column_stack([np.cos(angles), np.sin(angles)]), [[1], [-1]])
    assert invariants(code)[:2] == pytest.approx((0, 1), abs=1e-9)
    assert theory.rattlers(code) == []


def test_a_point_with_room_is_a_rattler():
    angles = np.radians([0, 30, 60, 210])
    assert theory.rattlers(np.column_stack([np.cos(angles), np.sin(angles)])) == [
        0,
        2,
        3,
    ]


@given(codes())
def test_identities_on_random_codes(code):
    alpha, delta, _ = invariants(code)
    assert 1 - alpha - 1e-9 <= delta <= math.sqrt(2 - 2 * alpha) + 1e-9
    assert alpha > 0
    assert delta < 1
    first, second, shared = theory.radon_partition(code)
    assert sorted(first + second) == list(range(len(code)))
    for part in (first, second):
        assert linprog(
            np.zeros(len(part)),
            A_eq=np.vstack([code[part].T, np.ones(len(part))]),
            b_eq=[*shared, 1],
        ).success


@given(codes())
def test_a_hull_distance_is_what_a_general_solver_finds(code):
    n, on_simplex = len(code) - 1, {"type": "eq", "fun": lambda u: u.sum() - 1}
    options = {"bounds": [(0, 1)] * n, "constraints": on_simplex, "tol": 1e-14}
    best = minimize(
        lambda u: ((u @ code[1:] - code[0]) ** 2).sum(), np.full(n, 1 / n), **options
    )
    assert theory.hull_distances(code)[0] == pytest.approx(
        math.sqrt(best.fun), abs=1e-5
    )


def test_a_wrong_answer_of_the_fast_solver_is_not_believed(monkeypatch):
    monkeypatch.setattr(
        margins, "nnls", lambda system, target: (np.eye(system.shape[1])[0], 0)
    )
    assert theory.softmax_margin(theory.block_code([3, 2])) == pytest.approx(1)


@pytest.mark.parametrize(
    ("sizes", "losses"),
    [
        ((3, 1, 1, 1), (3.287693105e-4, 0.7267779445, 1.397743063)),
        ((2, 2, 1, 1), (3.362706015e-4, 0.7267670326, 1.397259548)),
        ((5, 1, 1), (2.726331694e-4, 0.7113306176, 1.390669442)),
        ((3, 2, 2), (3.019043545e-4, 0.7111325525, 1.389305013)),
    ],
)
def test_reference_losses(sizes, losses):
    assert [
        theory.block_code_loss(sizes, tau) for tau in (0.1, 0.5, 1)
    ] == pytest.approx(losses, rel=1e-9)


def test_reference_thresholds():
    assert theory.temperature_thresholds(10) == pytest.approx(
        (0.3914113725, 0.5847152920), abs=1e-9
    )
    assert theory.temperature_thresholds(6) == pytest.approx(
        (0.4214303203, 0.5963478358), abs=1e-9
    )
    around = [
        tau + step for tau in (0.4713187684, 0.4968562476) for step in (-1e-8, 1e-8)
    ]
    assert [theory.best_partition(7, 10, tau) for tau in around] == [
        (5, 1, 1),
        (3, 3, 1),
        (3, 3, 1),
        (3, 2, 2),
    ]


@given(partitions, st.floats(0.1, 3))
def test_the_best_partition_beats_every_other(sizes, tau):
    d, count = sum(sizes), len(sizes)
    every = (
        each
        for each in itertools.combinations_with_replacement(range(1, d), count)
        if sum(each) == d
    )
    lowest = min(theory.block_code_loss(each, tau) for each in every)
    assert theory.block_code_loss(
        theory.best_partition(d, d + count, tau), tau
    ) == pytest.approx(lowest, rel=1e-12)


def test_the_ring_against_the_simplex():
    losses = [
        theory.code_loss(code, 1) for code in (theory.simplex(97), theory.ring(97))
    ]
    assert losses == pytest.approx([3.5821417771, 3.8106253370], abs=1e-9)
    assert [theory.crossover_strength(97, tau) for tau in (1, 0.1)] == pytest.approx(
        [0.0027671392, 0.0304439128]
    )
    order, ladder, norms = fourier_ladder(97, 1)
    six = theory.fourier_code(97, order[:6])
    assert ladder[[-1, 0, 5]] == pytest.approx([*losses, theory.code_loss(six, 1)])
    assert norms[5] == pytest.approx(theory.nuclear_norm(six))


@given(codes())
def test_hardmax_is_the_cold_limit(code):
    assert 0.01 * math.log(theory.code_loss(code, 0.01)) == pytest.approx(
        theory.hardmax_loss(code), abs=0.03
    )
    assert theory.hardmax_loss(code) == pytest.approx(theory.coherence(code) - 1)
    logits = code[::-1] @ code.T / 0.7
    assert theory.code_loss(code, 0.7, code[::-1]) == pytest.approx(
        (np.log(np.exp(logits).sum(1)) - logits.diagonal()).mean()
    )


@pytest.mark.parametrize(("tau", "sizes"), [(0.2, (5, 1, 1)), (1, (3, 2, 2))])
def test_descent_finds_the_predicted_code_and_is_self_dual(tau, sizes):
    found = theory.descend(7, 10, tau, starts=20)
    assert (
        np.isclose(
            found.losses[-1], theory.block_code_loss(sizes, tau), rtol=1e-6
        ).sum()
        >= 15
    )
    assert found.duality_gaps[0].min() > 1
    assert np.median(found.duality_gaps[-1]) < 1e-4
    assert found.losses[-1, 0] == pytest.approx(
        theory.code_loss(found.weights[0], tau, found.features[0])
    )


def test_cold_descent_beats_every_block_code():
    cold = theory.descend(7, 10, 0.05, starts=20)
    assert (cold.losses[-1] < theory.block_code_loss((5, 1, 1), 0.05)).all()
    assert theory.coherence(cold.weights[0]) > 0
    assert theory.descend(6, 10, 0.1, starts=20).losses[-1].min() == pytest.approx(
        3.183480155e-4
    )


@pytest.mark.parametrize(("d", "n"), [(7, 8), (4, 9), (1, 3)])
def test_outside_the_regime_is_an_error(d, n):
    for call in (
        theory.low_entropy_code,
        theory.high_entropy_code,
        lambda d, n: theory.best_partition(d, n, 1),
    ):
        with pytest.raises(InputError, match="orthoplex regime"):
            call(d, n)


@pytest.mark.parametrize(
    ("K", "margins", "counts"),
    [
        (17, [0.0675, 0.4876, 0.6437, 0.8048, 0.8671], [8, 4, 2, 2]),
        (23, [0.0371, 0.4168, 0.6437, 0.7484, 0.7949], [11, 4, 3, 2]),
        (31, [0.0205, 0.2760, 0.5435, 0.7133, 0.7555], [15, 4, 3, 3]),
        (47, [0.0089, 0.2079, 0.4635, 0.6151, 0.7316], [23, 5, 3, 3]),
        (71, [0.0039, 0.1377, 0.3758, 0.5437, 0.6718], [35, 5, 4, 3]),
        (97, [0.0021, 0.1023, 0.3187, 0.4786, 0.5863], [48, 6, 4, 3]),
    ],
)
def test_the_best_rings_are_those_of_a_separate_search(K, margins, counts):
    found = [theory.best_rings(K, m) for m in range(1, 6)]
    assert [rings.margin for rings in found] == pytest.approx(margins, abs=5e-5)
    assert all(rings.is_exhaustive for rings in found)
    assert [theory.predicted_rings(K, depth) for depth in (2, 3, 4, 5)] == counts


@pytest.mark.parametrize("K", [12, 15, 23])
def test_a_margin_of_rings_is_one_minus_their_codes_coherence(K):
    for m in range(1, K // 2 + 1):
        rings = theory.best_rings(K, m)
        amplitudes = np.isin(np.arange(1, K // 2 + 1), rings.frequencies) / m
        expected = 1 - theory.coherence(theory.fourier_code(K, rings.frequencies))
        assert [rings.margin, theory.ring_margin(K, amplitudes)] == pytest.approx(
            [expected] * 2, abs=1e-12
        )
    assert K % 2 == 0 or rings.margin == pytest.approx(
        1 - theory.coherence(theory.simplex(K))
    )


def test_the_local_search_finds_what_the_exhaustive_one_does(monkeypatch):
    exhaustive = theory.best_rings(47, 6)
    monkeypatch.setattr("bnclib.theory.rings.EXHAUSTIVE", 0)
    local = theory.best_rings.__wrapped__(47, 6)
    assert local.margin == pytest.approx(exhaustive.margin)
    assert exhaustive.is_exhaustive
    assert not local.is_exhaustive
