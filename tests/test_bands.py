from pathlib import Path

import numpy as np
import pytest

from acap_jax import ACAP, Tent, Uniform, band, load_results, run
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
    assert 0.94 < np.all(covered["simultaneous"], axis=1).mean() < 0.99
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


@pytest.fixture(scope="module")
def skewed():
    """400 groups of 16 seeds. A few seeds settle on the wrong classifier for a long time."""
    grid = {"first_seed": range(0, 6400, 16)}
    env = Tent(classifiers=2, context_types=1)
    return run(ACAP(), env, grid, 16, horizon=4000, checkpoints=64, curves=["error"])


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["regret", "error"])
def test_few_seeds_of_a_skewed_curve_are_covered(skewed, metric):
    mean, truth = skewed[f"{metric}_mean"], skewed[f"{metric}_mean"].mean("point")
    low, high = band(skewed, metric)
    covered = ((low <= truth) & (truth <= high)).all("checkpoint").mean()
    plain = skewed[f"{metric}_critical"] * skewed[f"{metric}_se"]
    assert (abs(truth - mean) <= plain).all("checkpoint").mean() < 0.93 < covered
    assert (high - mean).sum() > 1.03 * (mean - low).sum()


@pytest.mark.slow
def test_a_points_band_does_not_depend_on_the_rest_of_the_results(skewed):
    alone = skewed.isel(point=7, checkpoint=[*range(skewed.sizes["checkpoint"]), -1, -1])
    for own, among in zip(band(alone, "error"), band(skewed, "error"), strict=True):
        np.testing.assert_allclose(own[:-2], among[7])
        assert own[-1] == own[-3]


@pytest.mark.slow
def test_a_run_without_chance_has_a_band_without_width(skewed):
    low, high = band(skewed.assign(error_se=0 * skewed["error_se"]), "error")
    assert (low == high).all()


@pytest.mark.parametrize("version", [1, 2])
def test_stored_results_get_the_wider_band(version):
    stored = load_results(Path(__file__).parent / "formats" / f"results-{version}.nc")
    low, high = band(stored, "regret")
    assert (high - low > 2 * stored["regret_critical"] * stored["regret_se"]).all()
