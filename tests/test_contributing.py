"""The changes of the contributors' page, each made to a copy of the library."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT

SMALL = "'fig1', 'runs', formal=False, moduli=11, seeds=1, epochs=30, "
SMALL += "embedding_dim=8, hidden_dim=8"


def changed(folder, heading, code):
    """What this code has `found`, with the library changed by a heading's diff."""
    shutil.copytree(ROOT / "bnclib", folder / "bnclib")
    for name in ("parameters", "paper_data"):
        (folder / name).symlink_to(ROOT / name)
    diff = re.search(
        rf"(?s)### {heading}\n.*?```diff\n(.*?)```",
        (ROOT / "book/contributing.md").read_text("utf-8"),
    )[1]
    for name, body in re.findall(r"(?ms)^--- (\S+)\n(.*?)(?=^--- |\Z)", diff):
        lines, path = body.splitlines(keepends=True), folder / name
        before, after = (
            "".join(line[1:] for line in lines if line[0] == " "),
            "".join(line[1:] for line in lines),
        )
        text = path.read_text("utf-8") if before else ""
        assert not before or text.count(before) == 1, name
        path.write_text(text.replace(before, after) if before else after, "utf-8")
    command = [
        sys.executable,
        "-c",
        f"import json, bnclib\n{code}\nprint(json.dumps(found))",
    ]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_a_network(tmp_path):
    code = f"""(run,) = bnclib.train({SMALL}, architectures='bilinear', lr=0.02)
losses = run.curves['train_loss'].tolist()
found = [run.state, run.record['step'], type(run.network()).__name__, losses]"""
    *about, (first, last) = changed(tmp_path, "A network", code)
    assert about == ["complete", "plain", "Bilinear"]
    assert last < first - 0.1


def test_a_metric(tmp_path):
    code = f"""(run,) = bnclib.train({SMALL})
W = run.network().classifier.detach()
sigma = __import__('torch').linalg.svdvals(W - W.mean(dim=0))
stored = bnclib.load_runs(protocol='fig1', seed=1).summary
expected = float(sigma.square().sum() / sigma[0] ** 2)
found = [run.last['classifier_stable_rank'], expected, len(stored)]"""
    recorded, expected, stored = changed(tmp_path, "A metric", code)
    assert recorded == pytest.approx(expected, rel=1e-5)
    assert stored == 1


def test_a_setting(tmp_path):
    code = f"""runs = bnclib.train({SMALL}, lr=0.02, logit_penalty=[0, 10], jobs=1)
sizes = [run.network()(run.split()[0][0]).square().mean().item() for run in runs]
stored = bnclib.load_runs(protocol='fig1', seed=1)
values = list(runs.summary['logit_penalty'])
found = [sizes, values, runs[1].record['step'], len(stored)]"""
    (free, penalised), values, step, stored = changed(tmp_path, "A setting", code)
    assert penalised < free / 10
    assert (values, step, stored) == ([0, 10], "plain", 1)
