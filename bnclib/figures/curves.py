"""Figures 2 and S1 to S4: the mean over seeds against the epoch, with a band of one sample deviation."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnclib.figures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SERIES,
    legend_above,
    log_axis,
    name,
    panels,
    plural,
    styled,
)
from bnclib.protocols import ARCHITECTURES
from bnclib.runs.tables import COUNTS, CURVES, PANEL

LINES = {
    "fig2": ("best cyclic score", [("classifier", BLUE, "-"), ("embedding", ORANGE, "-")]),
    "fig_s2": ("effective dimension", [("effective dimension of the features", PURPLE, "-")]),
    "fig_s3": ("correlation", [("embedding against classifier", GREEN, "-"), ("shuffled control", GREY, "--")]),
    "fig_s4": ("mean cosine", [("class means against classifier", GREEN, "-"), ("shuffled control", GREY, "--")]),
}
S1_COLUMNS = {
    "classifier_participation_rank": "classifier's rank",
    "effective_mean_participation_rank": "effective dimension",
    "test_accuracy": "test accuracy",
}


def curve(ax: Axes, rows: pd.DataFrame, column: str, colour: Any, band: float = 0.2, **line: Any) -> None:
    """One seed has no deviation, and so no band."""
    if f"{column}_mean" not in rows:
        return
    rows = rows.sort_values("epoch")
    mean, deviation = rows[f"{column}_mean"], rows.get(f"{column}_std", pd.Series(dtype=float))
    ax.plot(rows["epoch"], mean, color=colour, marker="." if len(rows) < 4 else "", **line)
    if deviation.notna().any():
        ax.fill_between(rows["epoch"], mean - deviation, mean + deviation, color=colour, alpha=band, linewidth=0)


def heading(kind: str, variant: str, first: str, width: int = 34) -> str:
    if kind == "formal":
        return first
    return "\n".join(textwrap.wrap(first, width) + textwrap.wrap(f"{kind}: {variant}".removesuffix(": "), width))


def _seeds(rows: pd.DataFrame) -> str:
    curves = rows.drop_duplicates("lambda_reg") if "lambda_reg" in rows else rows.iloc[:1]
    n = curves.reindex(columns=COUNTS).fillna(0).astype(int)
    fewest, most = int(n["seeds"].min()), int(n["seeds"].max())
    parts = [f"{fewest} to {most} seeds" if fewest < most else plural(most, "seed")]
    words = {"failed": "failed", "degenerate": "degenerate", "tuned": "used in tuning"}
    return ", ".join(parts + [f"{n[key].sum()} {word}" for key, word in words.items() if n[key].any()])


def _ordered(table: pd.DataFrame, keys: list[str]) -> list[tuple[Any, pd.DataFrame]]:
    """Formal runs first, and architectures in the paper's order."""
    rank = {architecture: index for index, architecture in enumerate(ARCHITECTURES)}
    groups = list(table.groupby(keys))
    return sorted(groups, key=lambda group: (group[0][0] != "formal", group[0][1], rank.get(group[0][2], len(rank))))


def epoch_axis(ax: Axes, figure: str, last: float) -> None:
    powers = [10.0**power for power in range(int(np.log10(max(last, 1))) + 1)]
    if figure == "fig2":
        linear = 100 if last > 1000 else 10
        ticks = [0, *(power for power in powers if power >= linear)] if last >= linear else [0, last]
        log_axis(ax, "x", ticks, "symlog", linthresh=linear, linscale=0.5)
    elif figure == "fig_s2":
        log_axis(ax, "x", [0, *(powers[1:] or [last])], "function", functions=(np.log1p, np.expm1))
    else:
        log_axis(ax, "x", powers, nonpositive="mask")
    first = 0 if figure in ("fig2", "fig_s2") else 1
    ax.set_xlim(first, max(last, first + 1))


def _label_epochs(axes: np.ndarray, figure: str) -> None:
    for ax in axes[-1]:
        ax.set_xlabel("epoch, as log(1 + epoch)" if figure == "fig_s2" else "epoch")


@styled
def by_modulus(figure: str, table: pd.DataFrame) -> Figure:
    """A row for each architecture and a column for each K. S2 has one more column, for its accuracy."""
    groups, moduli = _ordered(table, PANEL[:3]), sorted(table["K"].unique())
    beside = figure == "fig_s2" and "test_accuracy_mean" in table
    height = 1.1 + (1.9 if (table["kind"] == "formal").all() else 2.4) * len(groups)
    drawing, axes = panels(len(groups), len(moduli) + beside, height)
    label, lines = LINES[figure]
    for row, ((kind, variant, architecture), group) in zip(axes, groups, strict=True):
        for ax, K, shade in zip(row, moduli, SERIES * len(moduli), strict=False):
            rows = group[group["K"] == K]
            epoch_axis(ax, figure, group["epoch"].max())
            title = heading(kind, variant, f"{name(architecture)}, K = {K}", 100 // len(row))
            ax.set_title(f"{title}\n{_seeds(rows) if len(rows) else 'no runs'}")
            if rows.empty:
                ax.set_axis_off()
                continue
            for column, (text, colour, dashes) in zip(CURVES[figure], lines, strict=True):
                curve(ax, rows, column, colour, label=text, linestyle=dashes)
            if figure == "fig_s2":
                ax.axhline(2, color=GREY, linestyle=":", linewidth=1)
                ax.set_ylim(bottom=0)
            else:
                ax.set_ylim(min(-0.03, ax.get_ylim()[0]), 1.03)
            if figure == "fig2":
                ax.axhline(0.9, color=GREY, linestyle=":", linewidth=1, label="onset threshold")
            if beside:
                curve(row[-1], rows, "test_accuracy", shade if shade != PURPLE else "#333333", 0.1, label=f"K = {K}")
        row[0].set_ylabel(label)
        if beside:
            epoch_axis(row[-1], figure, group["epoch"].max())
            row[-1].set(title=f"{name(architecture)}\ntest accuracy", ylim=(-0.03, 1.03))
    _label_epochs(axes, figure)
    legend_above(drawing)
    return drawing


@styled
def by_strength(table: pd.DataFrame) -> Figure:
    """S1: a row for each architecture and a curve for each λ, with what the rank's collapse costs beside it."""
    groups, strengths = _ordered(table, PANEL), sorted(table["lambda_reg"].unique())
    columns = {column: label for column, label in S1_COLUMNS.items() if f"{column}_mean" in table}
    colours = dict(zip(strengths, seaborn.color_palette("viridis", len(strengths)), strict=True))
    drawing, axes = panels(
        len(groups), len(columns), 1.2 + (1.9 if (table["kind"] == "formal").all() else 2.4) * len(groups)
    )
    for row, ((kind, variant, architecture, K), group) in zip(axes, groups, strict=True):
        row[0].set_title(f"{heading(kind, variant, f'{name(architecture)}, K = {K}')}\n{_seeds(group)}")
        for ax, (column, label) in zip(row, columns.items(), strict=True):
            for strength, rows in group[group["epoch"] > 0].groupby("lambda_reg"):
                curve(ax, rows, column, colours[strength], 0.08, label=f"{strength:g}", linewidth=1.1)
            epoch_axis(ax, "fig_s1", group["epoch"].max())
            ax.set(ylabel=label, ylim=(-0.03, 1.03) if column == "test_accuracy" else (0, None))
            if column != "test_accuracy":
                ax.axhline(2, color=GREY, linestyle=":", linewidth=1)
    _label_epochs(axes, "fig_s1")
    legend_above(drawing, title="λ")
    return drawing
