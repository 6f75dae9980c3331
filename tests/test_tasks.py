"""Sweeps of tasks, tables with holes, and the order of a table's classes."""

import numpy as np
import pytest

from bnclib import InputError, load_runs, metrics
from tests.helpers import cli, train

SMALL = {"protocol": "fig1", "moduli": 11, "hidden_dim": 8, "embedding_dim": 8}


def test_division_has_every_pair_but_those_that_divide_by_zero(tmp_path):
    values = SMALL | {"task": "division", "train_fraction": 0.5}
    (fast,), (plain,) = (
        train(tmp_path / str(p), **values, plain=p) for p in (False, True)
    )
    (pairs, labels), (test_pairs, test_labels) = fast.split()
    x, y = np.concatenate([pairs, test_pairs]).T
    assert len(pairs) == 55
    assert len(set(zip(x, y, strict=True))) == 110
    assert y.all()
    assert (np.concatenate([labels, test_labels]) * y % 11 == x).all()
    assert fast.curves["test_loss"] == pytest.approx(
        plain.curves["test_loss"], rel=1e-4
    )
    with pytest.raises(InputError, match="no holes"):
        train(tmp_path, **values | {"protocol": "fig_s2"})


def test_tasks_are_swept_and_each_table_sets_its_modulus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for K in (4, 8):
        np.savetxt(f"xor{K}.csv", np.bitwise_xor(*np.indices((K, K))), "%d", ",")
    runs = train(tmp_path / "a", **SMALL | {"moduli": None}, task="xor4.csv,xor8.csv")
    assert [(r.settings.task, r.settings.K) for r in runs] == [
        ("xor4.csv", 4),
        ("xor8.csv", 8),
    ]
    train(tmp_path / "b", **SMALL | {"moduli": 8}, task="addition, xor8.csv")
    assert list(load_runs(tmp_path / "b").by("task"))
    assert len(load_runs(tmp_path / "b")) == 2


def test_a_table_is_scored_in_the_order_that_it_declares_or_not_at_all(tmp_path):
    names = np.random.default_rng(0).permutation(11)
    table = np.empty((11, 11), int)
    table[np.ix_(names, names)] = names[np.add.outer(range(11), range(11)) % 11]
    np.savetxt(tmp_path / "bare.csv", table, "%d", ",")
    header = f"order: {' '.join(map(str, names))}"
    np.savetxt(tmp_path / "ordered.csv", table, "%d", ",", header=header)
    tasks = [str(tmp_path / name) for name in ("bare.csv", "ordered.csv")]
    bare, ordered = train(tmp_path / "runs", **SMALL, task=tasks)
    expected = metrics.best_cyclic_score(ordered.network().classifier[names])
    assert ordered.last["classifier_best_cyclic_score"] == pytest.approx(
        expected, rel=1e-5
    )
    ends = load_runs(tmp_path / "runs", task="bare.csv").summary
    assert (
        ends.filter(regex="cyclic|_frequency_count|fourier|onset").isna().all(axis=None)
    )
    assert bare.state == "complete"
    assert bare.last["classifier_participation_rank"] > 1
    for figure in ("fig1", "fig2"):
        output = ["--output", str(tmp_path / figure)]
        assert cli("plot --figure", figure, "--data", tmp_path / "runs", *output) == 0


def test_a_release_that_never_comes_is_refused(tmp_path):
    with pytest.raises(InputError, match="never comes"):
        train(tmp_path, **SMALL, plant="ring", release_epoch=200, epochs=100)
