"""Statistics over seeds: pooled means, quantiles, and the width of intervals and bands."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from acap_jax.results.options import QUANTILES

RESAMPLES = 1000
MOST_SEEDS = 1024
"""Enough to learn how the checkpoints are correlated, which is all the bootstrap is for."""
FEWEST_SEEDS = 10
"""Fewer have too few sign patterns to resample."""
PARTITIONED_SEEDS = 32_768
"""From so many on, finding just the quantiles' ranks is quicker than sorting."""


def pointwise_critical(seeds: Any, confidence: float) -> Any:
    """Student's t, two-sided; NaN for a single seed."""
    return stdtrit(seeds - 1, (1 + confidence) / 2)


def simultaneous_critical(curves: Any, confidence: float, xp: Any = np, seeds: int = 0) -> Any:
    """How many standard errors hold the expected curve at all checkpoints at once.

    It is the quantile of the largest |t| over checkpoints, when the seeds' residual curves are
    given random signs, kept between the pointwise and Bonferroni values. `curves` is an array of
    the library `xp`, [..., checkpoint, seed], and only the answer, [...], leaves its device. It
    may hold just the first `MOST_SEEDS` of more `seeds`.
    """
    seeds, used = seeds or curves.shape[-1], min(curves.shape[-1], MOST_SEEDS)
    # Measured from the first seed, so that seeds which agree have no spread at all.
    residuals = curves[..., :used] - curves[..., :1]
    residuals -= residuals.mean(axis=-1, keepdims=True)
    norms = xp.sqrt((residuals * residuals).sum(axis=-1, keepdims=True))
    to_host = getattr(xp, "asnumpy", np.asarray)
    varying = to_host((norms > 0).sum(axis=(-2, -1)))
    highest = pointwise_critical(seeds, 1 - (1 - confidence) / np.maximum(1, varying))
    if seeds < FEWEST_SEEDS:
        return highest
    residuals /= xp.where(norms > 0, norms, 1.0)
    # Signs leave the sum of squares at 1, so t is a rising function of the sum.
    largest = to_host(_quantile_of_largest_sum(xp, residuals, confidence))
    t = largest * np.sqrt((used - 1) / np.maximum(used - largest**2, 1e-9))
    return np.clip(t, pointwise_critical(seeds, confidence), highest)


def _quantile_of_largest_sum(xp: Any, residuals: Any, level: float) -> Any:
    """The resamples are ranked in float32, and the two that decide are worked out in float64."""
    *others, seeds = residuals.shape
    signs = xp.asarray(_signs(seeds))
    sums = (residuals.astype(np.float32).reshape(-1, seeds) @ signs.T).reshape(*others, RESAMPLES)
    ranked = xp.argsort(xp.maximum(sums.max(axis=-2), -sums.min(axis=-2)), axis=-1)
    below, share = divmod(level * (RESAMPLES - 1), 1)
    deciding = signs[ranked[..., int(below) : int(below) + 2]].astype(np.float64)
    largest = abs(residuals @ deciding.swapaxes(-1, -2)).max(axis=-2)
    return largest[..., 0] + share * (largest[..., 1] - largest[..., 0])


@functools.lru_cache(maxsize=8)
def _signs(seeds: int) -> np.ndarray:
    """[resample, seed]"""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (seeds, RESAMPLES))
    return np.ascontiguousarray(signs.T)


def quantiles(xp: Any, curves: Any) -> Any:
    """[..., quantile] as `np.quantile` gives them. It overwrites `curves`, [..., seed]."""
    position = np.array(QUANTILES) * (curves.shape[-1] - 1)
    if xp is np and curves.shape[-1] >= PARTITIONED_SEEDS:
        _put_in_place(curves, position.astype(int))
    else:
        curves.sort(axis=-1)
    below, above = (curves[..., xp.asarray(to(position).astype(int))] for to in (np.floor, np.ceil))
    return below + (above - below) * xp.asarray(position % 1)


def _put_in_place(values: np.ndarray, ranks: np.ndarray) -> None:
    """The value of each rank and the one after it, as a sort would. NumPy is quick for one rank."""
    middle = len(ranks) // 2
    split = ranks[middle] + 1
    values.partition(split, axis=-1)
    lower, upper = values[..., :split], values[..., split + 1 :]
    if middle:
        _put_in_place(lower, ranks[:middle])
    if len(later := ranks[middle + 1 :]):
        _put_in_place(upper, later - split - 1)
    start = ranks[middle - 1] + 2 if middle else 0
    lower[..., -1] = lower[..., start:].max(axis=-1)


class Moments(NamedTuple):
    seeds: int
    mean: Any
    se: Any

    @classmethod
    def of(cls, seeds: int, mean: Any, squares: Any) -> "Moments":
        """`squares` is the sum of the squared deviations from the mean."""
        scale = 1 / (seeds * (seeds - 1)) if seeds > 1 else np.nan
        return cls(seeds, mean, np.sqrt(np.maximum(squares, 0) * scale))

    @classmethod
    def over(cls, values: np.ndarray) -> "Moments":
        """Of [seed, ...], measured from the first, so that seeds which agree have no spread."""
        offsets = values - values[0]
        shift = offsets.mean(axis=0)
        return cls.of(len(values), values[0] + shift, ((offsets - shift) ** 2).sum(axis=0))

    @property
    def squares(self) -> Any:
        return self.se**2 * (self.seeds * (self.seeds - 1)) if self.seeds > 1 else 0.0


def of_curves(curves: np.ndarray, confidence: float) -> dict[str, Any]:
    """What results store of a metric, by the endings of its names, from [seed, checkpoint]."""
    moments, by_slot = Moments.over(curves), curves.T.copy()
    return {
        "mean": moments.mean,
        "se": moments.se,
        "critical": simultaneous_critical(by_slot, confidence),
        "quantiles": quantiles(np, by_slot),
    }


def pooled(parts: Sequence[Moments]) -> Moments:
    """Of sets of seeds that do not overlap."""
    first, seeds = parts[0], sum(part.seeds for part in parts)
    if len(parts) == 1:
        return first
    mean = first.mean + sum(part.seeds * (part.mean - first.mean) for part in parts) / seeds
    squares = sum(part.squares + part.seeds * (part.mean - mean) ** 2 for part in parts)
    return Moments.of(seeds, mean, squares)
