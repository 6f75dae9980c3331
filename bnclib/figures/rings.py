"""Figure 1: tokens in their top two principal components, never without the Fourier spectrum beside them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from bnclib.figures.curves import heading
from bnclib.figures.style import GREEN, GREY, MATRIX_COLOURS, RESIDUES, name, panels, styled
from bnclib.runs.tables import PANEL

MOST_LABELS = 130


def label_directions(points: np.ndarray) -> np.ndarray:
    """Neighbours around the ring take turns inside and outside it, so that their labels do not collide."""
    turn = np.argsort(np.argsort(np.arctan2(points[:, 1], points[:, 0]))) % 2
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9) * (2 * turn - 1)[:, None]


def scatter(ax: Axes, points: np.ndarray, frequency: int, labels: bool = True, size: float = 22) -> None:
    """Token k in the colour of m·k mod K, so that a ring shows as a colour wheel."""
    K = len(points)
    phase = frequency * np.arange(K) % K / K
    ax.scatter(points[:, 0], points[:, 1], c=RESIDUES(phase), s=size, edgecolors="#444444", linewidths=0.3)
    if labels and K <= MOST_LABELS:
        for token, (x, y) in enumerate(points + 0.11 * label_directions(points)):
            ax.text(x, y, str(token), fontsize=6, ha="center", va="center", in_layout=False)
    reach = 1.04 * np.abs(points).max() + 0.15
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xticks=[], yticks=[])


def spectrum(ax: Axes, power: np.ndarray, colour: str) -> None:
    ax.vlines(np.arange(1, len(power) + 1), 0, 100 * power, color=colour, linewidth=min(4, max(0.6, 140 / len(power))))
    ax.set(xlim=(0, len(power) + 1), ylim=(0, None), xlabel="frequency", ylabel="% of variance")
    ax.locator_params(axis="x", integer=True)


@styled
def rings(table: pd.DataFrame) -> Figure:
    runs = list(table.groupby([*PANEL, "seed"], sort=False))
    figure, axes = panels(2 * len(runs), 2, 0.6 + 5.1 * len(runs), height_ratios=[4, 0.8] * len(runs))
    for index, ((kind, variant, architecture, K, seed), run) in enumerate(runs):
        for (top, bottom), matrix in zip(axes[2 * index : 2 * index + 2].T, ("embedding", "classifier"), strict=True):
            rows = run[run["matrix"] == matrix].sort_values("token")
            title = heading(kind, variant, f"{matrix.capitalize()}: {name(architecture)}, K = {K}, seed {seed}", 50)
            if rows.empty:
                top.set_title(f"{title}\nis degenerate, and has no coordinates")
                top.set_axis_off()
                bottom.set_axis_off()
                continue
            score, m, share = rows.iloc[0].reindex(["best_cyclic_score", "frequency", "top2_variance"])
            scatter(top, rows[["x", "y"]].to_numpy(), m if m >= 1 else 1)
            top.set(title=f"{title}\nBCS {score:.4f} at m = {m:.0f}; {share:.0%} of the variance")
            top.set(xlabel="first principal component", ylabel="second principal component")
            if "fourier_power" in rows and rows["fourier_power"].notna().any():
                spectrum(bottom, rows["fourier_power"].dropna().to_numpy(), MATRIX_COLOURS[matrix])
    bar = figure.colorbar(ScalarMappable(cmap=RESIDUES), ax=axes[-1], location="bottom", shrink=0.4, aspect=30)
    bar.set_ticks([0, 0.5, 1], labels=["0", "K/2", "K"])
    bar.set_label("colour of token k: m·k mod K")
    return figure


@styled
def measured(result: Mapping[str, Any]) -> Figure:
    """One matrix of a user's, beside the flat spectrum of a random one."""
    figure, ((left, right),) = panels(1, 2, 3.9)
    shared = (result.get("shared_factor_score") or 0) > (result["best_cyclic_score"] or 0)
    frequency = result["shared_factor_frequency" if shared else "frequency"] or 1
    scatter(left, np.array(result["coordinates"]), frequency)
    left.set(xlabel="first principal component", ylabel="second principal component")
    left.set_title(f"{result['top2_variance']:.0%} of the variance; colour is {frequency}·k mod {result['K']}")
    spectrum(right, np.array(result["fourier_power"]), GREEN)
    right.axhline(100 * result["random"]["fourier_power"], color=GREY, linestyle="--", label="a random matrix")
    right.set_title("Fourier spectrum")
    right.legend()
    return figure
