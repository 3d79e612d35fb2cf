"""Paired tests between points on their common seeds, and winners scored on seeds of their own."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from acap_jax.results.intervals import pointwise_critical

ALL_PAIRS = 8
"""Among more points than this, only each policy's winner is compared."""
FEWEST_TO_SPLIT = 4


class Entry(NamedTuple):
    """One point of one run."""

    label: str
    family: int
    """The points that compete to stand for one policy."""
    values: pd.Series
    """Its metric at the horizon, by seed."""
    point: int = 0
    is_dropped: bool = False
    """By a race. It then counts as tried, and takes no further part."""


def interval(values: pd.Series, confidence: float) -> dict[str, float]:
    margin = values.sem() * pointwise_critical(len(values), confidence)
    return {
        "mean": values.mean(),
        "low": values.mean() - margin,
        "high": values.mean() + margin,
        "seeds": len(values),
    }


def paired_test(first: pd.Series, second: pd.Series, confidence: float = 0.95) -> dict[str, float]:
    """Student's t on first - second, over the seeds that both have; no p if it never varies."""
    difference = (first - second).dropna()
    mean, se = difference.mean(), difference.sem()
    p = np.nan if se == 0 else 2 * stdtr(len(difference) - 1, -abs(mean / se))
    return interval(difference, confidence) | {"p": p}


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected so that the chance of any false rejection is at most the level."""
    order, tests = np.argsort(p_values), np.count_nonzero(~np.isnan(p_values))
    corrected = np.empty(len(order))
    corrected[order] = np.minimum(
        1, np.maximum.accumulate(p_values[order] * (tests - np.arange(len(order))))
    )
    return corrected


def chooses(seeds: Any) -> np.ndarray:
    """Seeds with even numbers choose among settings, and those with odd numbers score."""
    return np.asarray(np.asarray(seeds) % 2 == 0)


def winners(
    entries: Sequence[Entry], confidence: float, higher_is_better: bool = False
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    """Each family's best point, with only the seeds that had no part in choosing it.

    The best of many looks better than it is on the seeds that chose it. A race's winner has only
    fresh seeds, and no rivals left.
    """
    for family in dict.fromkeys(entry.family for entry in entries if not entry.is_dropped):
        tried = [entry for entry in entries if entry.family == family]
        best, *others = rivals = [entry for entry in tried if not entry.is_dropped]
        if others:
            if min(len(entry.values) for entry in rivals) < FEWEST_TO_SPLIT:
                continue
            best = (max if higher_is_better else min)(
                rivals, key=lambda own: own.values.values[chooses(own.values.index)].mean()
            )
            best = best._replace(values=best.values[~chooses(best.values.index)])
        yield (
            best,
            {"winner": best.label, "settings tried": len(tried)}
            | interval(best.values, confidence),
        )


def differences(
    entries: Sequence[Entry], best: Sequence[Entry], confidence: float, is_fixed: bool = False
) -> list[dict[str, Any]]:
    """Of points on one problem, or of just the `best` if they are many.

    A fixed stream gets no p-value. Its own luck is the same in every seed, so two equally good
    policies would come out as different on most streams.
    """
    entries = [entry for entry in entries if not entry.is_dropped]
    entries = best if len(entries) > ALL_PAIRS else entries
    return [
        {"first": one.label, "second": other.label}
        | paired_test(one.values, other.values, confidence)
        | ({"p": np.nan} if is_fixed else {})
        for one, other in itertools.combinations(entries, 2)
    ]
