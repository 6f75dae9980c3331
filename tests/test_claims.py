"""A user's own claim: how it is counted, refused and shown."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from bnclib import InputError, Runs, ablate, load_runs
from bnclib.evidence import Claim, audit, judge_interventions, tally
from bnclib.notebook import count, runs_that_meet, stands, verdict_table
from tests.helpers import cli, copy_runs
from tests.test_evidence import ALIVE, made


def fits(run, level=0.9):
    """Training accuracy ends over {level}."""
    return run.last["train_accuracy"] > level


def run_of(seed, accuracy=1.0, state="complete", final=ALIVE, **settings):
    run = made("fig1", seed, None, state, final, False, train_accuracy=accuracy)
    run.settings = replace(run.settings, **settings)
    return run


@pytest.fixture
def sweep():
    """Six seeds that all fit at one rate, and of which two fit at another."""
    slow = [run_of(seed, 0.95 if seed < 2 else 0.5, lr=0.01) for seed in range(6)]
    return Runs([*slow, *(run_of(seed, lr=0.1) for seed in range(6))])


@pytest.fixture
def shown(monkeypatch):
    pages = []
    monkeypatch.setattr(
        "IPython.display.display",
        lambda content, **_: pages.append(content["text/markdown"]),
    )
    return pages


def test_each_group_of_alike_runs_has_a_row(sweep):
    rows = Claim("It fits", fits).judge(sweep + sweep)
    assert rows[["lr", "k", "n", "verdict"]].values.tolist() == [
        [0.01, 2, 6, "mixed"],
        [0.1, 6, 6, "supported"],
    ]
    assert rows["interval"][1] == pytest.approx([0.025 ** (1 / 6), 1])
    assert set(rows["rule"]) == {"Training accuracy ends over 0.9."}
    assert not rows["planned"].any()
    assert Claim("It fits", fits).judge(Runs()).empty


def test_thresholds_are_used_or_refused(sweep):
    claim = Claim("It fits", fits)
    rows = claim.judge(sweep, level=0.96)
    assert list(rows["k"]) == [0, 6]
    assert "over 0.96" in rows["rule"][0]
    assert claim.judge(sweep, contradicted=0.4)["verdict"][0] == "contradicted"
    assert set(claim.judge(sweep, fewest_seeds=7)["verdict"]) == {"too few runs"}
    with pytest.raises(InputError, match='Did you mean "level"'):
        claim.judge(sweep, levle=0.5)
    with pytest.raises(InputError, match="shares"):
        claim.judge(sweep, supported=80)


def test_which_runs_are_trials():
    inexact = run_of(5)
    inexact.record["inexact"] = "its state could not be restored"
    dead = run_of(4, final=ALIVE | {"js_divergence": 0})
    runs = [run_of(1), run_of(2), run_of(3, state="failed"), dead, inexact]
    claim = Claim("Any", lambda run: None if run.settings.seed == 2 else True)
    assert claim.judge(runs)["seeds"][0] == {1: True, 3: False, 4: False}


@pytest.mark.parametrize("value", [True, np.True_, torch.tensor(1.0) > 0])
def test_every_librarys_true_is_true(value):
    assert Claim("Any", lambda run: value).judge([run_of(1)])["k"][0] == 1


@pytest.mark.parametrize("value", [0.7, 1, "no", np.nan, np.ones(2) > 0, [True]])
def test_a_rule_that_returns_anything_else_is_refused(value):
    with pytest.raises(InputError, match="not True, False or None"):
        Claim("Any", lambda run: value).judge([run_of(1)])


def test_a_rule_that_raises_names_the_run():
    runs = load_runs(protocol="fig1", seed=111)
    with pytest.raises(InputError, match=r"seed_111.*KeyError.*acuracy"):
        Claim("Any", lambda run: run.last["acuracy"] > 0).judge(runs)


def test_arms_pair_the_runs_of_a_seed(sweep):
    def better(first, second):
        return first.last["train_accuracy"] > second.last["train_accuracy"] + 0.1

    unpaired = run_of(8, lr=0.1)
    broken = [run_of(9, lr=0.1), run_of(9, 0.0, "failed", lr=0.01)]
    runs = [*sweep, unpaired, *broken]
    paired = Claim("Faster", better, arms=[{"lr": 0.1}, {"lr": 0.01}])
    swept = Claim("Faster", lambda slow, fast: better(fast, slow), arms="lr")
    for claim in (paired, swept):
        assert claim.judge(runs)[["k", "n"]].values.tolist() == [[4, 7]]
    with pytest.raises(InputError, match='Did you mean "lr"'):
        Claim("Faster", better, arms="lrr").judge(runs)
    with pytest.raises(InputError, match="lr = 0.02, .* have 0.01, 0.1"):
        Claim("Faster", better, arms=[{"lr": 0.1}, {"lr": 0.02}]).judge(runs)


@pytest.mark.parametrize("arms", ["lr", [{"lr": 0.1}, {"lr": 0.01}]])
def test_the_embeddings_rate_follows_the_rate_that_an_arm_names(arms):
    runs = [run_of(1, lr=lr, embedding_lr=lr) for lr in (0.01, 0.1)]
    assert list(Claim("Any", lambda a, b: True, arms=arms).judge(runs)["n"]) == [1]


def test_a_rule_takes_one_runs_rows_of_a_table_and_a_seed_counts_once(sweep):
    table = pd.DataFrame(
        {"run": run, "epoch": epoch, "norm": run.settings.seed - epoch}
        for run in sweep
        for epoch in (0, 1, 2)
    )
    rows = Claim("It ends above 0", lambda rows: rows["norm"].iloc[-1] > 0).judge(table)
    assert rows[["k", "n"]].values.tolist() == [[3, 6], [3, 6]]
    above = Claim("It is above 0", lambda rows: rows["norm"] > 0)
    assert list(above.judge(table.query("epoch == 2"))["k"]) == [3, 3]
    with pytest.raises(InputError, match="returned a Series"):
        above.judge(table)


def test_random_labels_get_no_verdict_that_reads_the_classes_order():
    runs = Runs(run_of(seed, task="random") for seed in range(5))
    ring = Claim("A ring", lambda run: run.last["classifier_best_cyclic_score"] > 0.9)
    assert list(ring.judge(runs)["n"]) == [0]
    assert "classifier_best_cyclic_score" in runs[0].last
    claims = {claim["key"]: claim for claim in audit(runs)["exploratory"]}
    assert set(claims) == {
        "fig1_rank_two",
        "fig1_classifier_plane",
        "fig1_embedding_plane",
    }
    assert "second" not in claims["fig1_classifier_plane"]["cells"][0]


def test_a_table_without_an_order_gets_none_however_a_rule_reads_it():
    runs = load_runs(study="own_table")
    score = "classifier_best_cyclic_score"
    for given, rule in [
        (runs, lambda run: run.table[score].max() > 0.9),
        (runs, lambda run: max(run.final["classifier_fourier_power"]) > 0.5),
        (runs.summary, lambda rows: rows["classifier_onset"] > 0),
        (runs.summary, lambda rows: rows.classifier_best_cyclic_score > 0.9),
    ]:
        assert set(Claim("A ring", rule).judge(given)["n"]) == {0}


def test_a_later_measure_is_judged():
    runs = load_runs(protocol="fig1", seed=[1, 111])
    sizes = runs.measure(lambda net: {"tensors": len(list(net.parameters()))})
    judged = Claim("It has weights", lambda rows: rows["tensors"].min() > 0).judge(
        sizes
    )
    assert judged["seeds"][0] == {1: True, 111: True}


def test_a_tally_counts_values_and_leaves_out_what_is_missing():
    assert tally({1: False, 2: False, 3: True})["k"] == 1
    assert tally([np.nan] * 6)["verdict"] == "too few runs"
    assert count(pd.Series([True, pd.NA, None, False])).startswith("1 of 2")
    with pytest.raises(InputError, match="true, false or missing"):
        tally([0.2, 0.9])


def test_a_tally_refuses_several_rows_of_a_seed(sweep):
    few = sweep.summary.query("seed < 3")
    for table in (sweep.summary, sweep.table, sweep.summary.set_index("seed"), few):
        with pytest.raises(InputError, match="one outcome for each seed"):
            count(table["train_accuracy"] > 0.9)
    peaks = sweep.where(lr=0.1).table.groupby("seed", as_index=False).last()
    assert count(peaks["train_accuracy"] > 0.9).startswith("6 of 6")
    alike = sweep.summary.query("lr == 0.1")
    assert count(alike["train_accuracy"] > 0.9).startswith("6 of 6")


def test_a_users_claim_is_shown_as_ours_are(sweep, shown):
    judged = Claim("It <b>fits</b> | $x$", fits, planned=True).judge(sweep)
    verdict_table([judged, Claim("Never", lambda run: False).judge(sweep)])
    heading, _, first, second = shown[0].splitlines()
    assert heading.count("lr") == 2
    assert first.count("|") == 4
    assert "planned" in first
    assert "Training accuracy ends over 0.9." in first
    assert "<b>fits" not in first
    assert "$" not in first
    assert "chosen afterwards" in second
    assert "contradicted" in second
    assert runs_that_meet(judged) == "8 of 12"
    assert not stands(judged)
    assert stands(judged.query("lr == 0.1"))


def test_a_study_that_only_shares_its_name_with_ours_gets_none_of_our_claims(sweep):
    assert judge_interventions({"depth": sweep, "price_free": sweep}) == []


CLAIMS = """
from bnclib.evidence import Claim
CLAIMS = {"mine": {"always": Claim("Always", lambda run: True)}}
"""


def test_the_audit_takes_claims_from_the_notebooks_and_never_from_runs(
    tmp_path, monkeypatch, capsys
):
    def judged(data):
        assert cli("audit --data", data, "--json") == 0
        found = json.loads(capsys.readouterr().out)["interventions"]
        return [claim["key"] for claim in found]

    runs = tmp_path / "runs"
    study = copy_runs(runs / "variations/mine", "alignment/mlp/K97/seed_1")
    for folder, text in ((tmp_path, CLAIMS), (runs, "CLAIMS = 1 / 0")):
        (folder / "notebooks").mkdir()
        (folder / "notebooks/mine.py").write_text(text)
    (tmp_path / "notebooks/script.py").write_text("1 / 0")
    monkeypatch.chdir(tmp_path)
    assert judged(runs) == judged(study) == ["always"]
    monkeypatch.chdir(runs)
    assert judged(runs) == judged(study) == []


def test_a_rule_may_read_the_summary_of_a_task_without_an_order():
    runs = load_runs(study="own_table")
    claim = Claim("It fits", lambda run: Runs(run).summary["fit_epoch"].notna())
    assert claim.judge(runs)["k"].sum() == runs.summary["fit_epoch"].count() > 0


def test_arms_may_be_models_though_their_widths_differ():
    runs = load_runs(protocol="fig2", K=97, seed=[1, 2])
    every = Claim("All four", lambda *sweep: len(sweep) == 4, arms="architecture")
    assert every.judge(runs)[["k", "n"]].values.tolist() == [[2, 2]]
    pair = [{"architecture": "mlp"}, {"architecture": "transformer"}]
    wider = Claim("Any", lambda a, b: b.settings.embedding_dim == 128, arms=pair)
    assert wider.judge(runs)[["k", "n"]].values.tolist() == [[2, 2]]


@pytest.mark.parametrize("arms", [[0.1, 1], ["lr"]])
def test_arms_that_are_no_settings_are_refused(arms):
    with pytest.raises(InputError, match="list of dicts"):
        Claim("Any", fits, arms=arms)


def test_a_tally_sees_the_seeds_of_an_ablation():
    cuts = ablate(load_runs(protocol="fig1", seed=1), frequencies=[1])
    with pytest.raises(InputError, match="one outcome for each seed"):
        tally(cuts["accuracy"] < 0.9)


def test_a_filter_allows_for_rounding(sweep):
    assert len(sweep.where(lr=[0.3 - 0.2, 0.1 * 0.1])) == 12
