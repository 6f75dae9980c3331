"""Logs as people keep them: folders, odd names, steps, and tables that are wrong."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
import torch

import bnclib
from bnclib import InputError, theory
from bnclib.commands.main import main
from tests.helpers import cli

RING = torch.tensor(
    theory.ring(23, 5) @ np.random.default_rng(0).normal(size=(2, 16)),
    dtype=torch.float32,
)
RUN = {"architecture": "mlp", "K": 23, "seed": 1}


def drawn(path, column, rows):
    pd.DataFrame(rows).to_csv(path, index=False)
    ax = bnclib.compare(column, path).axes[0]
    return ax.get_xlabel(), list(ax.lines[0].get_xdata())


def test_fractional_epochs_stay_as_they_are(tmp_path):
    epochs = [0, 1.6, 3.2, 4.8]
    assert drawn(tmp_path / "a.csv", "loss", RUN | {"epoch": epochs, "loss": 1}) == (
        "epoch",
        epochs,
    )
    tracker = bnclib.Tracker(tmp_path / "log.csv")
    for epoch in (0.5, 1.6, 2.0, 3):
        tracker.record(epoch, RING, RING)
    assert list(pd.read_csv(tmp_path / "log.csv", dtype=str)["epoch"]) == [
        "0.5",
        "1.6",
        "2",
        "3",
    ]
    with pytest.raises(InputError, match=r"at epoch 1\.7 or later"):
        bnclib.Tracker(tmp_path / "log.csv").record(1.7, RING)
    assert (
        cli(
            "aggregate --figure fig2 --data",
            tmp_path / "log.csv",
            "--output",
            tmp_path / "b.csv",
        )
        == 0
    )
    assert list(pd.read_csv(tmp_path / "b.csv")["epoch"]) == [0.5, 1.6, 2, 3]


@pytest.mark.parametrize("epochs", [{}, {"epoch": [0, 0, 1, 1]}])
def test_steps_are_the_axis_where_epochs_cannot_be(epochs, tmp_path):
    assert drawn(
        tmp_path / "a.csv", "loss", RUN | epochs | {"step": range(4), "loss": 1}
    ) == ("step", [0, 1, 2, 3])


def test_a_refusal_names_the_true_cause(tmp_path):
    with pytest.raises(InputError, match="add the columns architecture, K, seed"):
        drawn(
            tmp_path / "board.csv",
            "Value",
            {"Wall time": 1.7e9, "Step": [0, 100], "Value": 0.5},
        )
    for name in ("log.jsonl", "trainer_state.json"):
        (tmp_path / name).write_text(json.dumps(RUN | {"epoch": 1, "loss": 1}))
        with pytest.raises(InputError, match="JSON is not read"):
            bnclib.compare("loss", tmp_path / name)


def metrics_table(seed, architecture="mlp"):
    columns = {"architecture": architecture, "K": 17, "seed": seed, "epoch": [0, 1000]}
    return pd.DataFrame(
        columns
        | {
            "classifier_best_cyclic_score": [0.1, seed / 4],
            "embedding_best_cyclic_score": 0.5,
        }
    )


def aggregate(source, tmp_path):
    output = tmp_path / "out.csv"
    assert cli("aggregate --figure fig2 --data", source, "--output", output) == 0
    return pd.read_csv(output)


def test_a_folder_of_plain_tables_is_averaged_and_marked_unverified(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/a.csv").write_text(
        "My run\n" + metrics_table(1, "MLP").to_csv(sep=";", decimal=",")
    )
    (tmp_path / "in/deep/b.csv.gz").write_bytes(
        gzip.compress(metrics_table(3).to_csv().encode())
    )
    (tmp_path / "in/notes.csv").write_text("name,remark\nx,y\n")
    last = aggregate(tmp_path / "in", tmp_path).iloc[-1]
    assert last[
        ["kind", "seeds", "epoch", "classifier_best_cyclic_score_mean"]
    ].tolist() == ["unverified", 2, 1000, 0.5]
    assert (
        cli(
            "plot --figure fig2 --data",
            tmp_path / "out.csv",
            "--output",
            tmp_path / "f",
        )
        == 0
    )
    assert all(
        words in (tmp_path / "f.svg").read_text() for words in ("unverified", "2 seeds")
    )


def test_a_users_label_stays_text(tmp_path):
    label = "=$\\x$<script>"
    metrics_table(1, label).to_csv(tmp_path / "t.csv", index=False)
    assert (
        cli("plot --figure fig2 --data", tmp_path / "t.csv", "--output", tmp_path / "f")
        == 0
    )
    assert "=$\\x$&lt;script&gt;" in (tmp_path / "f.svg").read_text()
    assert set(aggregate(tmp_path / "f.csv", tmp_path)["architecture"]) == {f"'{label}"}


@pytest.mark.parametrize(
    ("table", "output", "message"),
    [
        (pd.concat([metrics_table(1)] * 2), "f", "the same run and epoch"),
        (metrics_table(1).assign(epoch=0, step=["fit", "test"]), "f", "the same run"),
        (metrics_table(1).drop(columns="seed"), "f", 'no column "seed"'),
        (metrics_table(8), "f", 'line 3: "classifier_best_cyclic_score" is 2'),
        (metrics_table(1).iloc[:, :4], "f", "this figure's columns"),
        (metrics_table(1), "t", "would replace this file"),
    ],
)
def test_a_bad_table_is_refused(table, output, message, tmp_path, capsys):
    table.to_csv(tmp_path / "t.csv", index=False)
    assert (
        cli(
            "plot --figure fig2 --data",
            tmp_path / "t.csv",
            "--output",
            tmp_path / output,
        )
        == 2
    )
    assert message in capsys.readouterr().err
    assert (tmp_path / "t.csv").read_text() == table.to_csv(index=False)


def test_a_figures_table_replaces_its_own_kind_and_no_other_file(tmp_path, capsys):
    metrics_table(1).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "notes.csv").write_text("mine")
    plot = ["plot", "--figure", "fig2", "--data", str(tmp_path / "t.csv"), "--output"]
    assert [
        main([*plot, str(tmp_path / name)]) for name in ("f.png", "f.png", "notes.png")
    ] == [0, 0, 2]
    assert "would replace this file" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.glob("notes.*")] == ["mine"]


def test_logs_that_differ_in_a_kind_of_their_own_are_not_averaged(tmp_path):
    for seed, kind in enumerate(["sparse", "dense"]):
        metrics_table(seed).assign(kind=kind).to_csv(tmp_path / f"{kind}.csv")
    table = aggregate(tmp_path, tmp_path)
    assert set(table["variant"]) == {"logged_kind=sparse", "logged_kind=dense"}
