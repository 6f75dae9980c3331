"""From runs to the table behind a figure: means and deviations over seeds, never pooled across settings."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bnclib.protocols import FIGURES, Settings, changes, paper_grid
from bnclib.runs.columns import CONTROL, FEATURES, MATRICES, TOKENS
from bnclib.runs.status import describe
from bnclib.runs.store import Run

# The columns that each figure draws as curves, and those that its table carries beside them.
CURVES = {
    "fig2": [f"{matrix}_best_cyclic_score" for matrix in MATRICES],
    "fig_s1": ["classifier_participation_rank"],
    "fig_s2": ["effective_mean_participation_rank"],
    "fig_s3": [TOKENS, CONTROL[TOKENS]],
    "fig_s4": [FEATURES, CONTROL[FEATURES]],
}
BESIDE = {"fig_s1": ["effective_mean_participation_rank"], "fig_s2": ["classifier_participation_rank"]}
PANEL = ["kind", "variant", "architecture", "K"]  # kind is formal, exploratory or unverified
COUNTS = ["seeds", "failed", "degenerate", "tuned"]
POINT = [*PANEL, "seed", "matrix", "token", "x", "y", "best_cyclic_score", "frequency", "top2_variance"]
MOST_RINGS = 12


@dataclass
class FigureData:
    """A figure's table, the runs that it came from, and what a reader must be told about it."""

    figure: str
    table: pd.DataFrame
    runs: list[Run] = field(default_factory=list)
    missing: list[Settings] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def state(self) -> str:
        if self.table.empty:
            return "blocked"
        return "partial" if self.missing else "complete"

    @property
    def is_a_study(self) -> bool:
        """Whether it draws exploratory runs alone, and lacks only the paper's."""
        drawn = {run.settings.formal for run in self.runs}
        return drawn == {False} and all(run.formal for run in self.missing)


def variant(run: Settings) -> str:
    """What sets an exploratory run apart from the paper's. Runs are averaged only if this is equal."""
    changed = changes(run)
    if table := changed.pop("task_table", None):
        changed["task"] = f"{run.task} ({hashlib.sha256(repr(table).encode()).hexdigest()[:6]})"
    for key in ("lr", "weight_decay"):
        if key in changed and changed.get(f"embedding_{key}") == changed[key]:
            del changed[f"embedding_{key}"]
    return ", ".join(f"{key}={str(value).removesuffix('.0')}" for key, value in changed.items())


def _labels(run: Run) -> dict[str, object]:
    s = run.settings
    kind = "formal" if s.formal else "exploratory"
    return {"kind": kind, "variant": variant(s), "architecture": s.architecture, "K": s.K, "seed": s.seed}


def summarise(figure: str, rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each curve and epoch. `seeds` counts a curve's runs, and `n` those with a value at that epoch."""
    curve = PANEL + ["lambda_reg"] * (figure == "fig_s1")
    metrics = [name for name in (*CURVES[figure], *BESIDE.get(figure, []), "test_accuracy") if name in rows]
    flags = rows.drop_duplicates([*curve, "seed"]).reindex(columns=curve + COUNTS[1:], fill_value=0).assign(seeds=1)
    counts = flags.groupby(curve)[COUNTS].sum().astype(int)
    groups = rows.astype(dict.fromkeys(metrics, float)).groupby([*curve, "epoch"])
    table = groups[metrics].agg(["mean", "std"])
    table.columns = [f"{name}_{statistic}" for name, statistic in table.columns]
    table.insert(0, "n", groups[metrics[0]].count())
    return counts.reset_index().merge(table.reset_index(), on=curve)


def _curves(figure: str, runs: list[Run]) -> pd.DataFrame:
    wanted = ["epoch", *CURVES[figure], *BESIDE.get(figure, []), "test_accuracy"]
    tables = [run.table[wanted].to_numpy(float) if len(run.table) else np.zeros((1, len(wanted))) for run in runs]
    for run, table in zip(runs, tables, strict=True):
        if run.table.empty:  # it failed before its first record, and still counts
            table[:, 1:] = np.nan
    about = pd.DataFrame(
        _labels(run)
        | {"lambda_reg": run.settings.lambda_reg, "tuned": run.settings.tuned_on}
        | {state: run.state == state for state in ("failed", "degenerate")}
        for run in runs
    )
    about = about.loc[about.index.repeat(list(map(len, tables)))].reset_index(drop=True)
    return summarise(figure, about.join(pd.DataFrame(np.concatenate(tables), columns=wanted)).astype({"epoch": int}))


def points(runs: list[Run]) -> pd.DataFrame:
    """Figure 1's table: each token's final coordinates, and the share of the variance at frequency `token`."""
    tables = []
    for run, matrix in ((run, matrix) for run in runs for matrix in MATRICES if run.state != "failed"):
        if coordinates := run.final[f"{matrix}_coordinates"]:
            table = pd.DataFrame(coordinates, columns=["x", "y"]).rename_axis("token").reset_index()
            power = run.final[f"{matrix}_fourier_power"]
            about = {name: run.last[f"{matrix}_{name}"] for name in ("best_cyclic_score", "top2_variance")}
            about |= {"matrix": matrix, "frequency": run.last[f"{matrix}_best_frequency"], **_labels(run)}
            tables.append(table.assign(**about)[POINT].assign(fourier_power=pd.Series(power, range(1, len(power) + 1))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=POINT)


def figure_data(figure: str, runs: list[Run], asked: list[Settings] | None = None) -> FigureData:
    """A figure from these finished runs. Missing runs are those of `asked`, by default the paper's grid."""
    have, grid = {run.settings for run in runs}, asked or paper_grid(FIGURES[figure])
    missing = [run for run in grid if run not in have]
    notes = []
    if missing:
        which = "all of them" if len(missing) == len(grid) else "; ".join(describe(missing))
        whose = "asked for" if asked else "that the paper has"
        notes.append(f"Missing {len(missing)} of the {len(grid)} runs {whose}: {which}.")
    for run in runs:
        if run.state != "complete":
            notes.append(f"{describe([run.settings])[0]} is {run.state}: {run.record['reason']}.")
    if exploratory := sum(not run.settings.formal for run in runs):
        notes.append(f"{exploratory} run(s) are exploratory. They are drawn apart, and say nothing of the paper.")
    if figure != "fig1":
        return FigureData(figure, _curves(figure, runs) if runs else pd.DataFrame(), runs, missing, notes)
    # Further seeds of the paper's settings stand back once the ones asked for are all there.
    shown = [run for run in runs if missing or run.settings in grid or not run.settings.formal]
    if len(shown) > MOST_RINGS:
        notes.append(f"Only the first {MOST_RINGS} of {len(shown)} runs are drawn. The notebook's seeds choose others.")
    return FigureData(figure, points(shown[:MOST_RINGS]), runs, missing, notes)
