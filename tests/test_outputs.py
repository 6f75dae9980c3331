"""Every command and output option, with something of someone else's in the way."""

import errno
import io
import os
import subprocess
import threading
from itertools import product
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from bnclib import InputError, plot
from bnclib.commands.main import main, parsers
from tests.helpers import BNC, contents, copy_runs

RUN, SMOKE = "fig2/mlp/K97/seed_4", "smoke/mlp/K17/seed_1"
FIGURE = [f"x.{kind}" for kind in ("png", "pdf", "svg", "csv")]
AGGREGATE = "aggregate --figure fig2 --data {runs} --output"
# Each way to write, with the files that it would write and the folders that it needs.
# tests/test_site.py has more.
WRITERS = {
    "aggregate --figure fig2 --data {runs} --output out/x.csv": (["x.csv"], []),
    "aggregate --figure fig2 --data {runs} --output out/": (["fig2.csv"], []),
    "plot --figure fig2 --data {runs} --output out/x": (
        [*FIGURE, "plot_status.json"],
        [],
    ),
    "plot --figure all --data {runs} --output out": (
        ["fig2.png", "fig_s4.csv", "plot_status.json"],
        [],
    ),
    "plot --column test_accuracy --data {runs} --output out/x": (FIGURE, []),
    "measure {runs}/matrix.txt --plot out/x": (FIGURE[:3], []),
    "train --config smoke --output out": (
        [
            f"{SMOKE}/{name}"
            for name in ("run.json", "metrics.csv", "final.json", "weights.safetensors")
        ],
        ["smoke/mlp"],
    ),
    "import {runs} --into out": (
        [
            f"{RUN}/{name}"
            for name in ("run.json", "metrics.csv", "metrics.csv.gz", "final.json.gz")
        ],
        ["fig2", RUN],
    ),
    "book --data {runs} --output out": (
        ["index.html", "_static/theirs.css"],
        [],
    ),
    "init out": ([], ["notebooks", "parameters/variations"]),
}
READ_ONLY = {"bnc", "status", "validate", "audit", "replicate"}
READS = {
    "--data",
    "--source",
    "--config",
    "--features",
    "--labels",
    "--embedding",
    "--bias",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = copy_runs(tmp_path_factory.mktemp("runs"), RUN)
    (root / "matrix.txt").write_text("1.5 0 2\n0 1 5\n3 1 0\n2 2 1\n")
    return root


@pytest.fixture
def bnc(runs, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: main([*line.format(runs=runs).split(), *map(str, more)])


def everything(root):
    return contents(root), {
        path: path.is_symlink() and path.readlink() for path in root.rglob("*")
    }


def theirs(name):
    """A file of that kind that we did not write. A picture is from Matplotlib too."""
    if Path(name).suffix[1:] not in ("png", "pdf", "svg"):
        return (
            b'{"mine": {"status": 1}}'
            if name.endswith(".json")
            else b"epoch,loss\n1,0.5\n"
        )
    Figure(figsize=(1, 1)).savefig(picture := io.BytesIO(), format=name[-3:])
    return picture.getvalue()


def put(kind, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    holder = {
        "file": path,
        "link": Path("elsewhere").absolute(),
        "folder": path / "inside",
    }[kind]
    holder.parent.mkdir(exist_ok=True)
    holder.write_bytes(theirs(path.name))
    if kind == "link":
        path.symlink_to(holder)


def test_these_are_all_the_commands_and_all_their_outputs():
    assert {line.split()[0] for line in WRITERS} | READ_ONLY == set(parsers())
    for name, parser in parsers().items():
        paths = [
            action
            for action in parser._actions
            if action.metavar in ("DIR", "FILE", "STEM", "STEM|DIR")
        ]
        options = {
            option for action in paths for option in action.option_strings
        } - READS
        assert options <= {
            word for line in WRITERS if line.startswith(name) for word in line.split()
        }


@pytest.mark.parametrize(
    ("kind", "undated"),
    [("png", {}), ("pdf", {"CreationDate": None}), ("svg", {"Date": None})],
)
@pytest.mark.parametrize("beside_ours", [False, True])
def test_a_users_undated_picture_is_not_taken_for_a_released_one(
    kind, undated, beside_ours, tmp_path
):
    if beside_ours:
        plot.save(Figure(figsize=(1, 1)), tmp_path / "x")
    Figure(figsize=(2, 1)).savefig(tmp_path / f"x.{kind}", metadata=undated)
    with pytest.raises(InputError, match="not ours"):
        plot.save(Figure(figsize=(1, 1)), tmp_path / "x")


def obstacles():
    for line, (names, folders) in WRITERS.items():
        yield from product([line], ["", *names, *folders], ["file", "link"])
        # A folder that is named outright is the place for the table.
        if not line.endswith(".csv"):
            yield from product([line], names, ["folder"])


@pytest.mark.parametrize(("line", "name", "kind"), list(obstacles()))
def test_what_is_in_the_way_is_named_and_nothing_changes(
    line, name, kind, bnc, tmp_path, capsys
):
    put(kind, Path("out", name))
    before = everything(tmp_path)
    assert bnc(line) in (1, 2)
    said = capsys.readouterr().err.splitlines()
    assert 1 <= len(said) <= 2
    assert said[0].startswith(f"bnc: {'out' if 'book' in line else Path('out', name)}")
    assert everything(tmp_path) == before


@pytest.mark.parametrize("line", WRITERS)
def test_a_link_to_no_folder_is_refused(line, bnc, tmp_path, capsys):
    Path("out").symlink_to("unmounted")
    assert bnc(line) == 2
    assert "link to nothing" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("kind", ["file", "link", "folder"])
def test_init_leaves_what_is_there(kind, bnc, tmp_path):
    put(kind, Path("notebooks/fig1.ipynb"))
    before = contents(tmp_path)
    assert bnc("init .") == 0
    assert Path("notebooks/fig2.ipynb").exists()
    assert before.items() <= contents(tmp_path).items()


def test_the_other_commands_write_nothing(bnc, runs, tmp_path):
    before = everything(runs)
    for command in sorted(READ_ONLY - {"bnc", "replicate"}):
        assert bnc(command, "--data", runs) == 0
    assert bnc("replicate", next(runs.rglob("run.json")).parent, "--epochs", 50) == 0
    assert everything(runs) == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line", [line for line in WRITERS if "out/x" in line or "--into" in line]
)
def test_our_own_output_is_replaced_in_a_linked_folder_beside_other_files(
    line, bnc, tmp_path
):
    put("file", Path("real/notes.csv"))
    Path("out").symlink_to("real")
    assert bnc(line) == 0
    first = contents(tmp_path / "real")
    if "plot" in line:
        Path("real/x.svg").unlink()  # a PNG is known without it
    assert bnc(line) == 0
    assert contents(tmp_path / "real") == first
    assert len(first) > 1
    assert Path("out").is_symlink()
    assert Path("real/notes.csv").read_bytes() == theirs("notes.csv")


@pytest.mark.parametrize(
    "name", ["metrics.csv", "metrics.csv.gz", "run.json", "final.json"]
)
def test_no_table_goes_over_or_in_front_of_a_runs_own_file(name, bnc, tmp_path):
    """The run is not one that is read, and a plain table would hide its gzipped one."""
    root = copy_runs(tmp_path / "other", RUN)
    before = contents(root)
    assert bnc(AGGREGATE, root / RUN / name) == 2
    assert contents(root) == before


@pytest.mark.parametrize(
    ("line", "written"),
    [
        (f"{AGGREGATE} .", "fig2.csv"),
        (f"{AGGREGATE} new/dir/", "new/dir/fig2.csv"),
        (f"{AGGREGATE} ~/t.csv", "home/t.csv"),
        (f"{AGGREGATE} ~no-such-user/t.csv", "~no-such-user/t.csv"),
        ("plot --figure fig2 --data {runs} --output new/", "new/fig2.png"),
        ("plot --column test_loss --data {runs} --output .", "comparison.png"),
        ("measure {runs}/matrix.txt --plot new/", "new/measured.png"),
    ],
)
def test_a_folder_gets_a_file_with_the_usual_name(
    line, written, bnc, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert bnc(line) == 0
    assert Path(written).stat().st_size


def test_a_link_to_itself_is_refused(bnc, capsys):
    Path("loop").symlink_to("loop")
    assert bnc(AGGREGATE, "loop") == 2
    assert "back to itself" in capsys.readouterr().err


def test_a_link_is_written_through_and_a_files_mode_is_kept(bnc):
    Path("link.csv").symlink_to("real.csv")
    assert bnc(AGGREGATE, "link.csv") == 0
    table = Path("real.csv").read_bytes()
    Path("real.csv").write_bytes(b"")  # as mktemp leaves it
    Path("real.csv").chmod(0o600)
    assert bnc(AGGREGATE, "link.csv") == 0
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_bytes() == table
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_a_table_can_go_to_a_pipe_and_a_figure_cannot(bnc, runs, capfdbinary):
    assert bnc(AGGREGATE, "t.csv") == 0
    table, received = Path("t.csv").read_bytes(), []
    capfdbinary.readouterr()
    assert bnc(AGGREGATE, "-") == 0
    assert capfdbinary.readouterr().out == table
    os.mkfifo("pipe")
    reader = threading.Thread(
        target=lambda: received.append(Path("pipe").read_bytes()), daemon=True
    )
    reader.start()
    assert bnc(AGGREGATE, "pipe") == 0
    reader.join()
    assert received == [table]
    assert Path("pipe").is_fifo()
    for figure, output in product(["fig2", "all"], ["pipe", "-"]):
        assert bnc("plot --data {runs} --figure", figure, "--output", output) == 2
    assert sorted(path.name for path in Path().iterdir()) == ["pipe", "t.csv"]
    with Path("t.csv").open("ab") as appended:  # as with >>
        subprocess.run(
            [*BNC, *AGGREGATE.format(runs=runs).split(), "/dev/stdout"],
            stdout=appended,
            check=True,
        )
    assert Path("t.csv").read_bytes() == table * 2


def test_a_closed_pipe_is_quiet(runs):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*BNC, "status", "--data", runs],
        stdout=writing,
        stderr=subprocess.PIPE,
        check=False,
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_full_disk_names_the_file_and_keeps_the_last_one(
    bnc, tmp_path, monkeypatch, capsys
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    assert bnc(AGGREGATE, "t.csv") == 0
    before = everything(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    assert bnc(AGGREGATE, "t.csv") == 1
    assert everything(tmp_path) == before
    assert capsys.readouterr().err == "bnc: t.csv: No space left on device.\n"


def test_a_figure_that_someone_saved_in_all_three_formats_is_theirs(tmp_path):
    """Only release 0.1's were without a date."""
    from matplotlib.figure import Figure

    for kind in ("png", "pdf", "svg"):
        Figure(figsize=(1, 1)).savefig(tmp_path / f"mine.{kind}")
    before = contents(tmp_path)
    assert main(["plot", "--figure", "fig1", "--output", str(tmp_path / "mine")]) == 2
    assert contents(tmp_path) == before
