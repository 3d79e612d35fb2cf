"""A guard is left out only where it cannot act."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from test_fused_rules import REPLICAS, in_kernel, lowered, on_cpu, rng

EDGES = [0, 1, -1, 2, 7, 31, 32, 33, 255, -256, 2**24, 2**31 - 1, -(2**31)]


def chain(chance, x):
    """Steps that narrow their values, and steps whose guards may then be needed or not."""
    values, floats = [x & 31, x, x >> 27, jnp.clip(x, -2, 33)], []
    for _ in range(14):
        a, b, edge = *chance.choices(values, k=2), np.int32(chance.choice(EDGES))
        unsigned, real = a.astype(np.uint32), a.astype(np.float32)
        scale = np.float32(chance.choice([0, -0.0, 0.5, -0.25, 1, 2**-126, 2**20, -(2**110)]))
        scaled = lax.optimization_barrier(real * scale)
        steps = [
            *(step(a, edge) for step in (lax.add, lax.mul, lax.min, lax.max, lax.div, lax.rem)),
            *(a & edge, a | b, a ^ b, a - b, a * b, -a, abs(a)),
            *(shift(a, b) for shift in (lax.shift_left, lax.shift_right_logical, jnp.right_shift)),
            *(lax.shift_right_arithmetic(unsigned, b.astype(np.uint32)), unsigned >> 3),
            *(jnp.where(a < b, a, edge), a <= edge, a >= edge, a > b, a == edge, a != b),
            *(to(scaled).astype(np.int32) for to in (jnp.ceil, jnp.floor, jnp.round, abs)),
            jnp.arange(5).at[a].get(mode="fill", fill_value=-1),
            jnp.where(a == 1, b, 0) + jnp.where(a == chance.choice([1, 2]), x, 0),
        ]
        values.append(chance.choice(steps).astype(np.int32))
        other = chance.choice([0.0, -0.0, 1.0, b.astype(np.float32)])
        floats.append(chance.choice([jnp.maximum, jnp.minimum])(scaled, other))
    return values, [lax.bitcast_convert_type(value, np.int32) for value in floats]


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(8)]
)
def test_random_chains_give_jaxs_bits(target, seed):
    def chains(x):
        return [chain(random.Random(5 * seed + n), x) for n in range(5)]

    x = np.int32([*EDGES, *rng().integers(-40, 40, 16), *rng().integers(-(2**31), 2**31, 16)])
    np.testing.assert_equal(in_kernel(target, chains, x), on_cpu(chains, x))


def test_a_mean_of_whole_numbers_is_correctly_rounded(target):
    def mean(hits, count):
        return hits.astype(np.float32) / jnp.maximum(count.astype(np.float32), 1)

    assert "ratio(" in lowered(mean, np.int32(0), np.int32(0)).source.text
    size = 2000 * REPLICAS
    count = (2 ** rng().uniform(-1, 31, size)).astype(np.int32)
    count[:31] = (2 ** np.arange(1, 32) - 1).astype(np.int32)
    hits = (count * rng().uniform(-1, 1, size)).astype(np.int32)
    expected = hits.astype(np.float32) / np.maximum(count, 1).astype(np.float32)
    np.testing.assert_array_equal(in_kernel(target, mean, hits, count), expected)
