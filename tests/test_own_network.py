"""A user's own class, from the contract to the verdicts."""

import hashlib
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell

import bnclib
from bnclib import InputError, metrics
from bnclib.experiments import parameters
from bnclib.networks import source
from bnclib.networks.fingerprint import Fingerprint
from bnclib.training.jobs.plan import plan
from bnclib.training.request import requested, runs_of
from tests import ideas
from tests.helpers import DEVICES, bnc, cli, contents, train

FILE = Path(ideas.__file__)
SMALL = {"protocol": "fig2", "architectures": None, "moduli": 11}


def own(root, name, file=FILE, **values):
    return train(root, **SMALL | {"network": f"{file}:{name}"} | values)


def extended(folder, body):
    """A file with the class Idea, which is Bilinear with this body."""
    path = folder / "idea.py"
    path.write_text(f"{FILE.read_text()}\n\nclass Idea(Bilinear):\n    {body}\n")
    return path


@pytest.fixture
def notebook(tmp_path):
    """Runs a cell, and returns the notebook's names."""
    shell = InteractiveShell(ipython_dir=str(tmp_path / "ipython"))

    def run(cell):
        shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns

    yield run
    shell.restore_sys_module_state()


@pytest.mark.parametrize("name", ["Restless", "SecondOrder"])
def test_it_trains_as_a_plain_loop_does(name, tmp_path):
    (run,) = own(tmp_path, name, seeds=3, protocol="alignment")
    (pairs, labels), (test_pairs, test_labels) = run.split()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(3)
    network = getattr(ideas, name)(11)
    optimizer = network.optimizer()

    def closure():
        optimizer.zero_grad()
        loss = getattr(
            network,
            "loss",
            lambda *_: torch.nn.functional.cross_entropy(network(pairs), labels),
        )
        (value := loss(pairs, labels)).backward()
        return value

    for _ in range(10):
        optimizer.step(closure)
    loaded = run.network(f"{FILE}:{name}")
    torch.testing.assert_close(
        loaded.state_dict(), network.state_dict(), rtol=0, atol=0
    )
    with torch.no_grad():
        logits, W = network.eval()(test_pairs), network.classifier.weight
        grid = torch.cat([pairs, test_pairs])
        means = torch.stack(
            [
                network.features(grid[grid.sum(dim=1) % 11 == k]).mean(dim=0)
                for k in range(11)
            ]
        )
    expected = {
        "test_loss": torch.nn.functional.cross_entropy(logits, test_labels).item(),
        "test_accuracy": (logits.argmax(dim=1) == test_labels).double().mean().item(),
        "classifier_participation_rank": metrics.participation_rank(W),
        "embedding_best_cyclic_score": metrics.best_cyclic_score(
            network.embedding.weight
        ),
        "centered_feature_classifier_alignment": metrics.feature_alignment(means, W),
    }
    assert {key: run.last[key] for key in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("protocol", "task"), [("fig2", "addition"), ("alignment", "multiplication")]
)
def test_a_copy_of_our_mlp_gives_our_mlps_records(protocol, task, tmp_path):
    ours, theirs = own(
        tmp_path,
        "Copy",
        protocol=protocol,
        task=task,
        architectures="mlp",
        embedding_dim=8,
        hidden_dim=16,
    )
    assert (ours.settings.architecture, theirs.settings.architecture) == ("mlp", "Copy")
    assert list(theirs.curves) == list(ours.curves)
    assert list(theirs.final) == list(ours.final)
    for name in ours.curves:
        np.testing.assert_allclose(
            theirs.curves[name], ours.curves[name], rtol=1e-3, atol=2e-4, err_msg=name
        )
    assert theirs.final["nc3"] == pytest.approx(ours.final["nc3"], rel=1e-3)


SCHEDULED = """def loss(s, p, y): s.schedule.step(); return s(p).square().mean()
    def optimizer(self):
        sgd = torch.optim.SGD(self.parameters())
        self.schedule = torch.optim.lr_scheduler.StepLR(sgd, 1000)
        return self.schedule.optimizer"""


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    "body",
    [
        "def loss(s, p, y): vars(s).setdefault('l', []).append(1); "
        "return (s(p) - len(s.l)).square().mean()",
        "n = 0\n    def loss(self, p, y): self.n += 1; "
        "return (self(p) - int(self.n > 1000)).square().mean()",
        SCHEDULED,
    ],
)
def test_state_that_no_checkpoint_holds_is_pointed_out(body, tmp_path, capsys):
    own(tmp_path, "Idea", extended(tmp_path, body))
    assert "will train from the start" in capsys.readouterr().err


def test_a_lazy_layer_trains(tmp_path):
    file = extended(
        tmp_path,
        "def __init__(self, K): super().__init__(K); "
        "self.classifier = nn.LazyLinear(K)",
    )
    (run,) = own(tmp_path, "Idea", file)
    assert (
        run.curves["classifier_top2_variance"][0]
        != run.last["classifier_top2_variance"]
    )
    assert run.network(f"{file}:Idea").classifier.weight.shape == (11, 12)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("features = None", r"it lacks features\(pairs\)\."),
        (
            "def __init__(self, K): nn.Module.__init__(self)",
            "it lacks embedding, classifier",
        ),
        ("def __init__(self, K, width): pass", r"made as Idea\(K\)"),
        (
            "def forward(self, p): return super().forward(p).T",
            r"forward\(pairs\) is 11 × 84, and must be 84 × 11",
        ),
        (
            "def forward(self, p): return super().forward(p), 0",
            r"forward\(pairs\) is a tuple",
        ),
        ("def forward(self, p): return super().forward(p).detach()", "has no gradient"),
        (
            "def features(self, p): return self.embedding(p)",
            r"features\(pairs\) is 84 × 2 × 8",
        ),
        (
            "def __init__(s, K): super().__init__(K); "
            "s.embedding = nn.Embedding(K + 1, 8)",
            "embedding is 12 × 8",
        ),
        (
            "def loss(self, p, y): return self(p).sum(dim=1)",
            r"loss\(pairs, labels\) is 84, and must be",
        ),
        ("loss = nn.CrossEntropyLoss()", "loss must be a method"),
        (
            "def optimizer(self): pass",
            "must return a torch.optim.Optimizer, or a list .* not None",
        ),
        (
            "def optimizer(s): return "
            "torch.optim.SGD([{'params': s.parameters(), 'name': range(2)}], 1)",
            "only tensors and plain",
        ),
        (
            "def features(self, p): return self.lfet(p)",
            r"(?s)AttributeError.*idea.py, line \d+, in features: .*lfet",
        ),
        (
            "def features(self p): pass",
            r"(?s)SyntaxError.*idea.py, line \d+: def features\(self p\)",
        ),
        ("import sys; sys.exit(3)", r"(?s)SystemExit.*idea.py, line \d+, in Idea"),
        ("pass\nclass Idea: pass", "a subclass of torch.nn.Module"),
        ("pass\nIdeas = Idea; del Idea", 'no class "Idea". Did you mean "Ideas"'),
    ],
)
def test_a_broken_class_is_refused_before_any_work(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        bnclib.train(
            "fig2",
            tmp_path / "runs",
            network=f"{extended(tmp_path, body)}:Idea",
            moduli=11,
        )
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": "Bilinear"}, "must be FILE.py:Class"),
        ({"network": ideas.Bilinear(5)}, "the class itself"),
        ({"network": "absent.py:Net"}, "no such file"),
        ({"protocol": "fig_s2"}, 'takes no "network"'),
        ({"plant": "ring"}, 'do not go with "network"'),
    ],
)
def test_parameters_that_cannot_be_met_are_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        bnclib.train("fig2", tmp_path, **{"network": f"{FILE}:Bilinear"} | changes)


def test_which_runs_are_asked_for(tmp_path, capsys):
    shutil.copy(FILE, tmp_path / "my, ideas.py")
    (tmp_path / "study.yaml").write_text(
        "protocol: fig1\narchitectures: mlp\nnetwork: my, ideas.py:Bilinear\nseeds: 1"
    )

    def asked(*changes):
        grid, _ = requested(tmp_path / "study.yaml", parameters.assignments(changes))
        return [(run.architecture, run.formal, run.lr) for run in grid.values()]

    assert asked() == [("mlp", True, 1e-3), ("Bilinear", False, 1e-3)]
    assert asked("architectures=mlp") == [("mlp", True, 1e-3)]
    both = asked(f"network=[{FILE}:Bilinear, {FILE}:Restless]", "lr=1,2")
    assert both == [
        ("Bilinear", False, 1),
        ("Bilinear", False, 2),
        ("Restless", False, 1e-3),
    ]
    assert (
        "Restless decides these for itself, so it ignores: lr."
        in capsys.readouterr().err
    )


def test_a_loss_that_is_not_finite_fails_its_run(tmp_path):
    body = "def optimizer(self): return torch.optim.SGD(self.parameters(), lr=1e9)"
    (run,) = own(tmp_path, "Idea", extended(tmp_path, body))
    assert run.state == "failed"
    assert 1 < run.record["epoch"] < 10
    assert bnclib.load_runs(tmp_path).summary["failed"].all()


@pytest.mark.parametrize("edited", ["idea.py", "sizes.py", "parts/scale.py"])
def test_edited_source_starts_anew_and_is_never_averaged(edited, tmp_path, capsys):
    file = extended(tmp_path, "from sizes import N\n    from parts import scale")
    (tmp_path / "parts").mkdir()
    for name in ("sizes.py", "parts/scale.py"):
        (tmp_path / name).write_text("N = 1\n")
    (old,) = own(tmp_path / "runs", "Idea", file)
    before = contents(old.folder)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert own(tmp_path / "runs", "Idea", file)[0].folder == old.folder
    with (tmp_path / edited).open("a") as text:
        text.write("N = 22\n")
    own(tmp_path / "runs", "Idea", file, seeds=[1, 2])
    assert contents(old.folder) == before
    assert "source has changed" in capsys.readouterr().err
    runs = bnclib.load_runs(tmp_path / "runs")
    assert sorted(map(len, runs.by("architecture").values())) == [1, 2]
    assert len(bnclib.compare("test_loss", runs).axes[0].lines) == 2
    assert sorted(
        cell["n"] for cell in bnclib.evidence.audit(runs)["exploratory"][0]["cells"]
    ) == [1, 2]
    with pytest.warns(UserWarning, match="not the source that this run trained"):
        old.network(f"{file}:Idea")


def test_edited_source_is_kept_apart_in_a_part_of_a_runs_folder_too(tmp_path):
    for seed in (1, 2):
        own(tmp_path / "runs", "Idea", extended(tmp_path, f"n = {seed}"), seeds=seed)
    assert (
        cli(
            f"aggregate --figure fig2 --data {tmp_path}/runs/fig2 "
            f"--output {tmp_path}/a.csv"
        )
        == 0
    )
    table = pd.read_csv(tmp_path / "a.csv")
    assert table["variant"].nunique() == 2
    assert set(table["seeds"]) == {1}


def test_the_hash_covers_a_module_of_the_users_in_another_folder(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    file = extended(tmp_path, "def gain(self): return GAIN\nfrom afar import GAIN")
    hashes = []
    for gain in (1, 22, 1):
        (tmp_path / "elsewhere/afar.py").write_text(f"GAIN = {gain}\n")
        hashes += [
            source.find(f"{file}:Idea").sha256
            for _ in ("imported now", "imported already")
        ]
        __import__("afar")  # as in a notebook that has used it
        del sys.modules["afar"]
    assert [hashes.index(each) for each in hashes] == [0, 0, 2, 2, 0, 0]


def test_a_class_may_have_the_name_of_one_of_ours(tmp_path, capsys):
    own(tmp_path, "MLP", extended(tmp_path, "pass\nclass MLP(Idea): pass"))
    assert (
        cli(
            f"plot --column test_loss --data {tmp_path} "
            f"--where architecture=MLP --output {tmp_path}/x"
        )
        == 0
    )
    assert "1 seed" in capsys.readouterr().out


def test_an_imported_class_is_its_file_until_it_is_changed(tmp_path, monkeypatch):
    file = extended(tmp_path, "scale = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "idea", __import__("idea"))
    kind = sys.modules["idea"].Idea
    assert source.find(kind).sha256 == hashlib.sha256(file.read_bytes()).hexdigest()
    kind.scale = 2
    assert source.find(kind).sha256 != source.find(f"{file}:Idea").sha256


def test_a_stored_run_needs_its_class(tmp_path):
    (run,) = own(tmp_path, "Bilinear")
    with pytest.raises(InputError, match=r"network\(Bilinear\)"):
        run.network()
    with pytest.raises(InputError, match="to take the weights"):
        run.network(ideas.Restless)


CELL = """
import functools, torch
from tests.ideas import Bilinear
WIDTHS, NAMES, SHIFT = [3], {"b", "a"}, torch.ones(12)
@functools.cache
def factor(): return 2
def make(power):
    class Net(Bilinear):
        gain = 1
        @staticmethod
        def offset(by=4): return by
        @torch.no_grad()
        def constant(self): return 5
        def features(self, pairs):
            scale = sum(WIDTHS) * factor() * len(NAMES) * self.gain
            scale *= self.offset() * self.constant()
            return super().features(pairs) ** power / scale + SHIFT
    return Net
Net = make(1)
"""


def test_a_cells_hash_follows_all_that_its_class_reads(notebook):
    def hashed(cell):
        return source.find(notebook(cell)["Net"]).sha256

    assert hashed(CELL) == hashed(f"# a comment\n\nunrelated = 1{CELL}")
    edits = ["[3]", "ones(12)", "return 2", "gain = 1", "by=4", "return 5", "make(1)"]
    edited = [
        CELL.replace(old, "".join("7" if c.isdigit() else c for c in old))
        for old in edits
    ]
    edited += [CELL.replace("+ SHIFT", "- SHIFT"), CELL.replace('"b"', '"c"')]
    assert len({hashed(cell) for cell in [CELL, *edited]}) == len(edited) + 1


def test_a_class_from_exec_is_hashed_by_its_code():
    spaces = {}, {}
    for space, cell in zip(
        spaces, (CELL, CELL.replace("gain = 1", "gain = 2")), strict=True
    ):
        exec(cell, space)
    assert len({Fingerprint(space["Net"]).sha256 for space in spaces}) == 2


def test_a_cells_class_trains_in_workers_and_is_found_again_by_a_new_kernel(
    notebook, tmp_path
):
    kind = notebook(CELL)["Net"]
    runs = bnclib.train(
        "fig2",
        tmp_path / "runs",
        network=kind,
        moduli=11,
        seeds=[1, 2],
        epochs=5,
        jobs=2,
    )
    (pairs, labels), _ = runs[1].split()
    loss = torch.nn.functional.cross_entropy(runs[1].network(kind)(pairs), labels)
    assert runs[1].last["train_loss"] == pytest.approx(loss.item(), rel=1e-5)
    script = f"{CELL}\nfrom bnclib.networks.source import find\nprint(find(Net).sha256)"
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        cwd=FILE.parent.parent,
    )
    assert done.stdout.strip() == runs[0].settings.source_sha256


def test_an_error_in_a_cell_shows_its_line(notebook, tmp_path):
    kind = notebook(CELL.replace("ones(12)", "ones(13)"))["Net"]
    with pytest.raises(
        InputError, match=r"a cell, line 16, in features: return super\(\)"
    ):
        plan(runs_of(parameters.check(SMALL | {"network": kind})), tmp_path)


def test_a_worker_passes_on_what_the_network_prints_and_its_faulty_line(tmp_path):
    body = "def loss(self, p, y):\n        self.n = getattr(self, 'n', 0) + 1\n"
    body += "        print(self.n)\n"
    extended(tmp_path, f"{body}        return self(p).mean() * (1 / (9 - self.n) > 0)")
    done = bnc(
        "train --config fig1 --set network=idea.py:Idea moduli=5 seeds=1", cwd=tmp_path
    )
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert "\n8\n" in done.stderr
    assert "Idea failed in a step: ZeroDivisionError" in done.stderr
    assert "in loss: return self(p)" in done.stderr


def test_a_dry_run_writes_nothing(tmp_path, capsys):
    changes = [f"network={FILE}:Restless", "moduli=11", "seeds=1,2"]
    assert (
        cli(
            "train --config fig2 --output",
            tmp_path / "runs",
            "--dry-run",
            "--set",
            *changes,
        )
        == 0
    )
    assert "2 run(s) to train: about" in capsys.readouterr().out
    assert not (tmp_path / "runs").exists()


def test_reading_runs_imports_nothing_that_they_name(tmp_path):
    file = extended(tmp_path, "pass")
    (run,) = own(tmp_path / "runs", "Idea", file)
    assert str(tmp_path) not in json.dumps(run.record)
    assert "idea.py" not in json.dumps(run.record)
    for name in ("idea.py", "Idea.py"):
        (tmp_path / name).write_text("raise SystemExit('imported')")
    commands = [
        "validate --data runs",
        "status --data runs",
        "audit --data runs",
        "import runs --into merged",
    ]
    commands += [
        "plot --column test_loss --data merged",
        "aggregate --figure fig2 --data runs --output a.csv",
    ]
    script = "import sys\nfrom bnclib.commands.main import main\n"
    script += f"for c in {commands}: assert main(c.split()) == 0, c\n"
    script += "assert 'torch' not in sys.modules"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["Restless", "SecondOrder"])
def test_it_resumes_exactly(name, device, tmp_path):
    values = {"device": device, "protocol": "alignment"}
    (straight,) = own(tmp_path / "straight", name, **values)
    for _ in range(5):
        (run,) = own(tmp_path, name, **values, stop_after=2)
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(99)
    assert run.record["resumed"] == [2, 4, 6, 8]
    assert run.record["files"] == straight.record["files"]
