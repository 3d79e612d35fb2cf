"""The rule of a race: which settings run on more seeds, and which one wins.

A contest's `scores` have an array for each entrant, with its headline metric on the first seeds of
the sweep. All entrants meet the same seeds, and lower is better.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

FIRST_SEEDS = 8
CERTAINTY = 0.99


def budget(entrants: int, seeds: int) -> int:
    """The most replicas that choosing takes. With the winner's `seeds`, a quarter of the grid's."""
    return max(entrants * seeds // 4 - seeds, seeds, entrants) * (entrants > 1)


def next_round(scores: Sequence[np.ndarray], seeds: int) -> list[int]:
    """How many seeds each entrant has after the next round. If none gains any, the race is over."""
    counts = np.array([len(own) for own in scores])
    left, most = budget(len(scores), seeds) - counts.sum(), counts.max()
    if not most:
        return [int(min(FIRST_SEEDS, seeds, max(left // (2 * len(scores)), left > 0)))] * len(
            scores
        )
    front = np.flatnonzero(counts == most)
    table = np.array([scores[n] for n in front])
    order = np.argsort(table.mean(axis=1), kind="stable")
    gaps = table[order] - table[order[0]]
    doubt = stdtrit(most - 1, CERTAINTY) * gaps.std(axis=1, ddof=1) / math.sqrt(most)
    clear = gaps.mean(axis=1) - doubt >= 0
    clear[0] = False
    alive = front[order[~clear]]
    step = min(most, seeds - most, left // 2)
    if step > 0 and len(alive) > 1:
        rounds = math.ceil(math.log2(seeds / most))
        counts[alive[: max(2, left // rounds // step)]] += step
    return counts.tolist()


def leader(scores: Sequence[np.ndarray]) -> int:
    """The best of the entrants that have the most seeds. Of equals, it is the first."""
    return min(range(len(scores)), key=lambda n: (-len(scores[n]), scores[n].sum()))
