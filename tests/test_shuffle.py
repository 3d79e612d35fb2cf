"""An order of the rows for each seed, and classification sets as bandit problems."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import fitted, history
from scipy import stats
from sklearn.datasets import load_iris

from acap_jax import ACAP, UCB1, File, InputError, LinUCB, Majority, Stream, Uniform, run, summarise
from acap_jax.core.randomness import DrawsFor, shuffled, slot_key


def orders(size, seeds, places=None):
    def entry(seed, index):
        return shuffled(slot_key(seed, DrawsFor.ENVIRONMENT, index + 1), index, size)

    every = jax.jit(jax.vmap(jax.vmap(entry, (None, 0)), (0, None)))
    return np.asarray(every(np.arange(seeds), np.arange(places or size)))


@pytest.mark.parametrize("size", [1, 65, 21_000])
def test_each_seed_meets_each_row_once(size):
    found = orders(size, 5)
    np.testing.assert_array_equal(np.sort(found), np.tile(np.arange(size), (5, 1)))
    assert len(np.unique(found, axis=0)) == min(5, size)


def test_all_orders_of_a_few_rows_are_equally_likely():
    counts = pd.Series(map(tuple, orders(4, 12_000).tolist())).value_counts()
    assert set(counts.index) == set(itertools.permutations(range(4)))
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_long_streams_first_slots_are_a_simple_random_sample():
    found = orders(100_003, 4000, 100)
    for values in (found, np.diff(found) % 100_003):
        assert stats.chisquare(np.bincount(values.ravel() * 500 // 100_003)).pvalue > 0.001
    assert found.mean(axis=1).std() == pytest.approx(100_003 / np.sqrt(12 * 100), rel=0.04)


@pytest.fixture(scope="module")
def stream():
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(2, size=300), rng.integers(2, size=(300, 3))
    return Stream.of_predictions(predictions, labels, rng.random(300), shuffle=True)


def test_all_policies_meet_one_order(stream):
    one, other = (history(fitted(policy, stream), seed=4)[1] for policy in (UCB1(), Uniform()))
    jax.tree.map(np.testing.assert_array_equal, one, other)
    np.testing.assert_array_equal(one.label[:, 0], stream.params().label[orders(300, 5)[4]])


@pytest.mark.slow
def test_the_engines_agree_and_only_the_order_varies(stream):
    scan, fused = (
        run([Majority(), ACAP()], stream, seeds=20, engine=engine) for engine in ("scan", "fused")
    )
    np.testing.assert_array_equal(scan["error_curves"], fused["error_curves"])
    assert scan["error_se"][0, -1] == 0 < scan["error_se"][0, -30]
    assert "own order of the same rows" in summarise(scan)["intervals_over"][0]


@pytest.mark.slow
def test_the_classes_as_arms():
    iris = load_iris(as_frame=True).frame
    iris.insert(0, "number", iris.index)
    with pytest.raises(InputError, match="sorted by class"):
        File(path=iris, arms="classes").params()
    env = File(path=iris, arms="classes", shuffle=True)
    items = env.params()
    assert env.problem(1)[1:3] == (3, 4)
    np.testing.assert_array_equal(items.correct, np.eye(3, dtype=bool)[items.label])
    assert len(items.label) == 120
    linear, blind = run([LinUCB(), UCB1()], env, seeds=8, engine="scan")["error"].mean("seed")
    assert linear < 0.45 < 0.6 < blind
