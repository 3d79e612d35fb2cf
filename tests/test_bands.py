import numpy as np
import pytest

from acap_jax import Tent, Uniform, band, run
from acap_jax.results.intervals import pointwise_critical, simultaneous_critical


def test_bands_cover_a_known_expected_curve_95_percent_of_the_time():
    trials, seeds = 1000, 64
    env, grid = (
        Tent(classifiers=2, context_types=1),
        {"first_seed": range(0, trials * seeds, seeds)},
    )
    covered = {"pointwise": [], "simultaneous": []}
    for first_seeds in np.split(np.array(grid["first_seed"]), 10):
        results = run(
            Uniform(), env, {"first_seed": first_seeds}, seeds, horizon=400, checkpoints=32
        )
        truth = 0.1 * results["slot"]  # 0.4 x (1/2 - 1/4) in every slot
        for kind, inside in covered.items():
            low, high = band(results, "regret", kind)
            inside.extend(((low <= truth) & (truth <= high)).values)
    assert np.mean(covered["pointwise"]) == pytest.approx(0.95, abs=0.015)
    assert np.all(covered["simultaneous"], axis=1).mean() == pytest.approx(0.95, abs=0.02)
    assert np.all(covered["pointwise"], axis=1).mean() < 0.8


@pytest.mark.parametrize("seeds", [3, 12, 200])
def test_simultaneous_band_with_few_and_many_seeds(seeds):
    rng, hits = np.random.default_rng(seeds), []
    for _ in range(600):
        walks = rng.normal(size=(30, seeds)).cumsum(axis=0)
        t = walks.mean(axis=1) / (walks.std(axis=1, ddof=1) / np.sqrt(seeds))
        hits.append(np.abs(t).max() <= simultaneous_critical(walks, 0.95))
    assert 0.925 < np.mean(hits) < (0.975 if seeds > 3 else 0.995)


def test_curves_that_move_as_one_need_no_wider_band():
    curves = np.outer(np.arange(20), np.random.default_rng(0).normal(size=300))
    assert simultaneous_critical(curves, 0.95) == pytest.approx(
        pointwise_critical(300, 0.95), abs=0.15
    )
