"""What `plot` and `aggregate` read: the authors' tables, logs and mixed folders."""

import pandas as pd
import pytest

import bnclib
from bnclib import InputError
from bnclib.commands.figure_inputs import load
from bnclib.commands.main import main
from bnclib.experiments import parameters
from bnclib.files import walk
from tests.helpers import ROOT, cli, copy_runs, edit_table, train

CURVE = [(1, 0.25), (50, 0.5), (100, 0.75)]
OURS = (
    "architecture,K,seed,epoch,classifier_best_cyclic_score,embedding_best_cyclic_score"
)
MEAN = "classifier_best_cyclic_score_mean"


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"
    )
    return path


def log(path, seed=1):
    return write(
        path,
        OURS,
        [("mine", 17, seed, epoch, value * seed / 2, 0) for epoch, value in CURVE],
    )


def fig2(*sources):
    (data,) = load(list(sources), ["fig2"], [])
    return data.table, " ".join(data.notes)


@pytest.fixture
def authors(tmp_path):
    """Made-up numbers under the columns of the authors' released tables."""
    root = tmp_path / "released"
    runs = [
        (17, seed, epoch, value, value / 2, 1)
        for seed in (1, 2)
        for epoch, value in CURVE
    ]
    write(
        root / "fig2/mlp_raw_metrics.csv",
        "K,seed,epoch,classifier_score,embedding_score,test_accuracy",
        runs,
    )
    header = "K,epoch,classifier_mean,classifier_sample_sd"
    header += ",embedding_mean,embedding_sample_sd,n_seeds"
    means = [(K, epoch, 0.125, 0, 0, 0, 5) for K in (17, 19) for epoch, _ in CURVE]
    write(root / "fig2/mlp_aggregate_metrics.csv", header, means)
    for figure, axis, at, of in (
        ("fig_s1", "lambda_reg", 0.1, "classifier"),
        ("fig_s2", "K", 17, "effective_mean"),
    ):
        header = f"architecture,{axis},epoch,valid_seed_count"
        header += f",{of}_participation_rank_mean,{of}_participation_rank_std"
        rows = [
            ("mlp", at, epoch, 5 - epoch // 100, 9 - 8 * value, 0.1)
            for epoch, value in CURVE
        ]
        write(root / figure / "mean_std_trajectory.csv", header, rows)
    for name, prefix in (
        ("fig_s3/alignment_summary", ""),
        ("fig_s4/centered_alignment_summary", "centered_"),
    ):
        columns = ",".join(
            f"{prefix}{kind}_{of}"
            for kind in ("matched", "shuffled")
            for of in ("mean", "std")
        )
        rows = [("mlp", 17, epoch, value, 0.01, 0, 0.01, 5) for epoch, value in CURVE]
        write(root / f"{name}.csv", f"architecture,K,epoch,{columns},n_seeds", rows)
    return root


def test_the_authors_tables_plot_and_are_marked_unverified(authors, tmp_path):
    assert cli("plot --figure all --data", authors, "--output", tmp_path / "f") == 0
    tables = {
        path.stem: pd.read_csv(path)
        for path in tmp_path.glob("f/*.csv")
        if "drawn" not in path.stem
    }
    assert len(tables) == 5
    assert all(
        "unverified" in (tmp_path / f"f/{name}.svg").read_text() for name in tables
    )
    assert tables["fig_s1"][["K", "seeds", "n"]].values.tolist() == [
        [97, 5, 5],
        [97, 5, 5],
        [97, 5, 4],
    ]
    assert tables["fig_s2"]["effective_mean_participation_rank_mean"].tolist() == [
        7,
        5,
        3,
    ]
    assert tables["fig_s3"]["matched_alignment_mean"].tolist() == [0.25, 0.5, 0.75]
    assert tables["fig_s4"]["centered_feature_classifier_alignment_mean"].tolist() == [
        0.25,
        0.5,
        0.75,
    ]


def test_per_run_tables_win_over_summaries_curve_by_curve(authors):
    table, notes = fig2(authors)
    last = table[table["epoch"] == 100][["architecture", "K", "seeds", MEAN]]
    assert last.values.tolist() == [["mlp", 17, 2, 0.75], ["mlp", 19, 5, 0.125]]
    assert "read as the MLP's" in notes


def test_a_config_in_sections_names_the_bundled_files(tmp_path):
    (tmp_path / "c.yaml").write_text("protocol: fig2_bcs\ngrid:\n  moduli: [17]\n")
    with pytest.raises(InputError, match=r"has sections.*one of fig1, fig2"):
        parameters.read(tmp_path / "c.yaml")


def test_a_loggers_split_rows_are_joined(tmp_path):
    rows = [
        row
        for e, v in CURVE
        for row in ([e, v, "", ""], [e, "", v / 2, ""], [e, "", "", 1], ["", "", "", 2])
    ]
    table, notes = fig2(
        write(
            tmp_path / "t.csv",
            f"{OURS},train_loss",
            [("mlp", 17, 1, *row) for row in rows],
        )
    )
    assert table[
        ["epoch", MEAN, "embedding_best_cyclic_score_mean"]
    ].values.tolist() == [[epoch, value, value / 2] for epoch, value in CURVE]
    assert "empty" not in notes


def test_a_table_beside_runs_is_drawn_or_named(tmp_path):
    root = copy_runs(tmp_path / "runs", "fig2/mlp/K97/seed_1")
    copy_runs(root / "older", "fig2/mlp/K97/seed_2")
    log(root / "mine.csv")
    table, notes = fig2(root)
    assert table.groupby("kind")["seeds"].max().to_dict() == {
        "formal": 1,
        "unverified": 1,
    }
    assert "older/fig2" in notes
    write(root / "mine.csv", OURS.replace("seed", "trial"), [("mine", 17, 1, 0, 0, 0)])
    table, notes = fig2(root)
    assert set(table["kind"]) == {"formal"}
    assert 'mine.csv: has no column "seed"' in notes


def test_data_given_twice_is_all_used(tmp_path, capsys):
    first = copy_runs(tmp_path / "a", "fig2/mlp/K97/seed_1")
    second = copy_runs(tmp_path / "b", "fig2/mlp/K97/seed_1", "fig2/mlp/K97/seed_2")
    (tmp_path / "nothing").mkdir()
    sources = [
        first,
        second,
        log(tmp_path / "1.csv"),
        log(tmp_path / "2.csv", seed=2),
        tmp_path / "nothing",
    ]
    words = [word for source in sources for word in ("--data", str(source))]
    assert cli("aggregate --figure fig2", *words, "--output", tmp_path / "out.csv") == 0
    last = pd.read_csv(tmp_path / "out.csv").groupby("kind").last()
    assert last["seeds"].tolist() == [2, 2]
    assert last.loc["unverified", MEAN] == 0.75 * 3 / 4
    said = capsys.readouterr().out
    assert "1 run(s) are in more than one folder" in said
    assert "neither runs nor tables): nothing" in said


def test_linked_folders_are_followed_once_and_hidden_ones_skipped(tmp_path):
    root = tmp_path / "in"
    for path, seed in (
        (root / "z/1.csv", 1),
        (tmp_path / "far/2.csv", 2),
        (root / ".trash/1.csv", 1),
    ):
        log(path, seed)
    for name, target in {
        "again": root / "z",
        "far": tmp_path / "far",
        "loop": root,
        "up": tmp_path,
    }.items():
        (root / name).symlink_to(target)
    assert walk(root) == [root / "far/2.csv", root / "z/1.csv"]
    assert set(fig2(root)[0]["seeds"]) == {2}
    runs = copy_runs(tmp_path / "runs", "fig2/mlp/K97/seed_1")
    (runs / "fig2/lstm").symlink_to(
        copy_runs(tmp_path / "scratch", "fig2/lstm/K97/seed_1") / "fig2/lstm"
    )
    assert set(fig2(runs)[0]["architecture"]) == {"mlp", "lstm"}


def test_a_table_without_rows_gets_its_cause_and_in_a_folder_a_note(tmp_path):
    with pytest.raises(InputError, match="has column names, but no rows"):
        fig2(write(tmp_path / "header.csv", OURS, []))
    log(tmp_path / "good.csv")
    (tmp_path / "empty.csv").touch()
    write(tmp_path / "people.csv", "name,seed", [("a", "first")])
    table, notes = fig2(tmp_path)
    assert len(table) == 3
    assert all(
        name in notes for name in ("no rows): header.csv", "empty.csv", "people.csv")
    )


def sweep(path, seed, **more):
    """A log whose score is a tenth of its seed."""
    run = {"architecture": "mine", "K": 17, "seed": seed, "epoch": [0, 10]}
    scores = dict.fromkeys(OURS.split(",")[4:], seed / 10)
    pd.DataFrame(run | scores | more).to_csv(path, index=False)


@pytest.mark.parametrize(
    ("column", "first", "second", "variants"),
    [
        ("lr", "0.001", "1e-2", ["lr=0.001", "lr=0.01"]),
        ("lr-Adam", [0, 0.1], [0.2, 0.02], ["lr-adam=0.1", "lr-adam=0.2"]),
        ("Optimizer", "adam", "sgd", ["optimizer=adam", "optimizer=sgd"]),
        ("source", "books", "web", ["source=books", "source=web"]),
        ("dropout", 0, 0.5, ["dropout=0", "dropout=0.5"]),
        ("init_std", 0.02, 1, ["init_std=0.02", "init_std=1"]),
        ("grad_clip", None, 1, ["", "grad_clip=1"]),
        ("args", "-d /home/me/a", "-d C:/me/b", ["args=-d a", "args=-d b"]),
        ("dataset", "/clean/x", "/noisy/x", ["dataset=x (1)", "dataset=x (2)"]),
        ("name", "adam", "sgd", ["name=adam", "name=sgd"]),
        ("objective", "ce", "mse", ["objective=ce", "objective=mse"]),
        ("command", "t.py --token=a", "t.py --token=b", [""]),
        ("grok_epoch", 100, 300, [""]),
        ("lr", "0.001", "1e-3", [""]),
        ("checkpoint_path", "a", "b", [""]),
        ("run_id", "a", "b", [""]),
        ("classifier_best_frequency", 3, 5, [""]),
        ("grad_norm", [1, 2], [3, 3], [""]),
    ],
)
def test_logs_are_averaged_unless_a_setting_differs(
    column, first, second, variants, tmp_path
):
    for seed, value in enumerate([first, first, second], 1):
        sweep(tmp_path / f"{seed}.csv", seed, **{column: value})
    last = fig2(tmp_path)[0].query("epoch == 10")
    means = [0.15, 0.3] if len(variants) == 2 else [0.2]
    assert last["variant"].tolist() == variants
    assert last[MEAN].tolist() == pytest.approx(means)
    lines = bnclib.compare(MEAN.removesuffix("_mean"), tmp_path).axes[0].lines
    assert [line.get_ydata()[-1] for line in lines] == pytest.approx(means)


def test_schedules_with_one_peak_are_never_averaged(tmp_path):
    column = MEAN.removesuffix("_mean")
    sweep(tmp_path / "constant.csv", 1, lr=0.1)
    sweep(tmp_path / "cosine.csv", 2, lr=[0.1, 0.001])
    with pytest.raises(InputError, match='different schedules of "lr"'):
        bnclib.compare(column, tmp_path)
    sweep(tmp_path / "constant.csv", 1, lr=0.1, schedule="constant")
    sweep(tmp_path / "cosine.csv", 2, lr=[0.1, 0.001], schedule="cosine")
    assert len(bnclib.compare(column, tmp_path).axes[0].lines) == 2


@pytest.mark.parametrize("more", [{"epoch": [10]}, {}])
@pytest.mark.parametrize("key", ["name", "config_file", "aux_loss", "model_id"])
def test_what_logs_share_is_a_setting_and_their_own_is_not(key, more, tmp_path):
    for seed, name in enumerate("aabb"):
        sweep(tmp_path / f"{seed}.csv", seed, **{key: name}, **more)
    assert set(fig2(tmp_path)[0]["variant"]) == {f"{key}=a", f"{key}=b"}
    for seed, name in enumerate("abcd"):
        sweep(tmp_path / f"{seed}.csv", seed, **{key: name}, **more)
    assert set(fig2(tmp_path)[0]["seeds"]) == {4}


def test_one_file_may_hold_a_sweep_with_the_same_seeds(tmp_path):
    rows = [("a", 17, 1, epoch, lr, lr, lr) for lr in (0.1, 0.2) for epoch, _ in CURVE]
    table, _ = fig2(write(tmp_path / "log.csv", f"{OURS},lr", rows))
    assert table.groupby("variant")[MEAN].max().to_dict() == {
        "lr=0.1": 0.1,
        "lr=0.2": 0.2,
    }


@pytest.mark.parametrize("name", ["my net\u00a0", "my\u00a0net", "my  net\u200b"])
def test_names_that_look_the_same_are_one_curve(name, tmp_path):
    sweep(tmp_path / "1.csv", 1, architecture="my net")
    sweep(tmp_path / "2.csv", 2, architecture=name)
    assert set(fig2(tmp_path)[0]["seeds"]) == {2}


def test_seeds_are_chosen_in_logs_too(tmp_path):
    for seed in (1, 2, 4):
        sweep(tmp_path / f"{seed}.csv", seed)
    (data,) = load([tmp_path], ["fig2"], [], [2, 4])
    assert data.table[MEAN].tolist() == pytest.approx([0.3, 0.3])


def test_no_file_of_a_figure_holds_a_path_of_the_users(tmp_path):
    home, out = tmp_path / "private", tmp_path / "out"
    first = copy_runs(home / "a/runs", "fig2/mlp/K97/seed_1")
    second = copy_runs(home / "b/runs", "fig2/mlp/K97/seed_2")
    write(first / "bad.csv", OURS, [("mine", 17, 1, 0, 7, 7)])
    words = ["plot", "--data", str(first), "--data", str(second), "--output", f"{out}/"]
    assert main([*words, "--figure", "fig2"]) == 0
    assert main([*words, "--column", "test_loss"]) == 0
    assert set(pd.read_csv(out / "comparison.csv")["source"]) == {"a/runs", "b/runs"}
    assert "bad.csv: line 2" in (out / "plot_status.json").read_text()
    assert not [path for path in out.iterdir() if b"private" in path.read_bytes()]


def test_one_run_with_two_sets_of_numbers_is_refused(tmp_path):
    run = "fig2/mlp/K97/seed_1"
    first, second = (copy_runs(tmp_path / name, run) for name in "ab")
    edit_table(
        second / run, lambda table: table.assign(train_loss=table["train_loss"] * 2)
    )
    with pytest.raises(InputError, match="seed"):
        fig2(first, second)


def test_figure_1_shows_the_seeds_that_were_asked_for():
    (data,) = load([ROOT / "paper_data"], ["fig1"], [], [1, 2])
    assert set(data.table["seed"]) == {1, 2}
    assert data.state == "complete"


def test_figure_1_of_a_task_without_an_order_has_points_and_no_scores(tmp_path):
    train(tmp_path, protocol="fig1", task="division", moduli=7, epochs=1)
    words = ["plot", "--figure", "fig1", "--data", str(tmp_path)]
    assert main([*words, "--output", str(tmp_path / "f")]) == 0
    table = pd.read_csv(tmp_path / "f.csv")
    assert table["x"].notna().all()
    assert table["fourier_power"].isna().all()
