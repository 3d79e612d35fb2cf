"""Statistics over seeds, however the work is cut and whichever library does them."""

import itertools

import numpy as np
import pytest
from helpers import LinearBandit, assert_same_numbers

from acap_jax import ACAP, S1, Costs, LinUCB, Tent, WeightedMajority, run
from acap_jax.engines.protocol import Capacity
from acap_jax.results import intervals
from acap_jax.runner import batches, blocks, statistics
from acap_jax.runner.shelf import stacked
from acap_jax.runner.tiles import Piece, cut


@pytest.mark.parametrize(
    ("policy", "env"),
    [
        (ACAP(), Tent(feed="round_robin", classifiers=3)),
        (WeightedMajority(), S1()),
        pytest.param(LinUCB(), LinearBandit(), marks=pytest.mark.slow),
    ],
)
def test_compiled_statistics_are_numpys(monkeypatch, policy, env):
    settings = {"seeds": 11, "checkpoints": 9, "learners": 3, "costs": Costs(peer=0.07)}
    settings |= {
        "curves": ["exploit_share", "regret" if isinstance(policy, LinUCB) else "error"],
        "engine": "scan",
    }
    settings["grid"] = {"horizon": [200, 4000], "costs.classifier": [0, 0.01]}
    plain = run(policy, env, **settings)
    monkeypatch.setattr(batches, "COMPILED_VALUES", 0)
    monkeypatch.setattr(statistics, "sums_of", None)
    compiled = run(policy, env, **settings)
    assert_same_numbers(compiled, plain)
    for name in (name for name in plain if name.endswith("_se")):
        np.testing.assert_array_equal(compiled[name] == 0, plain[name] == 0)


@pytest.mark.parametrize("seed", range(6))
def test_the_critical_value_against_a_plain_bootstrap(seed):
    rng = np.random.default_rng(seed)
    seeds, level = rng.integers(10, 200), rng.uniform(0.8, 0.99)
    curves = rng.exponential(size=(2, 30, seeds)).cumsum(axis=1)
    curves[:, :3] = 0.1
    for own, found in zip(curves, intervals.simultaneous_critical(curves, level), strict=True):
        residuals = own[3:] - own[3:].mean(axis=1, keepdims=True)
        resamples = intervals._signs(seeds)[:, None] * residuals
        t = resamples.mean(axis=2) / resamples.std(axis=2, ddof=1) * np.sqrt(seeds)
        assert found == pytest.approx(np.quantile(np.abs(t).max(axis=1), level), rel=1e-4)


def test_statistics_do_not_depend_on_how_much_is_done_at_once(monkeypatch):
    settings = {"grid": {"policy.z": [0.1, 0.2]}, "seeds": 1100, "horizon": 30, "engine": "fused"}
    expected = run(ACAP(), Tent(), **settings)
    critical = intervals.simultaneous_critical(expected["regret_curves"].values.mT, 0.95)
    np.testing.assert_allclose(expected["regret_critical"], critical, 1e-12)
    monkeypatch.setattr(blocks, "VALUES_AT_ONCE", 8000)
    assert run(ACAP(), Tent(), **settings).identical(expected)


def test_quantiles_are_numpys():
    for seeds in (1, 2, 37, 32_768, 40_001):
        curves = np.random.default_rng(seeds).normal(size=(3, 5, seeds))
        expected = np.moveaxis(np.quantile(curves, intervals.QUANTILES, axis=-1), 0, -1)
        np.testing.assert_allclose(intervals.quantiles(np, curves), expected, 1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_batches_are_grids_that_hold_every_replica_once(seed):
    rng = np.random.default_rng(seed)
    lanes, most = rng.choice([1, 16, 32]), 32 * rng.integers(1, 20)
    capacity = Capacity(rng.integers(1, 9), 1, 0, 0, most, lanes, rng.choice([1, lanes]))
    lengths = rng.choice(rng.integers(1, 700, 2), rng.integers(1, 70))
    pieces = [Piece(str(n), range(n, n + length)) for n, length in enumerate(lengths)]
    tiles = list(cut(pieces, capacity, most))
    assert all(len({len(piece.seeds) for piece in tile}) == 1 for tile in tiles)
    assert max(len(tile) * len(tile[0].seeds) for tile in tiles) <= most
    found, wanted = (
        sorted((key, seed) for key, seeds in own for seed in seeds)
        for own in (itertools.chain(*tiles), pieces)
    )
    assert found == wanted


def test_few_long_replicas_still_fill_the_cores():
    tiles = list(cut([Piece(key, range(20)) for key in "abc"], Capacity(2, 2, 0, 0, 256, 16), 256))
    assert [len(tile) * len(tile[0].seeds) for tile in tiles] == [30, 30]


def test_a_gpus_batches_take_whole_warps_of_points_first():
    pieces, gpu = [Piece(str(n), range(2048)) for n in range(33)], Capacity(1, 2, 0, 0, 0, 32, 32)
    shapes = [(len(tile), len(tile[0].seeds)) for tile in cut(pieces, gpu, 16_384)]
    assert shapes == [(32, 512)] * 4 + [(1, 2048)]


def test_rows_are_stacked_in_the_order_given_and_not_copied_if_they_lie_so():
    whole = np.arange(24.0).reshape(3, 4, 2).copy()
    assert np.shares_memory(stacked(list(whole)), whole)
    for rows in ([whole[1], whole[0], whole[2]], [whole[0]] * 3, whole[:2], whole[:, ::-1]):
        np.testing.assert_array_equal(stacked(list(rows)), np.array(rows))
