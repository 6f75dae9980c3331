"""The audit in words and tables."""

from collections import defaultdict
from typing import Any

import pandas as pd

from bnclib.chapters import show
from bnclib.chapters.chapter import Chapter
from bnclib.chapters.show import listed, say
from bnclib.evidence.claims import NEAR_TIE
from bnclib.evidence.trials import in_words
from bnclib.evidence.verdicts import cells_at
from bnclib.figures import verdicts as figures
from bnclib.protocols import NAMES

Audit = dict[str, Any]
THRESHOLDS = {
    "ring_score": "BCS of a ring",
    "consecutive": "records running for an onset",
    "plane_share": "share of the variance",
    "simplex_share": "share of a simplex's rank",
    "dimension": "effective dimension",
    "accuracy_loss": "accuracy lost",
    "alignment": "margin over the control",
}


def sentence(claim: dict[str, Any]) -> str:
    """Such as "supported in the MLP (9 of 10) and the LSTM (4 of 5), and mixed in the RNN (3 of 5)"."""
    groups = defaultdict(list)
    for architecture, cell in cells_at(claim).items():
        groups[cell["verdict"]].append(f"the {NAMES[architecture]} ({cell['k']} of {cell['n']})")
    words = {"too few runs": "open, with too few runs,"}
    parts = [f"**{words.get(word, word)}** in {listed(groups[word])}" for word in figures.SHADES if word in groups]
    return "; ".join(parts)


def _name(claim: dict[str, Any]) -> str:
    return f"{claim['claim']} ({claim['protocol']})"


def _cells(audit: Audit) -> list[tuple[dict[str, str], dict[str, Any]]]:
    """The matrix's cells that have a verdict, each with the start of its table row."""
    return [
        ({"claim": _name(claim), "model": NAMES[architecture]}, cell)
        for claim in audit["claims"]
        for architecture, cell in cells_at(claim).items()
        if cell["verdict"] != "too few runs"
    ]


def summary(audit: Audit) -> None:
    if not audit["formal_runs"]:
        say("This runs folder has no formal runs, so there are no findings.")
        return
    claims = {claim["key"]: claim for claim in audit["claims"]}
    verdicts = {key: {cell["verdict"] for cell in cells_at(claim).values()} for key, claim in claims.items()}
    planes = verdicts["fig1_classifier_plane"] | verdicts["fig2_classifier_plane"]
    rings = [
        cell for key in ("fig1_classifier_ring", "fig2_classifier_ring") for cell in cells_at(claims[key]).values()
    ]
    if verdicts["fig2_not_simplex"] == {"supported"} and planes == {"contradicted"}:
        say(
            "**Not a simplex, and not one ring either.** The classifier's top two components end as a ring in",
            f"{sum(cell['k'] for cell in rings)} of our {sum(cell['n'] for cell in rings)} runs of Figures 1 and 2 at",
            f"K = {audit['K']}. But that plane, the one that the paper plots, holds less than half of the variance.",
            "Claim by claim:",
        )
    questions = {
        "fig2_not_simplex": "The classifier is not a simplex",
        "fig2_classifier_ring": "Its top two components end as a ring",
        "fig2_classifier_plane": "That plane holds most of its variance",
        "fig2_classifier_first": "The classifier becomes a ring before the embedding does",
        "fig1_classifier_first": "It still comes first when all weights have the same learning rate",
        "fig_s1_two_dimensions": "A head forced to rank 2 brings the features to two dimensions",
        "fig_s2_accuracy": "Rank 2 costs no accuracy",
        "tokens_align": "Embedding and classifier take on the same geometry",
    }
    lines = [
        f"- *{text}*{' †' * (claims[key]['origin'] == 'ours')}: {sentence(claims[key])}."
        for key, text in questions.items()
    ]
    say("\n".join(lines))
    say(f"Counts are training seeds at K = {audit['K']}. † marks our own questions; the rest are the paper's claims.")


def matrix(chapter: Chapter, audit: Audit, save: bool = True) -> None:
    rows = [
        {key: claim[key] for key in ("key", "claim", "origin", "protocol")}
        | {key: cell[key] for key in ("architecture", "K", "verdict", "k", "n")}
        | dict(zip(("low", "high"), cell["interval"], strict=True))
        for claim in audit["claims"]
        for cell in claim["cells"]
    ]
    counts = pd.Series([row["verdict"] for row in rows if row["K"] == audit["K"]]).value_counts()
    alt = f"A matrix of claims by architectures. Its cells: {listed(f'{n} {word}' for word, n in counts.items())}."
    show.figure(figures.matrix(audit), alt, chapter.output / "verdicts" if save else None, pd.DataFrame(rows))


def rules(audit: Audit) -> None:
    whose = {"paper": "the paper", "ours": "us"}
    show.table(
        [{"claim": _name(c), "stated by": whose[c["origin"]], "a seed meets it if": c["rule"]} for c in audit["claims"]]
    )


def other_moduli(audit: Audit) -> None:
    rows, moved = [], 0
    for claim in audit["claims"]:
        for architecture in cells_at(claim):
            cells = [cell for cell in claim["cells"] if cell["architecture"] == architecture]
            if len(cells) > 1 and any(cell["n"] for cell in cells):
                rows.append({"claim": _name(claim), "model": NAMES[architecture]})
                rows[-1] |= {f"K = {cell['K']}": f"{cell['verdict']}, {cell['k']}/{cell['n']}" for cell in cells}
                moved += len({cell["verdict"] for cell in cells} - {"too few runs"}) > 1
    say(f"The verdict depends on the modulus in {moved} of {len(rows)} cases.")
    show.table(rows, folded="Every claim at every modulus")


def without_picked_seeds(audit: Audit) -> None:
    show.table(
        [
            {"claim": row["claim"], "all seeds": f"{cell['verdict']}, {in_words(cell)}"}
            | {"without those": f"{rest['verdict']}, {in_words(rest)}"}
            for row, cell in _cells(audit)
            if (rest := cell.get("without_tuned", cell.get("without_chosen")))
        ]
    )


def thresholds(audit: Audit) -> None:
    cells = _cells(audit)
    tried = [
        {each["verdict"] for values in cell["thresholds"].values() for each in values.values()} for _, cell in cells
    ]
    say(f"Of {len(cells)} verdicts, {sum(len(words) > 1 for words in tried)} change at some threshold that we tried.")
    for name, label in THRESHOLDS.items():
        found = [(row, cell["thresholds"][name]) for row, cell in cells if name in cell["thresholds"]]
        moved = sum(len({each["verdict"] for each in values.values()}) > 1 for _, values in found)
        rows = [
            row | {v: f"{each['verdict']}, {each['k']}/{each['n']}" for v, each in values.items()}
            for row, values in found
        ]
        show.table(rows, folded=f"The {label} (ours is {audit['thresholds'][name]}): {moved} of {len(found)} change")


def leave_one_out(audit: Audit) -> None:
    cells = _cells(audit)
    rows = [
        row
        | {
            "all seeds": f"{cell['verdict']}, {cell['k']}/{cell['n']}",
            "without one": " or ".join(cell["leave_one_out"]),
        }
        for row, cell in cells
        if cell["leave_one_out"] != [cell["verdict"]]
    ]
    say(f"Leaving out a single seed can change {len(rows)} of the {len(cells)} verdicts.")
    show.table(rows, folded="Which ones")


def near_ties(audit: Audit) -> None:
    cells = [(row, cell) for row, cell in _cells(audit) if "near_ties" in cell]
    rings = [cell for row, cell in cells if "form a ring" in row["claim"]]
    missed = [seed in cell["near_ties"] for cell in rings for seed, met in cell["seeds"].items() if not met]
    say(
        f"We call σ₂/σ₃ under {NEAR_TIE} at the last epoch a near tie. Of the {sum(cell['n'] for cell in rings)}",
        f"matrices behind the ring claims, {sum(len(cell['near_ties']) for cell in rings)} are near ties. So are",
        f"{sum(missed)} of the {len(missed)} that miss the claim.",
    )
    rows = [
        row
        | {"all seeds": in_words(cell), "nearly tied seeds": listed(cell["near_ties"])}
        | {"without them": in_words(cell["without_near_ties"])}
        for row, cell in cells
    ]
    show.table(rows, folded="Each claim that reads the top two components, with and without its near ties")


def flagged(audit: Audit) -> None:
    counts = {
        flag: sum(flag in run["flags"] for run in audit["flagged"])
        for flag in ("failed", "degenerate", "never generalised")
    }
    say(f"Among {audit['formal_runs']} formal runs: {listed(f'{n} {flag}' for flag, n in counts.items())}.")
    show.table([{"run": run["run"], "flags": ", ".join(run["flags"])} for run in audit["flagged"]])
    if left_out := audit["exploratory_runs_left_out"]:
        say(f"{left_out} exploratory run(s) in this folder count towards no verdict.")
