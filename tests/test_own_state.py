"""A run's numbers depend only on its settings, its seed and its code."""

import pytest
import torch

import bnclib
from bnclib import InputError
from tests.helpers import ROOT, contents, train

HEAD = """import functools, itertools, os, pathlib, random
import numpy as np, torch
from torch.nn.functional import cross_entropy
from tests.ideas import Bilinear
import helper
STEPS, SEEN = 0, []
def warm(): pass
warm.t = 0
class Net(Bilinear):
    calls = 0
    def __init__(self, K):
        super().__init__(K)
        self.mine = {mine}
    def loss(self, pairs, labels):
        global STEPS
        {before}
        penalty = {factor} * self.left.weight.square().sum()
        return cross_entropy(self(pairs), labels) + penalty
"""
# What it keeps, what a step does, and a factor. Most act only after the interruption.
HABITS = {
    "generator": (
        "torch.Generator().manual_seed(5)",
        "",
        "torch.rand(1, generator=self.mine)[0]",
    ),
    "numpy": ("np.random.default_rng(0)", "x = self.mine.random()", "(x > 0.9)"),
    "python": ("random.Random(0)", "x = self.mine.random()", "(x > 0.9)"),
    "count": ("itertools.count()", "", "(next(self.mine) > 12)"),
    "iterator": ("(n for n in range(99))", "", "(next(self.mine) > 12)"),
    "attribute": ("0", "self.mine += 1", "(self.mine > 12)"),
    "global": ("0", "STEPS += 1", "(STEPS > 12)"),
    "list": ("0", "SEEN.append(1)", "(len(SEEN) > 12)"),
    "class": ("0", "type(self).calls += 1", "(self.calls > 12)"),
    "module": ("0", "helper.N += 1", "(helper.N > 12)"),
    "function": ("0", "warm.t += 1", "(warm.t > 12)"),
}


def written(folder, mine="0", before="", factor="0"):
    (folder / "helper.py").write_text("N = 0\n")
    (folder / "net.py").write_text(HEAD.format(mine=mine, before=before, factor=factor))
    values = {"protocol": "fig1", "architectures": None, "moduli": 7, "epochs": 20}
    return values | {"network": f"{folder}/net.py:Net", "record_every": 5}


def results(run):
    return [
        run.record["files"][name] for name in ("metrics.csv", "weights.safetensors")
    ]


@pytest.mark.parametrize("habit", HABITS)
def test_no_interruption_extension_or_earlier_run_changes_it(habit, tmp_path, capsys):
    values = written(tmp_path, *HABITS[habit])
    (alone,) = train(tmp_path / "alone", **values, seeds=2)
    assert results(train(tmp_path / "second", **values, seeds=[1, 2])[1]) == results(
        alone
    )
    train(tmp_path / "broken", **values, seeds=2, stop_after=8)
    capsys.readouterr()
    assert results(train(tmp_path / "broken", **values, seeds=2)[0]) == results(alone)
    assert "trains from the start, as its checkpoint lacks" in capsys.readouterr().err
    train(tmp_path / "short", **values | {"epochs": 10}, seeds=2)
    (long,) = train(tmp_path / "short", **values, seeds=2, extend=True)
    assert results(long) == results(alone)


@pytest.mark.parametrize("habit", ["global", "class"])
def test_nor_that_of_a_class_from_a_cell(habit, tmp_path):
    mine, before, factor = HABITS[habit]
    cell = HEAD.format(mine=mine, before=before, factor=factor)
    exec(cell.replace("import helper", ""), names := {"__name__": "__main__"})
    values = written(tmp_path) | {"network": names["Net"]}
    (alone,) = train(tmp_path / "alone", **values, seeds=2)
    train(tmp_path / "both", **values, seeds=[1, 2], stop_after=30)
    assert results(train(tmp_path / "both", **values, seeds=2)[0]) == results(alone)
    assert names["STEPS"] == names["Net"].calls == 0


@pytest.mark.parametrize(
    "reads",
    [
        {"mine": "self.left.weight.data.mul_(float(os.environ['SCALE'])).sum().item()"},
        {"factor": "float(os.environ['SCALE'])"},
    ],
)
@pytest.mark.parametrize("asked", [{}, {"seeds": 2}, {"epochs": 30, "extend": True}])
def test_a_stored_run_is_not_reused_once_its_input_has_changed(
    reads, asked, tmp_path, monkeypatch
):
    values, root = written(tmp_path, **reads), tmp_path / "runs"
    monkeypatch.setenv("SCALE", "1")
    train(root, **values)
    before = contents(root)
    train(root, **values)
    monkeypatch.setenv("SCALE", "1.05")
    with pytest.raises(InputError, match="now starts differently"):
        train(root, **values | asked)
    assert contents(root) == before


def test_a_schedule_that_ends_with_the_run_is_no_error(tmp_path):
    values = written(tmp_path)
    with (tmp_path / "net.py").open("a") as file:
        file.write("""    def optimizer(self):
        sgd = torch.optim.SGD(self.parameters())
        return [sgd, torch.optim.lr_scheduler.OneCycleLR(sgd, 0.1, 20)]
""")
    (run,) = train(tmp_path / "runs", **values)
    assert run.last["objective"] == pytest.approx(run.last["train_loss"], rel=1e-5)
    ends = bnclib.load_runs(tmp_path / "runs").summary
    assert ends[["hidden_dim", "embedding_dim", "lr"]].isna().all(axis=None)


def test_measures_see_the_pairs_and_collapse_sees_the_bias(tmp_path):
    values = written(tmp_path, mine="self.classifier.bias.data[2].fill_(0.5).item()")
    with (tmp_path / "net.py").open("a") as file:
        file.write("""    def measures(self, test):
        return {"held_out": cross_entropy(self(test[0]), test[1])}
""")
    (run,) = train(tmp_path / "runs", **values)
    assert run.curves["held_out"] == pytest.approx(run.curves["test_loss"], rel=1e-5)
    network = run.network(values["network"])
    pairs = torch.cartesian_prod(torch.arange(7), torch.arange(7))
    h, labels = network.features(pairs), pairs.sum(dim=1) % 7
    means = torch.stack([h[labels == k].mean(dim=0) for k in range(7)])
    nearest = torch.cdist(h, means).argmin(dim=1)
    differs = (network(pairs).argmax(dim=1) != nearest).float().mean().item()
    without_bias = (h @ network.classifier.weight.T).argmax(dim=1)
    assert run.final["nc4"] == pytest.approx(1 - differs)
    assert (without_bias == nearest).float().mean() != pytest.approx(1 - differs)


def with_more(folder, top="", methods="", **habit):
    """The same class, with lines at the top of its file and further methods."""
    values, file = written(folder, **habit), folder / "net.py"
    file.write_text(file.read_text().replace("STEPS, ", f"{top}\nSTEPS, ") + methods)
    return values


def test_what_a_file_draws_at_its_top_is_always_the_same(tmp_path):
    top = "DRAWN = torch.rand(1).item() + np.random.rand() + random.random()"
    values = with_more(tmp_path, top, factor="DRAWN")
    (whole,) = train(tmp_path / "whole", **values)
    train(tmp_path / "broken", **values, stop_after=8)
    (resumed,) = train(tmp_path / "broken", **values)
    assert results(resumed) == results(whole)
    assert resumed.record["resumed"] == [8]


def test_a_buffer_that_records_change_too_is_extended_exactly(tmp_path):
    counting = """    def features(self, pairs):
        self.seen += 1
        return super().features(pairs) * self.seen.sqrt()
"""
    buffer = "self.register_buffer('seen', torch.zeros(()))"
    values = with_more(tmp_path, methods=counting, mine=buffer)
    (whole,) = train(tmp_path / "whole", **values)
    train(tmp_path / "short", **values | {"epochs": 10})
    (long,) = train(tmp_path / "short", **values, extend=True)
    assert results(long) == results(whole)


def test_a_finished_run_whose_optimiser_needs_a_closure_is_reused(tmp_path):
    values = written(tmp_path) | {"network": f"{ROOT}/tests/habits.py:NeedsAClosure"}
    (first,), (again,) = (train(tmp_path / "runs", **values) for _ in range(2))
    assert first.record == again.record


def test_a_rate_that_no_record_can_hold_is_left_to_the_class(tmp_path):
    method = """    def optimizer(self, lr=np.sqrt(0.01)):
        return torch.optim.SGD(self.parameters(), lr)
"""
    values = with_more(tmp_path, methods=method)
    (usual,) = train(tmp_path / "usual", **values)
    (given,) = train(tmp_path / "given", **values, lr=0.1)
    assert results(usual) == results(given)


def test_the_callers_precision_does_not_reach_a_run(tmp_path):
    values = written(tmp_path)
    (usual,) = train(tmp_path / "runs", **values)
    torch.set_default_dtype(torch.float64)
    try:
        train(tmp_path / "runs", **values)  # it is reused, and not refused
        (other,) = train(tmp_path / "other", **values)
    finally:
        torch.set_default_dtype(torch.float32)
    assert results(other) == results(usual)


def test_a_setting_is_not_lost_to_an_argument_of_its_name(tmp_path):
    method = """    def __init__(self, K, eps=0.1):
        super().__init__(K)
"""
    values = with_more(tmp_path, methods=method) | {"arguments.eps": 0.2}
    with pytest.raises(InputError, match="also an argument"):
        train(tmp_path / "runs", **values, eps=1e-4)


@pytest.mark.parametrize("epoch", [7, 20])
def test_a_network_that_is_not_the_trained_one_is_not_loaded(epoch, tmp_path):
    values = written(tmp_path, mine="1.0", before="self.mine *= 1.2")
    with (tmp_path / "net.py").open("a") as file:
        file.write("    def forward(self, p): return self.mine * super().forward(p)\n")
    (run,) = train(tmp_path / "runs", **values, keep_weights=7)
    with pytest.raises(InputError, match="in no buffer"):
        run.network(values["network"], epoch)


def test_a_classs_argument_as_a_notebooks_variable_is_refused(tmp_path):
    values = {"protocol": "fig1", "network": f"{ROOT}/tests/habits.py:Plain"}
    chapter = bnclib.notebook.Chapter("mine", values | {"width": 64, "data": tmp_path})
    with pytest.raises(InputError, match='arguments = {"width"'):
        chapter.runs()


def test_a_title_and_a_band_are_true_of_all_their_rows(tmp_path):
    train(tmp_path, protocol="fig1", hidden_dim=8, lr=[0.1, 0.2], seeds=[1, 2])
    runs = bnclib.load_runs(tmp_path)
    title = bnclib.plot.title(runs.table, width=99)
    assert "hidden_dim=8" in title
    assert "lr" not in title
    with pytest.raises(InputError, match="would hide them"):
        ax = bnclib.plot.grid(1)[1][0]
        bnclib.plot.band(ax, runs.where(lr=0.1).summary, "generalisation_epoch", x="lr")


def standalone(folder, method):
    """A class that imports nothing of ours, with one more method."""
    (folder / "net.py").write_text(f"""import os
from torch import nn, optim
X = float(os.getenv("X", 0))
class Base(nn.Module):
    def __init__(self, K):
        super().__init__()
        self.first, self.classifier = nn.Linear(2, 4), nn.Linear(4, K)
    embedding = property(lambda self: self.classifier.weight)
    def features(self, pairs): return self.first(pairs.float())
    def forward(self, pairs): return self.classifier(self.features(pairs))
class Net(Base):
    {method}
""")
    network = f"{folder}/net.py:Net"
    return {"protocol": "fig2", "architectures": None, "network": network}


@pytest.mark.parametrize(
    "method",
    [
        "def optimizer(self): return optim.SGD(self.parameters(), 0.1, X)",
        "def optimizer(self): return optim.Adam(self.parameters(), 0.1, (X, X))",
        "def __init__(self, K, later=X): super().__init__(K)",
    ],
)
def test_nor_once_something_has_changed_that_acts_after_the_first_step(
    method, tmp_path, monkeypatch
):
    values = standalone(tmp_path, method)
    monkeypatch.setenv("X", "0.5")
    train(tmp_path / "runs", **values)
    monkeypatch.setenv("X", "0.9")
    with pytest.raises(InputError, match="now starts differently"):
        train(tmp_path / "runs", **values)


def test_nor_once_a_helper_has_changed_that_a_method_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    values = written(tmp_path, before="import late; late.LATER")
    (tmp_path / "late.py").write_text("LATER = 1\n")
    train(tmp_path / "runs", **values)
    train(tmp_path / "runs", **values)
    (tmp_path / "late.py").write_text("LATER = 20\n")
    with pytest.raises(InputError, match="another text of late"):
        train(tmp_path / "runs", **values)


def test_a_new_seed_is_held_against_the_runs_of_its_own_k(tmp_path, monkeypatch):
    values = written(tmp_path, mine="float(os.getenv(f'K{K}', 1))", factor="self.mine")
    train(tmp_path / "runs", **values | {"moduli": [7, 11]})
    monkeypatch.setenv("K7", "2")
    with pytest.raises(InputError, match="now starts differently"):
        train(tmp_path / "runs", **values, seeds=2)


def test_a_generator_without_a_seed_is_refused(tmp_path):
    values = written(tmp_path, "np.random.default_rng().random()", factor="self.mine")
    with pytest.raises(InputError, match="starts differently each time"):
        train(tmp_path / "runs", **values)


SUBCLASS = """class Wide(Net):
    def __init__(self, K, **options):
        options.setdefault("width", 64)
        super().__init__(K, **options)
"""
WIDTH = """    def __init__(self, K, width=16, clip=0.1, file="none"):
        super().__init__(K)
        self.mine = width
    def measures(self): return {"true_width": self.mine}
"""


def test_an_argument_reaches_a_class_that_changes_its_parents_default(tmp_path):
    values = with_more(tmp_path, methods=WIDTH + SUBCLASS)
    values["network"] = f"{tmp_path}/net.py:Wide"
    swept = train(tmp_path / "swept", **values, arguments={"width": [16, 32]})
    assert [run.last["true_width"] for run in swept] == [16, 32]
    (usual,) = train(tmp_path / "usual", **values)
    assert "width" not in usual.settings.named


@pytest.mark.parametrize(
    ("given", "message"),
    [({"clip": None}, r"write \[None\]"), ({"file": "/home/me/x"}, "from this folder")],
)
def test_an_ambiguous_or_private_argument_is_refused(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "runs", **with_more(tmp_path, methods=WIDTH), arguments=given)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("def optimiser(self): pass", "Name it optimizer"),
        ("embedding = property(lambda self: 2 * self.classifier.weight)", "computed"),
    ],
)
def test_an_optimiser_or_a_rate_that_would_be_ignored_is_refused(
    method, message, tmp_path
):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "runs", **standalone(tmp_path, method))


def test_another_class_of_the_same_name_is_not_stored(tmp_path):
    values = written(tmp_path)
    (tmp_path / "helper.py").write_text("class Config:\n class Net: key = 'SECRET'")
    (run,) = train(tmp_path / "runs", **values)
    assert b"class Net(Bilinear)" in run.read("source.txt")
    assert b"SECRET" not in run.read("source.txt")


def test_a_measures_backward_pass_does_not_add_to_the_last_steps(tmp_path):
    method = """    def measures(self, train):
        W = self.left.weight
        left_over = 0 if W.grad is None else W.grad.norm()
        self.loss(*train).backward()
        by_backward = W.grad.norm()
        (true,) = torch.autograd.grad(self.loss(*train), W)
        return {"left_over": left_over, "found": by_backward, "true": true.norm()}
"""
    (run,) = train(tmp_path / "runs", **with_more(tmp_path, methods=method))
    assert run.curves["found"] == pytest.approx(run.curves["true"])
    assert run.last["left_over"] > 0
    assert run.file("state.safetensors")
