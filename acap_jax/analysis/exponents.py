"""How fast a curve grows in the end.

ACAP's regret is a staircase on log axes, so only slopes across whole periods mean anything. A late
plateau barely moves a fit to the whole range, and it shows in a running sum long after it shows in
what is being added. So only the last periods count, and they are measured in both ways.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.settings import one_of
from acap_jax.results.intervals import pointwise_critical

WINDOWS, RESAMPLES = 9, 1000
FIRST_X = 10.0
"""Below this, dividing by ln x distorts more than it corrects."""
STEEPEST = 9.0
"""Stands for the slope of a curve that rises from zero."""
SMOOTH = 2.0
"""The period of a curve without a staircase. It suits the doubling trick too."""
JUMP = 1.1
KINDS = one_of("running", "final", "average")


class Interval(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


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
    """Why there is no exponent, if there is none."""
    last_window: Interval = Interval()
    """The exponent of what the last period added, against what one added a window earlier."""
    last_period: Interval = Interval()
    """Likewise against the period just before, which differs where a window has several."""
    rate: Interval = Interval()
    """What the last period added in each slot."""


def window_length(period: float) -> float:
    """The fewest whole periods that make a decade, as a factor in x."""
    return float(period ** math.ceil(math.log(10, period) - 1e-9))


@dataclasses.dataclass(frozen=True)
class Resampled:
    """The mean curve in the first row, and its bootstrap over seeds in the others."""

    x: np.ndarray
    means: np.ndarray
    slots: np.ndarray
    """How many slots each value is a sum over."""
    is_running: bool
    seeds: int
    confidence: float

    def _at(self, curves: np.ndarray, at: float) -> np.ndarray:
        """Interpolated on log axes, where both neighbours have a height."""
        right = int(np.clip(np.searchsorted(self.x, at), 1, len(self.x) - 1))
        share = math.log(at / self.x[right - 1]) / math.log(self.x[right] / self.x[right - 1])
        pair, weights = curves[..., right - 1 : right + 1], np.array([1 - share, share])
        geometric = np.exp(np.log(np.where(pair > 0, pair, 1)) @ weights)
        return np.where((pair > 0).all(axis=-1), geometric, pair @ weights)

    def rate(self, end: float, factor: float = math.inf) -> np.ndarray:
        """Per slot, since x = end / factor. A value that is no running sum has only one rate."""
        end = max(end, self.x[0])
        gained, slots = (self._at(curves, end) for curves in (self.means, self.slots))
        if self.is_running and end / factor >= self.x[0]:
            gained = gained - self._at(self.means, end / factor)
            slots = slots - self._at(self.slots, end / factor)
        return np.asarray(gained / max(float(slots), 1e-12))

    def has_bursts(self, period: float) -> bool:
        """Whether the rate has ever jumped in the last two periods, or may have between runs."""
        ends = self.x[-1] / SMOOTH ** np.arange(0, 2 * math.log(period, SMOOTH), 0.5)
        rates = np.array([self.rate(end, SMOOTH)[0] for end in ends])
        return not self.is_running or bool((rates[:-2] > JUMP * rates[2:]).any())

    def interval(self, values: np.ndarray) -> Interval:
        """Of [..., row]. With several windows it has their mean, and holds all their intervals."""
        seeds, confidence, values = self.seeds, self.confidence, np.atleast_2d(values)
        # The percentile bootstrap is too narrow with few seeds, by the ratio of Student's t to z.
        widening = (
            math.sqrt(seeds / (seeds - 1))
            * pointwise_critical(seeds, confidence)
            / pointwise_critical(math.inf, confidence)
        )
        edges = np.quantile(values[:, 1:], [(1 - confidence) / 2, (1 + confidence) / 2], axis=1)
        edges = values[:, 0] + widening * (edges - values[:, 0])
        return Interval(float(values[:, 0].mean()), float(edges.min()), float(edges.max()))


def estimate_exponent(
    x: np.ndarray,
    curves: np.ndarray,
    period: float = 10,
    log_factor: bool = True,
    confidence: float = 0.95,
    *,
    kind: str = "running",
    share: np.ndarray | float = 1.0,
) -> Estimate:
    """The g in y ~ x^g ln x, or x^g without `log_factor`, from `curves` [seed, x].

    Windows of whole periods end at points spread over the last of them, and the estimate is their
    mean slope. The interval holds every window's bootstrap interval over seeds, so it reflects the
    choice of window as well as the noise.

    Args:
        x: the slots, the horizons or whatever else the curves grow with.
        curves: a row for each seed, such as `results["regret_curves"][0]`. All its rows count.
            Their dimension is `curve_seed`, which `results.sel(seed=...)` leaves whole, so pick
            seeds with `.sel(curve_seed=...)`.
        period: the factor in x after which the curve's staircase repeats.
        log_factor: whether to divide the curves by ln x first.
        confidence: the level of the intervals.
        kind: "running" for sums along one run, "final" for the sums of runs with x as their
            horizon, and "average" for such runs' values per slot.
        share: the share of the slots that the curves cover, at each x. They are scaled up to all
            slots, or a rising share would look like faster growth.

    Returns:
        An estimate with `exponent`, `low` and `high`, or with a `problem` that says why not.

    >>> x = np.geomspace(1, 1e6, 200)
    >>> round(estimate_exponent(x, np.outer([0.9, 1.1], x**0.7 * np.log(x))).exponent, 3)
    0.7
    """
    if "seed" in getattr(curves, "coords", ()) and "curve_seed" in getattr(curves, "dims", ()):
        raise InputError("curves: selecting by seed leaves them whole, so use .sel(curve_seed=...)")
    linear = float(KINDS.apply("kind", kind) != "average")
    shares = np.broadcast_to(share, np.shape(x))
    x, first = np.unique(np.asarray(x, float), return_index=True)
    x, first = x[x >= FIRST_X], first[x >= FIRST_X]
    curves = np.asarray(curves, float)[:, first]
    curves = curves[~np.isnan(curves).any(axis=1)]
    if (seeds := len(curves)) < 2:
        return Estimate(problem="too few seeds: an interval needs the curves of two or more")
    length = window_length(period)
    lengths = math.log(x[-1] / x[0], length) if len(x) > 4 else 0.0
    too_few = (
        f"too few periods: {int(10 * lengths) / 10} windows of x{length:.3g}, and 2 are needed"
    )
    if len(x) < 2:
        return Estimate(problem=too_few)
    weights = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    means = np.vstack([curves.mean(axis=0), weights @ curves / seeds])
    found = Resampled(x, means, shares[first] * x**linear, kind == "running", seeds, confidence)
    last = float(x[-1])
    if log_factor and not found.has_bursts(period):
        period = min(period, SMOOTH)  # what is added can then be followed more closely
    rate = found.interval(found.rate(last, period))
    if lengths < 2 - 1e-3:
        return Estimate(problem=too_few, rate=rate)

    def log_share(end: float, factor: float) -> float:
        return log_factor * math.log(math.log(end) / math.log(end / factor), factor)

    def slope(end: float, factor: float, since: float = math.inf) -> np.ndarray:
        before, after = (found.rate(at, since) for at in (end / factor, end))
        ratio = np.where(after > 0, after, 1) / np.where(before > 0, before, 1)
        rising = linear + np.log(ratio) / math.log(factor) - log_share(end, factor)
        # A curve that has no height does not grow.
        return np.where(after > 0, np.where(before > 0, rising, STEEPEST), linear - 1)

    def late(factor: float) -> Interval:
        # Exploration brings the log factor, and its bursts do not keep exactly to the period. One
        # that has come early would look like growth, so the lowest of a few ends counts.
        ends = last / period ** np.array([0, 0.25, 0.5] if log_factor else [0])
        return found.interval(np.min([slope(end, factor, period) for end in ends], axis=0))

    ends = last / length ** np.linspace(0, 1, WINDOWS)
    slopes = np.array([slope(end, length) for end in ends])
    if (slopes == STEEPEST).any():
        return Estimate(problem="the curve rises from zero within the windows", rate=rate)
    return Estimate(
        *found.interval(slopes),
        whole_range=float(slope(last, length ** math.floor(lengths + 1e-3))[0]),
        log_share=float(np.mean([log_share(end, length) for end in ends])),
        windows_from=float(ends[-1]),
        last_window=late(length),
        last_period=late(period),
        rate=rate,
    )
