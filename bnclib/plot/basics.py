"""Helpers that draw data on one pair of axes, or give it words."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from bnclib.errors import InputError, suggest
from bnclib.experiments.columns import EVENTS
from bnclib.experiments.protocols import NAMES
from bnclib.experiments.settings import KEYS
from bnclib.plot.page import SERIES
from bnclib.runs.figure_data import COUNTS, PANEL

MOST_LABELS = 130  # around a ring


def seeds(rows: pd.DataFrame) -> str:
    """How many runs are behind these curves, such as "5 seeds, 1 failed".

    `rows` are as in `band`. Each value of λ counts as a curve.
    """
    runs = rows.reindex(columns=["lambda_reg", "seed", *COUNTS])
    runs = runs.drop_duplicates(["lambda_reg", "seed"])
    counts = runs[COUNTS].astype(float).fillna({"seeds": 1})
    each = counts["seeds"].groupby(runs["lambda_reg"], dropna=False).sum()
    number = f"{each.min():g}"
    if each.max() > each.min():
        number += f" to {each.max():g}"
    words = ["1 seed" if number == "1" else f"{number} seeds"]
    for name, count in counts.drop(columns="seeds").sum().items():
        if count:
            words.append(f"{count:g} {name}".replace("tuned", "used in tuning"))
    return ", ".join(words)


def title(rows: pd.DataFrame, width: int = 30) -> str:
    """A panel's title: the architecture and K, and the changes that all rows share."""
    kind, variant, *_ = rows.iloc[0][PANEL]
    others = [str(each).split(", ") for each in rows["variant"].unique()]
    shared = [p for p in variant.split(", ") if all(p in each for each in others)]
    models = [NAMES.get(name, name) for name in rows["architecture"].unique()]
    moduli = ", ".join(map(str, rows["K"].unique()))
    lines, variant = [f"{', '.join(models)}, K = {moduli}"], ", ".join(shared)
    if kind != "formal":
        lines.append(f"{kind}: {variant}" if variant else kind)
    return "\n".join(textwrap.fill(line, width) for line in lines)


def _require_alike(rows: pd.DataFrame, x: str) -> None:
    """Refuse rows that differ in more than their seed at any one `x`."""
    settings = [*KEYS, "variant", "kind", "shapes"]
    names = [name for name in settings if name in rows and name not in ("seed", x)]
    counts = rows.groupby(x)[names].nunique(dropna=False).max()
    if "architecture" in counts:  # nor may the model change along the curve
        counts["architecture"] = rows["architecture"].nunique()
    unlike = counts.index[counts > 1]
    if len(unlike):
        raise InputError(
            f"these runs differ in {unlike[0]}, so they cannot share a curve. "
            "Draw a band for each group of runs.apart(), or of the table's variants."
        )
    if "seed" in rows and rows.dropna(subset=x).duplicated([x, "seed"]).any():
        raise InputError(
            f"a seed has several rows at one {x}. Draw a band for each kind of row."
        )


def band(
    ax: Axes,
    rows: pd.DataFrame,
    column: str,
    x: str = "epoch",
    show: str = "mean",
    **line: Any,
) -> Axes:
    """A column at each `x`, over runs that differ only in their seed.

    `show` is the `"mean"` in a band of one sample deviation, the `"median"` between
    its quartiles, or a thin line for each of the `"seeds"`. One seed has no band.
    `rows` has a row for each run and epoch, or has the means already, as
    `<column>_mean` and `<column>_std`. Further arguments go to `ax.plot`.
    """
    if not isinstance(rows, pd.DataFrame):
        raise InputError("a band is drawn from a table. Give it runs.table.")
    has_means = show == "mean" and f"{column}_mean" in rows
    needed = [x, f"{column}_mean" if has_means else column]
    if show == "seeds":
        needed.append("seed")
    for name in needed:
        if name not in rows:
            hint = suggest(name, map(str, rows.columns))
            raise InputError(f'these rows have no column "{name}". {hint}')
    _require_alike(rows, x)
    rows = rows.sort_values(x, kind="stable").set_index(x, drop=False)
    values = rows.reindex(columns=[column])[column].astype(float)
    if column in (*EVENTS, "delay") and values.isna().any():
        fault = f"some of these runs have no {column}, and a band would hide them"
        raise InputError(f"{fault}. Draw them with plot.steps or plot.delay.")
    at_x = values.groupby(level=0)
    line.setdefault("marker", "." if at_x.ngroups < 4 else "")

    if show == "seeds":
        line.setdefault("linewidth", line.pop("lw", 0.7))
        (entry,) = ax.plot([], [], **line)  # the seeds share one entry in the legend
        for seed, curve in values.groupby(rows["seed"].to_numpy()):
            label = f"_{line.get('label', column)}, seed {seed}"
            look: Any = line | {"color": entry.get_color(), "label": label}
            ax.plot(curve, **look)
        return ax
    if show == "median":
        middle = at_x.median()
        low, high = at_x.quantile(0.25), at_x.quantile(0.75).where(at_x.count() > 1)
    elif show == "mean":
        middle, deviation = at_x.mean(), at_x.std()
        if has_means and values.isna().all():
            middle = rows[f"{column}_mean"]
            deviation = rows.get(f"{column}_std", np.nan)
        low, high = middle - deviation, middle + deviation
    else:
        raise InputError(f'show must be "mean", "median" or "seeds", not {show!r}.')
    (curve,) = ax.plot(middle.index, middle.to_numpy(float), **line)
    if high.notna().any():
        # A legend leaves out a label that begins with _, and `drawn` still reads it.
        label = "_" + str(curve.get_label()).removeprefix("_")
        colour = curve.get_color()
        ax.fill_between(
            low.index, low, high, color=colour, alpha=0.15, lw=0, label=label
        )
    return ax


def ring(
    ax: Axes, points: Any, frequency: float = 1, labels: bool = False, size: float = 12
) -> Axes:
    """K × 2 points, in colours that make a ring of this frequency a colour wheel."""
    points = np.asarray(points, dtype=float)
    if points.shape[1:] != (2,):
        remedy = "Take a matrix's metrics.principal_coordinates."
        raise InputError(f"a ring needs K × 2 points, not {points.shape}. {remedy}")
    K = len(points)
    x, y = points.T
    turns = np.nan_to_num(frequency, nan=1) * np.arange(K) % K / K
    colours = matplotlib.colormaps["twilight"](turns)
    ax.scatter(x, y, c=colours, s=size, edgecolors="#444444", linewidths=0.3)
    if labels and K <= MOST_LABELS:
        # Neighbours take turns inside and outside, so that their labels do not collide.
        angles = np.arctan2(y, x)
        for place, token in enumerate(np.argsort(angles)):
            outward = np.array([np.cos(angles[token]), np.sin(angles[token])])
            left, up = points[token] - 0.11 * (-1) ** place * outward
            text = ax.text(
                left, up, str(token), size="x-small", ha="center", va="center"
            )
            text.set_in_layout(False)
    reach = 1.04 * np.abs(points).max() + 0.15
    limits = (-reach, reach)
    ax.set(xlim=limits, ylim=limits, aspect="equal", xticks=[], yticks=[])
    return ax


def spectrum(ax: Axes, power: Any, color: Any = SERIES[0]) -> Axes:
    """A bar for each frequency's share of the variance: `metrics.fourier_power`."""
    percent = 100 * np.asarray(power, dtype=float)
    count = len(percent)
    thickness = np.clip(90 / max(count, 1), 0.6, 3)
    ax.vlines(range(1, count + 1), 0, percent, color=color, linewidth=thickness)
    ax.set(xlabel="frequency", ylabel="% of variance")
    ax.set(xlim=(0, count + 1), ylim=(0, None))
    ax.locator_params(axis="x", integer=True, nbins=4)
    return ax


def _plain(value: float, _: object) -> str:
    return f"{value / 1000:g}k" if 1000 <= value < 10**6 else f"{value:g}"


def log_axis(
    ax: Axes,
    which: str = "x",
    ticks: Sequence[float] = (),
    scale: str = "log",
    **options: Any,
) -> Axes:
    """A logarithmic axis with plain labels, such as 10k.

    `options` go to `ax.set_xscale`.
    """
    getattr(ax, f"set_{which}scale")(scale, **options)
    axis = getattr(ax, f"{which}axis")
    if len(ticks):
        axis.set_ticks(ticks)
    axis.set_major_formatter(_plain)
    axis.set_minor_locator(NullLocator())
    return ax


def epoch_axis(ax: Axes, linear: float = 100) -> Axes:
    """Epochs from 0 to the last one drawn: linear up to `linear`, then logarithmic."""
    last = max(ax.dataLim.x1, 1)
    powers = [10**power for power in range(7) if linear <= 10**power <= last]
    log_axis(
        ax, "x", [0, *(powers or [last])], "symlog", linthresh=linear, linscale=0.5
    )
    ax.set_xlim(0, last)
    return ax
