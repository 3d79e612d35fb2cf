"""Whether an estimated exponent keeps to a claimed bound. It errs towards "inconclusive"."""

from typing import NamedTuple

from acap_jax.analysis.exponents import Estimate, Interval

TOLERANCE = 0.02
"""A bound that is tight is met only in the limit, so a slope this far above it is no violation."""
BEND = 0.05
"""The last period's exponent may exceed the last window's by this much, and count as steady."""
BURST = 0.15
"""An exponent this far above that of no learning comes from a burst, and not from a floor."""


class Verdict(NamedTuple):
    verdict: str
    reason: str


def judge(estimate: Estimate, theory: float, no_learning: float = 1.0) -> Verdict:
    """Compare an estimated exponent with an upper bound on it.

    To be consistent, the curve and what it has added of late must keep to the bound, be clear of
    no learning, and not bend up.

    Args:
        estimate: what `estimate_exponent` gave.
        theory: the exponent that is claimed as an upper bound.
        no_learning: the exponent of a policy that never improves. It is 1 for a sum, and 0 for an
            average per slot.

    Returns:
        A `verdict`, which is "consistent", "violated" or "inconclusive", and its `reason`.
    """
    if estimate.problem:
        return Verdict("inconclusive", estimate.problem)
    whole, window, period = Interval(*estimate[:3]), estimate.last_window, estimate.last_period
    allowed, stalled = theory + TOLERANCE, no_learning - estimate.log_share
    measures = {"": whole, "in the last window, ": window, "in the last period, ": period}

    is_learning = period.high < stalled - TOLERANCE
    is_a_burst = period.low > stalled + BURST
    for where, found in list(measures.items())[: 1 if is_a_burst else 2]:
        if found.low > allowed:
            reason = f"{where}{found} is above {theory:.3f}"
            if is_learning and period.high < found.value - TOLERANCE:
                return Verdict("inconclusive", f"{reason}, but it has since fallen to {period}")
            if estimate.whole_range <= allowed:
                reason += (
                    f", a late plateau that the whole range's {estimate.whole_range:.3f} hides"
                )
            return Verdict("violated", reason)

    for where, found in measures.items():
        if found.value > allowed:
            reason = f"{where}{found} is above {theory:.3f}, but not surely or not for long enough"
            return Verdict("inconclusive", reason + ": is the period right?" * is_a_burst)
        if found.high > min((theory + stalled) / 2, stalled - TOLERANCE):
            reason = f"{where}{found} comes too near {stalled:.3f}, which is no learning"
            return Verdict("inconclusive", reason)
    if period.low > window.value + BEND:
        return Verdict(
            "inconclusive",
            f"the exponent is rising, as it does above a floor: from {window.value:.3f} in the "
            f"last window to {period} in the last period",
        )
    highest = round(max(whole.value, period.value), 3)
    relation = "not above" if highest <= round(theory, 3) else f"at most {TOLERANCE} above"
    shown = f"{whole} and, of late, {period.value:.3f}"
    return Verdict("consistent", f"{shown} are {relation} {theory:.3f}")
