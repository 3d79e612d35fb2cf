"""The estimator on made-up curves whose exponents are known."""

import numpy as np
import pytest

from acap_jax import estimate_exponent, judge

X = np.geomspace(1, 1e8, 400)
PERIOD = 23.6


def seeds(curve, noise=0.002, count=16, seed=0):
    rng = np.random.default_rng(seed)
    return curve * np.exp(noise * rng.normal(size=(count, len(X))).cumsum(axis=1))


def staircase(period, phase=0):
    return np.exp(0.4 * np.sin(2 * np.pi * np.log(X) / np.log(period) + phase))


@pytest.mark.parametrize("exponent", [-0.17, 0.5, 0.781, 1])
@pytest.mark.parametrize("period", [4.5, 8, PERIOD])
def test_it_recovers_the_exponent_under_a_staircase_and_a_log(exponent, period):
    curve = 3 * X**exponent * np.log(X) * staircase(period, phase=exponent)
    found = estimate_exponent(X, seeds(curve), period)
    assert found.low < exponent < found.high
    assert found.exponent == pytest.approx(exponent, abs=0.005)


def test_the_interval_reflects_the_window_when_seeds_agree():
    found = estimate_exponent(X, seeds(X**0.7 * staircase(PERIOD), noise=0), 10, log_factor=False)
    assert found.high - found.low > 0.2


def test_the_interval_covers_the_truth_with_few_noisy_seeds():
    trials = (estimate_exponent(X, seeds(X**0.6, 0.02, 4, n), 10, False) for n in range(100))
    assert sum(found.low <= 0.6 <= found.high for found in trials) >= 95


def test_a_late_plateau_is_noticed_though_the_whole_range_hides_it():
    found = estimate_exponent(X, seeds(X**0.5 + 0.003 * X), PERIOD, log_factor=False)
    verdict, reason = judge(found, 0.79)
    assert found.whole_range < 0.79
    assert (verdict, "late plateau" in reason) == ("violated", True)


@pytest.mark.parametrize(
    ("curve", "theory", "verdict"),
    [
        (X**0.781 * np.log(X) * staircase(PERIOD), 0.781, "consistent"),
        (X**0.5, 0.781, "consistent"),
        (0 * X, 0.781, "consistent"),
        (X**0.85 * np.log(X), 0.781, "violated"),
        (X, 0.781, "violated"),
        (X, 0.885, "violated"),  # with ln T divided out, linear regret comes close to this
        (X, 0.95, "inconclusive"),  # and is below this
        (X**0.6 + 0.002 * X, 0.7, "violated"),  # the plateau starts within the windows
        (X**0.6 + 0.0005 * X, 0.7, "inconclusive"),
    ],
)
def test_verdicts(curve, theory, verdict):
    assert judge(estimate_exponent(X, seeds(curve), PERIOD), theory).verdict == verdict


def test_too_little_data_is_inconclusive():
    short = X < 3000
    assert (
        "too few periods"
        in judge(estimate_exponent(X[short], seeds(X)[:, short], PERIOD), 0.8).reason
    )
    assert "too few seeds" in judge(estimate_exponent(X, seeds(X, count=1), PERIOD), 0.8).reason


def verdict_on(curve, theory=0.781, period=2, **options):
    return judge(estimate_exponent(X, seeds(curve, noise=0.0002), period, **options), theory)


def test_a_floor_shows_in_what_is_added_though_an_early_cost_hides_it_in_the_sum():
    found = estimate_exponent(X, seeds(1e6 * (1 - np.exp(-X / 1e4)) + 1e-3 * X, 0.0002), 2)
    assert found.high < 0.2
    assert found.rate.value == pytest.approx(1e-3, rel=0.02)
    verdict, reason = judge(found, 0.781)
    assert (verdict, reason[:18]) == ("violated", "in the last window")


def test_a_floor_that_is_only_coming_into_view_is_not_consistent():
    verdict, reason = verdict_on(X**0.3 + 5e-7 * X)
    assert (verdict, "rising" in reason) == ("inconclusive", True)


def test_a_slow_start_is_no_violation():
    verdict, reason = verdict_on(2e8 * np.log1p(X / 2e8))
    assert (verdict, "since fallen" in reason) == ("inconclusive", True)


@pytest.mark.parametrize("early", [0.5, 0.7, 0.9, 0.97])
@pytest.mark.parametrize("period", [2, PERIOD])
def test_a_burst_of_exploration_is_no_violation(early, period):
    """The bound is tight, and the last step of the staircase comes before its time."""
    starts = 1e8 / PERIOD ** np.arange(6) * [early, 1.1, 1.1, 1.1, 1.1, 1.1]
    steps = np.clip(3 * (X[:, None] / starts - 1), 0, 1) @ (starts**0.781 * np.log(starts))
    assert verdict_on(steps + X**0.781 * np.log(X), period=period).verdict != "violated"


def test_the_reason_is_true_of_the_numbers_that_it_shows():
    assert "at most 0.02 above 0.781" in verdict_on(X**0.787 * np.log(X), period=PERIOD).reason
    assert "not above 0.781" in verdict_on(X**0.77 * np.log(X), period=PERIOD).reason


def test_a_rising_share_of_the_slots_is_not_growth():
    share = 1 - X**-0.02
    found = estimate_exponent(X, seeds(X**0.5 * share), log_factor=False, share=share)
    assert found.exponent == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize(("kind", "linear"), [("final", 1), ("average", 0)])
def test_separate_runs_are_not_differenced(kind, linear):
    found = estimate_exponent(X, seeds(X ** (linear - 0.3), 0), log_factor=False, kind=kind)
    assert found.last_window.value == pytest.approx(linear - 0.3)
    assert found.rate.value == pytest.approx(1e8**-0.3)
