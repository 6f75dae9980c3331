"""The verdict matrix, and the ledger as one plot."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bnclib.evidence.ledger import CLOSE
from bnclib.evidence.trials import in_words
from bnclib.evidence.verdicts import cells_at
from bnclib.figures.style import MARKERS, SERIES, legend_above, panels, styled
from bnclib.protocols import ARCHITECTURES, NAMES

SHADES = {"supported": "#9fdcc8", "mixed": "#f6ecae", "contradicted": "#f0b088", "too few runs": "#e6e6e6"}
HEADINGS = {
    "fig2": "Figure 2",
    "fig1": "Figure 1: equal learning rates",
    "fig_s1": "Figure S1",
    "fig_s2": "Figure S2",
    "alignment": "Figures S3 and S4",
}
QUANTITIES = {
    "classifier_onset": "classifier's onset",
    "embedding_onset": "embedding's onset",
    "halfway_epoch": "halfway epoch",
    "test_accuracy": "test accuracy",
    "classifier_participation_rank": "classifier's rank",
    "effective_mean_participation_rank": "effective dimension",
    "matched_alignment": "token alignment",
    "centered_feature_classifier_alignment": "feature alignment",
}


def figure_name(figure: str) -> str:
    return f"Figure {figure.removeprefix('fig').strip('_').upper()}"


@styled
def matrix(audit: dict[str, Any]) -> Figure:
    claims = audit["claims"]
    height = len(claims) + 0.7 * len({claim["protocol"] for claim in claims})
    figure, ((ax,),) = panels(1, 1, 0.7 + 0.36 * height)
    y, protocol = 0.0, None
    for claim in claims:
        if claim["protocol"] != protocol:
            protocol, y = claim["protocol"], y + 0.7
            ax.text(-3.45, y - 0.25, HEADINGS[protocol], weight="bold", va="center")
        own = claim["origin"] == "ours"
        ax.text(-3.4, y + 0.5, claim["claim"] + " †" * own, va="center", style="italic" if own else "normal", size=8.5)
        for architecture, cell in cells_at(claim, audit["K"]).items():
            x = ARCHITECTURES.index(architecture)
            ax.add_patch(Rectangle((x + 0.02, y + 0.04), 0.96, 0.92, color=SHADES[cell["verdict"]], linewidth=0))
            ax.text(x + 0.5, y + 0.32, cell["verdict"], ha="center", va="center", size=8, weight="bold")
            ax.text(x + 0.5, y + 0.72, in_words(cell), ha="center", va="center", size=6.9)
        y += 1
    for x, architecture in enumerate(ARCHITECTURES):
        ax.text(x + 0.5, 0.45, NAMES[architecture], ha="center", va="center", weight="bold")
    ax.set(xlim=(-3.5, 4), ylim=(y, 0))
    ax.set_axis_off()
    about = (
        f"Seeds that meet the claim at K = {audit['K']}, with the exact 95% interval. † Our question, not the paper's."
    )
    figure.supxlabel(about, fontsize=8.5)
    return figure


@styled
def differences(ledger: pd.DataFrame) -> Figure:
    """Each figure that has a deviation on both sides, as ours minus the published one."""
    groups = list(ledger.dropna(subset="standard_errors").groupby(["figure", "quantity"]))
    figure, ((ax,),) = panels(1, 1, 1.2 + 0.42 * len(groups))
    ax.axvspan(-CLOSE, CLOSE, color="#eeeeee")
    ax.axvline(0, color="#888888", linewidth=0.8)
    for y, (_, rows) in enumerate(groups):
        for index, architecture in enumerate(ARCHITECTURES):
            errors = rows.loc[rows["architecture"] == architecture, "standard_errors"]
            look = {"color": SERIES[index], "marker": MARKERS[index], "label": NAMES[architecture]}
            ax.scatter(errors, np.full(len(errors), y + 0.18 * (index - 1.5)), s=16, **look)
    labels = [f"{figure_name(name)}: {QUANTITIES[quantity]}" for (name, quantity), _ in groups]
    ax.set_yticks(range(len(groups)), labels)
    ax.set(xlabel="ours minus published, in standard errors of the difference", ylim=(len(groups) - 0.5, -0.5))
    legend_above(figure)
    return figure
