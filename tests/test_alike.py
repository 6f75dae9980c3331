"""A run counts once, only alike runs are pooled, and nothing is left out silently."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bnclib
from bnclib import InputError, Runs, load_runs, plot
from bnclib.commands.main import main
from bnclib.evidence import audit, judge_interventions
from bnclib.notebook import spread
from bnclib.training.request import runs_of
from tests.helpers import cli, contents, train, work_here
from tests.test_evidence import arm

SMALL = {
    "protocol": "fig1",
    "moduli": 7,
    "embedding_dim": 4,
    "hidden_dim": 4,
    "epochs": 3,
    "seeds": [1, 2, 3, 4, 5],
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """It is widened in its folder, by the protocol's own rate."""
    root = tmp_path_factory.mktemp("sweep") / "runs"
    train(root, lr=0.01, **SMALL)
    before = contents(root)
    train(root, lr=[0.01, 0.001], **SMALL)
    assert len(list(root.rglob("run.json"))) == 10
    assert before.items() <= contents(root).items()
    return root


def labels(figure):
    return figure.axes[0].get_legend_handles_labels()[1]


def test_a_run_that_a_folder_holds_twice_counts_once(sweep, tmp_path):
    root = shutil.copytree(sweep, tmp_path / "runs")
    first = root / "fig1/mlp/K7/seed_1"
    shutil.copytree(first, first / "lr_0.01", ignore=shutil.ignore_patterns("lr_*"))
    runs = load_runs(root, protocol=["fig1", "fig1"])
    assert len(runs) == len(runs + runs) == 10
    assert audit(root) == audit(sweep)
    assert {
        cell["n"] for claim in audit(root)["exploratory"] for cell in claim["cells"]
    } == {5}


def test_every_curve_names_the_setting_that_varies_whatever_the_sources(sweep):
    runs = load_runs(sweep)
    for sources in (
        [sweep],
        [runs + runs],
        [[runs.where(lr=0.001), runs.where(lr=0.01)]],
        [list(runs)],
    ):
        assert labels(bnclib.compare("train_loss", *sources)) == [
            f"MLP, lr={lr} (5 seeds, exploratory)" for lr in (0.001, 0.01)
        ]
    assert labels(bnclib.compare("train_loss", runs[0])) == [
        "MLP (1 seed, exploratory)"
    ]


def test_filters_are_read_as_parameters_are(sweep):
    for filters in (
        {"K": "7"},
        {"architecture": "MLP"},
        {"seed": "1,2,3,4,5"},
        {"formal": "no"},
        {"protocol": "FIG1"},
    ):
        assert len(load_runs(sweep, **filters)) == 10, filters
    assert (
        len(load_runs(sweep, lr="1e-2")),
        len(load_runs(sweep, architecture="lstm")),
    ) == (5, 0)
    for filters, message in (
        ({"architecture": "mpl"}, 'Did you mean "mlp"'),
        ({"K": "seven"}, "whole number"),
        ({"plant": "rign"}, "ring"),
    ):
        with pytest.raises(InputError, match=message):
            load_runs(sweep, **filters)


def test_a_repeated_option_is_used_both_times(sweep, tmp_path):
    command = [
        "plot",
        "--data",
        str(sweep),
        "--output",
        str(tmp_path / "a"),
        "--where",
        "lr=0.01",
        "lr=0.001",
    ]
    assert main([*command, "--column", "train_loss", "--column", "test_loss"]) == 0
    assert [
        pd.read_csv(tmp_path / f"a_{name}_loss.csv")["variant"].nunique()
        for name in ("train", "test")
    ] == [2, 2]


def test_an_unfinished_run_is_named_and_a_missing_value_counted(tmp_path):
    train(tmp_path, protocol="fig1", stop_after=4)
    with pytest.warns(UserWarning, match="seed_1 stopped at epoch 4"):
        assert len(load_runs(tmp_path)) == 0
    assert spread([1, 3, np.nan]) == "2 ± 1.4 (in 2 of 3)"


def test_an_audit_that_finds_nothing_says_so(sweep, capsys):
    assert cli("audit --data", sweep.parent) == 0
    assert "no finished runs that a claim fits" in capsys.readouterr().out


def test_a_task_without_a_cyclic_order_gets_no_cyclic_verdict(tmp_path):
    tokens = np.arange(8)
    np.savetxt(tmp_path / "xor.csv", tokens[:, None] ^ tokens, fmt="%d", delimiter=",")
    np.savetxt(
        tmp_path / "sum.csv",
        (tokens[:, None] + 3 * tokens) % 8,
        fmt="%d",
        delimiter=",",
    )
    for task, is_cyclic in (
        ("random", False),
        (tmp_path / "xor.csv", False),
        (tmp_path / "sum.csv", True),
    ):
        runs = train(
            tmp_path / f"runs{len(list(tmp_path.iterdir()))}",
            task=str(task),
            **SMALL | {"moduli": 8, "seeds": 1},
        )
        keys = {claim["key"] for claim in audit(Runs(runs))["exploratory"]}
        assert "fig1_rank_two" in keys
        assert (
            bool(
                keys
                & {"fig1_classifier_ring", "fig1_order", "fig1_classifier_own_plane"}
            )
            == is_cyclic
        )


def test_a_studys_claim_judges_only_runs_that_fit_it_and_keeps_unlike_ones_apart():
    def cells(*runs):
        claims = judge_interventions({"plant": Runs(runs)})
        return [
            (cell.get("variant"), cell["k"])
            for claim in claims
            if claim["key"] == "plant_no_delay"
            for cell in claim["cells"]
        ]

    quick, slow = (
        {"plant": "ring", "solved": epoch, "embedding_planted_share": 1}
        for epoch in (2, 4)
    )
    assert cells(
        arm(**quick), arm(plant_in="embedding", **slow), arm(release_epoch=5, **slow)
    ) == [(None, 1)]
    assert cells(arm(plant_frequency=3, **quick), arm(plant_frequency=5, **slow)) == [
        ("plant_frequency=3", 1),
        ("plant_frequency=5", 0),
    ]


def seeds_at(lr, *fates, **more):
    """A fate is the records, 100 epochs apart, at which a seed fits and generalises."""
    runs = [
        arm(fitted=fitted, solved=solved, lr=lr, epochs=500, seed=seed, **more)
        for seed, (fitted, solved) in enumerate(fates)
    ]
    for run in runs:
        run.record["epoch"] = 500
    return runs


def test_the_delay_shows_seeds_that_never_get_there_and_counts_them_as_the_latest():
    runs = Runs(
        seeds_at(0.1, (1, 2), (1, 4), (2, None))
        + seeds_at(0.2, (1, 2), (1, None), (9, None))
    )
    figure = Figure()
    plot.delay(figure.subplots(), runs, "lr")
    drawn = plot.drawn(figure).groupby("label")["y"].agg(list)
    assert drawn["a seed"] == [100, 300, 100]
    assert drawn["censored: at least"] == [300, 400]
    assert drawn["never fits"] == [500]
    assert drawn["median"] == pytest.approx([300, np.nan], nan_ok=True)


def test_the_phases_are_counted_in_each_cell_and_a_third_setting_is_refused():
    runs = Runs(
        seeds_at(0.1, (1, 2), (1, 4), (1, 5))
        + seeds_at(0.2, (1, None), (9, None), (9, None))
    )
    ax = plot.phases(Figure().subplots(), runs, "lr", "weight_decay")
    assert [text.get_text() for text in ax.texts] == [
        "groks: 2\ngeneralises at once: 1",
        "never fits: 2\nmemorises: 1",
    ]
    with pytest.raises(InputError, match="hidden_dim"):
        plot.phases(
            ax, runs + Runs(seeds_at(0.1, (1, 2), hidden_dim=9)), "lr", "weight_decay"
        )


def test_the_curves_are_each_variants_own_means(sweep):
    figure, runs = Figure(), load_runs(sweep)
    plot.curves(figure.subplots(), runs, "loss")
    lines = plot.drawn(figure).query("mark == 'line'").groupby("label")["y"].agg(list)
    for lr in (0.01, 0.001):
        for prefix, column in (("training: ", "train_loss"), ("", "test_loss")):
            assert lines[f"{prefix}lr={lr} (5 seeds)"] == pytest.approx(
                np.mean([run.curves[column] for run in runs.where(lr=lr)], axis=0)
            )
    with pytest.raises(InputError, match='Did you mean "test_loss"'):
        plot.band(figure.axes[0], runs.table, "test_los")


CLASS = """import math, os
from bnclib import networks
class MLP(networks.MLP):
    def __init__(self, K, clip=math.inf, gain=float(os.environ.get("GAIN", 1))):
        super().__init__(K, 4, 4)
"""


def of_a_class(folder, root, **values):
    (folder / "net.py").write_text(CLASS)
    values |= {"network": f"{folder}/net.py:MLP", "moduli": 7, "epochs": 1}
    return Runs(train(folder / root, protocol="fig1", architectures=None, **values))


def test_a_default_that_no_record_can_hold_is_apart_from_a_value(tmp_path):
    usual = of_a_class(tmp_path, "a")
    clipped = of_a_class(tmp_path, "b", seeds=2, arguments={"clip": 1})
    assert len((usual + clipped).apart()) == 2


def test_a_notebook_trains_such_a_default_beside_a_value(tmp_path):
    of_a_class(tmp_path, "runs", arguments={"clip": 1})
    values = {"protocol": "fig1", "moduli": [7], "seeds": [1], "epochs": 1}
    grid = runs_of(values | {"network": [f"{tmp_path}/net.py:MLP"]})
    work_here(grid, tmp_path / "runs", beside=True)
    assert len(load_runs(tmp_path / "runs").apart()) == 2


def test_each_run_keeps_the_default_that_it_had(tmp_path, monkeypatch):
    usual = of_a_class(tmp_path, "a")
    monkeypatch.setenv("GAIN", "2")
    both = usual + of_a_class(tmp_path, "b", seeds=2)
    assert list(both.summary["gain"]) == [1, 2]
    assert len(both.apart()) == 2


def test_a_class_named_like_our_model_is_apart_from_it(tmp_path):
    ours = Runs(train(tmp_path / "a", protocol="fig1", moduli=7, epochs=1))
    both = ours + of_a_class(tmp_path, "a")
    assert list(both.apart("K")) == ["MLP", "your MLP"]


def test_two_tables_that_differ_only_in_their_last_row_are_apart(tmp_path):
    labels, runs = np.add.outer(range(7), range(7)) % 7, []
    for seed in (1, 2):
        labels[-1] = np.roll(labels[-1], 1)
        np.savetxt(task := tmp_path / "task.txt", labels, fmt="%d")
        values = {"task": task, "moduli": 7, "seeds": seed, "epochs": 1}
        runs += train(tmp_path / "runs", protocol="fig1", **values)
    assert len(Runs(runs).apart()) == len(Runs(runs).by("K")) == 2
