"""A run's training as a page with an epoch slider, and as a strip of stills."""

import html
import json
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.linalg import orthogonal_procrustes

from bnclib.figures.rings import label_directions, scatter
from bnclib.figures.style import MATRIX_COLOURS, RESIDUES, name, panels, styled
from bnclib.runs.store import Run

SIDES = ("embedding", "classifier")
RADIUS, LEFT, RIGHT, TOP, BOTTOM = 155, 50, 690, 392, 472  # of a scatter, and the edges of the curves' box


def aligned(frames: np.ndarray, target: np.ndarray | None = None) -> np.ndarray:
    """Rotate or mirror each frame (K × 2) onto the one after it, and the last onto `target`.

    Principal axes are defined only up to sign, and in a ring up to rotation. No distance within a frame changes.
    """
    frames = frames.astype(float)
    for index in reversed(range(len(frames))):
        if target is not None:
            frames[index] = frames[index] @ orthogonal_procrustes(frames[index], target)[0]
        target = frames[index] if frames[index].any() else target
    return frames


def _paths(run: Run) -> dict[str, np.ndarray]:
    embedding = aligned(run.trajectory["embedding"])
    return {"embedding": embedding, "classifier": aligned(run.trajectory["classifier"], embedding[-1])}


def _frequency(run: Run, side: str) -> int:
    return int(np.nan_to_num(run.last[f"{side}_best_frequency"], nan=1))


def title(run: Run) -> str:
    s = run.settings
    marks = ", exploratory" * (not s.formal) + f", {run.state}" * (run.state != "complete")
    return f"{name(s.architecture)}, K = {s.K}, seed {s.seed}{marks}"


def page(run: Run) -> str:
    """A whole HTML document that needs nothing else."""
    table, paths = run.table.set_index("epoch"), _paths(run)
    end = max(table.index[-1], 1)

    def across(epoch: Any) -> Any:
        return np.round(LEFT + (RIGHT - LEFT) * np.log1p(epoch / 100) / np.log1p(end / 100), 1)

    frames = []
    for index, epoch in enumerate(run.trajectory["epochs"].tolist()):
        frame: dict[str, Any] = {"epoch": epoch, "cursor": float(across(epoch))}
        for side, path in paths.items():
            points = path[index] * [1, -1] * RADIUS / max(np.linalg.norm(path[index], axis=1).max(), 1.1)
            score, share = table.loc[epoch, [f"{side}_best_cyclic_score", f"{side}_top2_variance"]]
            about = "degenerate" if np.isnan(score) else f"BCS {score:.3f}, {share:.0%} of the variance"
            frame[side] = {"title": f"{side}: {about}", "points": points.round().astype(int).ravel().tolist()}
        frames.append(frame)

    parts = []
    for side, centre in zip(SIDES, (180, 540), strict=True):
        shown, K = frames[-1][side], len(paths[side][0])
        parts.append(f'<text id="{side}-title" x="{centre}" y="16">{shown["title"]}</text>')
        parts.append(f'<g id="{side}" transform="translate({centre} 195)">')
        points = np.reshape(shown["points"], (K, 2))
        for k, (x, y, dx, dy) in enumerate(np.hstack([points, (10 * label_directions(points)).astype(int)])):
            colour = to_hex(RESIDUES(_frequency(run, side) * k % K / K))
            dot = f'<circle r="3.5" fill="{colour}" stroke="#444" stroke-width=".4"/>'
            parts.append(
                f'<g class="token" transform="translate({x} {y})">{dot}<text x="{dx}" y="{dy + 3}">{k}</text></g>'
            )
        parts.append("</g>")
    curves = [(f"{side}_best_cyclic_score", f"{side} BCS", MATRIX_COLOURS[side], "") for side in SIDES]
    curves += [("train_accuracy", "training accuracy", "#777", "2 3"), ("test_accuracy", "test accuracy", "#222", "")]
    for index, (column, label, colour, dashes) in enumerate(curves):
        line = " ".join(f"{across(e)},{BOTTOM - (BOTTOM - TOP) * v:.1f}" for e, v in table[column].dropna().items())
        stroke, x = f'fill="none" stroke="{colour}" stroke-width="1.6" stroke-dasharray="{dashes}"', LEFT + 165 * index
        parts.append(f'<polyline points="{line}" {stroke}/><path d="M{x} 374h20" {stroke}/>')
        parts.append(f'<text x="{x + 25}" y="378" style="text-anchor: start">{label}</text>')
    parts.append(f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="#999"/>')
    parts += [f'<text x="{LEFT - 10}" y="{y + 4}">{value}</text>' for value, y in ((0, BOTTOM), (1, TOP))]
    for tick in [0, *(10**power for power in range(2, 7) if 10**power <= end / 2), end]:
        parts.append(f'<text x="{across(tick)}" y="{BOTTOM + 15}">{tick:,}</text>')
    parts.append(f'<text x="360" y="{BOTTOM + 32}">epoch ({html.escape(title(run))})</text>')
    parts.append(f'<path id="cursor" d="M0 {TOP - 5}V{BOTTOM}" stroke="#c00" transform="translate({across(end)})"/>')
    template = Template(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.substitute(picture="\n".join(parts), frames=json.dumps(frames, separators=(",", ":")))


def frame(run: Run) -> str:
    """The page, to stand inside another."""
    size = "width: 100%; aspect-ratio: 720 / 560; border: 1px solid #ccc"
    about = html.escape(f"Epoch slider: {title(run)}")
    return f'<iframe class="bnc-slider" title="{about}" style="{size}" srcdoc="{html.escape(page(run))}"></iframe>'


@styled
def stills(run: Run) -> Figure:
    epochs, paths = run.trajectory["epochs"], _paths(run)
    chosen = np.unique(np.abs(epochs[:, None] - epochs[-1] * np.array([0, 0.03, 0.1, 0.25, 0.5, 1])).argmin(axis=0))
    figure, axes = panels(2, len(chosen), 3.1)
    figure.set_figwidth(8)
    for row, side in zip(axes, SIDES, strict=True):
        for ax, index in zip(row, chosen, strict=True):
            scatter(ax, paths[side][index], _frequency(run, side), labels=False, size=7)
            ax.set_title(f"epoch {epochs[index]:,}" if side == SIDES[0] else "")
        row[0].set_ylabel(side)
    figure.suptitle(title(run), fontsize=9)
    return figure
