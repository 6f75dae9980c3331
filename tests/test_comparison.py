"""Comparing runs folders and logs, and the verdicts on exploratory runs."""

import json

import numpy as np
import pandas as pd
import pytest

import bnclib
from bnclib import InputError, Tracker
from bnclib.commands.main import main
from tests.helpers import ROOT, cli, contents, copy_runs, edit_table, train

TINY = {
    "protocol": "fig1",
    "moduli": 11,
    "embedding_dim": 8,
    "hidden_dim": 16,
    "epochs": 50,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Five seeds at two decays, two more at one of them, and a log of three."""
    folder = tmp_path_factory.mktemp("compared")
    train(folder / "sweep", seeds=[1, 2, 3, 4, 5], weight_decay=[0.5, 2], **TINY)
    train(folder / "other", seeds=[6, 7], weight_decay=2, **TINY)
    for seed in (1, 2, 3):
        tracker = Tracker(folder / "log.csv", architecture="=$my_$ loop", seed=seed)
        for epoch in (0, 10):
            tracker.record(
                epoch,
                np.random.default_rng(seed).normal(size=(7, 4)),
                test_loss=seed * epoch,
            )
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_each_source_and_variant_has_its_own_mean_band_and_count(folder, tmp_path):
    figure = bnclib.compare(
        "test_loss", "sweep", "log.csv", "other", output=tmp_path / "v1.5"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"v1.5.{k}" for k in ("csv", "pdf", "png", "svg")
    ]
    last = pd.read_csv(tmp_path / "v1.5.csv").query("epoch > 0")
    groups = [
        folder.glob(f"{where}/metrics.csv")
        for where in ("sweep/**/*_0.5", "sweep/**/*y_2", "other/**")
    ]
    values = [
        [pd.read_csv(path)["test_loss"].iloc[-1] for path in group] for group in groups
    ]
    values.insert(2, [10, 20, 30])
    assert list(last["source"]) == ["sweep", "sweep", "log.csv", "other"]
    assert list(last["seeds"]) == [5, 5, 3, 2]
    np.testing.assert_allclose(
        last["test_loss_mean"], [np.mean(each) for each in values], rtol=1e-6
    )
    np.testing.assert_allclose(
        last["test_loss_std"], [np.std(each, ddof=1) for each in values], rtol=1e-5
    )
    (ax,) = figure.axes
    np.testing.assert_allclose(
        [line.get_ydata()[-1] for line in ax.lines], last["test_loss_mean"], rtol=1e-6
    )
    assert ax.collections[2].get_paths()[0].vertices[:, 1].max() == 30
    assert labels(figure)[2] == "log.csv, =$my_$ loop, K = 7 (3 seeds, unverified)"
    assert last["architecture"].iloc[2] == "'=$my_$ loop"


def test_the_command_writes_what_the_call_does(tmp_path, capsys):
    words = "plot --column test_loss --data sweep --data log.csv --seeds 1,2"
    words += " --where weight_decay=2 formal=false"
    assert (
        labels(bnclib.compare("test_loss", "sweep"))[0]
        == "MLP, weight_decay=0.5 (5 seeds, exploratory)"
    )
    assert main([*words.split(), "--output", str(tmp_path / "command")]) == 0
    assert 'log.csv: has no column "weight_decay"' in capsys.readouterr().err
    with pytest.warns(UserWarning, match="that filter does not apply"):
        bnclib.compare(
            "test_loss",
            "sweep",
            "log.csv",
            output=tmp_path / "call",
            seed=[1, 2],
            weight_decay=2,
        )
    assert (tmp_path / "command.csv").read_bytes() == (
        tmp_path / "call.csv"
    ).read_bytes()
    assert list(pd.read_csv(tmp_path / "call.csv")["seeds"]) == [2] * 4


def test_bundled_is_the_baseline_of_the_same_protocol_and_modulus(tmp_path):
    train(tmp_path, **TINY | {"moduli": 97, "epochs": 1})
    count = len(list((ROOT / "paper_data/fig1/mlp/K97").iterdir()))
    baseline, ours = labels(bnclib.compare("test_accuracy", "bundled", tmp_path))
    assert baseline == f"bundled, MLP ({count} seeds)"
    assert ours.split()[-3:] == ["(1", "seed,", "exploratory)"]


def test_curves_of_s1_stand_beside_those_without_a_lambda():
    figure = bnclib.compare(
        "test_loss", protocol=["fig_s1", "dense"], architecture="mlp", K=97, seed=1
    )
    assert len(labels(figure)) == 9
    assert "fig_s1, MLP, λ = 0.5 (1 seed)" in labels(figure)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--column test_los --data sweep", 'Did you mean "test_loss"'),
        ("--column test_los --data log.csv", 'Did you mean "test_loss"'),
        ("--column epoch --data log.csv", "is no measure"),
        ("--column test_loss --data absent", "no such file or folder"),
        ("--column test_loss --data sweep/fig1", "Name all of it: sweep"),
        ("--column test_loss --data sweep --seeds 9", "no such finished runs"),
        ("--column test_loss --data sweep --data bundled", "Train a baseline"),
        ("--column test_loss --data log.csv --where sed=1", 'Did you mean "seed"'),
        ("--column test_loss --data log.csv --output log", "would replace this file"),
        ("--column test_loss --where protocol=fig_s1 seed=1", "the limit is 21"),
    ],
)
def test_bad_input_is_a_short_error_and_writes_nothing(words, message, folder, capsys):
    before = contents(folder)
    assert cli("plot", *words.split()) == 2
    assert message in capsys.readouterr().err
    assert contents(folder) == before


def test_a_filter_chooses_a_logs_rows_by_its_column(tmp_path):
    for seed, lr in enumerate([0.1, 0.2, 0.2]):
        Tracker(tmp_path / "log.csv", seed=seed).record(
            0, bnclib.theory.ring(5), test_loss=seed, lr=lr
        )
    (line,) = bnclib.compare("test_loss", tmp_path / "log.csv", lr=0.2).axes[0].lines
    assert list(line.get_ydata()) == [1.5]


def test_a_log_that_is_left_out_is_pointed_out(tmp_path):
    Tracker(tmp_path / "with.csv").record(0, bnclib.theory.ring(5), test_loss=1)
    Tracker(tmp_path / "without.csv", seed=1).record(0, bnclib.theory.ring(5))
    with pytest.warns(UserWarning, match=r'1 log\(s\) have no column "test_loss"'):
        bnclib.compare("test_loss", tmp_path)
    train(tmp_path, **TINY | {"epochs": 1})
    with pytest.warns(UserWarning, match="with.csv: is no run"):
        bnclib.compare("test_loss", tmp_path)


@pytest.mark.parametrize(
    ("source", "key", "values"),
    [("sweep", "weight_decay", ["0.5", "2", "20"]), ("log.csv", "seed", [1, 2, 20])],
)
def test_a_value_of_a_filter_that_no_run_has_is_named(source, key, values):
    with pytest.warns(UserWarning) as notes:
        bnclib.compare("test_loss", source, **{key: values})
    assert [str(note.message) for note in notes] == [f"No run has {key} = 20."]


def test_a_misspelt_filter_is_refused_for_a_log_too():
    with pytest.raises(InputError, match='mean "seed"'):
        bnclib.compare("test_loss", "log.csv", sed=1)


def test_the_audit_judges_each_variant_apart_from_the_paper(tmp_path, capsys):
    for run in train(tmp_path, seeds=[1, 2, 3, 4, 5], weight_decay=[0.5, 2], **TINY):
        score = (
            0.95 if run.settings.weight_decay == 2 or run.settings.seed == 4 else 0.2
        )
        edit_table(
            run.folder,
            lambda table, score=score: table.assign(classifier_best_cyclic_score=score),
        )
    assert cli("audit --data", tmp_path, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    weak, strong = next(
        claim
        for claim in found["exploratory"]
        if claim["key"] == "fig1_classifier_ring"
    )["cells"]
    assert (weak["k"], weak["verdict"], strong["k"], strong["verdict"]) == (
        1,
        "contradicted",
        5,
        "supported",
    )
    assert "weight_decay=2" in strong["variant"]
    assert strong["interval"] == pytest.approx([0.025**0.2, 1])
    assert all(cell["n"] == 0 for claim in found["claims"] for cell in claim["cells"])
    assert cli("audit --data", tmp_path) == 0
    text = capsys.readouterr().out
    assert "EXPLORATORY" in text
    assert "5 of 5 (48–100%)" in text
    assert "no runs" not in text


def test_bundled_finds_a_studys_runs(tmp_path):
    theirs = bnclib.load_runs(study="plant", architecture="mlp", plant="ring")
    (line,) = bnclib.compare("test_accuracy", theirs).axes[0].lines
    for sources, filters in (
        ([theirs[0], "bundled"], {}),
        (["bundled"], {"study": "plant", "architecture": "mlp", "plant": "ring"}),
        (["bundled/variations/plant"], {"architecture": "mlp", "plant": "ring"}),
    ):
        found = bnclib.compare("test_accuracy", *sources, **filters).axes[0].lines[-1]
        assert list(found.get_ydata()) == list(line.get_ydata())


def test_a_folder_of_ones_own_may_be_named_bundled(tmp_path):
    run = "fig2/mlp/K97/seed_1"
    own = copy_runs(tmp_path / "mine/bundled", run)
    figure = bnclib.compare("test_loss", own, "bundled", architecture="mlp", seed=1)
    sources = [label.partition(",")[0] for label in labels(figure)]
    assert sources == ["mine/bundled", "bundled"]


def test_seeds_of_a_log_that_diverge_are_accounted_for(tmp_path):
    run = {"architecture": "mlp", "K": 7, "epoch": [0, 10]}
    for seed, loss in enumerate([[1, 1], [1, 1], [1, np.nan], [np.nan] * 2]):
        pd.DataFrame(run | {"seed": seed, "loss": loss}).to_csv(
            tmp_path / f"{seed}.csv"
        )
    with pytest.warns(UserWarning, match=r'1 run\(s\) have no "loss"'):
        figure = bnclib.compare("loss", tmp_path)
    assert labels(figure) == ["MLP (3 seeds, 2 at the end, unverified)"]


def test_a_filter_takes_a_scheduled_rate_by_its_peak(tmp_path):
    run = {"architecture": "mlp", "K": 7, "epoch": [0, 10]}
    for seed, lr in enumerate([[0.1, 0.01], [0.01, 0.001]]):
        log = pd.DataFrame(run | {"seed": seed, "loss": seed, "lr": lr})
        log.to_csv(tmp_path / f"{seed}.csv")
    (line,) = bnclib.compare("loss", tmp_path, lr=0.01).axes[0].lines
    assert list(line.get_ydata()) == [1, 1]


def test_the_seeds_are_chosen_once(capsys):
    assert cli("plot --column test_loss --data sweep --seeds 1 --where seed=2") == 2
    assert "Give one" in capsys.readouterr().err
