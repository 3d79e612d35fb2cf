import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from acap_jax.core.randomness import DrawsFor, philox, slot_key


@pytest.mark.parametrize("seed", [0, 1, 2**31 - 1])
def test_blocks_are_those_of_jax_philox(seed):
    key = jax.random.key(seed, impl="philox4x32")
    zeros, index = jnp.zeros(50, np.uint32), jnp.arange(50, dtype=np.uint32)
    a, b, c, d = philox(jax.random.key_data(key), (zeros, index, zeros, zeros))
    np.testing.assert_array_equal(a ^ b ^ c ^ d, jax.random.bits(key, (50,)))


def test_seeds_streams_slots_learners_and_children_are_unrelated():
    def draws(seed, t):
        key = slot_key(seed, DrawsFor.POLICY, t)
        keys = [key, slot_key(seed, DrawsFor.ENVIRONMENT, t), slot_key(seed, DrawsFor.POLICY, t, 1)]
        keys += [
            *jax.random.split(key),
            jax.random.fold_in(key, 0),
            slot_key(seed + 1, DrawsFor.POLICY, t),
        ]
        keys += [slot_key(seed, DrawsFor.POLICY, t + 1)]
        return jnp.concatenate([jax.random.uniform(key, (5,)) for key in keys])

    seeds, slots = 2 * np.indices((100, 100)).reshape(2, -1)
    sample = np.array(jax.jit(jax.vmap(draws))(seeds, slots))
    assert np.abs(np.corrcoef(sample.T) - np.eye(40)).max() < 0.045
    assert stats.kstest(sample.ravel(), "uniform").pvalue > 0.001
