"""Each labelled curve in the built book has the values of the runs that it names.

The drawn numbers are the figures' downloads. The expected ones are plain means over the
stored runs.
"""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from bnclib import load_runs, plot
from tests.helpers import ROOT
from tests.pages import built_site

COSINE = "centered_feature_classifier_alignment"
PAPERS_SEEDS = [1, 2, 3, 4, 5]
PLANTS = {
    "no plant": "none",
    "ordinary training": "none",
    "ring": "ring",
    "planted ring": "ring",
    "shuffled ring": "shuffled_ring",
    "random rows": "random",
    "ring in logarithm order": "log_ring",
}
RULES = {
    "backpropagation": "bp",
    "feedback alignment": "fa",
    "direct feedback": "dfa",
    "Kolen–Pollack": "kp",
}
CLASSES = {
    "backpropagation": "Backpropagation",
    "node perturbation": "NodePerturbation",
    "weight mirror": "WeightMirror",
    "residual mirror": "ResidualMirror",
    "equilibrium propagation": "EquilibriumPropagation",
    "PEPITA": "Pepita",
    "Forward-Forward": "ForwardForward",
}
COLUMNS = {  # by the words on an axis, in a title or in a label
    "training accuracy": "train_accuracy",
    "test accuracy": "test_accuracy",
    "classifier's ring score": "classifier_best_cyclic_score",
    "embedding's ring score": "embedding_best_cyclic_score",
    "classifier's rank": "classifier_participation_rank",
    "effective dimension": "effective_mean_participation_rank",
    "classifier's frequencies": "classifier_frequency_count",
    "embedding's frequencies": "embedding_frequency_count",
    "embedding's match to the planted ring": "embedding_planted_share",
    "locking": "over_chance",
    "cosine with the gradient": "update_cosine",
    "distance from a simplex": "distance",
    "the classifier's plane": "ahead",
    "a random readout's": "ahead_random",
}


@cache
def stored(folders):
    """The records of some protocols or studies, with two measures that follow."""
    tables = []
    for folder in folders.split():
        is_a_study = (ROOT / "paper_data/variations" / folder).exists()
        runs = load_runs(study=folder) if is_a_study else load_runs(protocol=folder)
        tables.append(runs.table)
    rows = pd.concat(tables, ignore_index=True)
    chance = rows.get("class_locking_chance", np.nan)
    rows["over_chance"] = (rows.get("class_locking", np.nan) - chance) / (1 - chance)
    share = rows["classifier_participation_rank"] / (rows["K"] - 1)
    rows["distance"] = np.sqrt(2 - 2 * np.sqrt(share))
    return rows


def mean(folders, column, about="", x="epoch", **settings):
    """`about` is a title or a label, whose model and K count as settings."""
    for architecture, word in plot.NAMES.items():
        if word in about:
            settings["architecture"] = architecture
    if K := re.search(r"K = (\d+)", about):
        settings["K"] = int(K[1])
    rows = stored(folders)
    chosen = np.ones(len(rows), bool) if x == "epoch" else rows.epoch == rows.epochs
    for key, value in settings.items():
        chosen = chosen & rows[key].isin(np.ravel(value))
    return rows[column][chosen].groupby(rows[x][chosen]).mean().to_numpy()


def fig2(c):
    return mean("fig2", f"{c.label}_best_cyclic_score", c.title, seed=PAPERS_SEEDS)


def fig2_plant(c):
    return mean("plant", COLUMNS[c.title], "MLP", plant=PLANTS[c.label])


def cost_sweeps(c):
    sound = {} if c.y_label == "test accuracy" else {"state": "complete"}
    studies = "nuclear_17 nuclear_31 nuclear_47 nuclear_67"
    return mean(studies, COLUMNS[c.y_label], c.label, "nuclear_weight", **sound)


def fig_s1(c):
    chosen = {"lambda_reg": float(c.label), "seed": PAPERS_SEEDS}
    return mean("fig_s1", COLUMNS[c.y_label], c.title, **chosen)[1:]


def fig_s1_follows(c):
    return mean("fig_s1", f"{c.label}_top2_variance", c.title, lambda_reg=0.5)


def fig_s2(c):
    return mean("fig_s2", COLUMNS[c.y_label], f"{c.title} {c.label}", seed=PAPERS_SEEDS)


def fig_s3(c):
    kind = "shuffled" if c.label == "shuffled control" else "matched"
    return mean("alignment", f"{kind}_alignment", c.title, seed=PAPERS_SEEDS)


def fig_s4(c):
    column = f"shuffled_{COSINE}" if c.label == "shuffled control" else COSINE
    return mean("alignment", column, c.title, seed=PAPERS_SEEDS)


def plant(c):
    column = COLUMNS.get(c.y_label, "embedding_planted_share")
    return mean("plant plant_97", column, c.title, plant=PLANTS[c.label])


def plant_locking(c):
    code = {"no": "none", "ring": "ring", "shuffled": "shuffled"}[c.title.split()[0]]
    return mean("plant_locking", COLUMNS[c.label], code=code)


def plant_converse(c):
    """From the stored spectra, whose entry f - 1 is frequency f."""
    matrix, cause = c.label.split(", with ")
    study = "plant_embedding" if cause == "a planted embedding" else "plant"
    planted = "none" if cause == "no plant" else "ring"
    runs = load_runs(study=study, architecture="mlp", plant=planted)
    power = np.mean([run.final[f"{matrix}_fourier_power"] for run in runs], axis=0)
    return [power[min(3 * n % 47, -3 * n % 47) - 1] for n in range(1, 24)]


def plant_release(c):
    study = "plant_release_long" if "15,000" in c.title else "plant_release"
    column = COLUMNS.get(c.y_label, "classifier_planted_share")
    return mean(study, column, release_epoch=int(c.label))


def plant_data(c):
    chosen = {"column": "test_accuracy", "about": c.title, "plant": PLANTS[c.label]}
    if c.title.startswith("multiplication"):
        return mean("plant_multiplication", **chosen)
    return mean("plant_fraction plant", x="train_fraction", **chosen)


def rates(c):
    kind = c.title.partition(" rates")[0].replace("the paper's", "paper")
    return mean(f"rates_{kind}", COLUMNS[c.label])


def decay(c):
    return mean("decay", COLUMNS[c.y_label], c.label, "weight_decay")


def learning_rules(c):
    return mean("learning_rules", COLUMNS[c.y_label], learning_rule=RULES[c.label])


def all_rules(c):
    if c.panel <= 3:
        return learning_rules(c)
    return mean("local_rules", COLUMNS[c.y_label], architecture=CLASSES[c.label])


def rules_fig2(c):
    studies = "rates_paper rules_fig2"
    return mean(studies, COLUMNS[c.y_label], learning_rule=RULES[c.label])


EXPECTED = {
    "fig2": fig2,
    "fig2_plant": fig2_plant,
    "cost_sweeps": cost_sweeps,
    "fig_s1": fig_s1,
    "fig_s1_follows": fig_s1_follows,
    "fig_s2": fig_s2,
    "fig_s2_accuracy": fig_s2,
    "fig_s3": fig_s3,
    "fig_s4": fig_s4,
    "plant": plant,
    "plant_follows": plant,
    "plant_locking": plant_locking,
    "plant_converse": plant_converse,
    "plant_release": plant_release,
    "plant_data": plant_data,
    "rates": rates,
    "decay": decay,
    "all_rules": all_rules,
    "learning_rules": learning_rules,
    "rules_fig2": rules_fig2,
}


def drawn(name, mark):
    path = built_site() / f"figures/{name}_drawn.csv"
    rows = pd.read_csv(path, dtype={"label": str, "title": str}, low_memory=False)
    return rows[rows["mark"] == mark].fillna({"title": ""})


@pytest.mark.parametrize("name", EXPECTED)
def test_each_labelled_curve_has_its_runs_values(name):
    curves = drawn(name, "line").groupby(["panel", "label"])
    assert len(curves) > 1
    for _, rows in curves:
        curve = rows.iloc[0]
        np.testing.assert_allclose(
            rows["y"], EXPECTED[name](curve), 1e-6, 1e-9, err_msg=str(curve)
        )


def test_the_counts_of_rings_are_the_runs_own():
    columns = {
        "in the logits": "rings",
        "in the classifier": "classifier_frequency_count",
    }
    ends = stored("depth depth_held_out").query("epoch == epochs")
    points = drawn("depth_counts", "point").groupby(["title", "label"])["y"]
    assert len(points) == 2 * ends["depth"].nunique()
    for (title, label), values in points:
        depth = int(re.search(r"depth=(\d)", title)[1])
        assert sorted(values) == sorted(ends[ends["depth"] == depth][columns[label]])


def test_each_planted_code_has_its_runs_accuracies():
    points = drawn("plant_needs", "point").groupby("label")["y"]
    assert len(points) > 3
    studies = {"rings": "plant_rings", "noise": "plant_noise", "code": "plant_codes"}
    for label, values in points:
        argument, value = label.split("=")
        ends = stored(studies[argument]).query("epoch == epochs")
        expected = ends["test_accuracy"][ends[argument].astype(str) == value]
        assert sorted(values) == pytest.approx(sorted(expected))
