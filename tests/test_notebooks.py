"""A notebook's parameters, and what `Chapter` does with them."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import loky
import nbformat
import pandas as pd
import pytest
import torch
from matplotlib import rc_context

from bnclib import BncError, InputError
from bnclib.commands.main import main
from bnclib.experiments import parameters
from bnclib.notebook import Chapter, import_beside, reruns, show, table
from tests.helpers import ROOT, cli, copy_runs, train
from tests.pages import code, execute, write_notebook

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
START = "from bnclib.notebook import Chapter\nchapter = Chapter('mine', globals()%s)"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    with rc_context():
        yield tmp_path


def mine(*sources, below="", settings=True, **injected):
    """Runs a notebook whose first source is its parameters cell."""
    first, *others = sources
    start = START % ("" if settings else ", settings=False")
    cells = [code(first, "parameters"), *map(code, [*others, start, below])]
    path = Path("notebooks/mine.ipynb")
    write_notebook(path, *cells)
    return execute(path, **injected)[0]


def papermill(name, **values):
    command = [sys.executable, "-m", "papermill", ROOT / f"notebooks/{name}.ipynb"]
    command += ["out.ipynb", "--log-output", "--no-progress-bar"]
    command += ["-f", ROOT / f"parameters/{name}.yaml"]
    command += [word for key, value in values.items() for word in ("-p", key, value)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_a_parameter_file_no_outputs_and_links_that_open(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)
    assert (ROOT / f"parameters/{path.stem}.yaml").exists()
    for target in re.findall(r"\]\(([\w./]+\.(?:md|ipynb))", path.read_text("utf-8")):
        assert (path.parent / target).exists(), target


def test_training_under_papermill_with_typed_values_and_few_log_lines(project):
    typed = {"seeds": "[1]", "architectures": " MLP ", "lambdas": "0.5,3", "lr": "1e-3"}
    typed |= {"moduli": "7", "embedding_dim": "8", "hidden_dim": "8", "epochs": "20"}
    typed |= {"dense_epochs": "2e1", "formal": "false", "train": "true"}
    done = papermill("fig_s1", data="mes données", **typed)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("runs finished") < 40
    status = json.loads((project / "figures/plot_status.json").read_text())["fig_s1"]
    assert (status["status"], status["runs"]) == ("complete", 2)
    assert status["kinds"] == ["exploratory"]


def test_a_misspelt_parameter_stops_papermill_with_our_message_last(project):
    done = papermill("fig1", epcohs="5")
    assert done.returncode != 0
    assert not (project / "figures").exists()
    assert done.stderr.strip().endswith('unknown key "epcohs". Did you mean "epochs"?')


def test_under_papermill_a_copy_has_its_own_parameters_and_files(project):
    draws = "chapter.download('t', pandas.DataFrame({'on': [on]}), 'T')"
    start = f"import pandas\n{START % ''}".replace("mine", "fig2")
    cells = code("on = True", "parameters"), code(start), code(draws)
    write_notebook(project / "notebooks/copy.ipynb", *cells)
    command = [sys.executable, "-m", "papermill", "notebooks/copy.ipynb", "out.ipynb"]
    command += ["-k", "python3", "-l", "python"]
    subprocess.run([*command, "-p", "on", "false"], capture_output=True, check=True)
    assert (project / "figures/copy/t.csv").read_text() == "on\nFalse\n"
    command += ["--cwd", "notebooks", "-p", "model", "lstm"]
    done = subprocess.run(command, capture_output=True)
    assert b'unknown key "model"' in done.stderr


def test_a_parameter_counts_in_whichever_cell_it_is_set():
    first = "protocol = 'fig2'\narchitectures = None\nmoduli = [97]\nseeds = [1, 2]"
    runs = mine(first, "architectures = ['lstm']", "del moduli\nmoduli = 70 + 9")
    chosen = runs["chapter"].runs().summary[["protocol", "architecture", "K", "seed"]]
    assert chosen.values.tolist() == [["fig2", "lstm", 79, 1], ["fig2", "lstm", 79, 2]]


@pytest.mark.parametrize(
    ("slip", "meant"),
    [("modulus", "moduli"), ("K", "moduli"), ("seed", "seeds"), ("widht", "width")],
)
def test_a_slip_is_refused_and_in_jupyterlab_hinted(slip, meant, monkeypatch, capsys):
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        mine("width = 1", f"{slip} = 79")
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        mine("width = 1", **{slip: 79})
    monkeypatch.chdir("notebooks")
    monkeypatch.setenv("JPY_SESSION_NAME", "notebooks/mine.ipynb")
    Chapter("mine", {slip: 79})
    assert f'Did you mean "{meant}"' in capsys.readouterr().err


def test_a_notebooks_own_parameters_take_their_defaults_types(capsys):
    defaults = "epoch = 1\nrates = [1]\nmore = [1]\non = True\nword = 'a'\nids = ['1']"
    typed = {"epoch": "1e-3", "rates": "0.1,2", "more": 3, "on": "false", "word": "07"}
    found = mine(defaults, below="epoch", **typed)
    meant = {"epoch": 0.001, "rates": [0.1, 2], "more": [3], "on": False, "word": "07"}
    meant["ids"] = ["1"]
    assert found["chapter"].values == meant == {key: found[key] for key in meant}
    assert capsys.readouterr().err == ""


def test_a_setting_that_a_notebook_cannot_use_is_refused():
    with pytest.raises(InputError, match='no use for "epochs"'):
        mine("size = 1", settings=False, epochs=5)
    with pytest.raises(InputError, match='"train" needs "data"'):
        mine("train = 'true'")
    with pytest.raises(InputError, match='"lr" needs a "protocol"'):
        mine("lr = 0.1", below="chapter.runs()")


def test_what_a_later_cell_left_behind_is_no_parameter():
    namespace = mine("seeds = [1]", below="for rank in (2, 3):\n    task = rank")
    namespace["epochs"] = 5  # from a cell that is not saved yet
    assert Chapter("mine", namespace).values == {"seeds": [1], "epochs": 5}


def test_parameters_choose_among_the_stored_runs():
    def seeds(**values):
        runs = Chapter("fig1", {"protocol": "fig1", **values}).runs("fig1")
        return [run.settings.seed for run in runs]

    assert len(seeds()) == len(list(ROOT.glob("paper_data/fig1/*/*/seed_*")))
    assert seeds(seeds=[1, 111]) == [1, 111]
    assert seeds(formal=False, epochs=5) == []


def test_a_studys_own_settings_win_and_are_in_its_command(monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda data: shown.append(str(data)))
    chapter = Chapter("mine", {"seeds": [11], "lr": 0.123})
    runs = chapter.study("nuclear_17", seeds=[12], lr=None)
    assert {run.settings.seed for run in runs} == {12}
    chapter.rerun("nuclear_17")
    assert "nuclear_17 --set 'seeds=[12]'\\n" in shown[-1]


def shipped(path):
    """The variables that the book's build gives one of our notebooks."""
    namespace = {}
    for cell in nbformat.read(path, 4).cells:
        if "parameters" in cell.metadata.get("tags", []):
            exec(cell.source, namespace)
    file = ROOT / f"parameters/{path.stem}.yaml"
    return namespace | parameters.read(file, may_be_empty=True)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_false_finding_fails_each_of_our_chapters(path):
    """If this fails, bring the notebook's line in book/choices.yaml up to date."""
    chapter = Chapter(path.stem, shipped(path))
    assert chapter.holds(1 < 2) is True
    with pytest.raises(BncError, match="not true of the book's own runs"):
        chapter.holds(2 < 1)


def test_on_any_other_runs_or_in_a_copy_it_is_only_left_out(project, monkeypatch):
    ours = shipped(ROOT / "notebooks/fig2.ipynb")
    runs = copy_runs(project / "runs", "fig2/mlp/K97/seed_4")
    for change in ({"seeds": [1]}, {"seeds": None}, {"moduli": 79}, {"data": runs}):
        assert Chapter("fig2", ours | change).holds(False) is False
    assert Chapter("mine", dict(ours)).holds(False) is False
    monkeypatch.setenv("JPY_SESSION_NAME", "fig2-Copy1.ipynb")
    assert Chapter("fig2", dict(ours)).holds(False) is False


def test_in_a_clone_neither_a_new_notebook_nor_a_new_default_fails(
    project, monkeypatch
):
    monkeypatch.setattr(reruns, "PROJECT", project)
    assert mine("seeds = None")["chapter"].holds(False) is False
    edited = shipped(ROOT / "notebooks/fig2.ipynb") | {"seeds": [1]}
    cell = code("protocol = 'fig2'\nformal = True\nseeds = [1]", "parameters")
    write_notebook(project / "notebooks/fig2.ipynb", cell)
    assert Chapter("fig2", edited).holds(False) is False


def test_a_copy_in_jupyterlab_keeps_its_own_downloads(project, monkeypatch):
    monkeypatch.setattr(show, "display", lambda *_, **__: None)
    for name in ("fig2", "fig2-Copy1"):
        monkeypatch.setenv("JPY_SESSION_NAME", f"notebooks/{name}.ipynb")
        Chapter("fig2", {}).download("t", pd.DataFrame({"by": [name]}), "T")
    assert (project / "figures/t.csv").read_text() == "by\nfig2\n"
    assert (project / "figures/fig2-Copy1/t.csv").read_text() == "by\nfig2-Copy1\n"
    write_notebook(project / "driver.ipynb", code("!papermill fig2.ipynb out.ipynb"))
    monkeypatch.setenv("JPY_SESSION_NAME", "driver.ipynb")
    assert Chapter("fig2", {}).output == Path("figures")


@pytest.mark.parametrize("folder", [".", "notebooks"])
def test_a_module_is_the_projects_own_or_else_bundled(folder, project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (project / "notebooks/readout.py").write_text("import spectra as neighbour")
    monkeypatch.chdir(folder)
    monkeypatch.delitem(sys.modules, "readout", raising=False)
    module = import_beside("readout")
    del sys.modules["readout"]
    assert module.neighbour.__file__ == str(ROOT / "notebooks/spectra.py")


WIDTHS = {"embedding_dim": 8, "hidden_dim": 8}
TINY = {"protocol": "fig1", "formal": False, "moduli": 7, "seeds": 1, "epochs": 2}
TINY |= {**WIDTHS, "data": "runs", "train": True}


def test_a_gpu_that_is_absent_is_refused_before_any_work(project, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="(?i)cuda|GPU"):
        Chapter("mine", TINY | {"device": "cuda"}).runs()
    assert not (project / "runs").exists()


def test_a_notebook_trains_on_the_gpu_that_it_names(monkeypatch, capsys):
    """Two GPUs are emulated, and a worker does on the CPU what it is asked of one."""
    gpu = SimpleNamespace(total_memory=8 * 10**9)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Emulated")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    asked, submit = [], loky.ProcessPoolExecutor.submit

    def on_the_cpu(pool, work, batch, device):
        asked.append((device, len(batch)))
        return submit(pool, work, batch, "cpu")

    monkeypatch.setattr(loky.ProcessPoolExecutor, "submit", on_the_cpu)
    with pytest.raises(InputError, match="last GPU here is cuda:1"):
        Chapter("mine", TINY | {"device": "cuda:2"})
    runs = Chapter("mine", TINY | {"device": "cuda:1", "seeds": [1, 2]}).runs()
    assert asked == [("cuda:1", 2)]  # a GPU takes both seeds in one batch
    assert [run.state for run in runs] == ["complete"] * 2
    assert "on cuda:1 (Emulated)" in capsys.readouterr().err


def test_for_more_epochs_the_message_names_the_notebooks_parameter(project):
    train(project / "runs", protocol="fig1", moduli=7, epochs=2, **WIDTHS)
    with pytest.raises(InputError, match="extend = True"):
        Chapter("mine", TINY | {"epochs": 4}).runs()
    (run,) = Chapter("mine", TINY | {"epochs": 4, "extend": True}).runs()
    assert run.last["epoch"] == 4


def test_users_text_is_escaped_in_notes_and_tables(monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda data: shown.append(data["text/html"]))
    show.note("Missing", ["<script>$x$"])
    table([{"<script>": "<script>$x$"}], folded="<script>")
    assert len(shown) == 2
    for page in shown:
        assert "<script>" not in page
        assert "&lt;script&gt;$x$" in page
        assert "mathjax_ignore" in page


def test_in_jupyterlab_the_commands_name_the_same_folder_and_the_edited_study(
    project, monkeypatch
):
    monkeypatch.chdir("notebooks")
    (stopped,) = train(project / "notebooks/trial", protocol="fig1", stop_after=4)
    settings = {
        "data": "trial",
        "formal": False,
        "moduli": 17,
        "seeds": 1,
        "epochs": 10,
    }
    _, words, _ = execute(ROOT / "notebooks/fig1.ipynb", **settings)
    assert "--output notebooks/trial" in words
    assert f"stopped at epoch {stopped.record['epoch']}" in words

    file = "parameters/variations/nuclear_17.yaml"
    (project / file).parent.mkdir(parents=True)
    edited = re.sub("seeds: .*", "seeds: [12]", (ROOT / file).read_text())
    (project / file).write_text(edited)
    runs = Chapter("rank_cost", {}).study("nuclear_17")
    assert {run.settings.seed for run in runs} == {12}


def test_bnc_plot_draws_an_edited_notebook_and_names_its_error(project, capsys):
    path = project / "notebooks/fig1.ipynb"
    notebook = nbformat.read(ROOT / "notebooks/fig1.ipynb", 4)
    command = ["plot", "--figure", "fig1", "--seeds", "1", "--source", "."]
    command += ["--output", "mine"]
    edit = "usual = draw\ndef draw(rows):\n    figure = usual(rows)\n"
    edit += "    figure.axes[0].%s('my own axis')\n    return figure"
    write_notebook(path, *notebook.cells, code(edit % "set_xlabel", "export"))
    assert main(command) == 0
    assert "my own axis" in (project / "mine.svg").read_text("utf-8")
    write_notebook(path, *notebook.cells, code(edit % "set_xlable", "export"))
    assert main(command) == 2
    assert re.search(r"cell \w+, line 4: AttributeError", capsys.readouterr().err)


def test_init_replaces_none_of_a_users_files(project):
    (project / "parameters").mkdir()
    (project / "parameters/fig1.yaml").write_text("mine")
    assert cli("init .") == 0
    assert (project / "parameters/fig1.yaml").read_text() == "mine"
    assert len(list(project.glob("notebooks/*.ipynb"))) == len(NOTEBOOKS)
