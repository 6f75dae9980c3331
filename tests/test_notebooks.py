"""The notebooks under papermill, and the book's build when something goes wrong."""

import json
import os
import shutil
import signal
import subprocess
import sys

import nbformat
import pytest

from bnclib import InputError, parameters
from bnclib.book import build
from bnclib.chapters import show
from bnclib.chapters.chapter import Chapter
from bnclib.cli import main
from bnclib.figures import style
from tests.helpers import BNC, ROOT, contents, copy_runs, edit_record, wait_for

NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))


def papermill(name, folder, **values):
    command = [sys.executable, "-m", "papermill", ROOT / f"notebooks/{name}.ipynb", "out.ipynb", "--log-output"]
    command += ["--no-progress-bar", "-f", ROOT / f"parameters/{name}.yaml"]
    command += [word for key, value in values.items() for word in ("-p", key, value)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_has_no_outputs_and_its_defaults_are_its_parameter_file(name):
    cells = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    (source,) = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    namespace, keys = {"In": [source]}, parameters.keys_of(name)
    exec(source, namespace)
    in_file = {"device": "auto"} | parameters.read(ROOT / f"parameters/{name}.yaml", keys)
    defaults = {"device": "auto"} | Chapter(name, namespace).values
    assert {key: value for key, value in defaults.items() if key not in ("train", "output")} == in_file


def test_training_under_papermill_with_typed_values_and_few_log_lines(tmp_path):
    typed = {"seeds": "[1]", "architectures": " MLP ", "moduli": "7", "lambdas": "0.5,3", "lr": "1e-3"}
    small = {"embedding_dim": "8", "hidden_dim": "8", "epochs": "20", "dense_epochs": "1e4", "formal": "false"}
    done = papermill("fig_s1", tmp_path, data="mes données", train="true", **typed, **small)
    assert done.returncode == 0, done.stderr
    assert 0 < done.stderr.count("runs finished") < 40
    status = json.loads((tmp_path / "figures/plot_status.json").read_text())["fig_s1"]
    assert (status["status"], status["runs"], status["kinds"]) == ("complete", 2, ["exploratory"])


def test_a_misspelt_parameter_stops_the_notebook_with_our_message_last(tmp_path):
    done = papermill("fig1", tmp_path, epcohs="5")
    assert done.returncode != 0 and done.stderr.strip().endswith('unknown key "epcohs". Did you mean "epochs"?')
    assert not (tmp_path / "figures").exists()


def test_train_needs_its_own_folder_and_a_mended_cell_is_believed():
    with pytest.raises(InputError, match='"train" needs "data"'):
        Chapter("fig1", {"train": "true"})
    history = ["# Parameters: x\nepcohs = 5", "# Parameters: x\nseeds = 3"]
    assert Chapter("fig1", {"In": history, "epcohs": 5, "seeds": 3}).values == {"seeds": [3]}


def test_parameters_choose_among_the_stored_runs():
    def seeds(**values):
        return [run.settings.seed for run in Chapter("fig1", {"protocol": "fig1", **values}).runs("fig1")]

    assert (len(seeds(seeds=[1, 111])), seeds(seeds=[2, 3]), seeds(formal=False, epochs=5)) == (11, [2, 3], [])


def test_users_text_is_escaped_in_notes_and_tables(monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda bundle, raw: shown.append(bundle["text/html"]))
    show.note("Missing", ["<script>$x$"], "bnc <script>")
    show.table([{"<script>": "<script>$x$"}], folded="<script>")
    assert all("<script>" not in page and "&lt;script&gt;$x$" in page and "mathjax_ignore" in page for page in shown)


@pytest.mark.parametrize("state", ["failed", "complete"])
def test_chapters_survive_one_seed_or_failed_runs_and_conclude_nothing(state, tmp_path, monkeypatch):
    wanted = ("*/mlp/K97/seed_1", "variations/*/*/*/K4[78]/seed_1")
    paths = [
        path.relative_to(ROOT / "paper_data") for pattern in wanted for path in (ROOT / "paper_data").glob(pattern)
    ]
    root = copy_runs(tmp_path / "runs", *paths)
    for record in root.rglob("run.json") if state == "failed" else ():
        edit_record(record.parent, state="failed", reason="the loss became NaN")
    shown = []
    monkeypatch.setattr(show, "display", lambda bundle, **_: shown.append(bundle.get("text/markdown", "")))
    monkeypatch.setattr(style, "render", lambda figure, kind="png": b"")
    for name in sorted(set(NOTEBOOKS) - {*build.READS_NO_RUNS, "simplex_or_ring", "fig_s4"}):
        namespace = {}
        for cell in nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells:
            exec(cell.source if cell.cell_type == "code" else "", namespace)
            namespace |= {"data": root, "output": tmp_path}
    text = " ".join(shown)
    assert "too few" in text and " nan" not in text
    assert not [
        words for words in ("**supported", "**holds", "not hold**", "it is the task", "to the power") if words in text
    ]


def project_with(folder, code):
    """A source folder whose first notebook runs this code, and a last good site."""
    (folder / "notebooks").mkdir()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, folder / "notebooks/fig1.ipynb")
    (folder / "site").mkdir()
    for name in (build.MARK, "index.html"):
        (folder / "site" / name).write_text("the last good site")
    data = copy_runs(folder / "runs", "fig1/mlp/K97/seed_2")
    return ["book", "--source", str(folder), "--data", str(data), "--output", str(folder / "site")]


def test_a_failing_notebook_fails_the_build_and_the_last_site_stays(tmp_path, capsys):
    command, before = project_with(tmp_path, "1 / 0"), contents(tmp_path / "site")
    assert main(command) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err and contents(tmp_path / "site") == before


def test_an_interrupted_build_fails_and_the_last_site_stays(tmp_path):
    command = project_with(tmp_path, f"import time\nopen({str(tmp_path / 'began')!r}, 'w').close()\ntime.sleep(600)")
    before = contents(tmp_path / "site")
    process = subprocess.Popen([*BNC, *command], stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for((tmp_path / "began").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert contents(tmp_path / "site") == before


def test_neither_book_nor_init_replaces_a_users_files(tmp_path):
    (tmp_path / "parameters").mkdir()
    (tmp_path / "parameters/fig1.yaml").write_text("mine")
    assert main(["book", "--output", str(tmp_path)]) == 2
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "parameters/fig1.yaml").read_text() == "mine"
    assert sorted(path.stem for path in tmp_path.glob("notebooks/*")) == NOTEBOOKS
    shutil.rmtree(tmp_path / "notebooks")
    assert main(["book", "--source", str(tmp_path), "--output", str(tmp_path / "site")]) == 2
