"""From the seeds that meet a rule to a verdict."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import pandas as pd
import scipy

from bnclib.errors import InputError

FEWEST_SEEDS = 5


def clopper_pearson(k: int, n: int, confidence: float = 0.95) -> tuple[float, float]:
    """The exact two-sided interval for a rate, after k successes in n trials."""
    are_whole = isinstance(k, Integral) and isinstance(n, Integral)
    if not (are_whole and 0 <= k <= n and 0 < confidence < 1):
        raise InputError(
            "expected whole numbers 0 ≤ k ≤ n and a confidence below 1, "
            f"not {k}, {n} and {confidence}."
        )
    tail = (1 - confidence) / 2
    low = scipy.special.betaincinv(k, n - k + 1, tail) if k > 0 else 0
    high = scipy.special.betaincinv(k + 1, n - k, 1 - tail) if k < n else 1
    return float(low), float(high)


def _repeats_a_seed(outcomes: pd.Series) -> bool:
    if "seed" in outcomes.index.names:
        return outcomes.index.get_level_values("seed").has_duplicates
    # A table of runs has each row's seed in `attrs`, and so do the parts of it.
    seeds = pd.Series(outcomes.attrs.get("seeds", ()))
    rows = outcomes.index
    may_be_renumbered = any(rows.names) or rows.equals(pd.RangeIndex(len(rows)))
    if not may_be_renumbered and rows.isin(seeds.index).all():
        return seeds[rows].duplicated().any()
    return len(outcomes) > seeds.nunique() > 0


def tally(
    outcomes: Iterable[Any] | Mapping[Any, Any],
    *,
    supported: float = 0.8,
    contradicted: float = 0.2,
    fewest_seeds: int = FEWEST_SEEDS,
) -> dict[str, Any]:
    """Count one outcome for each seed: true, false, or missing (None or NaN).

    Gives `k` of `n`, their `verdict`, the exact 95% `interval`, and whether the count
    is `settled`, which means that the interval excludes one half. The verdict is
    "supported" if k / n is at least that share, "contradicted" if it is at most that
    share, "mixed" between them, and "too few runs" with under `fewest_seeds`.
    """
    if not 0 <= contradicted < supported <= 1 <= fewest_seeds:
        raise InputError(
            "expected shares 0 ≤ contradicted < supported ≤ 1 and fewest_seeds ≥ 1."
        )
    is_pooled = isinstance(outcomes, pd.Series) and _repeats_a_seed(outcomes)
    if is_pooled or isinstance(outcomes, pd.DataFrame):
        raise InputError(
            "a tally takes one outcome for each seed, and this has several. "
            "Claim(text, rule).judge(runs) counts each group of alike runs apart. "
            'If these are of one group, index them by set_index("seed").'
        )
    values = outcomes.values() if isinstance(outcomes, Mapping) else outcomes
    known = [value for value in values if not pd.isna(value)]
    for value in known:
        if value not in (True, False):
            raise InputError(f"an outcome is true, false or missing, not {value!r}.")

    k, n = sum(map(bool, known)), len(known)
    if n < fewest_seeds:
        verdict = "too few runs"
    elif k / n >= supported:
        verdict = "supported"
    elif k / n <= contradicted:
        verdict = "contradicted"
    else:
        verdict = "mixed"
    low, high = clopper_pearson(k, n)
    return {
        "k": k,
        "n": n,
        "verdict": verdict,
        "interval": [low, high],
        "settled": not low <= 0.5 <= high,
    }


def standing(count: dict[str, Any]) -> str:
    """The verdict, and whether more seeds could well overturn it."""
    if count["settled"] or count["verdict"] == "too few runs":
        return count["verdict"]
    return f"{count['verdict']}, unsettled"


def is_disputed(count: dict[str, Any]) -> bool:
    """Whether it has a second measure, and that gives another verdict."""
    return count.get("second", count)["verdict"] != count["verdict"]


def in_words(count: dict[str, Any]) -> str:
    """Such as "5 of 5 (48–100%)"."""
    if not count["n"]:
        return "no runs"
    low, high = count["interval"]
    return f"{count['k']} of {count['n']} ({100 * low:.0f}–{high:.0%})"
