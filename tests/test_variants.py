"""What a chapter shows is what was asked for, and never our runs under its name."""

import re

import pandas as pd
import pytest
from matplotlib.text import Text

from bnclib import InputError, load_runs
from bnclib.notebook import chapter
from tests.helpers import ROOT, cli, train, work_here
from tests.pages import execute

NOTEBOOKS = ROOT / "notebooks"
OURS = r"(?<![.,\d])\b(?:97|47|113|Transformer|LSTM)\b|frequency 3\b|4,000|\bnan\b"
TINY = {"moduli": 13, "seeds": 21, "epochs": 4, "lr": 0.02}
NARROW = TINY | {"embedding_dim": 8, "hidden_dim": 8}
VARIANTS = {
    "rank_cost": NARROW | {"architectures": "rnn"},
    "tasks": NARROW | {"architectures": "rnn"},
    "learning_rules": NARROW | {"architectures": "residual"},
    "depth_in_detail": TINY | {"arguments": {"depth": [2, 4]}},
}


@pytest.fixture
def training(tmp_path, monkeypatch):
    """The parameters with which a notebook trains, here and not in workers."""
    monkeypatch.setattr(chapter, "train_grid", work_here)
    return {"data": tmp_path / "runs", "train": True, "output": tmp_path}


def trained(tmp_path):
    studies = [path.name for path in (tmp_path / "runs/variations").iterdir()]
    return {name: load_runs(tmp_path / "runs", study=name).summary for name in studies}


def shown(name, **parameters):
    """A chapter's computed text and its figures' words, without code and notes."""
    _, text, figures = execute(NOTEBOOKS / f"{name}.ipynb", **parameters)
    others = r'<iframe.*?</iframe>|~~~~~~.*?~~~~~~|<div class="admonition.*?</div>'
    text = re.sub(rf'(?s){others}|href="[^"]*"', "", text)
    words = [each.get_text() for figure in figures for each in figure.findobj(Text)]
    words = [word for word in words if re.search("[a-zA-Z]", word)]
    return "\n".join([text, *words]).replace("\u00a0", " ")


@pytest.mark.parametrize("name", VARIANTS)
def test_a_study_trains_just_the_variant_and_names_it(name, training, tmp_path):
    text = shown(name, **training, **VARIANTS[name])
    ends = pd.concat(trained(tmp_path).values())
    assert set(zip(ends["K"], ends["epochs"], strict=True)) == {(13, 4)}
    assert set(ends["architecture"]) == {VARIANTS[name].get("architectures", "Deep")}
    assert "K = 13" in text
    assert re.findall(OURS, text) == []


def test_a_plant_has_the_frequency_and_the_releases_that_it_names(training, tmp_path):
    parameters = NARROW | {"epochs": 100, "plant_frequency": 5}
    _, text, _ = execute(NOTEBOOKS / "plant_a_ring.ipynb", **training, **parameters)
    studies = trained(tmp_path)
    assert list(studies["plant_release"]["release_epoch"]) == [0, 50]
    assert "rules out 100, 200 and 1000" in text

    # A class that draws its own frequency cannot plant the one that was asked for.
    assert "plant_rings" not in studies
    assert "In plant_rings" in text
    ends = pd.concat(studies.values())
    held = ends.query("plant == 'ring' and plant_in == 'classifier'")
    held = held[held["release_epoch"].isna() & (held["task"] == "addition")]
    assert set(held["classifier_best_frequency"]) == {5}
    assert set(pd.read_csv(tmp_path / "plant.csv")["plant_frequency"]) == {5}


def test_no_plant_asks_for_more_rings_than_its_modulus_has(tmp_path):
    notebook = NOTEBOOKS / "plant_a_ring.ipynb"
    _, text, _ = execute(notebook, moduli=13, data=tmp_path, output=tmp_path / "out")
    assert "rules out 10 and 23" in text
    assert "plant_rings lacks 40 of its 40 runs" in text  # 1, 2, 3 and 5, by ten seeds


def test_one_learning_rule_is_shown_without_the_others(tmp_path):
    text = shown("learning_rules", learning_rule="kp", seeds=1, output=tmp_path)
    assert "Kolen–Pollack" in text
    assert re.findall("backpropagation|PEPITA|feedback alignment", text) == []


@pytest.mark.parametrize(
    "name", ["fig2", "fig_s2", "fig_s3", "fig_s4", "order_in_detail", "ledger"]
)
def test_a_chapter_of_the_papers_runs_speaks_only_of_those_chosen(name, tmp_path):
    text = shown(name, architectures="rnn", moduli=79, output=tmp_path)
    assert "RNN" in text
    assert re.findall(r"K = (?:97|113)|MLP|Transformer|LSTM", text) == []


@pytest.mark.parametrize("name", ["watch", "ablation", "one_ring_or_many"])
def test_the_seed_that_is_given_takes_effect(name, tmp_path):
    def page(seed):
        text = shown(name, seeds=[seed], architectures="rnn", output=tmp_path)
        return text, [path.read_bytes() for path in sorted(tmp_path.glob("*.csv"))]

    first = page(1)
    assert first != page(2)
    assert re.findall("Transformer|LSTM", first[0]) == []


def test_bnc_plot_draws_the_runs_that_an_edited_notebook_chooses(tmp_path, monkeypatch):
    cli("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "notebooks/fig_s2.ipynb"
    edited = path.read_text("utf-8").replace("moduli = None", "moduli = [79]")
    edited = edited.replace("architectures = None", "architectures = 'rnn'")
    path.write_text(edited, "utf-8")

    assert cli("plot --figure fig_s2 --source .") == 0
    titles = pd.read_csv(tmp_path / "figures/fig_s2_drawn.csv")["title"]
    assert set(titles) == {"RNN, K = 79 5 seeds"}


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("orthoplex", "points", 5),
        ("orthoplex", "temperatures", [0]),
        ("orthoplex", "starts", 0),
        ("simplex_or_ring", "modulus", 2),
        ("simplex_or_ring", "temperature", 0),
    ],
)
def test_a_parameter_outside_the_theory_is_refused_by_name(name, key, value, tmp_path):
    with pytest.raises(InputError, match=key):
        execute(NOTEBOOKS / f"{name}.ipynb", output=tmp_path, **{key: value})


def test_a_study_that_a_parameter_would_mislabel_is_left_out(training, tmp_path):
    text = shown("tasks", **training, **NARROW, task="subtraction")
    assert set(trained(tmp_path)) == {"tasks", "decay"}
    assert "equal rates" not in text
    assert "composite" not in text


def test_the_starter_has_a_verdict_and_its_runs_can_be_ablated(
    training, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cli("init --study mine") == 0
    starter = tmp_path / "notebooks/mine.ipynb"
    brief = {"seeds": [1, 2], "epochs": 200, "train_fraction": [0.4, 0.8]}
    assert re.search(r"\b2\sof\s2\b", execute(starter, **training, **brief)[1])
    brief["train_fraction"] = [0.1, 0.2]  # so neither generalises
    assert "no runs to judge" in execute(starter, **training, **brief)[1]
    mine = {"data": "runs/variations/mine", "kind": "notebooks/mine.py:Network"}
    _, text, figures = execute(NOTEBOOKS / "ablation.ipynb", **mine)
    assert len(figures) == 1
    assert "cyclic order" in text


def test_a_control_that_a_parameter_undoes_is_left_out(training, tmp_path):
    shown("depth_in_detail", **training, **VARIANTS["depth_in_detail"], weight_decay=1)
    assert not {"deep_longer", "deep_no_decay"} & set(trained(tmp_path))
    assert "deep_square" in trained(tmp_path)


def test_prices_at_another_modulus_stay_apart(training, tmp_path):
    shown("rank_cost", **training, **NARROW)
    folders = {"data": tmp_path / "runs", "output": tmp_path}
    found, text, _ = execute(NOTEBOOKS / "cost_in_detail.ipynb", **folders, **NARROW)
    prices = found["ends"].groupby("multiple")["nuclear_weight"].nunique()
    assert set(prices) == {1}
    assert "Had training ended" not in text


def test_the_formulas_of_addition_are_not_used_for_another_task(tmp_path):
    train(tmp_path, protocol="fig1", task="multiplication", moduli=11)
    text = execute(NOTEBOOKS / "ablation.ipynb", data=tmp_path, output=tmp_path)[1]
    assert "those of addition" in text
    assert "phase agreement" not in text
