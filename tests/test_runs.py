"""Validating, counting, importing and aggregating runs."""

import gzip
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from bnclib.commands.main import main
from bnclib.experiments import parameters
from bnclib.experiments.paper import book_grid
from bnclib.files import PAPER_DATA, PROJECT
from bnclib.runs import store
from bnclib.runs.folders import read_runs
from bnclib.runs.status import status
from bnclib.runs.validate import validate
from bnclib.training.request import runs_of
from tests.helpers import contents, copy_runs, edit_record, edit_table, train

RUN = "fig_s1/mlp/K97/seed_1/lambda_0.5"


def run(*arguments):
    return main(list(map(str, arguments)))


def cell(column, value, row=-1):
    def change(table):
        table[column] = table[column].astype(object)
        table.loc[table.index[row], column] = value
        return table

    return lambda folder: edit_table(folder, change)


def unhashed(change):
    def damage(folder):
        path = folder / "metrics.csv.gz"
        path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()))))

    return damage


# Edited tables get a fresh hash, so that each check has to find its own fault.
DAMAGE = {
    "missing rows": lambda folder: edit_table(folder, lambda table: table[:-3]),
    "is repeated": lambda folder: edit_table(
        folder, lambda table: pd.concat([table, table[-1:]])
    ),
    "schedule": lambda folder: edit_table(folder, lambda table: table[::-1]),
    'no column "test_loss"': lambda folder: edit_table(
        folder, lambda table: table.drop(columns="test_loss")
    ),
    '"train_loss" is empty': cell("train_loss", None),
    '"test_loss" is empty, NaN or not finite': cell("test_loss", "inf"),
    '"rx_top2_tail" is empty': cell("rx_top2_tail", "abc"),
    '"test_accuracy" is outside': cell("test_accuracy", 1.2),
    '"learning_rate" is not': cell("learning_rate", 0.5),
    '"tail_gate" is not': cell("tail_gate", 0.5),
    '"seed" is not': cell("seed", 2),
    "rank invariant": cell("classifier_numerical_rank", 3),
    "hash": unhashed(lambda content: content.replace(b"\n", b"\n\n", 1)),
    "metrics.csv: is missing": lambda folder: (folder / "metrics.csv.gz").unlink(),
    "final.json: is missing": lambda folder: (folder / "final.json.gz").unlink(),
    "run.json: is missing": lambda folder: (folder / "run.json").unlink(),
    "truncated": lambda folder: (folder / "metrics.csv.gz").write_bytes(
        (folder / "metrics.csv.gz").read_bytes()[:99]
    ),
    "weights.safetensors: its SHA-256": lambda folder: (
        folder / "weights.safetensors"
    ).write_bytes(b"other"),
    '"weight_decay" has drifted': lambda folder: edit_record(
        folder, settings={"weight_decay": 0.1}
    ),
    "belong in the folder": lambda folder: edit_record(folder, settings={"seed": 9}),
    "stale": lambda folder: edit_record(folder, metrics_version=0),
    "Upgrade bnclib": lambda folder: edit_record(folder, format_version=99),
    '"lr" cannot be': lambda folder: edit_record(
        folder, settings={"formal": False, "lr": "x"}
    ),
    '"betas" cannot be': lambda folder: edit_record(
        folder, settings={"formal": False, "betas": [0.9, None]}
    ),
    '"hidden_dim" cannot be': lambda folder: edit_record(
        folder, settings={"formal": False, "hidden_dim": -1}
    ),
    '"formal" cannot be': lambda folder: edit_record(folder, settings={"formal": "no"}),
    "not a valid run record": lambda folder: (folder / "run.json").write_text("{"),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_run_is_named_and_nothing_uses_it(fault, tmp_path, capsys):
    root = copy_runs(tmp_path / "runs", RUN, "fig1/mlp/K97/seed_2")
    assert run("validate", "--data", root) == 0
    DAMAGE[fault](root / RUN)
    assert run("validate", "--data", root) == 1
    assert any(
        fault in line and RUN in line for line in capsys.readouterr().out.splitlines()
    )
    for command in (["plot", "--figure", "all"], ["book"]):
        assert run(*command, "--data", root, "--output", tmp_path / "out") == 1
    assert run("audit", "--data", root) == 1
    assert run("import", root, "--into", tmp_path / "out") == 1
    assert not (tmp_path / "out").exists()


def test_the_bundled_runs_are_valid_whole_and_small():
    assert validate(PAPER_DATA).faults == []
    assert all(step["done"] for step in status(PAPER_DATA)["steps"].values())
    runs = read_runs(PAPER_DATA)
    assert {each.settings for each in runs} == set(book_grid())
    assert len(runs) == 798
    assert all(each.settings.formal and each.record["code"]["clean"] for each in runs)
    assert (
        sum(path.stat().st_size for path in PAPER_DATA.rglob("*") if path.is_file())
        < 60 * 10**6
    )


@pytest.mark.parametrize(
    "config",
    sorted(PROJECT.glob("parameters/variations/*.yaml")),
    ids=lambda path: path.stem,
)
def test_a_bundled_study_is_what_its_parameter_file_asks_for(config):
    root = PAPER_DATA / "variations" / config.stem
    found = {
        each.folder.relative_to(root).as_posix(): each.settings
        for each in read_runs(root)
        if each.finished
    }
    assert found == runs_of(parameters.read(config), config.parent)


def test_hashes_survive_autocrlf_and_older_records_may_lack_a_setting(tmp_path):
    (stored,) = train(tmp_path, protocol="fig1")
    del stored.record["settings"]["learning_rule"]
    store.write_record(stored.folder, stored.record)
    for name in (store.TABLE, store.FINAL, store.RECORD):
        (stored.folder / name).write_bytes(
            (stored.folder / name).read_bytes().replace(b"\n", b"\r\n")
        )
    assert validate(tmp_path).faults == []
    assert store.read_run(stored.folder).settings == stored.settings


def test_status_counts_each_state(tmp_path, capsys):
    root = copy_runs(
        tmp_path,
        *(f"fig2/rnn/K79/seed_{seed}" for seed in (1, 2, 3)),
        "fig2/mlp/K97/seed_6",
    )
    edit_record(root / "fig2/rnn/K79/seed_2", state="running")
    edit_record(root / "fig2/rnn/K79/seed_3", state="failed", reason="NaN")
    train(root, protocol="fig2")
    assert run("status", "--data", root, "--json") == 0
    counts = {
        "complete": 1,
        "running": 1,
        "failed": 1,
        "degenerate": 0,
        "further": 1,
        "exploratory": 1,
    }
    assert json.loads(capsys.readouterr().out)["figures"]["fig2"] == {
        "expected": 60,
        "missing": 57,
        **counts,
    }


def test_a_folder_without_runs_is_never_called_valid(tmp_path, capsys):
    assert run("validate", "--data", tmp_path) == 0
    assert run("validate", "--data", copy_runs(tmp_path, RUN), "--figure", "fig2") == 0
    said = capsys.readouterr().out.replace(str(tmp_path), "")
    assert said.count("holds no runs") == 2
    assert "valid" not in said.lower()
    assert run("validate", "--data", tmp_path, "--figure", "fig2", "--json") == 0
    assert json.loads(capsys.readouterr().out)["valid"] is None


@pytest.mark.parametrize("part", ["fig_s1", "fig_s1/mlp/K97", RUN])
def test_a_part_of_a_runs_folder_is_refused_and_the_whole_is_named(
    part, tmp_path, capsys
):
    root = copy_runs(tmp_path / "fig1", RUN)  # a runs folder may have a protocol's name
    assert run("validate", "--data", root) == 0
    readers = [[name, "--data"] for name in ("validate", "status", "audit")]
    writers = [["train", "--config", "smoke", "--output"], ["import", root, "--into"]]
    for command in (
        *readers,
        *writers,
        ["book", "--output", tmp_path / "site", "--data"],
    ):
        assert run(*command, root / part) == 2
        said = capsys.readouterr().err
        assert "holds no runs" in said
        assert said.endswith(f" {root}\n")


def test_hidden_folders_are_passed_over_and_linked_ones_followed(tmp_path):
    root = copy_runs(tmp_path / "runs", RUN)
    copy_runs(root / "variations/.ipynb_checkpoints", RUN)
    shutil.copytree(root / RUN, root / RUN / ".ipynb_checkpoints")
    (root / "fig1").symlink_to(
        copy_runs(tmp_path / "elsewhere", "fig1/mlp/K97/seed_2") / "fig1"
    )
    (root / "fig_s1/loop").symlink_to(root)
    report = validate(root)
    assert (len(report.runs), report.faults, status(root)["variations"]) == (2, [], {})


# Runs `bnc`, and ends it as kill -9 would, just before it puts the nth file in place.
KILLED = """
import itertools, os, sys
from bnclib.commands.main import main
move, moves = os.replace, itertools.count(1)
os.replace = lambda *a: os._exit(9) if next(moves) == int(sys.argv[1]) else move(*a)
main(sys.argv[2:])
"""


@pytest.mark.parametrize(("nth", "options"), [(1, []), (3, ["--compact"]), (5, [])])
def test_an_import_that_was_killed_is_finished_and_tidied_by_the_next(
    nth, options, tmp_path
):
    source, target = copy_runs(tmp_path / "a", RUN, f"{RUN[:-3]}0.7"), tmp_path / "b"
    (target / ".importantnotes" / "mine").mkdir(parents=True)
    killed = subprocess.run(
        [
            sys.executable,
            "-c",
            KILLED,
            str(nth),
            "import",
            source,
            "--into",
            target,
            *options,
        ]
    )
    assert killed.returncode == 9
    assert (
        run("import", source, "--into", target)
        == run("import", source, "--into", tmp_path / "c")
        == 0
    )
    assert [path.name for path in target.glob(".import*/*")] == ["mine"]
    got, wanted = (
        {p.relative_to(top): text for p, text in contents(top).items()}
        for top in (target, tmp_path / "c")
    )
    assert got == wanted
    assert len(validate(target).runs) == 2


def test_import_takes_finished_runs_once(tmp_path):
    source, target = tmp_path / "a", tmp_path / "b"
    good, failed = train(source, protocol="fig1", lr=[1e-3, 1e30])
    for _ in range(2):
        assert run("import", source, "--into", target, "--compact") == 0
    assert [each.record for each in read_runs(target)] == [good.record, failed.record]
    assert failed.state == "failed"
    assert validate(target).faults == []
    assert not list(target.rglob(store.WEIGHTS))


@pytest.mark.parametrize(
    "reason", ["modified source", "other results", 'another "formal"']
)
def test_import_refuses_and_leaves_the_folder_as_it_was(reason, tmp_path, capsys):
    source, target = (
        copy_runs(tmp_path / "a", RUN, "fig1/mlp/K97/seed_2"),
        copy_runs(tmp_path / "b", RUN),
    )
    if reason == "modified source":
        edit_record(source / "fig1/mlp/K97/seed_2", code={"clean": False})
    elif reason == "other results":
        cell("train_loss", 0.5)(source / RUN)
    else:
        edit_record(source / RUN, settings={"formal": False})
    before = contents(target)
    assert run("import", source, "--into", target) == 1
    assert reason in capsys.readouterr().err
    assert contents(target) == before


def test_aggregate_gives_means_and_sample_deviations_and_never_pools(tmp_path):
    root = copy_runs(
        tmp_path / "runs", *(f"fig2/mlp/K97/seed_{seed}" for seed in (1, 4, 5))
    )
    edit_record(root / "fig2/mlp/K97/seed_5", settings={"formal": False})
    assert (
        run(
            "aggregate",
            "--figure",
            "fig2",
            "--data",
            root,
            "--output",
            tmp_path / "t.csv",
        )
        == 0
    )
    table = pd.read_csv(tmp_path / "t.csv").query("epoch == 500").set_index("kind")
    a, b, c = (
        each.table["embedding_best_cyclic_score"][10] for each in read_runs(root)
    )
    assert table.loc["formal", ["seeds", "tuned", "n"]].tolist() == [2, 1, 2]
    means, deviations = (
        table[f"embedding_best_cyclic_score_{name}"] for name in ("mean", "std")
    )
    assert (means["formal"], means["exploratory"]) == pytest.approx(((a + b) / 2, c))
    assert deviations["formal"] == pytest.approx(abs(a - b) / 2**0.5)
    assert pd.isna(deviations["exploratory"])


def test_a_figure_is_partial_and_then_blocked_with_its_files_kept_as_stale(
    tmp_path, capsys
):
    root, out = (
        copy_runs(tmp_path / "runs", "alignment/rnn/K79/seed_1"),
        tmp_path / "out",
    )

    def plot():
        assert run("plot", "--figure", "all", "--data", root, "--output", out) == 0
        return json.loads((out / "plot_status.json").read_text())

    found = plot()
    assert (
        found["fig_s3"]["status"],
        found["fig_s3"]["missing"],
        found["fig2"]["status"],
    ) == ("partial", 59, "blocked")
    assert "bnc train --config fig_s3" in found["fig_s3"]["command"]
    assert "Missing 60" in found["fig2"]["reason"]
    assert (out / "fig_s3.pdf").read_bytes().startswith(b"%PDF")
    assert "1 seed<" in (out / "fig_s3.svg").read_text()
    shutil.rmtree(root / "alignment")
    before = {path: path.read_bytes() for path in out.glob("fig*")}
    for _ in range(2):
        found = plot()
        assert {entry["status"] for entry in found.values()} == {"blocked"}
        assert found["fig_s3"]["stale"] == [
            "fig_s3.png",
            "fig_s3.pdf",
            "fig_s3.svg",
            "fig_s3.csv",
            "fig_s3_drawn.csv",
        ]
        assert "Stale, from earlier data" in capsys.readouterr().out
        assert "stale" not in found["fig2"]
    assert {path: path.read_bytes() for path in out.glob("fig*")} == before


def test_figure_1_is_the_published_picture():
    first = store.read_run(PAPER_DATA / "fig1/mlp/K97/seed_1")
    for matrix in ("embedding", "classifier"):
        assert first.last[f"{matrix}_best_cyclic_score"] > 0.999
        assert first.last[f"{matrix}_best_frequency"] == 10


def test_a_study_is_counted_and_drawn_without_the_papers_gaps(tmp_path, capsys):
    root = tmp_path / "sweep"
    edit_record(
        train(root, protocol="fig1", weight_decay=[0.5, 2, 3])[0].folder,
        state="running",
    )
    assert (
        run("status", "--data", root)
        == run("plot", "--figure", "fig1", "--data", root, "--output", tmp_path)
        == 0
    )
    said = capsys.readouterr().out
    assert said.startswith(f"The runs in {root}.")
    assert "Exploratory runs: 1 running, 2 complete." in said
    drawn = (tmp_path / "fig1.svg").read_text()
    assert "exploratory" in drawn
    assert "missing" not in drawn
    assert "To train them" not in said
