import jax
import numpy as np
import pytest

from acap_jax import Tent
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
