"""The chapter "Change the learning rule"."""

import pandas as pd

from bnclib.chapters import show, studies
from bnclib.chapters.chapter import Chapter
from bnclib.chapters.show import listed, number, say, span, spread
from bnclib.chapters.studies import count, enough, generalises, grouped
from bnclib.evidence.trials import in_words, tally
from bnclib.figures import variations
from bnclib.figures.variations import Groups
from bnclib.figures.verdicts import SHADES

RULES = {"bp": "backpropagation", "fa": "feedback alignment", "dfa": "direct feedback", "kp": "Kolen–Pollack"}
MODELS = {"residual": "without LayerNorm", "residual_ln": "with LayerNorm"}
MOST_GROWTH, LEAST_GRADIENT = 50, 1e-7
Cells = dict[tuple[str, str, bool], pd.DataFrame]  # by model, rule and whether the blocks are frozen


def load(chapter: Chapter, *names: str) -> Groups:
    return {
        label: runs for n in names for label, runs in grouped(studies.load(chapter, n), "learning_rule", RULES).items()
    }


def curves(chapter: Chapter, groups: Groups, stem: str) -> None:
    if groups:
        alt = "Ring scores and accuracy against the epoch, for each learning rule"
        show.figure(variations.training(groups), alt, chapter.output / stem, studies.plain(groups))


def results(groups: Groups) -> None:
    if not groups:
        return
    known = {label: runs for label, runs in groups.items() if label in RULES.values()}
    learn = [label for label, runs in known.items() if generalises(runs).all()]
    memorise = [
        label
        for label, runs in known.items()
        if (runs["train_accuracy"] > 0.99).all() and runs["test_accuracy"].max() < 0.1
    ]
    onsets = {label: runs["classifier_onset"].notna() for label, runs in known.items()}
    say(
        bool(learn) and f"Every seed generalises under {listed(learn)}.",
        bool(memorise)
        and f"Under {listed(memorise)} every seed fits the training pairs and stays below 10% on the rest.",
        bool(onsets) and "The classifier becomes a ring at some point in",
        bool(onsets)
        and listed(f"{met.sum()} of {len(met)} seeds under {label}" for label, met in onsets.items()) + ".",
    )
    studies.order_table(groups)


def costs(groups: Groups) -> None:
    show.table(
        [
            {"rule": label, "generalises": count(runs, generalises(runs))}
            | {"final cosine": spread(runs["update_cosine"], 2) if runs["learning_rule"].iloc[0] != "bp" else "itself"}
            | {"classifier's frequencies": spread(runs["classifier_frequency_count"])}
            | {"wall time, s": span(runs["wall_seconds"], ".0f")}
            for label, runs in groups.items()
        ]
    )


def cosines(groups: Groups) -> None:
    if others := {label: runs for label, runs in groups.items() if runs["learning_rule"].iloc[0] != "bp"}:
        show.figure(
            variations.cosines(others), "The cosine of each rule's update with the true gradient, over training"
        )


def _failures(runs: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Of (a) and (b). A run without a value has failed."""
    return ~(runs["block_growth"] <= MOST_GROWTH), ~(runs["hidden_gradient_norm"] >= LEAST_GRADIENT)


def _judged(text: str, failures: pd.Series) -> tuple[str, str]:
    return f"{text}\nfails in {in_words(tally(failures))}", SHADES[tally(~failures)["verdict"]]


def diagnostics(chapter: Chapter, study: str) -> None:
    runs = studies.load(chapter, study)
    cells = dict(iter(runs.groupby(["architecture", "learning_rule", "frozen_blocks"]))) if len(runs) else {}
    rows, plain = {}, "#f4f4f4"
    for model, rule in ((model, rule) for model in MODELS for rule in RULES if (model, rule, False) in cells):
        trained, frozen, bp = (
            cells.get(key, runs[:0]) for key in ((model, rule, False), (model, rule, True), (model, "bp", False))
        )
        grows, vanishes = _failures(trained)
        norm = trained["hidden_gradient_norm"].median()
        ratio = norm / bp["hidden_gradient_norm"].median()
        context = f"loss {trained['train_loss'].median():.2g}; {number(ratio, 2)}× bp's"
        rows[f"{RULES[rule]}\n{MODELS[model]}"] = [
            _judged(f"{trained['block_growth'].median():,.1f}×", grows),
            _judged(f"{norm:.2g}\n{context}", vanishes),
            (spread(trained["gradient_drift"], 2), plain),
            (f"trained {spread(trained['test_accuracy'], 2)}\nfrozen {spread(frozen['test_accuracy'], 2)}", plain),
        ]
    if not rows:
        return
    headings = [
        "(a) largest growth\nacross a block",
        "(b) true gradient at\nthe last hidden state",
        "(c) drift",
        "(d) test accuracy",
    ]
    figure = variations.diagnostics(pd.DataFrame(rows.values(), index=list(rows)), headings)
    groups = {f"{model}, {rule}{', frozen' * frozen}": part for (model, rule, frozen), part in cells.items()}
    show.figure(
        figure, "Four diagnostics for each learning rule and model", chapter.output / study, studies.plain(groups)
    )

    _against_the_study(cells)
    _against_frozen_blocks(cells)


def _against_the_study(cells: Cells) -> None:
    direct = [cells.get((model, "dfa", False)) for model in MODELS]
    if direct[0] is None or direct[1] is None or not enough(direct[0], direct[1]):
        say("There are too few sound runs of direct feedback to hold against the study's report.")
        return
    (a, b), (a_norm, b_norm) = _failures(direct[0]), _failures(direct[1])
    grows, grows_norm, vanishes, vanishes_norm = (tally(failures)["verdict"] for failures in (a, a_norm, b, b_norm))
    always = "holds" if grows == grows_norm == "supported" else "does not hold"
    only = "holds" if (vanishes, vanishes_norm) == ("contradicted", "supported") else "does not hold"
    losses = direct[1]["train_loss"][b_norm]
    say(
        f"Direct feedback fails (a) in {a.sum()} of {len(a)} seeds without the LayerNorm and {a_norm.sum()} of",
        f'{len(a_norm)} with it, so "in every architecture" **{always}** here. It fails (b) in {b.sum()} without and',
        f'{b_norm.sum()} with, so "(b) fails with a final LayerNorm, and only then" **{only}**.',
        len(losses) > 0 and f"Where it fails (b) with the LayerNorm, the training loss is {span(losses, '.2g')}.",
        bool(losses.min() > 0.1) and "So the gradient has vanished with the task unsolved.",
    )


def _against_frozen_blocks(cells: Cells) -> None:
    better: list[str] = []
    worse: list[str] = []
    for model, rule in ((model, rule) for model in MODELS for rule in RULES):
        pair = [cells[key] for key in ((model, rule, False), (model, rule, True)) if key in cells]
        if len(pair) == 2 and enough(*pair):
            trained, frozen = (runs["test_accuracy"] for runs in pair)
            for found, ahead, behind in ((better, trained, frozen), (worse, frozen, trained)):
                if ahead.min() > behind.max() and ahead.mean() - behind.mean() > 0.1:
                    found.append(f"{RULES[rule]} {MODELS[model]}")
    bp = [runs for (_, rule, frozen), runs in cells.items() if rule == "bp" and not frozen]
    solved = [met for runs in bp for met in generalises(runs)]
    say(
        bool(bp) and f"Backpropagation generalises in {sum(solved)} of its {len(solved)} runs with trained blocks.",
        bool(bp) and enough(*bp) and not any(solved) and "So within this budget (d) has no working baseline.",
        bool(better)
        and f"Trained blocks beat frozen ones, in every seed and by over 10 points, under {listed(better)}.",
        bool(worse) and f"Frozen blocks beat trained ones, in every seed and by over 10 points, under {listed(worse)}.",
    )
