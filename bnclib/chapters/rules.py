"""The chapter "Change the learning rule"."""

import pandas as pd

from bnclib.chapters import show, studies
from bnclib.chapters.chapter import Chapter
from bnclib.chapters.show import listed, number, say, span, spread
from bnclib.chapters.studies import count, generalises, grouped
from bnclib.evidence.trials import in_words, tally
from bnclib.figures import variations
from bnclib.figures.variations import Groups
from bnclib.figures.verdicts import SHADES

RULES = {"bp": "backpropagation", "fa": "feedback alignment", "dfa": "direct feedback", "kp": "Kolen–Pollack"}
MODELS = {"residual": "without LayerNorm", "residual_ln": "with LayerNorm"}
MOST_GROWTH, LEAST_GRADIENT = 50, 1e-7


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

    if all((model, "dfa", False) in cells for model in MODELS):
        (a, b), (a_norm, b_norm) = (_failures(cells[model, "dfa", False]) for model in MODELS)
        grows_always = min(a.mean(), a_norm.mean()) >= 0.8
        losses = cells["residual_ln", "dfa", False]["train_loss"][b_norm]
        vanishes_with_norm = b.mean() <= 0.2 and b_norm.mean() >= 0.8
        say(
            f"Direct feedback fails (a) in {a.sum()} of {len(a)} seeds without the LayerNorm and {a_norm.sum()} of",
            f'{len(a_norm)} with it, so "in every architecture" **{"holds" if grows_always else "does not hold"}** here.',
            f'It fails (b) in {b.sum()} and {b_norm.sum()}, so "only with a final LayerNorm"',
            f"**{'holds' if vanishes_with_norm else 'does not hold'}**.",
            len(losses) > 0 and f"Where it fails (b) with the LayerNorm, the training loss is {span(losses, '.2g')}.",
            bool(losses.min() > 0.1) and "So the gradient has vanished with the task unsolved.",
        )
    learners = []
    for (model, rule, frozen), part in cells.items():
        if not frozen and (model, rule, True) in cells and generalises(part).all():
            learners += [f"{RULES[rule]} {MODELS[model]}"] * (not generalises(cells[model, rule, True]).any())
    bp = runs[(runs["learning_rule"] == "bp") & ~runs["frozen_blocks"]]
    say(
        f"Backpropagation generalises in {generalises(bp).sum()} of these {len(bp)} runs with trained blocks.",
        bool(learners)
        and f"Every seed generalises with trained blocks, and none with frozen ones, in {listed(learners)}.",
        not generalises(bp).any()
        and "So within this budget (d) cannot tell a rule that trains its blocks from one that does not.",
    )
