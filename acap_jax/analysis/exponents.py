"""How fast a curve grows in the end, and whether a claimed exponent can be believed.

ACAP's regret is a staircase on log axes, so only slopes across whole periods mean anything. And a
late plateau barely moves a fit to the whole range, so the estimate uses the last two periods only.
"""

import math
from typing import NamedTuple

import numpy as np

from acap_jax.results.intervals import pointwise_critical

WINDOWS, RESAMPLES = 9, 1000
TOLERANCE = 0.02
"""A bound that is tight is met only in the limit, so a slope this far above it is no violation."""
FIRST_X = 10.0
"""Below this, dividing by ln x distorts more than it corrects."""


class Estimate(NamedTuple):
    exponent: float = math.nan
    low: float = math.nan
    high: float = math.nan
    whole_range: float = math.nan
    """The slope across all the whole periods that there are."""
    log_share: float = 0.0
    """How much dividing by ln x has lowered the slope."""
    windows_from: float = math.nan
    """The x at which the earliest window ends."""
    problem: str = ""
    """Why there is no estimate, if there is none."""


class Verdict(NamedTuple):
    verdict: str
    reason: str


def window_length(period: float) -> float:
    """The fewest whole periods that make a decade, as a factor in x."""
    return float(period ** math.ceil(math.log(10, period) - 1e-9))


def estimate_exponent(
    x: np.ndarray,
    curves: np.ndarray,
    period: float = 10,
    log_factor: bool = True,
    confidence: float = 0.95,
) -> Estimate:
    """The g in y ~ x^g ln x, or x^g without `log_factor`, from `curves` [seed, x].

    Windows of whole periods end at points spread over the last of them, and the estimate is their
    mean slope. The interval holds every window's bootstrap interval over seeds, so it reflects the
    choice of window as well as the noise.

    >>> x = np.geomspace(1, 1e6, 200)
    >>> round(estimate_exponent(x, np.outer([0.9, 1.1], x**0.7 * np.log(x))).exponent, 3)
    0.7
    """
    x, first = np.unique(np.asarray(x, float), return_index=True)
    curves = np.asarray(curves, float)[:, first][:, x >= FIRST_X]
    x, curves = x[x >= FIRST_X], curves[~np.isnan(curves).any(axis=1)]
    length = window_length(period)
    lengths = math.log(x[-1] / x[0], length) if len(x) > 4 else 0.0
    if lengths < 2 - 1e-3:
        return Estimate(
            problem=f"too few periods: {lengths:.1f} windows of x{length:.3g}, and 2 are needed"
        )
    if len(curves) < 2:
        return Estimate(problem="too few seeds: an interval needs the curves of two or more")
    seeds = len(curves)
    weights = (
        np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES) / seeds
    )
    means = np.vstack([curves.mean(axis=0), weights @ curves])

    def slope(end: float, factor: float) -> np.ndarray:
        before, after = (_log_at(x, means, log_factor, at) for at in (end / factor, end))
        # A curve that has no height does not grow.
        return np.where(np.isnan(after), 0.0, (after - before) / math.log(factor))

    ends = x[-1] / length ** np.linspace(0, 1, WINDOWS)
    slopes = np.array([slope(end, length) for end in ends])
    if np.isnan(slopes).any():
        return Estimate(problem="interval too wide: the curve rises from zero within the windows")
    # The percentile bootstrap is too narrow with few seeds, by the ratio of Student's t to z.
    widening = (
        math.sqrt(seeds / (seeds - 1))
        * pointwise_critical(seeds, confidence)
        / pointwise_critical(math.inf, confidence)
    )
    edges = np.quantile(slopes[:, 1:], [(1 - confidence) / 2, (1 + confidence) / 2], axis=1)
    edges = slopes[:, 0] + widening * (edges - slopes[:, 0])
    log_share = np.mean(np.log(np.log(ends) / np.log(ends / length))) / math.log(length)
    return Estimate(
        exponent=float(slopes[:, 0].mean()),
        low=float(edges.min()),
        high=float(edges.max()),
        whole_range=float(slope(x[-1], length ** math.floor(lengths + 1e-3))[0]),
        log_share=float(log_share) if log_factor else 0.0,
        windows_from=float(ends[-1]),
    )


def _log_at(x: np.ndarray, curves: np.ndarray, log_factor: bool, at: float) -> np.ndarray:
    right = int(np.clip(np.searchsorted(x, at), 1, len(x) - 1))
    pair = slice(right - 1, right + 1)
    heights = curves[:, pair] / (np.log(x[pair]) if log_factor else 1)
    share = math.log(at / x[right - 1]) / math.log(x[right] / x[right - 1])
    return np.asarray(np.log(np.where(heights > 0, heights, np.nan)) @ [1 - share, share])


def judge(estimate: Estimate, theory: float, no_learning: float = 1.0) -> Verdict:
    """Compare with an upper bound on the exponent.

    `no_learning` is the exponent of a policy that never improves. To be consistent, the estimate
    must keep to the bound, and its whole interval be nearer to the bound than to that.
    """
    if estimate.problem:
        return Verdict("inconclusive", estimate.problem)
    interval = f"{estimate.exponent:.3f} [{estimate.low:.3f}, {estimate.high:.3f}]"
    stalled = no_learning - estimate.log_share
    if estimate.low > theory + TOLERANCE:
        hidden = estimate.whole_range <= theory + TOLERANCE
        plateau = f", a late plateau that the whole range ({estimate.whole_range:.3f}) hides"
        return Verdict("violated", f"{interval} is above {theory:.3f}{plateau * hidden}")
    if estimate.exponent > theory + TOLERANCE or estimate.high > (theory + stalled) / 2:
        return Verdict(
            "inconclusive",
            f"interval too wide: {interval} does not tell {theory:.3f} from {stalled:.3f}, which "
            "is no learning",
        )
    return Verdict("consistent", f"{interval} is not above {theory:.3f}")
