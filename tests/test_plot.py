"""The helpers of `bnclib.plot`, and the numbers that are read back from a figure."""

import io
from collections import defaultdict

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from bnclib import InputError, load_runs, plot
from tests.helpers import train

ROWS = pd.DataFrame(
    {"seed": [1, 2, 3] * 2, "epoch": [0] * 3 + [10] * 3, "loss": [1, 2, 9, 3, 4, 5]}
)


@pytest.fixture(autouse=True)
def _tidy():
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        yield
    pyplot.close("all")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_one_call_sets_the_width_and_the_font_size():
    with plot.style(width=3.3, font_size=7):
        figure, axes = plot.grid(2)
        axes[0].plot([0, 1], label="one")
        axes[0].set(title="title", xlabel="x")
        plot.legend(figure)
    assert matplotlib.rcParams["font.size"] == 10
    plot.render(figure)
    texts = [axes[0].title, axes[0].xaxis.label, *axes[1].get_xticklabels()]
    texts += figure.legends[0].get_texts()
    assert {text.get_fontsize() for text in texts} == {7}
    assert figure.get_figwidth() == 3.3
    plot.style(width=5)
    assert plot.grid(1)[0].get_figwidth() == 5


@pytest.mark.parametrize(("width", "words"), [(8, 3), (3.3, 3), (2, 8)])
def test_a_legend_stays_inside_and_leaves_the_axes_their_room(width, words):
    with plot.style(width):
        figure, (ax,) = plot.grid(1)
        for number in range(10):
            ax.plot([0, number], label="WWWWW " * words + str(number))
        plot.legend(figure)
    plot.render(figure)
    box, panel = figure.legends[0].get_window_extent(), ax.get_window_extent()
    assert len(figure.legends) == 1
    assert len(figure.legends[0].get_texts()) == 10
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert panel.y1 <= box.y0 < box.y1 <= figure.bbox.y1
    assert panel.height / figure.dpi > 1.5


def test_a_log_axis_has_ticks_and_a_dollar_is_a_dollar():
    with plot.style():
        figure, ax = pyplot.subplots()
        ax.semilogy([1, 1000])
        figure.savefig(own := io.BytesIO(), format="svg")
        ax.set_title(r"$\x$")
    ours = plot.render(figure, "svg").decode()
    for svg in (own.getvalue().decode(), ours):
        assert r">$\mathdefault" not in svg
        assert "<tspan" in svg
    assert r">$\x$<" in ours


@pytest.mark.parametrize(
    ("show", "first"),
    [("mean", [4, 4 - 19**0.5, 4 + 19**0.5]), ("median", [2, 1.5, 5.5])],
)
def test_a_band_is_a_mean_or_a_median(show, first, ax):
    plot.band(ax, ROWS, "loss", show=show)
    drawn = plot.drawn(ax.figure)
    assert drawn["x"].tolist() == [0, 10]
    assert drawn.loc[0, ["y", "low", "high"]].tolist() == pytest.approx(first)


def test_a_band_can_be_single_seeds(ax):
    plot.band(ax, ROWS, "loss", show="seeds", label="mine")
    lines = plot.drawn(ax.figure).groupby("label")["y"].agg(list)
    assert lines["mine, seed 3"] == [9, 5]
    assert len(lines) == 3
    assert ax.get_legend_handles_labels()[1] == ["mine"]


def test_unlike_runs_never_share_a_band(ax):
    rows = load_runs(protocol="fig2", architecture="mlp", K=[79, 97], seed=1).table
    with pytest.raises(InputError, match="differ in K"):
        plot.band(ax, rows, "test_accuracy")
    with pytest.raises(InputError, match="several rows"):
        plot.band(ax, pd.concat([ROWS, ROWS]), "loss")
    ends = rows[rows["epoch"] == rows["epochs"]]
    plot.band(ax, ends, "test_loss", x="K")
    assert list(ax.lines[0].get_ydata()) == list(ends["test_loss"])


def test_categories_are_read_back_as_their_ticks_say():
    figure = Figure()
    bars, cells, scale = figure.subplots(3)
    bars.bar(["ring", "simplex"], [2, 16])
    cells.imshow([[1, 2], [3, 4]])
    cells.set_xticks([0, 1], ["0.1", "3"])
    scale.plot([0.1, 0.4, 0.9])
    scale.set_yticks([0, 1], ["never", "always"])
    drawn = dict(list(plot.drawn(figure).groupby("panel")))
    assert drawn[1]["x"].tolist() == ["ring", "simplex"]
    assert drawn[2]["x"].tolist() == [0.1, 3, 0.1, 3]
    assert drawn[3]["y"].tolist() == [0.1, 0.4, 0.9]


def test_a_panel_has_the_labels_that_it_shares():
    figure, axes = plot.grid(2, 1, sharex=True)
    for ax in axes:
        ax.plot([1, 2])
    axes[0].set_xlabel("epoch")
    figure.supylabel("score")
    labels = plot.drawn(figure)[["x_label", "y_label"]].drop_duplicates()
    assert labels.to_numpy().tolist() == [["epoch", "score"]]


def test_steps_are_each_runs_own_and_those_that_never_get_there_are_marked(ax):
    runs = load_runs(study="plant_fraction", architecture="mlp", plant=["none", "ring"])
    points, steps = defaultdict(list), defaultdict(list)
    for run in runs:
        plant, x = run.settings.plant, run.settings.train_fraction
        epochs = run.curves["epoch"]
        first = min(epochs[run.curves["test_accuracy"] >= 0.99], default=np.inf)
        fate = "a seed" if first < np.inf else "never generalises"
        points[f"plant={plant}: {fate}"].append([x, min(first, epochs[-1])])
        steps[f"plant={plant}: median", x].append(first)
    plot.steps(ax, runs, "train_fraction")
    drawn = plot.drawn(ax.figure)
    assert "plant=ring: never generalises" in points
    for label, expected in points.items():
        found = drawn[drawn["label"] == label][["x", "y"]].to_numpy().tolist()
        assert sorted(found) == sorted(expected)
    medians = drawn[drawn["mark"] == "line"].set_index(["label", "x"])["y"]
    assert medians.fillna(np.inf).to_dict() == {
        key: np.median(values) for key, values in steps.items()
    }


def test_a_band_takes_a_measure_of_kept_weights(ax, tmp_path):
    train(tmp_path, protocol="fig1", moduli=7, seeds=[1, 2], epochs=1)
    runs = load_runs(tmp_path)
    rows = runs.measure(lambda net: {"corner": net.classifier[0, 0].item()})
    plot.band(ax, rows, "corner")
    corners = [run.network().classifier[0, 0].item() for run in runs]
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(np.mean(corners))


def test_what_a_helper_cannot_draw_is_refused_with_the_remedy(ax):
    runs = load_runs(protocol="fig2", seed=1)
    mixed = runs.where(architecture="mlp", K=79) + runs.where(architecture="rnn", K=97)
    for draw, message in [
        (lambda: plot.band(ax, runs, "test_loss"), "runs.table"),
        (lambda: plot.band(ax, mixed.summary, "test_loss", x="K"), "architecture"),
        (lambda: plot.steps(ax, runs.summary, "K"), "not their table"),
        (lambda: plot.ring(ax, np.eye(8)), "principal_coordinates"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()
