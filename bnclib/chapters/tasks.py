"""The chapter "Change the task"."""

import numpy as np
import pandas as pd
from scipy import stats

from bnclib import theory
from bnclib.chapters import show, studies
from bnclib.chapters.chapter import Chapter
from bnclib.chapters.show import listed, say, span, spread
from bnclib.chapters.studies import arrives_first, count, enough, generalises, grouped
from bnclib.evidence.claims import DEFAULTS, GENERALISED
from bnclib.evidence.trials import FEWEST_RUNS
from bnclib.figures import variations
from bnclib.figures.variations import Groups

TASKS = {
    "addition": "addition",
    "subtraction": "subtraction",
    "multiplication": "multiplication",
    "random": "random table",
}
RATES = {"rates_paper": "the paper's rates", "rates_equal": "equal rates", "rates_swapped": "swapped rates"}


def tasks(chapter: Chapter) -> Groups:
    return (
        grouped(studies.load(chapter, "tasks"), "task", TASKS)
        | grouped(studies.load(chapter, "composite"), "task", {"addition": "composite addition"})
        | grouped(studies.load(chapter, "own_table"), "task", {"dihedral.csv": "dihedral group"})
    )


def _natural(runs: pd.DataFrame, matrix: str) -> pd.Series:
    return runs[f"{matrix}_{'natural' if runs['task'].iloc[0] == 'multiplication' else 'unrestricted'}_cyclic_score"]


def _ends_as_ring(runs: pd.DataFrame) -> pd.Series:
    two_clusters = 2 * runs["classifier_unrestricted_frequency"] == runs["run"].iloc[0].settings.classes
    return (runs["classifier_unrestricted_cyclic_score"] >= DEFAULTS.ring_score) & ~two_clusters


def task_tables(groups: Groups) -> None:
    for matrix, folded in (("classifier", None), ("embedding", "The same for the embedding")):
        rows = [
            {
                "task": f"{label} (n = {len(runs)})",
                "test accuracy": spread(runs["test_accuracy"], 2),
                "ring score, natural order": spread(_natural(runs, matrix), 2),
                "own order: BCS": spread(runs[f"{matrix}_best_cyclic_score"], 2),
                "own order: unrestricted": spread(runs[f"{matrix}_unrestricted_cyclic_score"], 2),
                "rank": spread(runs[f"{matrix}_participation_rank"]),
                "from a simplex": spread(runs[f"{matrix}_simplex_distance"], 2),
            }
            for label, runs in groups.items()
        ]
        show.table(rows, folded)
    show.table(
        [
            {"task": label, "generalises": count(runs, generalises(runs))}
            | {"classifier ends as a ring": count(runs, _ends_as_ring(runs))}
            | {"its frequencies": spread(runs["classifier_frequency_count"])}
            for label, runs in groups.items()
        ]
    )


def task_findings(groups: Groups) -> None:
    added, random, multiplied = (groups.get(name) for name in ("addition", "random table", "multiplication"))
    if added is not None and random is not None:
        distances = [runs["classifier_simplex_distance"] for runs in (random, added)]
        say(
            "**Without structure.** On a random table the network's training accuracy is",
            f"{spread(random['train_accuracy'], 2)} and its test accuracy {spread(random['test_accuracy'], 2)}. Its",
            f"classifier ends {spread(distances[0], 2)} from a simplex, against {spread(distances[1], 2)} for",
            f"addition, with a rank of {spread(random['classifier_participation_rank'])} against",
            f"{spread(added['classifier_participation_rank'])}.",
            enough(random, added)
            and bool(distances[0].max() < distances[1].min())
            and "Only the task differs, so it is the task that draws the classifier away from the simplex.",
        )
    if multiplied is not None:
        natural, own = _natural(multiplied, "classifier"), multiplied["classifier_unrestricted_cyclic_score"]
        say(
            f"**In another order.** For multiplication the classifier's ring score is {spread(natural, 2)} in the",
            f"order of the residues, and {spread(own, 2)} in the order of their logarithms.",
            enough(multiplied)
            and bool((own > natural).all())
            and "Every seed follows the group's own order more closely than the tokens'.",
        )
    for label in ("multiplication", "composite addition"):
        if (runs := groups.get(label)) is not None and runs["sound"].any():
            order = runs["run"].iloc[0].settings.classes
            leading = np.array([np.argmax(power) + 1 for power in runs["classifier_fourier_power"][runs["sound"]]])
            splits = (2 * runs["classifier_unrestricted_frequency"] == order).sum()
            say(
                f"In {label} the group's order is {order}. The classifier's strongest frequency shares a factor with",
                f"it in {(np.gcd(leading, order) > 1).sum()} of {len(leading)} seeds, and BCS ignores such a",
                "frequency.",
                bool(splits) and f"In {splits} the unrestricted score is that of frequency {order // 2}: two clusters.",
            )


def pictures(chapter: Chapter, groups: Groups) -> None:
    if groups:
        alt = "For each task, the first seed's classifier in its top two components, above its Fourier spectrum"
        show.figure(variations.portraits(groups), alt, chapter.output / "tasks", studies.plain(groups))


def _rates_reading(leads: list[pd.Series], strict: list[int]) -> str:
    paper, equal = ([lead.sum(), (~lead).sum()] for lead in leads[:2])
    p = stats.fisher_exact([paper, equal]).pvalue
    disagree = (paper[0] - equal[0]) * (strict[0] - strict[1]) < 0
    return (
        f"For the paper's rates against equal ones, the first count gives p = {p:.2g} by Fisher's exact test"
        + ", and the second points the other way" * bool(disagree)
        + (". So the settings matter." if p < 0.05 and not disagree else ". So these seeds do not settle it.")
    )


def rates(chapter: Chapter) -> None:
    groups = {label: runs for name, label in RATES.items() if len(runs := studies.load(chapter, name))}
    if not groups:
        return
    alt = "Ring scores and accuracy against the epoch, with the paper's, equal and swapped learning rates"
    show.figure(variations.training(groups), alt, chapter.output / "rates", studies.plain(groups))
    studies.order_table(groups)
    leads = {label: arrives_first(runs, "classifier", True) for label, runs in groups.items()}
    strict = [arrives_first(runs, "classifier", False).sum() for runs in groups.values()]
    say(
        "The classifier arrives first or alone in",
        listed(f"{lead.sum()} of {len(lead)} seeds with {label}" for label, lead in leads.items()) + ".",
        f"By the authors' count, which needs both onsets, that is {listed(strict)}.",
        len(groups) == len(RATES) and _rates_reading(list(leads.values()), strict),
        *(
            f"With {label} no seed generalises within the budget, so its order of events says little."
            for label, runs in groups.items()
            if not generalises(runs).any()
        ),
    )


def _threshold(runs: pd.DataFrame) -> float:
    """The weight decay at which one seed's test accuracy first reaches 90%, interpolated on a log scale."""
    runs = runs.sort_values("weight_decay")
    first = int(generalises(runs).argmax())
    if first == 0:  # never, or already below the grid
        return np.nan
    around = runs.iloc[first - 1 : first + 1]
    return float(np.exp(np.interp(GENERALISED, around["test_accuracy"], np.log(around["weight_decay"]))))


def decay(chapter: Chapter) -> None:
    runs = studies.load(chapter, "decay")
    if runs.empty:
        return
    thresholds = pd.Series({key: _threshold(part) for key, part in runs.groupby(["K", "seed"])}).unstack()
    alt = "Accuracy and the number of frequencies over weight decay and K, and the decay at which runs generalise"
    show.figure(variations.decay_map(runs, thresholds), alt, chapter.output / "decay", studies.plain({"decay": runs}))
    cells = runs.groupby(["K", "weight_decay"])
    solved = cells["test_accuracy"].mean().unstack() >= GENERALISED
    counts = cells["classifier_frequency_count"].mean().unstack().where(solved).dropna(how="all")
    say(f"Each cell is the mean ± the sample deviation of {span(cells.size())} seeds.")
    if len(counts):
        strongest = counts.ffill(axis=1).iloc[:, -1]
        say(
            "Among the cells that generalise, the classifier has its fewest frequencies at a weight decay of",
            f"{span(counts.idxmin(axis=1))}, where it still needs {span(counts.min(axis=1))} of them.",
            bool((strongest > counts.min(axis=1)).all())
            and "Stronger decay brings the count back up, where the theory's λ would bring it down to one ring.",
            not solved.iloc[:, -1].any() and f"At a decay of {solved.columns[-1]:g} no modulus generalises any more.",
        )
    logs = np.log(thresholds.dropna(axis=1))
    if len(logs) > 1 and logs.shape[1] >= FEWEST_RUNS:
        slopes = np.polyfit(np.log(logs.index), logs, 1)[0]
        margin = stats.t.ppf(0.975, len(slopes) - 1) * stats.sem(slopes)
        predicted = np.polyfit(np.log(logs.index), np.log([theory.crossover_strength(K, 1) for K in logs.index]), 1)[0]
        say(
            f"The decay that a run needs to generalise goes as K to the power {slopes.mean():.2f} (95% t interval over",
            f"{len(slopes)} seeds: {slopes.mean() - margin:.2f} to {slopes.mean() + margin:.2f}). Over the same moduli",
            f"the theory's λ* at τ = 1 goes as K to the power {predicted:.2f}, on its way to -1.",
            "The two agree." if abs(slopes.mean() - predicted) <= margin else "That lies outside the interval.",
        )
