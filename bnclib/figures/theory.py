"""The figures of the two theory chapters."""

import numpy as np
import seaborn
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from bnclib import theory
from bnclib.figures.style import GREY, MARKERS, SERIES, legend_above, log_axis, panels, styled
from bnclib.theory.descent import Descent
from bnclib.theory.losses import fourier_ladder, gaps


@styled
def scaling(temperatures: list[float]) -> Figure:
    moduli = np.unique(np.geomspace(5, 5000, 40).astype(int))
    figure, ((loss, norm, crossover),) = panels(1, 3, 3.0)
    for tau, colour in zip(temperatures, SERIES, strict=False):
        loss_gap, norm_gap = np.array([gaps(K, tau) for K in moduli]).T
        loss.plot(moduli, loss_gap, color=colour, label=f"τ = {tau:g}")
        crossover.plot(moduli, loss_gap / norm_gap, color=colour)
    norm.plot(moduli, norm_gap, color="#333333")
    crossover.plot(moduli, 1 / moduli, color=GREY, linestyle="--", label="1/K")
    for ax, label in zip(
        (loss, norm, crossover), ("the ring's extra loss", "the simplex's extra norm", "λ*"), strict=True
    ):
        log_axis(ax)
        log_axis(ax, "y")
        ax.set(xlabel="K", ylabel=label)
    legend_above(figure)
    return figure


@styled
def phases(K: int, counts: dict[str, list[float]]) -> Figure:
    """The number of frequencies in the best code over λ and τ, and on the same scale those of trained networks."""
    temperatures, strengths = np.geomspace(0.03, 3, 60), np.geomspace(1e-7, 1, 140)
    ladders = [fourier_ladder(K, tau)[1:] for tau in temperatures]
    best = np.array([(losses + strengths[:, None] * norms).argmin(axis=1) + 1 for losses, norms in ladders])
    figure, (axes,) = panels(1, 1 + bool(counts), 4.2, width_ratios=[2, 1][: 1 + bool(counts)])
    ax, scale, colours = axes[0], LogNorm(1, (K - 1) // 2), seaborn.color_palette("viridis", as_cmap=True)
    mesh = ax.pcolormesh(strengths, temperatures, best, norm=scale, cmap=colours, rasterized=True)
    ax.plot([theory.crossover_strength(K, tau) for tau in temperatures], temperatures, "w--")
    log_axis(ax)
    log_axis(ax, "y", [0.03, 0.1, 0.3, 1, 3])
    ax.set(xlabel="λ, the price of nuclear norm", ylabel="temperature τ", title=f"The best stack of circles, K = {K}")
    ax.set(xlim=strengths[[0, -1]], ylim=temperatures[[0, -1]])
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < (K - 1) // 2] + [(K - 1) // 2]
    bar = figure.colorbar(mesh, ax=ax, label="circles, from ring to simplex")
    bar.set_ticks(ticks, labels=list(map(str, ticks)))
    bar.minorticks_off()
    if counts:
        for x, values in enumerate(counts.values()):
            offsets = np.linspace(-0.25, 0.25, len(values))
            axes[1].scatter(
                x + offsets, values, c=values, norm=scale, cmap=colours, edgecolors="#333333", linewidths=0.4
            )
        log_axis(axes[1], "y", ticks)
        axes[1].set_xticks(range(len(counts)), list(counts), rotation=40, ha="right")
        axes[1].set(
            ylim=(1, ticks[-1]), title="Trained classifiers, each seed", ylabel="frequencies for 90% of the variance"
        )
    return figure


@styled
def solids() -> Figure:
    """The codes that fit into three dimensions, with an edge between points that are not antipodal."""
    codes = {
        "simplex, n = 4": theory.simplex(4),
        "blocks (2, 1), n = 5": theory.block_code([2, 1]),
        "cross-polytope, n = 6": theory.cross_polytope(3),
        "ring, n = 6": theory.ring(6) @ np.eye(2, 3),
    }
    figure, (axes,) = panels(1, len(codes), 2.5, subplot_kw={"projection": "3d"})
    for ax, (label, code) in zip(axes, codes.items(), strict=True):
        alpha, gram = theory.coherence(code), code @ code.T
        for i, j in np.argwhere(np.triu(gram > (alpha - 1e-9 if alpha > 1e-9 else -0.9), 1)):
            ax.plot(*code[[i, j]].T, color=GREY, linewidth=1)
        ax.scatter(*code.T, color=SERIES[0], s=40, depthshade=False)
        ax.set(xlim=(-0.75, 0.75), ylim=(-0.75, 0.75), zlim=(-0.75, 0.75), box_aspect=(1, 1, 1))
        ax.set_title(f"{label}\nα = {round(alpha, 9) + 0:.2f}, δ = {theory.softmax_margin(code):.2f}")
        ax.view_init(20, 25)
        ax.set_axis_off()
    return figure


@styled
def grams(codes: dict[str, np.ndarray]) -> Figure:
    figure, (axes,) = panels(1, len(codes), 2.7)
    for ax, (label, code) in zip(axes, codes.items(), strict=True):
        gram = code @ code.T
        order = np.argsort((np.abs(gram) > 0.1).argmax(axis=1), kind="stable")  # the points of a block together
        image = ax.imshow(gram[np.ix_(order, order)], vmin=-1, vmax=1, cmap="RdBu_r")
        ax.set(title=label, xticks=[], yticks=[], xlabel="class", ylabel="class")
    figure.colorbar(image, ax=axes, label="inner product", shrink=0.7)
    return figure


@styled
def margins(alphas: list[float], deltas: list[float]) -> Figure:
    figure, ((ax,),) = panels(1, 1, 3.4)
    alpha = np.linspace(0, 1, 100)
    ax.fill_between(alpha, 1 - alpha, np.sqrt(2 - 2 * alpha), color="#eeeeee", label="1 - α ≤ δ ≤ √(2 - 2α)")
    ax.axhline(1, color=GREY, linestyle=":", linewidth=1)
    ax.scatter(alphas, deltas, s=10, color=SERIES[0], label="perturbed block codes")
    ax.scatter([0], [1], s=60, color=SERIES[1], marker="*", label="softmax codes", zorder=3)
    ax.set(xlabel="α", ylabel="δ")
    legend_above(figure)
    return figure


@styled
def entropy_switch(d: int, n: int) -> Figure:
    low, high = theory.temperature_thresholds(n)
    temperatures = np.linspace(0.8 * low, 1.1 * high, 300)
    winners = [theory.best_partition(d, n, tau) for tau in temperatures]
    losses = {sizes: np.array([theory.block_code_loss(sizes, tau) for tau in temperatures]) for sizes in winners}
    figure, ((ax,),) = panels(1, 1, 3.4)
    for (sizes, loss), colour in zip(losses.items(), SERIES * len(losses), strict=False):
        excess = loss - losses[winners[0]]
        ax.plot(temperatures, excess, color=colour, linewidth=0.8)
        best = np.where([winner == sizes for winner in winners], excess, np.nan)
        ax.plot(temperatures, best, color=colour, linewidth=3, label=str(sizes))
    for tau, label in ((low, " τ⁻"), (high, " τ⁺")):
        ax.axvline(tau, color=GREY, linestyle="--", linewidth=1)
        ax.text(tau, 0.95, label, transform=ax.get_xaxis_transform())
    ax.set(xlabel="temperature τ", ylabel="loss minus the low-entropy code's")
    legend_above(figure, title="blocks, drawn thick where they are best", columns=4)
    return figure


@styled
def descents(found: dict[float, Descent], d: int, n: int) -> Figure:
    figure, ((duality, excess),) = panels(1, 2, 3.4)
    for index, (tau, result) in enumerate(found.items()):
        colour, steps = SERIES[index % len(SERIES)], np.arange(1, len(result.losses))
        duality.plot(steps, np.median(result.duality_gaps[1:], axis=1).clip(1e-16), color=colour, label=f"τ = {tau:g}")
        ratios = result.losses[-1] / theory.block_code_loss(theory.best_partition(d, n, tau), tau) - 1
        offsets = np.linspace(-0.3, 0.3, len(ratios))
        excess.scatter(index + offsets, 100 * ratios, s=7, color=colour, marker=MARKERS[index % len(MARKERS)])
    log_axis(duality)
    log_axis(duality, "y")
    duality.set(xlabel="step", ylabel="max ‖w - h‖, median of the starts")
    excess.axhline(0, color=GREY, linewidth=1, zorder=0)
    excess.set_xticks(range(len(found)), [f"{tau:g}" for tau in found])
    excess.set(xlabel="temperature τ", ylabel="loss against the best block code, in %")
    legend_above(figure)
    return figure
