"""Building a book, on tiny projects that stand in for the real one."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import nbformat
import psutil
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect

from bnclib import plot
from bnclib.book import build, contents, exits, inputs
from tests import helpers
from tests.helpers import BNC, ROOT, cli, copy_runs, wait_for
from tests.pages import chromium, code, text, write_notebook

SLEEP = "import time\ntime.sleep(300)"
SECRET = "https://me:s3cret@example.org/me/book.git"


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


def tiny_book(folder, patch):
    """Makes the bundled book a single chapter, and returns a user's empty project."""
    ours, book = folder / "bundled", folder / "bundled/book"
    shutil.copytree(ROOT / "book/_static", book / "_static")
    for name in ("_config.yml", "references.bib", "cite.md"):
        shutil.copy(ROOT / "book" / name, book)
    cite = re.sub(r"\]\((?!http)[^)]*\)", "]", (book / "cite.md").read_text("utf-8"))
    (book / "cite.md").write_text(cite, "utf-8")
    (book / "commands.md").write_text("# Commands\n")
    part = {"caption": "More", "chapters": [{"file": "commands"}, {"file": "cite"}]}
    toc = {"format": "jb-book", "root": "index", "parts": [part]}
    (book / "_toc.yml").write_text(json.dumps(toc))
    write_notebook(ours / "notebooks/index.ipynb", text("# Start"))
    for module in (build, contents, exits, inputs):
        patch.setattr(module, "PROJECT", ours)
    for name in ("notebooks", "parameters"):
        (folder / "mine" / name).mkdir(parents=True)
    return folder / "mine"


@pytest.fixture
def project(tmp_path, monkeypatch):
    return tiny_book(tmp_path, monkeypatch)


def bnc_book(project, *options):
    folders = ["--source", project, "--output", project / "site"]
    return cli("book", *folders, *options)


def read(project, name):
    return (project / f"site/{name}.html").read_text("utf-8")


FENCES = (
    "```csv\na,b\n```\n\n```json\n{a: ...}\n```\n\n```mermaid\ngraph LR; A-->B\n```"
)
MATHS = "So\n$$a = b$$\n\n\\begin{align}\nc &= d\n\\end{align}\n\n"
MATHS += "$$\ne = f\n$$ where *e* is big.\n\n\\begin{cases} g \\\\ h \\end{cases}\n\n"
MATHS += "\\begin{equation}\ni = \\begin{cases} j \\end{cases}\n\\end{equation}\n\n"
MEDIA = (
    "![pasted one](attachment:p.png) ![a file](img/a%20b.png) [data](data.csv) "
    "[made](figures/t.csv) `![kept](data.csv)`\n\n---"
)
TWICE = """
from bnclib import plot
from bnclib.notebook import Chapter
chapter = Chapter("links", globals())
for height in (1, 2):
    chapter.figure(plot.grid(1, height=height)[0], "A figure.", "same")
"""
STUDY = """
import pandas
from bnclib.notebook import Chapter, import_beside, table
chapter = Chapter("original", globals())
chapter.download("t", pandas.DataFrame({"n": [%d]}), "T")
print("beside", import_beside("helper").WORD, chapter.holds(False))
"""


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    """A built project of notebooks as people write them in JupyterLab."""
    with pytest.MonkeyPatch.context() as patch:
        project = tiny_book(tmp_path_factory.mktemp("ordinary"), patch)
        home, picture = project / "notebooks", plot.render(Figure(figsize=(1, 1)))
        (home / "img").mkdir()
        (home / "img/a b.png").write_bytes(picture)
        (home / "data.csv").write_text("mine")
        (home / "private").mkdir()
        for name in (".env", "private/a.txt", "private/b.txt"):
            (home / name).write_text("s3cret")
        (home / "helper.py").write_text("WORD = 'me'")
        pasted = {"p.png": {"image/png": base64.b64encode(picture).decode()}}
        write_notebook(
            home / "habits.ipynb",
            code("size = 1\nword = 'default'", "parameters"),
            code("size = 2", "injected-parameters"),
            code("print('size', size, word, seeds)"),
            code("!echo hello $((6 * 7))"),
            code("print('never', 'ran')\nraise SystemExit", "skip-execution"),
            code("1 / 0", "raises-exception"),
            code("print('secret')", "remove-cell"),
            text(f"[jump](#My-Section) ![a gone one](gone.png)\n\n{FENCES}"),
            text(
                f"## My Section\n\n{MATHS}~~old~~ https://example.org deep.py\n% --kept"
            ),
            code("print('the', 'end')", "hide-input"),
        )
        (project / "parameters/habits.yaml").write_text("word: '007'\nseeds: no")
        write_notebook(
            home / "original.ipynb",
            nbformat.v4.new_markdown_cell(f"# Media\n\n{MEDIA}", attachments=pasted),
            code(STUDY % 1),
            code("import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1, 2]))"),
        )
        write_notebook(
            home / "links.ipynb",
            text("[![small](img/a%20b.png)](data.csv) ![b][it]\n\n[it]: img/a%20b.png"),
            code("from IPython.display import HTML, FileLink\nFileLink('data.csv')"),
            code("HTML('<img src=\"img/a b.png\">')"),
            code("from IPython.display import FileLinks\nFileLinks('private')"),
            text("[keys](.env)"),
            code(TWICE),
        )
        write_notebook(home / "same {2}.ipynb", code(STUDY % 2))
        for root in (project, project.with_name("bundled")):
            git(root, "init")
            git(root, "remote", "add", "origin", SECRET.replace("book", root.name))
        assert bnc_book(project) == 0
    return project


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield browser.new_page(offline=True)


def test_an_ordinary_notebook_reads_as_in_jupyterlab(ordinary, page):
    page.goto((ordinary / "site/habits.html").as_uri())
    outputs = "\n".join(page.locator(".cell_output").all_inner_texts())
    for shown in ("size 2 007 False", "hello 42", "ZeroDivisionError", "the end"):
        assert shown in outputs
    words = page.inner_text("article")
    assert "never ran" not in outputs
    assert "raise SystemExit" in words
    assert "secret" not in words
    assert "graph LR" in words
    assert "% --kept" in words
    expect(page.locator("article mjx-container[display]")).to_have_count(5)
    assert "$" not in page.locator("article .math").last.text_content()
    expect(page.locator("article em")).to_have_text("e")
    expect(page.locator("article s")).to_have_text("old")
    links = page.locator("article p a.external:not(.bnc-exit a)").all_inner_texts()
    assert links == ["https://example.org"]
    page.get_by_role("link", name="jump").click()
    expect(page.locator(":target")).to_contain_text("My Section")


def test_what_a_folded_cell_shows_comes_before_its_code(ordinary, page):
    page.goto((ordinary / "site/habits.html").as_uri())
    output = page.locator(".tag_hide-input .cell_output").bounding_box()
    assert output["y"] < page.locator(".tag_hide-input summary").bounding_box()["y"]


def test_pictures_links_and_plotly_work_and_a_copy_has_its_own_downloads(
    ordinary, page
):
    downloads = {}
    for name in ("same {2}", "original"):
        page.goto((ordinary / f"site/{name}.html").as_uri())
        links = page.locator("article a[download]").evaluate_all(
            "all => all.map(a => decodeURI(a.getAttribute('href')))"
        )
        downloads[name] = [(ordinary / "site" / link).read_text() for link in links]
        assert "beside me False" in page.inner_text("article")
    assert downloads["original"] == ["mine", "n\n1\n", "n\n1\n"]
    assert downloads["same {2}"] == ["n\n2\n"]
    widths = page.locator("article img").evaluate_all("a => a.map(i => i.naturalWidth)")
    assert len(widths) == 2
    assert min(widths) > 0
    assert "![kept](data.csv)" in page.inner_text("article")
    points = page.frame_locator("iframe").locator(".point")
    expect(points).to_have_count(2, timeout=60_000)


def test_files_that_html_or_a_nested_link_names_are_in_the_site(ordinary, page):
    page.goto((ordinary / "site/links.html").as_uri())
    widths = page.locator("article img").evaluate_all("a => a.map(i => i.naturalWidth)")
    assert len(widths) == 5
    assert min(widths) > 0
    links = page.locator("article a").evaluate_all("a => a.map(x => x.pathname)")
    tables = [link for link in links if link.endswith("data.csv")]
    assert [Path(link).read_text() for link in tables] == ["mine", "mine"]
    assert len({link for link in links if link.endswith(".png")}) == 2


def test_the_site_links_to_the_git_remotes_and_leaks_nothing(ordinary):
    address = "https://example.org/me"
    assert f"{address}/mine/blob/HEAD/notebooks/habits.ipynb" in read(
        ordinary, "habits"
    )
    assert f"{address}/bundled/blob/HEAD/notebooks/index" in read(ordinary, "index")
    assert f"git+{address}/bundled" in read(ordinary, "cite")
    for path, content in helpers.contents(ordinary / "site").items():
        assert b"s3cret" not in content and bytes(ordinary) not in content, path


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.org:me/book.git", "https://example.org/me/book"),
        ("ssh://git@example.org:22/a/b/book.git/", "https://example.org/a/b/book"),
        ("https://me:p@s/s@example.org:8443/book", "https://example.org:8443/book"),
        ("https://example.org/book?token=s3cret", None),
        ("/home/me/book.git", None),
        ("../book.d/book", None),
        ("file:///home/me/book", None),
        ("me@example.org:/home/me/book", None),
        ("ssh://example.org/~me/book", None),
        ("work:me/book", None),
    ],
)
def test_only_a_remote_on_the_web_gives_an_address(remote, address, tmp_path):
    git(tmp_path, "init")
    assert exits.address(tmp_path, None) is None
    git(tmp_path, "remote", "add", "origin", remote)
    assert exits.address(tmp_path, None) == address
    (tmp_path / "inner").mkdir()
    assert exits.address(tmp_path / "inner", None) is None
    assert exits.address(tmp_path, "https://a.org/b/") == "https://a.org/b"


def test_every_notebook_runs_every_time_unless_only_some_are_named(
    project, monkeypatch
):
    def add(name):
        source = "import os\nprint('is', os.environ['VALUE'], data)"
        cells = code("data = None", "parameters"), code(source)
        write_notebook(project / f"notebooks/{name}.ipynb", *cells)

    def values_after(value, *options):
        monkeypatch.setenv("VALUE", value)
        assert bnc_book(project, *options) == 0
        names = sorted(path.stem for path in project.glob("notebooks/*.ipynb"))
        return [re.search(r"is (\d) (\S+)", read(project, n)).groups() for n in names]

    add("a")
    add("b")
    assert values_after("1") == [("1", "None")] * 2
    add("c")
    assert [value for value, _ in values_after("2", "--only", "b")] == ["1", "2", "2"]
    runs = copy_runs(project / "runs", "fig1/mlp/K97/seed_2")
    assert values_after("3", "--fresh", "--data", runs) == [("3", str(runs))] * 3


def with_a_site(project):
    (project / "site").mkdir()
    (project / "site/.bnc-book").write_text('["index.html"]')
    (project / "site/index.html").write_text("the last good site")
    return helpers.contents(project / "site")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("import os\nos._exit(1)", "The kernel died")],
)
def test_a_failure_names_its_cell_stops_the_others_and_leaves_the_site(
    source, cause, project, capsys
):
    cells = text("# A"), code("1"), code(source), code("2")
    write_notebook(project / "notebooks/bad.ipynb", *cells)
    write_notebook(project / "notebooks/slow.ipynb", code(SLEEP))
    before = with_a_site(project)
    assert bnc_book(project) == 1
    assert re.search(
        f"bad.ipynb failed.*\ncell 3, .*\n{cause}", capsys.readouterr().err
    )
    assert helpers.contents(project / "site") == before
    assert not (project / ".site.cache/slow").exists()


def test_a_warning_about_our_own_page_fails_the_build(project, capsys):
    ours = project.with_name("bundled") / "notebooks/index.ipynb"
    write_notebook(ours, text("# Start"), code(""), text("![a gone one](gone.png)"))
    before = with_a_site(project)
    assert bnc_book(project) == 1
    assert re.search("index.ipynb, cell 3: .*gone.png", capsys.readouterr().err)
    assert helpers.contents(project / "site") == before


@pytest.mark.parametrize(
    ("file", "content", "options", "message"),
    [
        ("notebooks/commands.ipynb", "", [], 'already has a page named "commands"'),
        ("notebooks/a.ipynb", '{\n"cells":\n<<<<<<< HEAD', [], "valid JSON at line 3"),
        ("parameters/index.yaml", "epcohs: 5", [], 'Did you mean "epochs"'),
        ("a.txt", "", ["--only", "indx"], 'Did you mean "index"'),
        ("a.txt", "", ["--repository", SECRET], "--repository must be"),
        ("site/mine.html", "", [], "Name a new or empty folder"),
    ],
)
def test_a_refusal_comes_before_any_work(
    file, content, options, message, project, capsys
):
    (project / file).parent.mkdir(exist_ok=True)
    (project / file).write_text(content)
    before = helpers.contents(project)
    assert bnc_book(project, *options) == 2
    assert message in capsys.readouterr().err
    assert helpers.contents(project) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_the_site_and_no_kernel(number, tmp_path):
    for path in ROOT.glob("notebooks/*.ipynb"):
        cell = code(f"open('began', 'w').close()\n{SLEEP}")
        write_notebook(tmp_path / "notebooks" / path.name, cell)
    before = with_a_site(tmp_path)
    command = [*BNC, "book", "--source", tmp_path, "--output", tmp_path / "site"]
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    wait_for((tmp_path / "notebooks/began").exists)
    kernels = psutil.Process(process.pid).children()
    os.killpg(process.pid, number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert helpers.contents(tmp_path / "site") == before

    def is_alive(kernel):
        try:
            return kernel.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert kernels
    wait_for(lambda: not any(map(is_alive, kernels)))
