"""The figures of the chapters that change the task and the learning rule. Each group is a table of outcomes."""

import textwrap

import numpy as np
import pandas as pd
import seaborn
from matplotlib.figure import Figure

from bnclib.figures.curves import curve, epoch_axis
from bnclib.figures.geometry import over_seeds
from bnclib.figures.rings import scatter, spectrum
from bnclib.figures.style import (
    BLUE,
    GREEN,
    GREY,
    MATRIX_COLOURS,
    SERIES,
    legend_above,
    log_axis,
    panels,
    plural,
    styled,
)

Groups = dict[str, pd.DataFrame]


def _grid(count: int, lines: int, height: float) -> tuple[Figure, list[np.ndarray]]:
    """For each of `count` groups a column of `lines` axes, four groups abreast."""
    columns, blocks = min(count, 4), -(-count // 4)
    figure, axes = panels(blocks * lines, columns, 0.5 + blocks * height)
    stacks = [axes[block * lines : (block + 1) * lines, column] for block in range(blocks) for column in range(columns)]
    for stack in stacks[count:]:
        for ax in stack:
            ax.set_axis_off()
    return figure, stacks[:count]


@styled
def training(groups: Groups) -> Figure:
    figure, stacks = _grid(len(groups), 2, 3.7)
    lines = [[(f"{m}_unrestricted_cyclic_score", m, colour, "-") for m, colour in MATRIX_COLOURS.items()]]
    lines += [[("train_accuracy", "training accuracy", GREY, "--"), ("test_accuracy", "test accuracy", GREEN, "-")]]
    for index, (stack, (label, runs)) in enumerate(zip(stacks, groups.items(), strict=True)):
        table = over_seeds(list(runs["run"]), [line[0] for panel in lines for line in panel])
        for ax, panel, measure in zip(stack, lines, ("ring score", "accuracy"), strict=True):
            for column, text, colour, dashes in panel:
                curve(ax, table, column, colour, label=text, linestyle=dashes)
            epoch_axis(ax, "fig2", table["epoch"].max())
            ax.set(ylim=(-0.03, 1.03), ylabel="" if index % 4 else measure)
        stack[0].set_title(f"{textwrap.fill(label, 26)}\n{plural(len(runs), 'seed')}")
        stack[1].set_xlabel("epoch")
    legend_above(figure)
    return figure


@styled
def portraits(groups: Groups) -> Figure:
    """The first seed's classifier in its top two components, above its spectrum."""
    figure, stacks = _grid(len(groups), 2, 3.5)
    for (top, bottom), (label, runs) in zip(stacks, groups.items(), strict=True):
        run = runs.iloc[0]
        top.set_title(f"{textwrap.fill(label, 26)}\nseed {run.seed}" + ": no geometry" * (not run.sound))
        if run.sound:
            scatter(top, np.array(run.classifier_coordinates), run.classifier_unrestricted_frequency, False, 12)
            spectrum(bottom, np.array(run.classifier_fourier_power), BLUE)
    return figure


@styled
def decay_map(runs: pd.DataFrame, thresholds: pd.DataFrame) -> Figure:
    """`thresholds` has a row for each K and a column for each seed: the weight decay at which it generalises."""
    figure, axes = panels(2, 2, 5.8)
    runs = runs.assign(share=runs["classifier_frequency_count"] / (runs["K"] // 2))
    maps = [
        ("train_accuracy", "train_accuracy", "training accuracy", ".2f"),
        ("test_accuracy", "test_accuracy", "test accuracy", ".2f"),
        ("classifier_frequency_count", "share", "classifier's frequencies; colour is the share of all", ".1f"),
    ]
    for ax, (column, shade, label, form) in zip(axes.flat, maps, strict=False):
        cells = runs.groupby(["K", "weight_decay"])
        text = cells[column].agg(lambda v, f=form: f"{v.mean():{f}}" + (f"\n±{v.std():{f}}" if len(v) > 1 else ""))
        look = {"vmin": 0, "vmax": 1, "cmap": "viridis", "cbar": False, "annot_kws": {"size": 7.5}}
        seaborn.heatmap(cells[shade].mean().unstack(), annot=text.unstack(), fmt="", ax=ax, **look)
        ax.set(title=label, xlabel="weight decay", ylabel="K")
        ax.set_xticklabels([f"{value:g}" for value in sorted(runs["weight_decay"].unique())])
        ax.invert_yaxis()
    ax, moduli = axes[1, 1], thresholds.index.to_numpy(float)
    ax.set(title="where test accuracy reaches 90%", xlabel="K", ylabel="weight decay")
    if thresholds.notna().any(axis=None):
        for seed in thresholds:
            ax.scatter(
                moduli, thresholds[seed], s=12, color=GREEN, label="a seed" if seed == thresholds.columns[0] else ""
            )
        ax.plot(
            moduli,
            np.exp(np.log(thresholds.mul(moduli, axis=0)).mean(axis=None)) / moduli,
            "--",
            color=GREY,
            label="∝ 1/K",
        )
        log_axis(ax, "x", list(moduli))
        log_axis(ax, "y", [tick for tick in (0.1, 0.2, 0.5, 1, 2) if ax.get_ylim()[0] < tick < ax.get_ylim()[1]])
        ax.legend()
    return figure


@styled
def cosines(groups: Groups) -> Figure:
    figure, ((ax,),) = panels(1, 1, 2.9)
    for (label, runs), colour in zip(groups.items(), SERIES * len(groups), strict=False):
        table = over_seeds(list(runs["run"]), ["update_cosine"])
        curve(ax, table, "update_cosine", colour, label=f"{label}, {plural(len(runs), 'seed')}")
        epoch_axis(ax, "fig2", table["epoch"].max())
    ax.set(xlabel="epoch", ylabel="cosine with the true gradient")
    legend_above(figure, columns=3)
    return figure


@styled
def diagnostics(cells: pd.DataFrame, headings: list[str]) -> Figure:
    """`cells` has a row's label as its index, and (text, colour) under each heading."""
    figure, ((ax,),) = panels(1, 1, 0.7 + 0.5 * len(cells))
    for y, (label, row) in enumerate(cells.iterrows()):
        ax.text(-0.05, y + 0.5, str(label), ha="right", va="center", size=8.5)
        for x, (text, colour) in enumerate(row):
            ax.fill_between([x + 0.015, x + 0.985], y + 0.04, y + 0.96, color=colour, linewidth=0)
            ax.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=7.5)
    for x, heading in enumerate(headings):
        ax.text(x + 0.5, -0.1, heading, ha="center", va="bottom", weight="bold", size=8.5)
    ax.set(xlim=(-0.85, len(headings)), ylim=(len(cells), -0.9))
    ax.set_axis_off()
    return figure
