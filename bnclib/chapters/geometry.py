"""The chapters "Watch it form" and "One ring or many?"."""

import numpy as np
import pandas as pd
from safetensors.numpy import load

from bnclib import metrics, theory
from bnclib.chapters import show
from bnclib.chapters.chapter import Chapter
from bnclib.chapters.findings import by_architecture
from bnclib.chapters.show import listed, number, say, span, spread
from bnclib.evidence.claims import DEFAULTS, NEAR_TIE, is_sound
from bnclib.evidence.outcomes import outcomes
from bnclib.evidence.verdicts import MAIN_K
from bnclib.figures import geometry, slider
from bnclib.figures.style import plural
from bnclib.protocols import NAMES, PROTOCOLS
from bnclib.runs.columns import MATRICES
from bnclib.runs.store import TRAJECTORY, WEIGHTS, Run

Groups = dict[str, pd.DataFrame]
NO_RUNS = f"There are no sound formal runs of this kind at K = {MAIN_K} in the runs folder."


def watch(runs: list[Run], protocol: str, architecture: str = "mlp", seed: int = 1) -> None:
    """One run's slider, and its stills for where scripts do not run."""
    key = (protocol, architecture, seed)
    found = [
        r for r in runs if (r.settings.protocol, r.settings.architecture, r.settings.seed) == key and r.file(TRAJECTORY)
    ]
    if not found:
        say(f"The runs folder has no `{protocol}` run of the {NAMES[architecture]} with seed {seed} to show.")
        return
    run = max(found, key=lambda run: run.settings.formal)
    end = outcomes([run]).iloc[0]
    events = {"test accuracy reaches 90%": end.generalised_at}
    events |= {f"the {matrix} has its onset": end[f"{matrix}_onset"] for matrix in MATRICES}
    epochs = sorted({epoch for epoch in events.values() if pd.notna(epoch)})
    happened = [f"at epoch {at:,.0f}, {listed(e for e, epoch in events.items() if epoch == at)}" for at in epochs]
    say(
        bool(happened) and f"In order: {'; '.join(happened)}.",
        *(f"The {matrix} never has an onset." for matrix in MATRICES if pd.isna(end[f"{matrix}_onset"])),
    )
    show.raw(slider.frame(run), f"An epoch slider: {slider.title(run)}")
    show.figure(slider.stills(run), f"Embedding and classifier at six epochs of training: {slider.title(run)}")


def groups(chapter: Chapter) -> Groups:
    """Figure 1's runs and each architecture of Figure 2: the sound, formal ones at the matrix's modulus."""
    runs = [r for r in chapter.runs("fig1", "fig2") if r.settings.formal and r.settings.K == MAIN_K and is_sound(r)]
    parts = outcomes(runs).groupby("protocol") if runs else ()
    return {f"{name}: {model}": rows for name, part in parts for model, rows in by_architecture(part).items()}


def spectra(chapter: Chapter, found: Groups) -> None:
    if not found:
        return say(NO_RUNS)
    alt = "Fourier spectra of the embedding and the classifier, for the first seed of each kind of run"
    show.figure(geometry.spectra([runs["run"].iloc[0] for runs in found.values()]), alt, chapter.output / "spectra")


def shares(found: Groups) -> None:
    if not found:
        return
    runs = pd.concat(found.values())
    counts = runs["classifier_frequency_count"]
    say(
        f"Across these {len(runs)} runs, the classifier needs {span(counts)} of the {MAIN_K // 2} frequencies for 90%",
        f"of its variance, and its plotted plane holds {span(runs['classifier_top2_variance'], '.0%')}.",
        bool(counts.min() > 1) and "None of them is a single ring.",
    )
    measures = {"top2_variance": "share in the plane", "frequency_count": "frequencies", "participation_rank": "rank"}
    show.table(
        [
            {"runs": label, "seeds": len(rows), "matrix": matrix}
            | {heading: spread(rows[f"{matrix}_{name}"]) for name, heading in measures.items()}
            for label, rows in found.items()
            for matrix in MATRICES
        ]
    )


def circles(found: Groups, seed: int, matrix: str) -> None:
    runs = [run for run in found.get("fig1: MLP", {}).get("run", []) if run.settings.seed == seed and run.file(WEIGHTS)]
    if not runs:
        return say(f"The runs folder has no weights for Figure 1's seed {seed}.")
    weights, power = load(runs[0].verified(WEIGHTS)), np.array(runs[0].final[f"{matrix}_fourier_power"])
    rows = weights["W_U"].T if matrix == "classifier" else weights["W_x"]
    scores = [metrics.best_cyclic_score(geometry.own_plane(rows, m + 1)) for m in np.argsort(-power)[:6]]
    heading = f"Seed {seed}, {matrix}: six frequencies, each in its own plane (BCS {span(scores, '.3f')})"
    show.figure(geometry.circles(rows, power, heading), heading)


def ranks(chapter: Chapter, found: Groups) -> None:
    if not found:
        return say(NO_RUNS)
    alt = "Participation rank and the top plane's share of the variance against the epoch, between a simplex and a ring"
    show.figure(geometry.ranks(found), alt, chapter.output / "ranks")


def seeds(chapter: Chapter, found: Groups) -> None:
    if (runs := found.get("fig1: MLP")) is None:
        return say(NO_RUNS)
    for run in runs[runs["seed"].isin(PROTOCOLS["fig1"].seeds)].itertuples():
        leaders = {}
        for matrix in MATRICES:
            power = np.array(getattr(run, f"{matrix}_fourier_power"))
            leaders[matrix] = listed(f"{m + 1} ({power[m]:.1%})" for m in np.argsort(-power)[:3])
        ring = run.run.table[[f"{matrix}_best_cyclic_score" for matrix in MATRICES]] >= DEFAULTS.ring_score
        breaks = int((ring.astype(int).diff() < 0).to_numpy().sum())
        say(
            f"**Seed {run.seed}.** The classifier's leading frequencies are {leaders['classifier']}, with σ₂/σ₃ =",
            f"{run.classifier_spectral_gap:.3f}. The embedding's are {leaders['embedding']}.",
            run.classifier_spectral_gap >= NEAR_TIE and "The lead is clear, so the top two components are one plane.",
            run.classifier_spectral_gap < NEAR_TIE and "That is a near tie, so other circles leak into the picture.",
            run.classifier_best_frequency != run.embedding_best_frequency
            and "The two matrices have different leaders.",
            f"Over training a ring forms and falls apart again {plural(breaks, 'time')}."
            if breaks
            else "No ring falls apart again during training.",
        )
    late = geometry.second_half(runs)
    tied = np.concatenate([late[f"{matrix}_spectral_gap"] < NEAR_TIE for matrix in MATRICES])
    broken = np.concatenate([late[f"{matrix}_best_cyclic_score"] < DEFAULTS.ring_score for matrix in MATRICES])
    say(
        f"Over all {len(runs)} seeds and both matrices, BCS is under {DEFAULTS.ring_score} in",
        f"{(broken & tied).sum():,} of the {tied.sum():,} late records with σ₂/σ₃ under {NEAR_TIE}, and in",
        f"{(broken & ~tied).sum():,} of the {(~tied).sum():,} others.",
        bool(tied.any() and not tied.all() and broken[tied].mean() > 5 * broken[~tied].mean())
        and "So a broken ring is a matter of ties. The circles are still there; the top two components mix them.",
    )
    alt = "BCS against the epoch for seeds 1 and 111, and BCS against the lead of the second singular value"
    show.figure(geometry.ties(runs), alt, chapter.output / "ties")


def gallery(found: Groups) -> None:
    if (runs := found.get("fig1: MLP")) is not None:
        show.figure(geometry.gallery(runs), "Each seed's classifier, ordered from the clearest lead to the closest tie")


def collapse(found: Groups) -> None:
    names = {"nc1": "NC1", "nc1_ratio": "NC1 as a ratio", "nc2": "NC2", "nc3": "NC3", "nc4": "NC4"}
    rows: list[dict[str, object]] = []
    for label, code in (("a true simplex", theory.simplex(MAIN_K)), ("a true ring", theory.ring(MAIN_K))):
        ideal = metrics.neural_collapse(code, np.arange(MAIN_K), code)
        rows.append({"runs": label, "seeds": ""} | {names[name]: round(value, 9) for name, value in ideal.items()})
    for label, runs in found.items():
        cells = {heading: spread(runs[name]) for name, heading in names.items()} | {
            "NC1": " to ".join(number(value, 2) for value in runs["nc1"].agg(["min", "max"]))
        }
        rows.append({"runs": label, "seeds": len(runs)} | cells)
    show.table(rows)
    if found:
        runs = pd.concat(found.values())
        loose = {part["architecture"].iloc[0] for part in found.values() if part["nc1_ratio"].mean() > 1}
        say(
            f"The class means end {span(runs['nc2'], '.2f')} from a simplex (NC2), where a ring is",
            f"{rows[1]['NC2']:.2f}.",
            bool(loose) and f"In {listed(f'the {NAMES[name]}' for name in sorted(loose))}, features vary more within a",
            bool(loose)
            and "class than between classes: they do not collapse onto class means, on a ring or elsewhere.",
        )
