"""How many standard errors a confidence interval or band takes."""

import functools
from typing import Any

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 1000
MOST_SEEDS = 1024
"""Enough to learn how the checkpoints are correlated, which is all the bootstrap is for."""
FEWEST_SEEDS = 10
"""Fewer have too few sign patterns to resample."""


def pointwise_critical(seeds: Any, confidence: float) -> Any:
    """Student's t, two-sided; NaN for a single seed."""
    return stdtrit(seeds - 1, (1 + confidence) / 2)


def simultaneous_critical(curves: np.ndarray, confidence: float) -> float:
    """How many standard errors hold the expected curve at all checkpoints at once.

    It is the quantile of the largest |t| over checkpoints, when the seeds' residual curves
    [checkpoint, seed] are given random signs, kept between the pointwise and Bonferroni values.
    """
    seeds = curves.shape[1]
    varying = curves[np.ptp(curves[:, :MOST_SEEDS], axis=1) > 0, :MOST_SEEDS]
    lowest = pointwise_critical(seeds, confidence)
    highest = pointwise_critical(seeds, 1 - (1 - confidence) / max(1, len(varying)))
    if seeds < FEWEST_SEEDS or len(varying) < 2:
        return float(highest)
    residuals = varying - varying.mean(axis=1, keepdims=True)
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True)
    used = residuals.shape[1]
    # Signs leave the sum of squares at 1, so t is a rising function of the sum.
    sums = np.abs(residuals.astype(np.float32) @ _signs(used)).max(axis=0)
    largest = float(np.quantile(sums, confidence))
    t = largest * np.sqrt((used - 1) / max(used - largest**2, 1e-9))
    return float(np.clip(t, lowest, highest))


@functools.lru_cache(maxsize=8)
def _signs(seeds: int) -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (seeds, RESAMPLES))
