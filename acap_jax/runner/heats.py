"""The rule of a race: which settings run on more seeds, and which one wins.

A contest's `scores` have an array for each entrant, with its headline metric on the first seeds of
the sweep. All entrants meet the same seeds, and lower is better.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

FIRST_SEEDS = 8
TESTED_FROM = 64
"""On fewer seeds, a greedy setting that fails rarely but badly would clearly beat the safe ones."""
CERTAINTY = 0.99
INDIFFERENCE = 0.5
"""A gain of less than this many standard errors of the winner's score is not worth more seeds."""


def budget(entrants: int, seeds: int) -> int:
    """The most replicas that choosing may take. Scoring the winner takes `seeds` more.

    Together they are a tenth of the whole grid's, or up to a quarter where that would be too few to
    choose well. Only a small grid, or one with very few seeds, takes more.
    """
    tenth, quarter = (entrants * seeds // parts - seeds for parts in (10, 4))
    enough = FIRST_SEEDS * entrants + 4 * seeds
    return max(min(max(tenth, enough), quarter), seeds, entrants) if entrants > 1 else 0


def next_round(scores: Sequence[np.ndarray], seeds: int) -> list[int]:
    """How many seeds each entrant has after the next round. If none gains any, the race is over."""
    counts = [len(own) for own in scores]
    left, reached = budget(len(scores), seeds) - sum(counts), max(counts)
    if not reached:
        first = min(FIRST_SEEDS, max(left // (3 * len(scores)), 1))
        return [first if left else 0] * len(scores)
    step = min(reached, seeds - reached, left // 2)
    if step <= 0 or len(rivals := _contenders(scores, seeds)) < 2:
        return counts
    # As in successive halving, the rounds that may follow get equal shares of what is left.
    places = max(2, left // math.ceil(math.log2(seeds / reached)) // step)
    going_on = set(rivals[:places])
    return [count + step * (number in going_on) for number, count in enumerate(counts)]


def leader(scores: Sequence[np.ndarray]) -> int:
    """The best of the entrants that have the most seeds. Of equals, it is the first."""
    return _ranked(scores)[0]


def _ranked(scores: Sequence[np.ndarray]) -> list[int]:
    """Those that are still in the race, best first. A score that is no number puts one out."""
    sound = [n for n, own in enumerate(scores) if np.isfinite(own).all()]
    reached = max((len(scores[n]) for n in sound), default=0)
    front = [n for n in sound if len(scores[n]) == reached]
    return sorted(front, key=lambda n: scores[n].sum()) or [0]


def _contenders(scores: Sequence[np.ndarray], seeds: int) -> list[int]:
    """The leader, and then those that may yet beat it, in the order of their claim to a place."""
    ranked = _ranked(scores)
    table = np.array([scores[number] for number in ranked])
    reached, may_win = table.shape[1], np.ones(len(table), bool)
    if reached >= TESTED_FROM and len(table) > 1:
        gains = table[0] - table[1:]
        doubt = stdtrit(reached - 1, CERTAINTY) * gains.std(axis=1, ddof=1) / math.sqrt(reached)
        trifle = INDIFFERENCE * table[0].std(ddof=1) / math.sqrt(seeds)
        may_win[1:] = gains.mean(axis=1) + doubt > trifle
    # Settings that have so far behaved just like a better-placed one must not crowd out the rest.
    is_copy = np.ones(len(table), bool)
    is_copy[np.unique(table, axis=0, return_index=True)[1]] = False
    return [ranked[place] for place in np.argsort(is_copy, kind="stable") if may_win[place]]
