"""The built site in headless Chromium, from file:// and with no network."""

import html
import re
import shutil
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from bnclib.evidence import audit
from bnclib.evidence.verdicts import cells_at
from bnclib.figures.slider import aligned
from tests.helpers import ROOT, bnc, needs

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The site that `make test` has just built; or a new one, if that is absent or older than its sources."""
    built = ROOT / "book/_build/html"
    sources = ("bnclib/**/*.*", "parameters/**/*.*", "paper_data/**/*.*", "notebooks/*.ipynb", "book/*.*")
    newest = max(path.stat().st_mtime for pattern in sources for path in ROOT.glob(pattern) if path.suffix != ".pyc")
    if not (built / "index.html").exists() or (built / "index.html").stat().st_mtime < newest:
        built = tmp_path_factory.mktemp("site")
        done = bnc("book", "--output", built)
        assert done.returncode == 0, done.stderr
    return built


@pytest.fixture(scope="module")
def browser():
    needs(BROWSER, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def page(browser):
    """A page on which any error, and any request that would leave the machine, fails the test."""
    page, problems = browser.new_page(offline=True), []
    page.on("request", lambda request: re.match("file:|data:|about:", request.url) or problems.append(request.url))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    yield page
    page.close()
    assert problems == []


def test_every_page_loads_offline_renders_its_maths_and_fits_a_phone(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    formulas = 0
    for path in sorted(site.glob("*.html")):
        page.goto(path.as_uri())
        maths = page.locator("article .math").count()
        expect(page.locator("article mjx-container")).to_have_count(maths, timeout=30_000)
        formulas += maths
        assert page.locator("mjx-merror").count() == 0, path.name
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path.name
        images = page.eval_on_selector_all("article img", "all => all.map(i => [i.naturalWidth, i.alt])")
        assert all(width > 0 and " " in alt for width, alt in images), path.name
    assert formulas > 50


def test_the_slider_moves_the_points_by_hand_by_keyboard_and_by_itself(site, page):
    page.goto((site / "watch.html").as_uri())
    expect(page.locator("iframe.bnc-slider")).to_have_count(6)
    for index in range(6):
        frame = page.frame_locator("iframe.bnc-slider").nth(index)
        slider, tokens = frame.get_by_role("slider"), frame.locator(".token")

        def points(tokens=tokens):
            return tokens.evaluate_all("all => all.map(token => token.getAttribute('transform'))")

        expect(frame.locator("output")).to_have_text("epoch 10000")
        last = points()
        slider.fill("10")
        expect(frame.locator("output")).to_have_text("epoch 500")
        assert len(last) == 2 * 97 and np.mean(np.array(points()) != last) > 0.9
        slider.press("End")
        assert points() == last
    slider.press("Home")
    slider.press("ArrowRight")
    expect(frame.locator("output")).to_have_text("epoch 50")
    frame.get_by_role("button", name="Play").press("Enter")
    expect(frame.locator("output")).not_to_have_text("epoch 50")
    frame.get_by_role("button", name="Pause").click()


def test_a_slider_is_light_and_shows_the_last_epoch_without_scripts(site, browser):
    frames = re.findall(r'<iframe class="bnc-slider".*?</iframe>', (site / "watch.html").read_text("utf-8"), re.DOTALL)
    assert len(frames) == 6 and max(len(frame.encode()) for frame in frames) < 500_000
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.goto((site / "watch.html").as_uri())
    expect(page.frame_locator("iframe.bnc-slider").first.locator("#classifier-title")).to_contain_text("BCS 0.999")


def test_aligning_frames_undoes_flips_and_turns():
    points = np.random.default_rng(0).standard_normal((9, 2))
    frames = aligned(np.array([points @ ortho_group.rvs(2, random_state=seed) for seed in range(6)]))
    assert np.ptp(frames, axis=0).max() < 1e-12 and pdist(frames[0]) == pytest.approx(pdist(points))


def test_links_and_downloads_exist_and_no_page_names_this_machine(site):
    for path in site.glob("*.html"):
        content = path.read_text("utf-8")
        assert str(ROOT) + "/" not in content and "/tmp/" not in content, path.name
        for link in map(urlsplit, map(html.unescape, re.findall(r'(?:href|src)="([^"#]+)', content))):
            assert link.scheme or (site / unquote(link.path)).exists(), (path.name, link)
    for kind in ("png", "pdf", "svg", "csv"):
        assert f'href="figures/fig_s2.{kind}"' in (site / "fig_s2.html").read_text("utf-8")


def test_the_opening_page_says_what_the_audit_says(site):
    claim = next(claim for claim in audit()["claims"] if claim["key"] == "fig2_classifier_ring")
    (line,) = re.findall("Its top two components end as a ring.*", (site / "index.html").read_text("utf-8"))
    cell = cells_at(claim)["transformer"]
    assert re.search(f"{cell['verdict']}</strong>[^;]*the Transformer \\({cell['k']} of {cell['n']}\\)", line)
