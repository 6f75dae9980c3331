"""The built site in headless Chromium, from file:// and with no network."""

import html
import json
import re
import runpy
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from playwright.sync_api import expect

from bnclib import load_runs, metrics
from tests.helpers import ROOT
from tests.pages import built_site, chromium, faint_text

# The pages of release fa8b3e19, to which people may have linked.
RELEASED = """
ablation api background bibliography cite commands contributing credits experiments
fig1 fig2 fig_s1 fig_s2 fig_s3 fig_s4 formats glossary index learning_rules ledger
measuring metrics models one_ring_or_many orthoplex own_chapter own_network
parameters performance plant_a_ring protocols provenance rank_cost running
simplex_or_ring smoke tasks training troubleshooting validation verdicts watch
why_rings
"""


@pytest.fixture(scope="module")
def site():
    return built_site()


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture
def page(browser):
    """A page on which any error, or any request to the network, fails the test."""
    page, problems = browser.new_page(offline=True), []
    page.on(
        "request",
        lambda request: (
            re.match("file:|data:|about:", request.url) or problems.append(request.url)
        ),
    )
    page.on(
        "console",
        lambda message: message.type == "error" and problems.append(message.text),
    )
    page.on("pageerror", lambda error: problems.append(str(error)))
    yield page
    page.close()
    assert problems == []


def test_every_page_loads_offline_is_legible_in_both_modes_and_fits_a_phone(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    formulas = 0
    for path in sorted(site.glob("*.html")):
        assert faint_text(page, path) == []
        maths = page.locator("article .math").count()
        expect(page.locator("article mjx-container")).to_have_count(
            maths, timeout=30_000
        )
        formulas += maths
        assert page.locator("mjx-merror").count() == 0, path.name
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path.name
        images = page.eval_on_selector_all(
            "article img", "all => all.map(i => [i.naturalWidth, i.alt])"
        )
        assert all(width > 0 and " " in alt for width, alt in images), path.name
    assert formulas > 50


def test_the_slider_moves_the_points_by_hand_by_keyboard_and_by_itself(site, page):
    page.goto((site / "watch.html").as_uri())
    expect(page.locator("iframe.bnc-frame")).to_have_count(6)
    for index in range(6):
        frame = page.frame_locator("iframe.bnc-frame").nth(index)
        slider, tokens = frame.get_by_role("slider"), frame.locator(".token")

        def points(tokens=tokens):
            return tokens.evaluate_all(
                "all => all.map(token => token.getAttribute('transform'))"
            )

        expect(frame.locator("output")).to_have_text("epoch 10000")
        last = points()
        # log(1 + 5) / log(1 + 100).
        slider.evaluate("s => { s.value = 38.8; s.dispatchEvent(new Event('input')) }")
        expect(frame.locator("output")).to_have_text("epoch 500")
        thumb, cursor = slider.bounding_box(), frame.locator("#cursor").bounding_box()
        assert thumb["x"] + 8 + 0.388 * (thumb["width"] - 16) == pytest.approx(
            cursor["x"], abs=5
        )
        assert len(last) == 2 * 97
        assert np.mean(np.array(points()) != last) > 0.9
        slider.press("End")
        assert points() == last
    slider.press("Home")
    slider.press("ArrowRight")
    expect(frame.locator("output")).to_have_text("epoch 50")
    frame.get_by_role("button", name="Play").press("Enter")
    expect(frame.locator("output")).not_to_have_text("epoch 50")
    frame.get_by_role("button", name="Pause").click()


def test_a_slider_is_light_and_shows_the_last_epoch_without_scripts(site, browser):
    frames = re.findall(
        r'<iframe class="bnc-frame".*?</iframe>',
        (site / "watch.html").read_text("utf-8"),
        re.DOTALL,
    )
    assert len(frames) == 6
    assert max(len(frame.encode()) for frame in frames) < 500_000
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.goto((site / "watch.html").as_uri())
    expect(
        page.frame_locator("iframe.bnc-frame").first.locator("#classifier-title")
    ).to_contain_text("score 0.999")


def test_links_and_downloads_exist_and_no_page_names_this_machine(site):
    for path in site.glob("*.html"):
        content = path.read_text("utf-8")
        assert str(ROOT) + "/" not in content and "/tmp/" not in content, path.name
        for link in map(
            urlsplit, map(html.unescape, re.findall(r'(?:href|src)="([^"#]+)', content))
        ):
            assert link.scheme or (site / unquote(link.path)).exists(), (
                path.name,
                link,
            )
    for kind in ("png", "pdf", "svg", "csv"):
        assert f'href="figures/fig_s2.{kind}"' in (site / "fig_s2.html").read_text(
            "utf-8"
        )


def test_the_site_is_small(site):
    assert (
        sum(path.stat().st_size for path in site.rglob("*") if path.is_file())
        < 40 * 10**6
    )


def test_old_addresses_still_work(site):
    assert [
        name for name in RELEASED.split() if not (site / f"{name}.html").exists()
    ] == []


def test_the_sidebar_shows_the_main_path_and_folds_the_rest(site, page):
    first, *others = yaml.safe_load((ROOT / "book/_toc.yml").read_bytes())["parts"]
    page.set_viewport_size({"width": 1400, "height": 1000})
    page.goto((site / "index.html").as_uri())
    shown = page.locator(".toctree-l0 .toctree-l1 > a:visible")
    expect(shown).to_have_count(len(first["chapters"]))
    page.locator(".toctree-l0 > details > summary").last.click()
    expect(shown).to_have_count(len(first["chapters"]) + len(others[-1]["chapters"]))


def test_a_chapter_numbers_its_figures_and_ends_with_its_command(site, page):
    page.goto((site / "fig2.html").as_uri())
    number = page.inner_text("article h1 .section-number").strip()
    expect(page.locator(".bnc-caption").first).to_contain_text(f"Fig. {number}1.")
    expect(page.locator(".bnc-exit")).to_contain_text("papermill notebooks/fig2.ipynb")
    expect(page.locator(".bnc-exit button.copybtn")).to_have_count(1)


def test_dialogs_close_the_download_is_explained_and_paper_is_light(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto((site / "fig1.html").as_uri())
    page.locator(".cell_output img").first.press("Enter")
    expect(page.locator("dialog.bnc-zoom")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("dialog.bnc-zoom")).to_have_count(0)

    page.locator("button.secondary-toggle:visible").click()
    page.locator("dialog[open] .toc-entry a").first.click()
    expect(page.locator("dialog[open]")).to_have_count(0)

    told = []
    page.on(
        "dialog", lambda dialog: (told.append(dialog.default_value), dialog.dismiss())
    )
    page.locator("a.btn-download-source-button").dispatch_event("click")
    assert told == [str(site / "_sources/fig1.ipynb")]

    for event, mode in (("beforeprint", "light"), ("afterprint", "dark")):
        page.evaluate("name => dispatchEvent(new Event(name))", event)
        expect(page.locator("html")).to_have_attribute("data-theme", mode)


def test_the_page_follows_the_systems_mode_and_the_contrast_check_can_fail(
    site, page, tmp_path
):
    for mode in ("dark", "light"):
        page.emulate_media(color_scheme=mode)
        page.goto((site / "fig2.html").as_uri())
        expect(page.locator("html")).to_have_attribute("data-theme", mode)
    (tmp_path / "faint.html").write_text(
        '<article><p style="color: #aaa">faint</p><p>plain</p></article>'
    )
    assert [text for _, text, _ in faint_text(page, tmp_path / "faint.html")] == [
        "faint",
        "faint",
    ]


def test_a_tap_enlarges_a_figure_which_dark_mode_does_not_dim(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto((site / "fig2.html").as_uri())
    expect(page.locator(".cell_output img").first).to_have_css("filter", "none")
    page.locator(".cell_output img").first.click()
    enlarged = page.locator("dialog.bnc-zoom img")
    assert enlarged.bounding_box()["width"] >= 900
    expect(enlarged).to_have_css("filter", "none")
    page.get_by_role("button", name="Close", exact=True).click()
    expect(page.locator("dialog.bnc-zoom")).to_have_count(0)


def test_a_table_that_is_cut_off_says_so(site, page):
    page.goto((site / "verdicts.html").as_uri())
    verdicts = page.locator(".pst-scrollable-table-container:has(.bnc-verdict)").first
    page.set_viewport_size({"width": 390, "height": 800})
    expect(verdicts).to_contain_class("bnc-wide")
    page.set_viewport_size({"width": 1400, "height": 800})
    expect(verdicts).not_to_contain_class("bnc-wide")


@pytest.mark.parametrize(
    ("word", "first"), [("onset", "glossary"), ("Slurm", "training")]
)
def test_a_search_gives_the_explanation_first_and_no_code(word, first, site, page):
    page.goto(f"{(site / 'search.html').as_uri()}?q={word}")
    expect(page.locator(".search-summary")).to_contain_text("finished")
    assert page.locator("ul.search a").first.get_attribute("href").startswith(first)
    assert page.locator("ul.search .context").count() == 0


def test_the_network_in_the_page_scores_as_pytorch_does(site, page):
    run = load_runs(protocol="fig1", seed=1)[0]
    network, (_, (pairs, labels)) = run.network().requires_grad_(False), run.split()
    features, terms = (
        network.features(pairs).double(),
        torch.fft.rfft(network.classifier.double(), dim=0),
    )

    def accuracy(*kept):
        mask = torch.isin(torch.arange(49), torch.tensor([0, *kept]))
        logits = features @ torch.fft.irfft(terms * mask[:, None], 97, dim=0).T
        return pytest.approx(
            100 * (logits.argmax(dim=1) == labels).double().mean().item(), abs=0.15
        )

    page.goto((site / "ablation.html").as_uri())
    assert (
        len(
            page.locator("iframe.bnc-frame")
            .evaluate("frame => frame.outerHTML")
            .encode()
        )
        < 500_000
    )
    widget = page.frame_locator("iframe.bnc-frame")

    def shown():
        return float(widget.locator("#accuracy").inner_text().rstrip("%"))

    expect(widget.locator("#answer")).to_have_text("mod 97 is 50. The network says 50.")
    assert shown() == accuracy(*range(1, 49))
    before = widget.locator("#logits").inner_html()
    widget.get_by_role("button", name="Only the plotted ring").click()
    assert shown() == accuracy(10)
    assert shown() < 30
    assert widget.locator("#logits").inner_html() != before
    widget.get_by_role("button", name="frequency 22,").click()
    assert shown() == accuracy(10, 22)
    for key in [*["ArrowRight"] * 6, "Space"]:
        page.keyboard.press(key)
    assert shown() == accuracy(10, 22, 28)
    widget.get_by_role("button", name="frequency 10,").click()
    assert shown() == accuracy(22, 28)


@pytest.mark.parametrize("depth", [2, 3, 5])
def test_the_pages_first_steps_are_pytorchs_from_the_same_weights(depth, site, page):
    torch.manual_seed(0)
    network = runpy.run_path(str(ROOT / "notebooks/deep.py"))["Deep"](
        23, depth, anneal=20
    )
    pairs = torch.cartesian_prod(torch.arange(23), torch.arange(23))[
        torch.randperm(529)
    ]
    chains = [
        [
            {"rows": len(W), "columns": W.shape[1], "data": W.flatten().tolist()}
            for W in chain
        ]
        for chain in (network.W_x, network.W_y, network.W_U)
    ]
    start, (adam, cosine) = (
        [W.detach().clone() for W in network.parameters()],
        network.optimizer(0.01, 1e-4),
    )
    for _ in range(5):
        adam.zero_grad()
        torch.nn.functional.cross_entropy(
            network(pairs[:423]), pairs[:423].sum(dim=1) % 23
        ).backward()
        adam.step()
        cosine.step()
    page.goto((site / "why_rings.html").as_uri())
    script = """text => {
      const setup = JSON.parse(text);
      setup.chains.flat().forEach(W => W.data = Float32Array.from(W.data));
      const run = new Trainer(setup);
      for (let i = 0; i < 5; i++) run.step();
      return JSON.stringify([run.chains.flat().map(W => [...W.data]), run.measures()]);
    }"""
    setup = {
        "K": 23,
        "chains": chains,
        "train": pairs[:423].tolist(),
        "test": pairs[423:].tolist(),
    }
    setup |= {"lr": 0.01, "decay": 1e-4, "anneal": 20}
    weights, measured = json.loads(page.frames[1].evaluate(script, json.dumps(setup)))
    for ours, W, before in zip(weights, network.parameters(), start, strict=True):
        assert (torch.tensor(ours) - W.flatten()).norm() < 0.01 * (W - before).norm()
    assert measured["amplitudes"] == pytest.approx(
        list(network.measures().values())[1:], abs=2e-3
    )
    assert measured["distance"] == pytest.approx(
        metrics.simplex_distance(network.classifier), abs=1e-3
    )


def test_a_reader_trains_depths_2_and_4_by_keyboard_and_can_stop(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / "why_rings.html").as_uri())
    assert (
        len(page.locator("iframe").evaluate("frame => frame.srcdoc").encode()) < 100_000
    )
    widget, ends = page.frame_locator("iframe"), {}
    button, now = widget.locator("#start"), widget.locator("#now")
    for depth, prediction in (("2", "all 11 rings"), ("4", "3 rings, and no simplex")):
        widget.get_by_label("Depth").press(depth)
        expect(widget.locator("#prediction")).to_contain_text(prediction)
        button.press("Enter")
        expect(now).to_contain_text("Step 1000:", timeout=240_000)
        ends[depth] = list(map(float, re.findall(r"[\d.]*\d", now.inner_text())[1:]))
    assert ends["2"][0] == 11
    assert ends["2"][2] < 0.15
    assert 2 <= ends["4"][0] <= 5
    assert ends["4"][2] > 0.8
    assert min(ends["2"][1], ends["4"][1]) >= 90
    button.press("Enter")
    button.press("Enter")
    expect(button).to_have_text("Train")
    assert "Step 1000" not in now.inner_text()
    assert page.frames[1].evaluate(
        "document.documentElement.scrollHeight <= innerHeight"
    )


def test_without_scripts_that_network_is_a_picture(site, browser):
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.goto((site / "ablation.html").as_uri())
    widget = page.frame_locator("iframe.bnc-frame")
    expect(widget.locator("#spectrum button:disabled")).to_have_count(48)
    expect(widget.locator("#accuracy")).to_have_text("100.0%")


def test_the_ablations_downloads_hold_the_independent_check_values(site):
    """These are from a separate implementation, for seed 1."""
    planes, spectral, locks = (
        pd.read_csv(site / f"figures/ablation_{name}.csv")
        .query("seed == 1")
        .set_index("runs")
        for name in ("planes", "frequencies", "locking")
    )
    # The classifier's plane kept and removed, the embedding's likewise, and 1 to 3
    # frequencies kept.
    expected = {
        "fig1 MLP": [0.161, 1.000, 0.076, 1.000, 0.241, 0.986, 1.000],
        "dense Transformer": [0.046, 0.707, 0.029, 0.426, 0.179, 0.635, 0.741],
        "dense LSTM": [0.073, 1.000, 0.035, 0.846, 0.396, 0.944, 1.000],
        "dense RNN": [0.051, 0.645, 0.037, 0.443, 0.134, 0.916, 1.000],
    }
    kept = spectral.query(
        "leading and matrix == 'classifier' and action == 'keep' and frequencies <= 3"
    )
    for runs, values in expected.items():
        cut = planes.query("leading").loc[runs].sort_values(["matrix", "action"])
        assert [*cut["accuracy"], *kept.loc[runs, "accuracy"]] == pytest.approx(
            values, abs=0.003
        )
    found = locks.loc[
        "fig1 MLP",
        [
            "class locking",
            "class locking, by chance",
            "literal locking",
            "phase agreement",
        ],
    ]
    assert list(found) == pytest.approx([0.912, 23 / 96, 0.019, 0.998], abs=0.001)


def test_no_descent_beats_the_polygon_and_most_find_it(site):
    descents = pd.read_csv(site / "figures/polygon.csv")
    assert descents["excess"].min() > -1e-9
    assert (descents.query("K <= 8")["uneven"] < 0.01).all()
