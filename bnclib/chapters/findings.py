"""What to see in each of the paper's figures. Every sentence is computed from its formal runs."""

import pandas as pd

from bnclib.chapters import show
from bnclib.chapters.show import listed, say, span, spread
from bnclib.chapters.verdicts import sentence
from bnclib.evidence.claims import DEFAULTS
from bnclib.evidence.outcomes import outcomes
from bnclib.evidence.trials import in_words
from bnclib.evidence.verdicts import MAIN_K, cells_at, judge
from bnclib.protocols import ARCHITECTURES, FIGURES, NAMES, PROTOCOLS
from bnclib.runs.columns import CONTROL, FEATURES, MATRICES, TOKENS
from bnclib.runs.tables import FigureData

Claims = dict[str, dict]


def by_architecture(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {NAMES[name]: rows for name in ARCHITECTURES if len(rows := runs[runs["architecture"] == name])}


def _epoch(value: float) -> str:
    return "censored" if pd.isna(value) else f"{value:,.0f}"


def _fig1(runs: pd.DataFrame, claims: Claims) -> None:
    for run in runs[runs["seed"].isin(PROTOCOLS["fig1"].seeds) & runs["sound"]].to_dict("records"):
        scores, shares, ranks, counts, frequencies = (
            [run[f"{matrix}_{name}"] for matrix in ("embedding", "classifier")]
            for name in (
                "best_cyclic_score",
                "top2_variance",
                "participation_rank",
                "frequency_count",
                "best_frequency",
            )
        )
        say(
            f"**Seed {run['seed']}.** The embedding scores {scores[0]:.4f} at frequency {frequencies[0]:.0f}, and the",
            f"classifier {scores[1]:.4f} at frequency {frequencies[1]:.0f}.",
            frequencies[0] != frequencies[1] and "So the two panels do not even show the same circle.",
            f"The plotted planes hold {shares[0]:.0%} and {shares[1]:.0%} of the variance. The participation ranks are",
            f"{ranks[0]:.1f} and {ranks[1]:.1f}, where one ring has 2 and a simplex {run['K'] - 1}.",
            f"It takes {span(counts)} frequencies to hold 90% of the variance.",
        )
    cells = [cells_at(claims[f"fig1_{matrix}_ring"])["mlp"] for matrix in MATRICES]
    further = [cell["without_chosen"] for cell in cells]
    if further[0]["n"]:
        say(
            "**How typical is the picture?** The authors chose seeds 1 and 111, so the others are the fair test.",
            f"Among them BCS ends at {DEFAULTS.ring_score} or more in {in_words(further[0])} for the classifier, which",
            f"is **{further[0]['verdict']}**, and in {in_words(further[1])} for the embedding,",
            f"**{further[1]['verdict']}**. With the authors' two it is {cells[0]['k']} and {cells[1]['k']} of",
            f"{cells[0]['n']}. The brackets are exact 95% intervals. The classifier's plane holds",
            f"{span(runs['classifier_top2_variance'], '.0%')} of its variance.",
        )


def _fig2(runs: pd.DataFrame, claims: Claims) -> None:
    first, alone = claims["fig2_classifier_first"], claims["fig2_classifier_first_or_alone"]
    say(
        f"At K = {MAIN_K}, by the authors' count, which needs both onsets, the claim that the classifier comes first",
        f"is {sentence(first)}. If a run in which only the classifier arrives counts too, it is {sentence(alone)}.",
    )
    if (honest := cells_at(first)["mlp"].get("without_tuned")) and honest["n"]:
        say(
            "The MLP's settings were tuned on seeds 1 to 3 at this K. Without those seeds the authors' count is",
            f"{in_words(honest)}, {honest['verdict']}, and the other",
            f"{in_words(cells_at(alone)['mlp']['without_tuned'])}.",
        )
    arrived = runs[runs["classifier_onset"].notna()]
    if lost := int((arrived["classifier_best_cyclic_score"] < DEFAULTS.ring_score).sum()):
        say(
            f"**An onset is not an end state.** Over all moduli the classifier has an onset in {len(arrived)} of",
            f"{len(runs)} runs, and in {lost} of those it ends below {DEFAULTS.ring_score} again. That the classifier",
            f"*ends* as a ring is {sentence(claims['fig2_classifier_ring'])}.",
        )
    rows = []
    for cell, credited in zip(first["cells"], alone["cells"], strict=True):
        chosen = runs[(runs["architecture"] == cell["architecture"]) & (runs["K"] == cell["K"])]
        if len(chosen):
            censored = [int(chosen[f"{matrix}_onset"].isna().sum()) for matrix in MATRICES]
            rows.append(
                {"model": NAMES[cell["architecture"]], "K": cell["K"], "classifier first": in_words(cell)}
                | {
                    "first, or alone": in_words(credited),
                    "censored: classifier": censored[0],
                    "censored: embedding": censored[1],
                }
            )
    show.table(rows)
    seeds = [
        {"model": model, "K": run.K, "seed": f"{run.seed}{' (tuned on)' * run.tuned}"}
        | {"classifier's onset": _epoch(run.classifier_onset), "embedding's onset": _epoch(run.embedding_onset)}
        for model, group in by_architecture(runs).items()
        for run in group.itertuples()
    ]
    show.table(seeds, folded="Every run's onsets")


def _low_rank_table(runs: pd.DataFrame) -> None:
    show.table(
        [
            {
                "model": model,
                "K": K,
                "seeds": len(rows),
                "effective dimension": spread(rows["effective_mean_participation_rank"], 4),
                "classifier's BCS": spread(rows["classifier_best_cyclic_score"]),
                "test accuracy": spread(rows["test_accuracy"]),
                "of the dense start": spread(rows["start_accuracy"]),
            }
            for model, group in by_architecture(runs).items()
            for K, rows in group.groupby("K")
        ]
    )


def _fig_s1(runs: pd.DataFrame, claims: Claims) -> None:
    ends = {}
    for model, group in by_architecture(runs).items():
        by_seed = group.pivot(index="seed", columns="lambda_reg", values="halfway_epoch")
        epochs = by_seed.iloc[:, [0, -1]].dropna().mean()  # over the seeds that have both
        if by_seed.shape[1] > 1 and epochs.notna().all():
            ends[model] = f"from {epochs.iloc[0]:,.0f} to {epochs.iloc[-1]:,.0f} in the {model}"
    say(
        f"That a larger λ speeds the collapse is {sentence(claims['fig_s1_lambda_speeds_collapse'])}.",
        bool(ends) and f"From the smallest λ to the largest, the mean halfway epoch goes {listed(ends.values())}.",
    )
    say(
        "The classifier has no choice but to end at rank 2: the gate closes at epoch 6,000. The features do have one.",
        f"At λ = 0.5, that they follow the head to two dimensions is {sentence(claims['fig_s1_two_dimensions'])}.",
        f"That rank 2 costs no accuracy is {sentence(claims['fig_s1_accuracy'])}.",
    )
    _low_rank_table(runs[runs["lambda_reg"] == 0.5])


def _fig_s2(runs: pd.DataFrame, claims: Claims) -> None:
    drops = {m: (g["start_accuracy"] - g["test_accuracy"]).mean() for m, g in by_architecture(runs).items()}
    say(
        f"The effective dimension ends at {span(runs['effective_mean_participation_rank'], '.3f')}. The loss penalises",
        "this very number, so a value near 2 shows that the penalty worked, and not that the task chose a plane.",
    )
    say(
        f"The last column shows the price. At K = {MAIN_K}, that rank 2 costs no accuracy is",
        f"{sentence(claims['fig_s2_accuracy'])}. Over all moduli the mean loss against the dense start is",
        listed(f"{100 * drop:.1f} points in the {model}" for model, drop in drops.items()) + ".",
    )
    _low_rank_table(runs)


def _alignment(runs: pd.DataFrame, claim: dict, column: str) -> None:
    say(
        f"The final values run from {span(runs[column], '.2f')}, and their shuffled controls from",
        f"{span(runs[CONTROL[column]], '.2f')}. That a run ends at least {DEFAULTS.alignment} above its control is",
        f"{sentence(claim)}, at K = {MAIN_K}.",
    )
    ranks = runs["classifier_participation_rank"]
    say(
        "Alignment says nothing of shape, so read it with the rank: these classifiers end with a participation rank of",
        f"{span(ranks, '.1f')}, where one ring has 2.",
    )
    show.table(
        [
            {"model": model, "K": K, "seeds": len(rows), "matched": spread(rows[column])}
            | {"shuffled": spread(rows[CONTROL[column]], 2), "test accuracy": spread(rows["test_accuracy"])}
            | {"classifier's rank": spread(rows["classifier_participation_rank"])}
            for model, group in by_architecture(runs).items()
            for K, rows in group.groupby("K")
        ]
    )


def describe(data: FigureData) -> None:
    formal = [run for run in data.runs if run.settings.formal]
    if not any(run.state == "complete" for run in formal):
        say("There is no complete formal run, so nothing can be said of the paper's claim.")
        return
    runs, claims = outcomes(formal), {claim["key"]: claim for claim in judge(formal, [FIGURES[data.figure]])["claims"]}
    if data.figure == "fig_s3":
        _alignment(runs, claims["tokens_align"], TOKENS)
    elif data.figure == "fig_s4":
        _alignment(runs, claims["features_align"], FEATURES)
    else:
        {"fig1": _fig1, "fig2": _fig2, "fig_s1": _fig_s1, "fig_s2": _fig_s2}[data.figure](runs, claims)
