"""Our own variations. Each study is a parameter file, and a runs folder under `variations`."""

import pandas as pd

from bnclib import parameters
from bnclib.chapters import show
from bnclib.chapters.chapter import Chapter
from bnclib.chapters.show import spread
from bnclib.evidence.claims import DEFAULTS, GENERALISED, earlier, onsets
from bnclib.evidence.outcomes import outcomes
from bnclib.evidence.trials import FEWEST_RUNS, in_words, tally
from bnclib.figures.variations import Groups
from bnclib.files import PROJECT
from bnclib.grid import expand
from bnclib.runs.columns import MATRICES
from bnclib.runs.validate import checked_runs

SHARED = ("seeds", "epochs", "device")  # a chapter's own study passes these on to its other studies
FOLLOWS = {"embedding_lr": "lr", "embedding_weight_decay": "weight_decay"}


def load(chapter: Chapter, name: str) -> pd.DataFrame:
    """The outcomes of a study's runs, trained first if `train` is on. A note names what is missing or failed."""
    config = name if name == chapter.name else f"variations/{name}"
    path = PROJECT / "parameters" / f"{config}.yaml"
    changes = {key: value for key, value in chapter.values.items() if name == chapter.name or key in SHARED}
    values = parameters.read(path) | changes
    grid, root = expand(values, path.parent), chapter.data / "variations" / name
    chapter.train(grid, root)
    asked = set(grid.values())
    runs = [run for run in checked_runs(root, values["protocol"]) if run.settings in asked] if root.is_dir() else []
    if len(runs) < len(grid):
        line = f"The study {name} lacks {len(grid) - len(runs)} of its {len(grid)} runs. To train them:"
        show.note("Missing runs", [line], chapter.command(config, values, f"variations/{name}"))
    if bad := [run for run in runs if run.state != "complete"]:
        lines = [f"{run.folder.relative_to(root).as_posix()} is {run.state}: {run.record['reason']}." for run in bad]
        show.note("Runs that count, but meet no claim", lines)
    return outcomes(runs)


def grouped(runs: pd.DataFrame, key: str, names: dict[str, str]) -> Groups:
    """By one setting, in the order of `names`. Any other setting that varies splits a group: runs are never pooled."""
    if runs.empty:
        return {}
    varying = [k for k in ("architecture", "K", *parameters.SETTINGS) if k != key and runs[k].nunique() > 1]
    varying = [k for k in varying if k not in FOLLOWS or not runs[k].equals(runs[FOLLOWS[k]])]
    order = list(dict.fromkeys([*names, *runs[key]]))
    parts = sorted(runs.groupby([key, *varying]), key=lambda part: order.index(part[0][0]))
    return {
        ", ".join([names.get(value, value), *(f"{k}={v}" for k, v in zip(varying, others, strict=True))]): part
        for (value, *others), part in parts
    }


def enough(*groups: pd.DataFrame) -> bool:
    """Whether each has enough runs to draw a conclusion from, all of them sound."""
    return all(len(runs) >= FEWEST_RUNS and runs["sound"].all() for runs in groups)


def count(runs: pd.DataFrame, met: pd.Series) -> str:
    return in_words(tally(met & runs["sound"]))


def generalises(runs: pd.DataFrame) -> pd.Series:
    return runs["test_accuracy"] >= GENERALISED


def arrives_first(runs: pd.DataFrame, matrix: str, or_alone: bool) -> pd.Series:
    (other,) = set(MATRICES) - {matrix}
    return runs["run"].map(onsets).map(lambda at: earlier(at[matrix], at[other], or_alone))


def order_table(groups: Groups) -> None:
    """Who becomes a ring first, by both counts."""
    show.table(
        [
            {
                "runs": label,
                "test accuracy": spread(runs["test_accuracy"], 2),
                "classifier ends as a ring": count(runs, runs["classifier_best_cyclic_score"] >= DEFAULTS.ring_score),
                "classifier first": count(runs, arrives_first(runs, "classifier", False)),
                "first, or alone": count(runs, arrives_first(runs, "classifier", True)),
                "embedding first, or alone": count(runs, arrives_first(runs, "embedding", True)),
                "both censored": int(runs[[f"{matrix}_onset" for matrix in MATRICES]].isna().all(axis=1).sum()),
            }
            for label, runs in groups.items()
        ]
    )


def plain(groups: Groups) -> pd.DataFrame:
    """Each run's single numbers, for download."""
    parts = [runs.select_dtypes("number").assign(group=label).set_index("group") for label, runs in groups.items()]
    return pd.concat(parts).dropna(axis=1, how="all").reset_index()
