import jax
import numpy as np
import pandas as pd
import pytest
from helpers import fitted
from scipy import stats

from acap_jax import InputError, Saddle, Tent, Uniform
from acap_jax.core.randomness import DrawsFor, slot_key


def accuracy(x1, t, env):
    v = x1 if env.tau is None else 1 - np.abs(1 - (x1 + t / env.tau) % 2)
    return 0.9 - 0.4 * np.abs(v[:, None] - np.linspace(0, 1, env.classifiers)) ** env.alpha


@pytest.mark.parametrize("alpha", [0.25, 1])
@pytest.mark.parametrize("tau", [None, 777.7])
def test_accuracies_follow_the_definition_to_the_longest_horizon(alpha, tau):
    env = Tent(alpha=alpha, tau=tau).fitted(None)
    slots = np.concatenate([np.arange(1, 1600, 37), 2_000_000_000 - np.arange(0, 1600, 37)])
    items = jax.vmap(lambda t: env.draw(env.params(), t, slot_key(0, DrawsFor.ENVIRONMENT, t)))(
        slots
    )
    expected = accuracy(np.array(items.context[:, 0], float), slots, env)
    grid = (np.arange(20_000) + 0.5) / 20_000
    over_x1 = np.array([accuracy(grid, t, env).mean(axis=0) for t in slots])
    np.testing.assert_allclose(items.accuracy, expected, atol=3e-5)
    np.testing.assert_allclose(items.one_context_accuracy, np.maximum(expected, over_x1), atol=3e-5)


def test_one_draw_decides_which_classifiers_are_right():
    env = Tent().fitted(None)
    items = jax.vmap(lambda t: env.draw(env.params(), t, slot_key(0, DrawsFor.ENVIRONMENT, t)))(
        np.arange(20_000)
    )
    by_accuracy = np.take_along_axis(
        np.array(items.correct, int), np.argsort(items.accuracy), axis=1
    )
    assert (np.diff(by_accuracy) >= 0).all()
    np.testing.assert_allclose(items.correct.mean(axis=0), items.accuracy.mean(axis=0), atol=0.013)


def items_of(env, learners=1, slot=700, count=40_000):
    """[item, learner, ...] at one slot."""
    point = fitted(Uniform(), env, learners=learners)
    draw = jax.vmap(
        lambda seed: point.structure.source.items(point.params.env, seed, None, np.int32(slot))
    )
    return jax.device_get(jax.jit(draw)(np.arange(count, dtype=np.int32)))


@pytest.mark.parametrize("tau", [None, 777.7])
def test_uneven_arrivals_and_their_one_context_accuracies(tau):
    env = Tent(classifiers=4, tau=tau, width=0.3, correlation=0.6, separation=-1)
    items = items_of(env, learners=3)
    for learner, low in enumerate([0.7, 0.35, 0]):
        context = items.context[:, learner].astype(float)
        for x in context.T:
            assert stats.kstest(x, stats.uniform(low, 0.3).cdf).pvalue > 1e-4
        np.testing.assert_allclose(np.corrcoef(context.T)[0, 1:], 0.6, atol=0.02)
        expected = accuracy(context[:, 0], 700, env)
        np.testing.assert_allclose(items.accuracy[:, learner], expected, atol=3e-5)
        # By brute force: the mean accuracy among the items whose type d is nearly the same.
        by_type = [expected]
        for x in context.T[1:]:
            cell = np.minimum(((x - low) * 100).astype(int), 29)
            by_type.append(pd.DataFrame(expected).groupby(cell).transform("mean"))
        gaps = items.one_context_accuracy[:, learner] - np.max(by_type, axis=0)
        assert np.abs(gaps).max() < 0.005


@pytest.mark.parametrize("settings", [{}, {"width": 0.5, "feed": "shared"}])
def test_separation_needs_streams_that_can_differ(settings):
    with pytest.raises(InputError, match=r"env\.separation"):
        Tent(separation=1, **settings).fitted(None)


def test_saddle_against_its_definition():
    items = items_of(Saddle())
    x = items.context[:, 0].astype(float) - 0.5
    d = 1.6 * x[:, 0] * x[:, 1] + 0.1 * x[:, 0]
    np.testing.assert_allclose(items.accuracy[:, 0], 0.5 + np.outer(d, [1, -1]), atol=1e-6)
    assert np.mean(items.correct[:, 0, 0][d > 0]) == pytest.approx(0.5 + d[d > 0].mean(), abs=0.015)
    # Each type's conditional accuracy is linear in it, so a fit finds it.
    lines = [np.polyval(np.polyfit(own, d, 1), own) for own in x.T]
    by_type = 0.5 + np.multiply.outer(lines, [1, -1]).max(axis=0)
    np.testing.assert_allclose(items.one_context_accuracy[:, 0], by_type, atol=0.008)
