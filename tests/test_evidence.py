"""Each verdict flips on constructed runs."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from bnclib import InputError, Runs, load_runs, theory
from bnclib.evidence import (
    audit,
    clopper_pearson,
    judge_interventions,
    published,
    tally,
)
from bnclib.evidence.paper import CLAIMS
from bnclib.experiments.settings import settings
from bnclib.notebook import import_beside, runs_that_meet, stands
from bnclib.runs.store import Run
from tests.helpers import cli, copy_runs, edit_table

EPOCHS = np.arange(6)
ALIVE = {"predicted_classes": 97, "probability_range": 1.0, "js_divergence": 0.6}
FLAT = np.full(48, 1 / 48)
ALIVE |= {"classifier_simplex_distance": 0.8, "nc3": 0.5}
ALIVE |= {
    f"{matrix}_fourier_power": np.eye(48)[2] for matrix in ("classifier", "embedding")
}


def arriving(epoch):
    return np.where(epoch <= EPOCHS, 0.95, 0.2)


def made(
    protocol,
    seed,
    strength=None,
    state="complete",
    final=ALIVE,
    formal=True,
    K=97,
    **columns,
):
    run = settings(protocol, "mlp", K, seed, lambda_reg=strength, formal=formal)
    values = {
        "epoch": EPOCHS,
        "test_accuracy": 1.0,
        "classifier_participation_rank": [16, 16, 12, 8, 4, 2],
    }
    for name, value in {
        "best_cyclic_score": 0.5,
        "best_frequency": 3,
        "top2_variance": 0.2,
        "spectral_gap": 2.0,
        "frequency_count": 40,
    }.items():
        values |= {f"classifier_{name}": value, f"embedding_{name}": value}
    values |= {
        "effective_mean_participation_rank": 3.0,
        "matched_alignment": 0.0,
        "shuffled_alignment": 0.2,
    }
    values |= {
        "effective_mean_entropy_rank": 3.0,
        "train_accuracy": 1.0,
        "embedding_participation_rank": 9,
    }
    values |= {
        "centered_feature_classifier_alignment": 0.0,
        "shuffled_centered_feature_classifier_alignment": 0.2,
    }
    stored = Run(
        Path(),
        {"state": state, "start": {"test_accuracy": 1.0} if run.rank else {}},
        run,
    )
    finals = {
        name: columns.pop(name)
        for name in list(columns)
        if name in ALIVE or name.endswith("own_plane_chance")
    }
    stored.curves = {
        name: column.to_numpy(float)
        for name, column in pd.DataFrame(values | columns).items()
    }
    stored.table = pd.DataFrame(stored.curves)
    stored.final = final | finals
    return stored


def judge(runs, **thresholds):
    return audit(Runs(runs), **thresholds)


def cell(runs, key, **thresholds):
    claims = judge(runs, **thresholds)["claims"]
    return cells_at(next(claim for claim in claims if claim["key"] == key))["mlp"]


PROTOCOL_OF = {key: protocol for protocol in CLAIMS for key in CLAIMS[protocol]}


def strength_for(key):
    if PROTOCOL_OF[key] != "fig_s1":
        return None
    return 3.0 if key == "fig_s1_lambda_speeds_collapse" else 0.5


# For each claim: a column, values that just meet and just miss it, and other columns.
FLIPS = {
    "fig2_not_simplex": ("classifier_participation_rank", 47.99, 48.0, {}),
    "fig_s1_lambda_speeds_collapse": (
        "classifier_participation_rank",
        [16, 16, 9, 2, 2, 2],
        [16, 16, 9.1, 2, 2, 2],
        {},
    ),
    "fig_s1_two_dimensions": ("effective_mean_participation_rank", 2.49, 2.5, {}),
    "fig_s1_accuracy": ("test_accuracy", 0.99, 0.989, {}),
    "fig_s2_accuracy": ("test_accuracy", 0.99, 0.989, {}),
    "fig_s1_embedding_follows": (
        "embedding_best_frequency",
        3,
        4,
        {"embedding_top2_variance": 0.5},
    ),
    "alignment_classifier_plane": ("classifier_top2_variance", 0.5, 0.499, {}),
    "tokens_align": ("matched_alignment", 0.7, 0.69, {}),
    "features_align": ("centered_feature_classifier_alignment", 0.7, 0.69, {}),
}
for figure in ("fig1", "fig2"):
    for matrix in ("classifier", "embedding"):
        FLIPS[f"{figure}_{matrix}_ring"] = (
            f"{matrix}_best_cyclic_score",
            0.9,
            0.899,
            {},
        )
        FLIPS[f"{figure}_{matrix}_plane"] = (f"{matrix}_top2_variance", 0.5, 0.499, {})
        FLIPS[f"{figure}_{matrix}_own_plane"] = (
            f"{matrix}_own_plane_score",
            0.95,
            0.949,
            {f"{matrix}_own_plane_chance": 0.9},
        )
    FLIPS[f"{figure}_several_rings"] = ("classifier_frequency_count", 31, 32, {})
    FLIPS[f"{figure}_rank_two"] = ("classifier_participation_rank", 2.49, 2.5, {})
    FLIPS[f"{figure}_locking"] = (
        "class_locking",
        0.6,
        0.599,
        {"class_locking_chance": 0.2},
    )
    both = {
        "classifier_best_cyclic_score": arriving(1),
        "embedding_best_cyclic_score": arriving(3),
    }
    FLIPS[f"{figure}_order"] = (
        "test_accuracy",
        [0, 0, 0.98, 1, 1, 1],
        [0, 0, 0.99, 1, 1, 1],
        both,
    )
    early = {"classifier_best_cyclic_score": arriving(2)}
    FLIPS[f"{figure}_classifier_first"] = (
        "embedding_best_cyclic_score",
        arriving(3),
        arriving(9),
        early,
    )
    FLIPS[f"{figure}_classifier_first_or_alone"] = (
        "embedding_best_cyclic_score",
        arriving(9),
        arriving(2),
        early,
    )


@pytest.mark.parametrize("key", PROTOCOL_OF)
def test_each_of_the_papers_rules_flips_at_its_threshold(key):
    column, meets, misses, others = FLIPS[key]
    runs = [
        made(PROTOCOL_OF[key], seed, strength_for(key), **{column: value}, **others)
        for seed, value in enumerate([meets, misses])
    ]
    if key == "fig_s1_lambda_speeds_collapse":
        runs += [made("fig_s1", seed, 0.01) for seed in range(2)]
    assert cell(runs, key)["seeds"] == {0: True, 1: False}


def test_shares_at_the_boundaries():
    found = [tally(np.arange(10) < k)["verdict"] for k in (2, 3, 7, 8)]
    assert found == ["contradicted", "mixed", "mixed", "supported"]
    assert tally([True] * 4)["verdict"] == "too few runs"


def test_clopper_pearson():
    assert clopper_pearson(5, 5) == pytest.approx((0.025**0.2, 1))
    for k, n in ((0, 5), (3, 5), (7, 11), (40, 100)):
        assert clopper_pearson(k, n) == pytest.approx(
            tuple(binomtest(k, n).proportion_ci())
        )
    with pytest.raises(InputError):
        clopper_pearson(6, 5)


def test_dead_and_failed_runs_count_in_n_and_never_pass():
    ring = {"classifier_best_cyclic_score": 1.0}
    runs = [
        made("fig2", 1, **ring),
        made(
            "fig2",
            2,
            final=ALIVE | {"predicted_classes": 1, "probability_range": 1e-8},
            **ring,
        ),
        made("fig2", 3, final=ALIVE | {"js_divergence": 1e-12}, **ring),
        made("fig2", 4, state="failed", **ring),
        made("fig2", 5, test_accuracy=0.3, **ring),
        made("fig2", 6, formal=False, **ring),
        made("fig2", 7, K=79, **ring),
    ]
    assert cell(runs, "fig2_classifier_ring")["seeds"] == {
        1: True,
        2: False,
        3: False,
        4: False,
        5: True,
    }
    flags = [entry["flags"] for entry in judge(runs)["flagged"]]
    assert flags == [["degenerate"], ["degenerate"], ["failed"], ["never generalised"]]


def test_the_papers_rules_take_other_thresholds():
    scores = enumerate([0.99, 0.96, 0.92, 0.91, 0.86])
    runs = [made("fig2", seed, classifier_best_cyclic_score=v) for seed, v in scores]
    key = "fig2_classifier_ring"
    assert [cell(runs, key, ring_score=v)["k"] for v in (0.8, 0.9, 0.95)] == [5, 4, 2]
    assert cell(runs, key, supported=0.9)["verdict"] == "mixed"
    with pytest.raises(InputError, match='Did you mean "ring_score"'):
        judge(runs, ringscore=0.8)


def test_the_ledger_compares_the_authors_seeds_and_nothing_else():
    runs = [
        made("alignment", seed, matched_alignment=0.9 + seed / 100)
        for seed in range(1, 7)
    ]
    runs += [made("alignment", 1, K=79, formal=False), made("alignment", 1, K=113)]
    runs += [made("fig_s2", seed, test_accuracy=0.5) for seed in range(1, 6)]
    rows = (
        published(runs)
        .query("architecture == 'mlp'")
        .set_index(["figure", "quantity", "K"])
        .sort_index()
    )
    small, main_row, large = (row for _, row in rows.loc["fig_s3"].iterrows())
    assert main_row["standard_errors"] == pytest.approx(
        (0.93 - 0.9117) / math.sqrt((0.0146**2 + 0.00025) / 5)
    )
    assert (small["reading"], main_row["reading"], large["reading"]) == (
        "not run",
        "agrees",
        "one seed",
    )
    flat = rows.loc["fig_s2", "test_accuracy"].loc[97]
    assert (flat["difference"], flat["reading"]) == (-0.5, "differs")
    assert math.isnan(flat["standard_errors"])


def test_the_command_follows_the_files(tmp_path, capsys):
    root = copy_runs(
        tmp_path, *(f"alignment/mlp/K97/seed_{seed}" for seed in range(1, 6))
    )
    for value, word in ((0.9, "supported"), (0.1, "contradicted")):
        for folder in root.glob("alignment/mlp/K97/*"):
            edit_table(
                folder, lambda table, value=value: table.assign(matched_alignment=value)
            )
        assert cli("audit --data", root, "--json") == 0
        claims = {
            claim["key"]: claim
            for claim in json.loads(capsys.readouterr().out)["claims"]
        }
        assert cells_at(claims["tokens_align"])["mlp"]["verdict"] == word


@pytest.mark.parametrize(
    ("errors", "word"),
    [(1.99, "agrees"), (-2.01, "in tension"), (3.99, "in tension"), (-4.01, "differs")],
)
def test_the_ledgers_readings_turn_at_two_and_four_standard_errors(errors, word):
    # The authors give 0.9117 ± 0.0146 from five seeds. Ours have the same deviation.
    mean = 0.9117 + errors * 0.0146 * math.sqrt(2 / 5)
    values = mean + 0.0146 * np.array([-1, -1, 0, 1, 1])
    runs = [made("alignment", s, matched_alignment=v) for s, v in enumerate(values, 1)]
    rows = published(runs).query("figure == 'fig_s3' and reading != 'not run'")
    assert list(rows["reading"]) == [word]


def test_a_count_is_settled_when_its_interval_excludes_one_half():
    for n in (5, 6, 20, 50):
        for k in range(n + 1):
            assert tally([True] * k + [False] * (n - k))["settled"] == (
                binomtest(k, n).pvalue < 0.05
            )


def test_new_seeds_are_reported_on_their_own_and_an_unrecorded_column_is_no_trial():
    runs = [
        made("fig2", seed, classifier_best_cyclic_score=float(seed <= 12))
        for seed in range(1, 18)
    ]
    found = cell(runs, "fig2_classifier_ring")
    assert [
        (found[part]["k"], found[part]["n"]) for part in ("first_seeds", "new_seeds")
    ] == [(10, 10), (2, 7)]
    assert cell(runs, "fig2_locking")["n"] == 0


def test_the_released_seeds_keep_their_verdicts():
    """The counts are those that release 0.1 printed in its README."""
    claims = {
        claim["key"]: claim
        for claim in audit(load_runs(protocol=["fig2", "fig_s1"], K=97))["claims"]
    }
    released = {
        "fig2_classifier_ring": [8, 1, 4, 1],
        "fig2_classifier_first": [7, 4, 4, 4],
    }
    for key, counts in (released | {"fig_s1_two_dimensions": [5, 1, 0, 2]}).items():
        assert [
            found["first_seeds"]["k"] for found in cells_at(claims[key]).values()
        ] == counts


def test_every_condition_of_a_rule_is_needed():
    """Each run meets all of a rule but one part."""
    under_the_score = made(
        "fig2", 1, classifier_own_plane_score=0.89, classifier_own_plane_chance=0.1
    )
    simplex = made(
        "fig2", 1, classifier_own_plane_score=1.0, classifier_own_plane_chance=1.0
    )
    assert cell([simplex], "fig2_classifier_own_plane")["seeds"] == {1: False}
    assert cell([made("fig2", 1, classifier_frequency_count=1)], "fig2_several_rings")[
        "seeds"
    ] == {1: False}
    out_of_the_plane = made("fig_s1", 1, 0.5, embedding_top2_variance=0.49)
    assert cell([under_the_score], "fig2_classifier_own_plane")["seeds"] == {1: False}
    assert cell([out_of_the_plane], "fig_s1_embedding_follows")["seeds"] == {1: False}


def power(*shares):
    return np.r_[shares, np.zeros(48 - len(shares))]


def falling(epoch):
    return np.where(epoch <= EPOCHS, 30, 40)


SECOND_FLIPS = {
    "fig2_not_simplex": (
        "classifier_fourier_power",
        power(*[1 / 23] * 23),
        power(*[1 / 25] * 25),
        {},
    ),
    "fig_s1_embedding_follows": (
        "embedding_participation_rank",
        [8] + [4] * 5,
        [8] + [4.1] * 5,
        {},
    ),
    "fig2_rank_two": ("classifier_top2_variance", 0.75, 0.749, {}),
    "fig2_several_rings": (
        "classifier_fourier_power",
        power(0.75, 0.25),
        power(0.8, 0.2),
        {},
    ),
    "fig1_several_rings": ("classifier_fourier_power", power(*[1 / 23] * 23), FLAT, {}),
    "fig2_embedding_ring": (
        "embedding_best_cyclic_score",
        [0, 1, 1, 0, 0, 0],
        [0, 1, 0, 1, 0, 1],
        {},
    ),
    "fig2_classifier_plane": (
        "classifier_fourier_power",
        power(0.5, 0.5),
        power(0.49, 0.49, 0.02),
        {},
    ),
    "fig2_classifier_first": (
        "embedding_frequency_count",
        falling(3),
        falling(9),
        {"classifier_frequency_count": falling(2)},
    ),
    "fig2_classifier_first_or_alone": (
        "classifier_frequency_count",
        falling(5),
        [40] + [31] * 5,
        {},
    ),
    "fig2_order": (
        "test_accuracy",
        EPOCHS >= 3,
        EPOCHS >= 2,
        {
            "classifier_own_plane_score": [0.5] + [0.75] * 5,
            "embedding_own_plane_score": [0.75] + [0.87] * 2 + [0.875] * 3,
        },
    ),
    "tokens_align": (
        "embedding_fourier_power",
        power(0.3, 0.3, 0.4),
        power(0.4, 0.4, 0.2),
        {},
    ),
    "features_align": ("nc3", 0.99, 1.0, {}),
    "fig_s2_accuracy": ("test_accuracy", 0.9, 0.899, {}),
}


@pytest.mark.parametrize("key", SECOND_FLIPS)
def test_a_second_measure_flips(key):
    column, *values, others = SECOND_FLIPS[key]
    runs = [
        made(PROTOCOL_OF[key], seed, strength_for(key), **{column: value}, **others)
        for seed, value in enumerate(values)
    ]
    assert cell(runs, key)["second"]["seeds"] == {0: True, 1: False}


def test_a_run_that_did_not_record_a_second_measure_is_no_trial_of_it():
    scores = {
        f"{matrix}_own_plane_score": [0.5] * 6 for matrix in ("classifier", "embedding")
    }
    recorded, bare = (
        [made("fig2", seed, **scores) for seed in range(1, 6)],
        made("fig2", 6),
    )
    for matrix in ("classifier", "embedding"):
        bare.curves.pop(f"{matrix}_own_plane_score", None)
    assert cell([*recorded, bare], "fig2_order")["second"]["n"] == 5
    assert "second" not in cell([recorded[0], bare], "fig2_order")
    claims = judge([*recorded, bare])["claims"]
    assert [
        runs_that_meet(claims, "fig2_order", second)[-4:] for second in (False, True)
    ] == ["of 6", "of 5"]


def test_a_sentence_stands_only_if_both_measures_settle_it():
    def claims(agreeing):
        runs = [
            made(
                "fig2",
                seed,
                classifier_fourier_power=power(1) if seed < agreeing else FLAT,
            )
            for seed in range(6)
        ]
        return judge(runs)["claims"]

    assert stands(claims(6), "fig2_not_simplex")
    assert not stands(claims(6), "fig2_not_simplex", holds=False)
    assert not stands(claims(5), "fig2_not_simplex")
    assert stands(claims(5), "fig2_not_simplex", both=False)


def arm(fitted=1, solved=None, **values):
    """A run with records every 100 epochs. `values` are settings, or else columns."""
    chosen = {
        key: values.pop(key)
        for key in list(values)
        if hasattr(settings("fig1", "mlp", 47, 1), key)
    }
    accuracies = {
        "train_accuracy": fitted <= EPOCHS,
        "test_accuracy": (solved or 9) <= EPOCHS,
    }
    run = made(
        "fig1", 11, K=47, formal=False, epoch=100 * EPOCHS, **accuracies | values
    )
    run.settings = replace(run.settings, **chosen)
    return run


def sweep(counts, rank=9, solved=1, sunk=0):
    prices = [
        float(f"{multiple * theory.crossover_strength(47, 1):.3g}")
        for multiple in (0, 1, 3, 10, 20, 35, 60, 100)
    ]
    columns = {"solved": solved, "classifier_participation_rank": rank}
    runs = [
        arm(nuclear_weight=price, classifier_frequency_count=n, **columns)
        for price, n in zip(prices, counts, strict=True)
    ]
    for run in runs:
        run.final = run.final | {
            "classifier_coordinates": theory.ring(47)
            * np.where(np.arange(47) < sunk, 0.5, 1)[:, None]
        }
    return runs


def deep(depth, rings=4, distance=0.8, frequencies=(1,)):
    amplitudes = {f"amplitude_{f}": float(f in frequencies) for f in range(1, 24)}
    run = arm(rings=rings, **amplitudes)
    arguments = (("adamw", False), ("depth", depth), ("square", False))
    run.settings = replace(run.settings, architecture="Deep", arguments=arguments)
    run.final = run.final | {"classifier_simplex_distance": distance}
    return run


def of_class(name, arguments, **columns):
    run = arm(**columns)
    run.settings = replace(
        run.settings, architecture=name, arguments=tuple(sorted(arguments.items()))
    )
    return run


def planted(rings=1, noise=0, **columns):
    return of_class(
        "Planted", {"code": "ring", "rings": rings, "noise": noise}, **columns
    )


def unit(head, price=10, loss=1.0, **columns):
    return of_class(
        "UnitNorms",
        {"head": head, "price": price, "tau": 1},
        train_loss=loss,
        test_loss=loss,
        **columns,
    )


def study_runs(meets):
    """For each claim, one seed's runs, which just meet the claim or just miss it."""
    share, solved, count = (0.5, 2, 1) if meets else (0.499, 3, 2)
    ring = {"plant": "ring"}
    # 5 are predicted at K = 47, and then 3 and 3.
    return {
        "plant_embedding_follows": [arm(embedding_planted_share=share, **ring)],
        "plant_no_delay": [arm(solved=solved, **ring)],
        "plant_beats_controls": [
            arm(solved=solved, **ring),
            arm(),
            arm(plant="shuffled_ring"),
            arm(solved=3, plant="random"),
        ],
        "plant_literal_locking": [arm(literal_locking=share, **ring)],
        "plant_classifier_follows": [
            arm(classifier_planted_share=share, plant_in="embedding", **ring)
        ],
        "plant_start_suffices": [arm(solved=solved, release_epoch=0, **ring)],
        "plant_needs_less_data": [
            arm(solved=1, train_fraction=0.2, **ring),
            arm(test_accuracy=0.899 if meets else 0.9, train_fraction=0.2),
        ],
        "plant_own_ring": [
            arm(solved=solved, plant="log_ring"),
            arm(solved=3, **ring),
            arm(),
        ],
        "nuclear_fewer_frequencies": sweep([2, count, 5, 5, 5, 5, 5, 5]),
        "nuclear_ring_above_threshold": sweep([5, 5, count, 1, 1, 1, 1, 1]),
        "nuclear_ring_somewhere": sweep(
            [5, 5, 5, 5, 5, 1, 5, 5], solved=1 if meets else None
        ),
        "nuclear_rank_two_somewhere": sweep([5] * 8, rank=2.49 if meets else 2.5),
        "nuclear_rank_two_generalises": sweep([5] * 8, 2, 1 if meets else None),
        "price_crossover": [
            unit(
                "ring",
                loss=1
                + 10 * theory.crossover_strength(47, 1) * (1.99 if meets else 2.01),
                nuclear=5,
            ),
            unit("simplex", nuclear=15),
        ],
        "price_polygon": [unit("free", evenness=share)],
        "price_one_ring": [unit("free", classifier_frequency_count=count)],
        "plant_gated_locking": [planted(ahead=share, ahead_random=0.4, gated=1)],
        "plant_few_rings": [
            planted(2, solved=1),
            planted(10, test_accuracy=0.899 if meets else 0.9),
        ],
        "plant_little_noise": [
            planted(noise=0.125, test_accuracy=0.9 if meets else 0.899),
            planted(noise=1),
        ],
        "plant_release_returns": [
            arm(
                test_accuracy=[0, 1, 1, 0.99 - share, 1, 1 if meets else 0.899],
                release_epoch=200,
                **ring,
            )
        ],
        "depth_2_simplex": [deep(2, distance=0.15 if meets else 0.151)],
        "depth_3_several": [deep(3, rings=2 if meets else 1)],
        "depth_3_count": [deep(3, rings=7 if meets else 8)],
        "depth_4_count": [deep(4, rings=5 if meets else 6)],
        "depth_5_count": [deep(5, rings=1 if meets else 0)],
        "depth_fewer_rings": [deep(5, rings=3 if meets else 4), deep(3)],
        "depth_margin": [
            deep(
                3,
                frequencies=theory.best_rings(47, 4).frequencies
                if meets
                else (1, 2, 3, 4),
            )
        ],
    }


@pytest.mark.parametrize("meets", [True, False])
def test_each_studys_rule_flips(meets):
    claims = {}
    for name in ("plant_claims", "price_claims", "depth_claims"):
        for study in import_beside(name).CLAIMS.values():
            claims |= study
    found = {
        key: list(claims[key].judge(runs)["seeds"])
        for key, runs in study_runs(meets).items()
    }
    assert found == {key: [{11: meets}] for key in claims}


@pytest.mark.parametrize(("sunk", "rank", "meets"), [(4, 2, 1), (5, 2, 0), (0, 2.5, 0)])
def test_a_flat_classifier_adds_in_its_plane_only_if_its_rows_can_win_there(
    sunk, rank, meets
):
    """Sunken rows never have the largest logit. 43 of 47 are 91%, and 42 are 89%."""
    claims = judge_interventions({"nuclear_47": Runs(sweep([5] * 8, rank, sunk=sunk))})
    (flat,) = (
        claim for claim in claims if claim["key"] == "nuclear_rank_two_somewhere"
    )
    assert flat["cells"][0]["second"]["k"] == meets


def cells_at(claim):
    return {cell["architecture"]: cell for cell in claim["cells"] if cell["K"] == 97}
