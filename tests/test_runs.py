"""Validating, counting, importing and aggregating runs."""

import gzip
import json
import shutil

import pandas as pd
import pytest

from bnclib.cli import main
from bnclib.files import PAPER_DATA
from bnclib.runs import store
from bnclib.runs.status import status
from bnclib.runs.validate import validate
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
    "is repeated": lambda folder: edit_table(folder, lambda table: pd.concat([table, table[-1:]])),
    "schedule": lambda folder: edit_table(folder, lambda table: table[::-1]),
    'no column "test_loss"': lambda folder: edit_table(folder, lambda table: table.drop(columns="test_loss")),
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
    "truncated": lambda folder: (folder / "metrics.csv.gz").write_bytes((folder / "metrics.csv.gz").read_bytes()[:99]),
    "weights.safetensors: its SHA-256": lambda folder: (folder / "weights.safetensors").write_bytes(b"other"),
    '"weight_decay" has drifted': lambda folder: edit_record(folder, settings={"weight_decay": 0.1}),
    "belong in the folder": lambda folder: edit_record(folder, settings={"seed": 9}),
    "stale": lambda folder: edit_record(folder, metrics_version=0),
    "Upgrade bnclib": lambda folder: edit_record(folder, format_version=99),
    "not a valid run record": lambda folder: (folder / "run.json").write_text("{"),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_run_is_named_and_nothing_uses_it(fault, tmp_path, capsys):
    root = copy_runs(tmp_path / "runs", RUN, "fig1/mlp/K97/seed_2")
    assert run("validate", "--data", root) == 0
    DAMAGE[fault](root / RUN)
    assert run("validate", "--data", root) == 1
    assert any(fault in line and RUN in line for line in capsys.readouterr().out.splitlines())
    for command in (["plot", "--figure", "all"], ["book"]):
        assert run(*command, "--data", root, "--output", tmp_path / "out") == 1
    assert run("audit", "--data", root) == 1
    assert run("import", root, "--into", tmp_path / "out") == 1
    assert not (tmp_path / "out").exists()


def test_the_bundled_runs_are_valid_whole_and_small():
    assert validate(PAPER_DATA).faults == []
    assert all(step["done"] for step in status(PAPER_DATA)["steps"].values())
    assert all(each.settings.formal and each.record["code"]["clean"] for each in store.read_runs(PAPER_DATA))
    assert sum(path.stat().st_size for path in PAPER_DATA.rglob("*") if path.is_file()) < 30 * 10**6


def test_hashes_survive_autocrlf_and_older_records_may_lack_a_setting(tmp_path):
    (stored,) = train(tmp_path, protocol="fig1")
    del stored.record["settings"]["learning_rule"]
    store.write_record(stored.folder, stored.record)
    for name in (store.TABLE, store.FINAL, store.RECORD):
        (stored.folder / name).write_bytes((stored.folder / name).read_bytes().replace(b"\n", b"\r\n"))
    assert validate(tmp_path).faults == [] and store.read_run(stored.folder).settings == stored.settings


def test_status_counts_each_state(tmp_path, capsys):
    root = copy_runs(tmp_path, *(f"fig2/rnn/K79/seed_{seed}" for seed in (1, 2, 3)), "fig2/mlp/K97/seed_6")
    edit_record(root / "fig2/rnn/K79/seed_2", state="running")
    edit_record(root / "fig2/rnn/K79/seed_3", state="failed", reason="NaN")
    train(root, protocol="fig2")
    assert run("status", "--data", root, "--json") == 0
    counts = {"complete": 1, "running": 1, "failed": 1, "degenerate": 0, "further": 1, "exploratory": 1}
    assert json.loads(capsys.readouterr().out)["figures"]["fig2"] == {"expected": 60, "missing": 57, **counts}


def test_import_takes_finished_runs_once(tmp_path):
    source, target = tmp_path / "a", tmp_path / "b"
    good, failed = train(source, protocol="fig1", lr=[1e-3, 1e30])
    for _ in range(2):
        assert run("import", source, "--into", target, "--compact") == 0
    assert [each.record for each in store.read_runs(target)] == [good.record, failed.record]
    assert failed.state == "failed" and validate(target).faults == [] and not list(target.rglob(store.WEIGHTS))


@pytest.mark.parametrize("reason", ["modified source", "other results", 'another "formal"'])
def test_import_refuses_and_leaves_the_folder_as_it_was(reason, tmp_path, capsys):
    source, target = copy_runs(tmp_path / "a", RUN, "fig1/mlp/K97/seed_2"), copy_runs(tmp_path / "b", RUN)
    if reason == "modified source":
        edit_record(source / "fig1/mlp/K97/seed_2", code={"clean": False})
    elif reason == "other results":
        cell("train_loss", 0.5)(source / RUN)
    else:
        edit_record(source / RUN, settings={"formal": False})
    before = contents(target)
    assert run("import", source, "--into", target) == 1
    assert reason in capsys.readouterr().err and contents(target) == before


def test_aggregate_gives_means_and_sample_deviations_and_never_pools(tmp_path):
    root = copy_runs(tmp_path / "runs", *(f"fig2/mlp/K97/seed_{seed}" for seed in (1, 4, 5)))
    edit_record(root / "fig2/mlp/K97/seed_5", settings={"formal": False})
    assert run("aggregate", "--figure", "fig2", "--runs-root", root, "--output", tmp_path / "t.csv") == 0
    table = pd.read_csv(tmp_path / "t.csv").query("epoch == 500").set_index("kind")
    a, b, c = (each.table["embedding_best_cyclic_score"][10] for each in store.read_runs(root))
    assert table.loc["formal", ["seeds", "tuned", "n"]].tolist() == [2, 1, 2]
    means, deviations = (table[f"embedding_best_cyclic_score_{name}"] for name in ("mean", "std"))
    assert (means["formal"], means["exploratory"]) == pytest.approx(((a + b) / 2, c))
    assert deviations["formal"] == pytest.approx(abs(a - b) / 2**0.5) and pd.isna(deviations["exploratory"])


def test_a_figure_is_partial_and_then_blocked_with_no_stale_files(tmp_path):
    root, out = copy_runs(tmp_path / "runs", "alignment/rnn/K79/seed_1"), tmp_path / "out"

    def plot():
        assert run("plot", "--figure", "all", "--data", root, "--output", out) == 0
        return json.loads((out / "plot_status.json").read_text())

    found = plot()
    assert (found["fig_s3"]["status"], found["fig_s3"]["missing"], found["fig2"]["status"]) == (
        "partial",
        59,
        "blocked",
    )
    assert "bnc train --config fig_s3" in found["fig_s3"]["command"] and "Missing 60" in found["fig2"]["reason"]
    assert (out / "fig_s3.pdf").read_bytes().startswith(b"%PDF") and "1 seed<" in (out / "fig_s3.svg").read_text()
    shutil.rmtree(root / "alignment")
    assert {entry["status"] for entry in plot().values()} == {"blocked"} and not list(out.glob("fig*"))


def test_figure_1_is_the_published_picture():
    first = store.read_run(PAPER_DATA / "fig1/mlp/K97/seed_1")
    for matrix in ("embedding", "classifier"):
        assert first.last[f"{matrix}_best_cyclic_score"] > 0.999 and first.last[f"{matrix}_best_frequency"] == 10


def test_a_study_is_counted_and_drawn_without_the_papers_gaps(tmp_path, capsys):
    root = tmp_path / "sweep"
    edit_record(train(root, protocol="fig1", weight_decay=[0.5, 2, 3])[0].folder, state="running")
    assert run("status", "--data", root) == run("plot", "--figure", "fig1", "--data", root, "--output", tmp_path) == 0
    said = capsys.readouterr().out
    assert said.startswith(f"The runs in {root}.") and "Exploratory runs: 1 running, 2 complete." in said
    drawn = (tmp_path / "fig1.svg").read_text()
    assert "exploratory" in drawn and "missing" not in drawn and "To train them" not in said
