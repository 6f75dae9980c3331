"""The figures of grokking, for any runs. Only alike runs share a curve or a cell."""

import re
from collections import Counter
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from bnclib.errors import InputError
from bnclib.plot.basics import band, epoch_axis, log_axis, seeds
from bnclib.plot.page import SERIES
from bnclib.runs.events import SHORT_DELAY
from bnclib.runs.load import Runs

TICKS = [0, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 10**6]
MARKS: list[Any] = [{"s": 14}, {"marker": "^", "facecolors": "none"}, {"marker": "x"}]
PHASES = {
    "generalises at once": "#029e73",
    "groks": "#56b4e9",
    "memorises": "#de8f05",
    "never fits": "#949494",
}


def differences(labels: list[str]) -> list[str]:
    """Labels such as "MLP, lr=0.1", without what they all share or leave unset."""
    # A comma inside brackets belongs to a value, as in betas=(0.9, 0.98).
    parts = [re.split(r", (?![^(]*\))", label) for label in labels]
    shared = set.intersection(*map(set, parts))
    return [
        ", ".join(p for p in each if p and p not in shared and not p.endswith("=None"))
        for each in parts
    ]


def _groups(runs: Runs, *along: str) -> list[tuple[str, Runs, str]]:
    """Each group of alike runs, between its label and its colour."""
    groups = runs.apart(*along)
    if not groups:
        remedy = "Loosen the filters, or train them."
        raise InputError(f"there are no runs to draw. {remedy}")
    labels = [label.lstrip("_") for label in differences(list(groups))]
    return list(zip(labels, groups.values(), cycle(SERIES)))


def _words(values: pd.Series) -> pd.Series:
    words = [str(value).removesuffix(".0") for value in values]
    return pd.Series(words, values.index).where(values.notna(), "none")


def _places(axis: Any, ends: pd.DataFrame, setting: str) -> dict[str, int]:
    """Give each value of a setting a tick, in rising order, and return their places."""
    values = ends[setting]
    rank = [(0, v) if isinstance(v, Real) and v == v else (1, str(v)) for v in values]
    words = [word for _, word in sorted(zip(rank, _words(values), strict=True))]
    places = {word: place for place, word in enumerate(dict.fromkeys(words))}
    axis.set_ticks(range(len(places)), list(places), parse_math=False)
    axis.set_label_text(setting)
    return places


def curves(ax: Axes, runs: Runs, measure: str = "accuracy") -> Axes:
    """Training (dashed) and test `"accuracy"` or `"loss"`, in a colour to a variant."""
    for label, group, colour in _groups(Runs(runs)):
        rows = group.table
        name = f"{label} ({seeds(rows)})" if label else seeds(rows)
        hidden = f"_training: {name}"
        band(ax, rows, f"train_{measure}", color=colour, linestyle="--", label=hidden)
        band(ax, rows, f"test_{measure}", color=colour, label=name)
    ax.plot([], [], color="grey", linestyle="--", label="training")
    ax.set(xlabel="epoch", ylabel=measure)
    if measure == "loss":
        log_axis(ax, "y")
    return epoch_axis(ax, linear=10)


def _waits(ax: Axes, runs: Runs, setting: str, since: str | None, never: str) -> Axes:
    """The epochs until each seed generalises, from the event `since` or the start.

    `never` labels the seeds that were still waiting when their training ended.
    """
    runs = Runs(runs)
    groups = _groups(runs, setting)
    places = _places(ax.xaxis, runs.summary, setting)
    top = runs.summary["epochs"].max()
    width = 0.5 / len(groups)
    for index, (label, group, colour) in enumerate(groups):
        ends = group.summary.reindex(columns=runs.summary.columns)
        start = ends[since] if since else 0
        wait = ends["generalisation_epoch"] - start
        least = pd.Series([run.record["epoch"] for run in group]) - start
        # Groups stand side by side at each value, and so do a group's seeds.
        place = _words(ends[setting]).map(places) + width * (index + 0.5) - 0.25
        peers = place.groupby(place)
        along = (peers.cumcount() + 0.5) / peers.transform("size")
        x = place + 0.6 * width * (along - 0.5)

        medians = wait.fillna(np.inf).groupby(place).median().replace(np.inf, np.nan)
        prefix = f"{label}: " if label else ""
        ax.plot(medians, color=colour, marker="_", ms=16, label=f"{prefix}median")
        heights = {
            "a seed": wait.dropna(),
            never: least[wait.isna()].dropna(),
            "never fits": least[least.isna()].fillna(top),
        }
        for (name, y), mark in zip(heights.items(), MARKS, strict=True):
            if len(y):
                ax.scatter(
                    x[y.index], y, color=colour, label=f"_{prefix}{name}", **mark
                )
                ax.scatter([], [], color="grey", label=name, **mark)  # for the legend
    log_axis(ax, "y", [tick for tick in TICKS if tick <= top], "symlog", linthresh=10)
    bottom = ax.dataLim.y0 - max(abs(ax.dataLim.y0) / 2, 1)
    ax.set(xlim=(-0.5, len(places) - 0.5), ylim=(bottom, 1.4 * top))
    return ax


def steps(ax: Axes, runs: Runs, setting: str) -> Axes:
    """Each seed's steps to 99% test accuracy against a setting, and their median.

    A seed that never generalises is a triangle at its last step. It counts as slower
    than any other, so where such seeds are half or more there is no median.
    """
    ax.set_ylabel("steps to generalise")
    return _waits(ax, runs, setting, None, "never generalises")


def delay(ax: Axes, runs: Runs, setting: str) -> Axes:
    """As `steps`, but counted from 99% training accuracy.

    A triangle is the least that a delay can be, and a cross is a seed that never fits.
    """
    ax.set_ylabel("delay, in epochs")
    return _waits(ax, runs, setting, "fit_epoch", "censored: at least")


def phases(ax: Axes, runs: Runs, x: str, y: str, short: int = SHORT_DELAY) -> Axes:
    """What most seeds do at each pair of two settings, and how many do.

    A delay over `short` epochs is grokking.
    """
    runs = Runs(runs)
    labels = [label for label, _, _ in _groups(runs, x, y)]
    if len(labels) > 1:
        raise InputError(
            f"these runs differ in more than {x} and {y}, as in {max(labels)}. "
            "Choose some with where()."
        )
    ends = runs.summary
    columns = _words(ends[x]).map(_places(ax.xaxis, ends, x))
    rows = _words(ends[y]).map(_places(ax.yaxis, ends, y))
    fits = ends["fit_epoch"].notna()
    outcomes = [ends["delay"] <= short, ends["delay"] > short, fits, ~fits]
    phase = pd.Series(np.select(outcomes, list(PHASES), default=""))
    for (across, up), found in phase.groupby([columns, rows]):
        counts = Counter(found).most_common()
        is_tied = len(counts) > 1 and counts[0][1] == counts[1][1]
        most = "tied" if is_tied else counts[0][0]
        colour = PHASES.get(most, "white")
        ax.scatter(across, up, s=0, label=f"_{most}")  # the cell's row in `drawn`
        ax.add_patch(
            Rectangle((across - 0.49, up - 0.48), 0.98, 0.96, fc=colour, alpha=0.45)
        )
        words = "\n".join(f"{name}: {count}" for name, count in counts)
        ax.text(across, up, words, ha="center", va="center", size="small")
    return ax
