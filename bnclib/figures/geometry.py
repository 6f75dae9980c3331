"""The figures of "One ring or many?". `runs` is a table of outcomes, one row for each run."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bnclib.evidence.claims import DEFAULTS, NEAR_TIE
from bnclib.figures.curves import curve, epoch_axis
from bnclib.figures.rings import scatter, spectrum
from bnclib.figures.slider import title
from bnclib.figures.style import GREY, MATRIX_COLOURS, legend_above, log_axis, name, panels, plural, styled
from bnclib.metrics.rows import Rows
from bnclib.protocols import PROTOCOLS
from bnclib.runs.store import Run


def over_seeds(runs: list[Run], columns: list[str]) -> pd.DataFrame:
    """The mean and the sample deviation of these columns at each epoch, as `curve` takes them."""
    rows = pd.concat([run.table.reindex(columns=["epoch", *columns]) for run in runs]).astype(float)
    table = rows.groupby("epoch").agg(["mean", "std"])
    return table.set_axis([f"{column}_{statistic}" for column, statistic in table.columns], axis=1).reset_index()


def second_half(runs: pd.DataFrame) -> pd.DataFrame:
    """Every run's records from the second half of its training."""
    return pd.concat([run.table[2 * run.table["epoch"] > run.settings.epochs] for run in runs["run"]])


def own_plane(rows: np.ndarray, frequency: int) -> np.ndarray:
    """The rows projected onto the plane of one frequency's cosine and sine directions, at an RMS radius of 1.

    Whatever else the rows have in that plane stays in the picture, so it need not be a circle.
    """
    centred = Rows(rows).centred
    wave = np.fft.fft(centred, axis=0)[frequency]
    points = centred @ np.linalg.qr(np.column_stack([wave.real, wave.imag]))[0]
    return points / np.sqrt((points**2).sum(axis=1).mean())


@styled
def spectra(runs: list[Run]) -> Figure:
    figure, axes = panels(len(runs), 2, 0.4 + 1.35 * len(runs), sharex=True)
    for row, run in zip(axes, runs, strict=True):
        for ax, matrix in zip(row, ("embedding", "classifier"), strict=True):
            power = np.array(run.final[f"{matrix}_fourier_power"])
            spectrum(ax, power, MATRIX_COLOURS[matrix])
            ax.axhline(100 / len(power), color=GREY, linestyle="--", linewidth=1)
            ax.set(title=f"{run.settings.protocol}: {title(run)}, {matrix}", xlabel="")
    for ax in axes[-1]:
        ax.set_xlabel("frequency")
    return figure


@styled
def circles(rows: np.ndarray, power: np.ndarray, heading: str) -> Figure:
    leading = np.argsort(-power)[:6] + 1
    figure, (axes,) = panels(1, len(leading), 2.0)
    figure.set_figwidth(8)
    for ax, frequency in zip(axes, leading, strict=True):
        scatter(ax, own_plane(rows, frequency), frequency, labels=False, size=9)
        ax.set_title(f"m = {frequency}: {power[frequency - 1]:.1%}")
    figure.suptitle(heading, fontsize=9)
    return figure


@styled
def ranks(groups: dict[str, pd.DataFrame]) -> Figure:
    figure, axes = panels(2, len(groups), 4.4, sharey="row", sharex=True)
    figure.set_figwidth(8)
    measures = {"participation_rank": "participation rank", "top2_variance": "share in the top plane"}
    for (top, bottom), (label, runs) in zip(axes.T, groups.items(), strict=True):
        table = over_seeds(list(runs["run"]), [f"{m}_{measure}" for m in MATRIX_COLOURS for measure in measures])
        K = runs["K"].iloc[0]
        for ax, measure, simplex, ring in zip((top, bottom), measures, (K - 1, 2 / (K - 1)), (2, 1), strict=True):
            for matrix, colour in MATRIX_COLOURS.items():
                curve(ax, table, f"{matrix}_{measure}", colour, label=matrix)
            ax.axhline(simplex, color=GREY, linestyle="--", linewidth=1, label="a simplex")
            ax.axhline(ring, color="#333333", linestyle=":", linewidth=1, label="one ring")
            epoch_axis(ax, "fig2", table["epoch"].max())
        top.set_title(f"{label}\n{plural(len(runs), 'seed')}")
        bottom.set_xlabel("epoch")
    for ax, label in zip(axes[:, 0], measures.values(), strict=True):
        ax.set_ylabel(label)
    legend_above(figure)
    return figure


@styled
def gallery(runs: pd.DataFrame) -> Figure:
    """Every seed's classifier, from the clearest lead to the closest tie."""
    runs = runs.sort_values("classifier_spectral_gap", ascending=False)
    lines = -(-len(runs) // 6)
    figure, axes = panels(lines, 6, 0.1 + 1.85 * lines)
    figure.set_figwidth(8)
    for ax, run in zip(axes.flat, runs.itertuples(), strict=False):
        scatter(ax, np.array(run.classifier_coordinates), run.classifier_best_frequency, labels=False, size=7)
        about = f"σ₂/σ₃ = {run.classifier_spectral_gap:.3f}\nBCS {run.classifier_best_cyclic_score:.3f}"
        ax.set_title(f"{name(run.architecture)}, seed {run.seed}\n{about}", fontsize=8)
    for ax in axes.flat[len(runs) :]:
        ax.set_axis_off()
    return figure


@styled
def ties(runs: pd.DataFrame) -> Figure:
    """BCS against σ₂/σ₃ at each record of the second half of training, for two runs and then for all."""
    chosen = runs[runs["seed"].isin(PROTOCOLS["fig1"].seeds)]
    figure, (axes,) = panels(1, len(chosen) + 1, 3.0, sharey=True)
    for ax, run in zip(axes, chosen["run"], strict=False):
        for matrix, colour in MATRIX_COLOURS.items():
            ax.plot(
                run.table["epoch"], run.table[f"{matrix}_best_cyclic_score"], color=colour, linewidth=1, label=matrix
            )
        ax.set(title=title(run), xlabel="epoch")
    late = second_half(runs)
    for matrix, colour in MATRIX_COLOURS.items():
        lead = 100 * (late[f"{matrix}_spectral_gap"] - 1)
        axes[-1].scatter(lead, late[f"{matrix}_best_cyclic_score"], s=3, color=colour, alpha=0.4, rasterized=True)
    log_axis(axes[-1])
    axes[-1].axvline(100 * (NEAR_TIE - 1), color=GREY, linestyle="--", linewidth=1)
    axes[-1].set(title=f"{plural(len(runs), 'seed')}, second half", xlabel="σ₂ above σ₃, in %")
    for ax in axes:
        ax.axhline(DEFAULTS.ring_score, color=GREY, linestyle=":", linewidth=1)
    axes[0].set(ylabel="best cyclic score", ylim=(0, 1.03))
    legend_above(figure)
    return figure
