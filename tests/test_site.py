"""The site's folder: a build replaces what a build wrote, and nothing else."""

import errno
import shutil
from pathlib import Path

import matplotlib
import pytest
from matplotlib.figure import Figure

from bnclib import InputError
from bnclib.book import site
from bnclib.files import PAPER_DATA
from bnclib.notebook import show
from bnclib.notebook.chapter import Chapter, Stop
from bnclib.notebook.reruns import BUILD_FIGURES
from tests.helpers import contents, copy_runs

FIRST = {
    "index.html": "1",
    "old.html": "1",
    "_static/book.css": "1",
    "_images/old/a.png": "1",
}
SECOND = {
    "index.html": "2",
    "new.html": "2",
    "_static/book.css": "2",
    "figures/fig1.png": "2",
}
FOR_PAGES = {
    "CNAME": "example.org",
    ".git/HEAD": "ref",
    ".nojekyll": "mine",
    "README.md": "mine",
}
ADDED = [
    "notes.html",
    "_static/mine.css",
    "_images/mine.png",
    "_sources/mine.txt",
    "figures/mine.png",
    "talk/a.pdf",
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    found = {
        path.relative_to(folder).as_posix(): content.decode()
        for path, content in contents(folder).items()
    }
    return {name: text for name, text in found.items() if name != site.MARK}


@pytest.fixture
def build(tmp_path):
    """Publishes these files into the folder `site`, as a build's last step does."""

    def publish(files):
        shutil.rmtree(tmp_path / "built", ignore_errors=True)
        site.check(tmp_path / "site", PAPER_DATA)
        site.publish(write(tmp_path / "built", files), tmp_path / "site")
        return tmp_path / "site"

    return publish


def test_a_new_site_is_ready_for_github_pages(build):
    assert read(build(FIRST)) == FIRST | {".nojekyll": ""}


def test_a_rebuild_keeps_all_that_it_did_not_write(build, tmp_path):
    folder = write(tmp_path / "site", FOR_PAGES)
    mine = dict.fromkeys(ADDED, "mine")
    write(build(FIRST), mine)
    assert read(build(SECOND)) == SECOND | FOR_PAGES | mine
    assert not (folder / "_images/old").exists()


@pytest.mark.parametrize("name", ["new.html", "figures"])
@pytest.mark.parametrize(
    "kind", ["file", "folder", "link", "link to a folder", "link to nothing"]
)
def test_what_is_in_the_way_stops_the_build_before_any_change(
    name, kind, build, tmp_path
):
    path, elsewhere = build(FIRST) / name, write(tmp_path / "elsewhere", {"a": "mine"})
    if kind.startswith("link"):
        path.symlink_to(
            elsewhere
            / {"link": "a", "link to a folder": "", "link to nothing": "b"}[kind]
        )
    else:
        write(path.parent, {name if kind == "file" else f"{name}/fig1.png": "mine"})
    before = contents(path.parent), contents(elsewhere)
    with pytest.raises(InputError, match=name):
        build(SECOND)
    assert (contents(path.parent), contents(elsewhere)) == before


def test_a_page_that_was_swapped_for_a_link_is_no_longer_ours(build, tmp_path):
    page = build(FIRST) / "old.html"
    page.unlink()
    page.symlink_to(write(tmp_path, {"mine.html": "mine"}) / "mine.html")
    assert read(build(SECOND))["old.html"] == "mine"


def test_the_site_itself_may_be_a_link(build, tmp_path):
    (tmp_path / "site").symlink_to(write(tmp_path / "www", {"CNAME": ""}))
    build(FIRST)
    assert build(SECOND).is_symlink()
    assert set(read(tmp_path / "www")) == {*SECOND, "CNAME", ".nojekyll"}


def failing(act, calls):
    """Like `act`, until the disk is full after that many calls."""
    remaining = iter(range(calls))

    def attempt(*arguments):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return act(*arguments)

    return attempt


def test_a_full_disk_leaves_the_last_site(build, monkeypatch):
    folder = build(FIRST)
    before = contents(folder)
    monkeypatch.setattr(shutil, "copyfile", failing(shutil.copyfile, calls=2))
    with pytest.raises(OSError, match="No space"):
        build(SECOND)
    assert contents(folder) == before


@pytest.mark.parametrize("calls", range(6))
def test_a_build_that_is_cut_short_is_finished_by_the_next(calls, build, monkeypatch):
    build(FIRST)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", failing(Path.replace, calls))
        build(SECOND)
    assert read(build(SECOND)) == SECOND | {".nojekyll": ""}


@pytest.mark.parametrize(
    ("where", "shown"), [("project/my/runs", "my/runs"), ("private/trial", "runs")]
)
def test_a_page_names_the_runs_folder_without_its_whole_path(
    where, shown, tmp_path, monkeypatch
):
    """As in the build, with a figure that lacks runs and a study that is blocked."""
    data, pages = copy_runs(tmp_path / where, "fig2/mlp/K97/seed_4"), []
    (tmp_path / "project/notebooks").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/notebooks")
    monkeypatch.setenv(BUILD_FIGURES, str(tmp_path / "figures"))
    monkeypatch.setattr(
        show, "display", lambda content, **_: pages.append(str(content))
    )
    with matplotlib.rc_context():
        chapter = Chapter("fig2", {"data": str(data)})
        chapter.paper_figure(
            lambda rows: Figure(figsize=(1, 1)), chapter.runs("fig2"), "A caption."
        )
        chapter.rerun()
        with pytest.raises(Stop):
            chapter.study("composite")
    published = "".join(pages) + str(contents(tmp_path / "figures").values())
    assert f"--output {shown}" in published
    assert tmp_path.name not in published
