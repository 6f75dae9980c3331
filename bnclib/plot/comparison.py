"""One recorded column from several runs folders and logs, on one pair of axes."""

import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bnclib import plot
from bnclib.errors import InputError
from bnclib.experiments.columns import IDENTITY
from bnclib.files import write_csv
from bnclib.outputs import check_figure, typed, with_suffix
from bnclib.plot.sources import CURVE, located, rows_of
from bnclib.plot.studies import differences
from bnclib.runs.figure_data import COUNTS, PANEL, means
from bnclib.runs.load import Runs
from bnclib.runs.store import Run

LOOKS = list(product(["-", "--", ":"], plot.SERIES))
Data = str | os.PathLike[str] | Runs | Run | None


def _sources(data: Any) -> list[Runs | Path]:
    """A list stands for its items, but a list of runs is one source."""
    if isinstance(data, str | os.PathLike | None):
        return [located(data)]
    is_a_list = isinstance(data, list | tuple)
    if not is_a_list or (data and all(isinstance(item, Run) for item in data)):
        return [Runs(data)]
    return [source for item in data for source in _sources(item)]


def _labels(curves: pd.DataFrame) -> list[str]:
    """For a row of each curve: its architecture, and whatever else tells it apart."""
    words = curves.assign(
        architecture=curves["architecture"].replace(plot.NAMES),
        K="K = " + curves["K"].astype(str),
        lambda_reg=[f"λ = {x:g}" if pd.notna(x) else "" for x in curves["lambda_reg"]],
        variant=differences(list(curves["variant"])),
    )
    order = ["source", "protocol", "architecture", "K", "lambda_reg", "variant"]
    shown = [key for key in order if key == "architecture" or words[key].nunique() > 1]
    # Matplotlib would hide a label that begins with _.
    return [", ".join(filter(None, row)).lstrip("_") for row in words[shown].to_numpy()]


def compare(
    column: str,
    *data: Data | Sequence[Data],
    output: str | os.PathLike[str] | None = None,
    **filters: Any,
) -> Figure:
    """Overlay a recorded column from runs folders, logs or loaded runs.

    Runs that differ only in their seed share a curve: their mean, in a band of one
    sample deviation. `filters` are those of `load_runs`. With `output`, a stem, it is
    also saved as PNG, PDF, SVG and CSV. The source `"bundled"` is the book's own runs:
    beside others, those of the same protocol and K.
    """
    if not isinstance(column, str) or column in (*CURVE, *IDENTITY, *COUNTS):
        raise InputError(f'"{column}" is no measure. Choose one such as test_accuracy.')
    Runs().where(**filters)  # refuses a misspelt filter, for a log too
    filters = {key: value for key, value in filters.items() if value is not None}
    sources = _sources(data) or [located(None)]
    rows = rows_of(column, sources, filters)
    if rows["by_step"].nunique(dropna=False) > 1:
        raise InputError("some sources count steps and others epochs. Draw them apart.")
    table = means(rows, CURVE, [column])
    curves = [curve for _, curve in table.groupby(CURVE, sort=False, dropna=False)]
    if len(curves) > len(LOOKS):
        raise InputError(
            f"that would be {len(curves)} curves, and the limit is {len(LOOKS)}. "
            "Choose fewer with a filter, such as --where protocol=fig2 K=97."
        )
    firsts = table.drop_duplicates(CURVE)
    is_unnamed = all(isinstance(source, Runs) for source in sources)
    if is_unnamed and not firsts.duplicated(PANEL).any():
        firsts = firsts.assign(source="")

    with plot.style():
        figure = plot.Picture()
        ax = figure.subplots()
        for curve, name, (dashes, colour) in zip(
            curves, _labels(firsts), LOOKS, strict=False
        ):
            kind = curve["kind"].iloc[0]
            about, last = plot.seeds(curve), curve.iloc[-1]
            if last["n"] < last["seeds"] - last["failed"]:
                about += f", {last['n']} at the end"
            about += "" if kind == "formal" else f", {kind}"
            label = f"{name} ({about})"
            plot.band(ax, curve, column, color=colour, linestyle=dashes, label=label)
        if table["epoch"].max() > 2000:  # shorter runs read better on a linear axis
            plot.epoch_axis(ax)
        ax.set(xlabel="step" if rows["by_step"].any() else "epoch", ylabel=column)
        plot.legend(figure, ncols=1)
        if output is not None:
            stem = typed(output)
            check_figure(stem, "csv")
            plot.save(figure, stem)
            write_csv(with_suffix(stem, "csv"), table)
    return figure
