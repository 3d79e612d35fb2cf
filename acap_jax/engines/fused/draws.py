"""The primitives of `jax.random`, in JAX. Each generator's own functions do the work."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core import randomness
from acap_jax.engines.fused.code import Unsupported

UNROLLED_DRAWS = 32
THREEFRY_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
THREEFRY_PARITY = np.uint32(0x1BD11BDA)


def _for_each(function: Callable[..., Array], rank: int) -> Callable[..., Array]:
    return _for_each(jax.vmap(function), rank - 1) if rank else function


def _generator(keys: Array) -> Any:
    """JAX has no public way from a key to its generator's functions."""
    return keys.dtype._impl  # type: ignore[attr-defined]


def _like(keys: Array, words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl=jax.random.key_impl(keys))


def seed(seeds: Array, *, impl: Any) -> Array:
    return jax.random.wrap_key_data(_for_each(impl.seed, seeds.ndim)(seeds), impl=impl)


def bits(keys: Array, *, bit_width: int, shape: tuple[int, ...], num_streams: int = 1) -> Array:
    if num_streams != 1:
        raise Unsupported("with several streams")
    is_long = _generator(keys).name == randomness.NAME and math.prod(shape) > UNROLLED_DRAWS
    draw = _in_passes if is_long else _generator(keys).random_bits
    return _for_each(lambda key: draw(key, bit_width, shape), keys.ndim)(jax.random.key_data(keys))


def _in_passes(words: Array, bit_width: int, shape: tuple[int, ...]) -> Any:
    """A loop over two blocks at a time, since each block is a hundred statements."""
    size = math.prod(shape)
    firsts = 2 * jnp.arange(-(-size // 8), dtype=np.uint32)
    drawn = lax.map(lambda first: randomness.random_bits(words, bit_width, (8,), first), firsts)
    return drawn.ravel()[:size].reshape(shape)


def split(keys: Array, *, shape: tuple[int, ...]) -> Array:
    children = _for_each(lambda key: _generator(keys).split(key, shape), keys.ndim)
    return _like(keys, children(jax.random.key_data(keys)))


def fold_in(keys: Array, data: Array) -> Array:
    fold = jnp.vectorize(_generator(keys).fold_in, signature="(w),()->(w)")
    return _like(keys, fold(jax.random.key_data(keys), data))


def _sampler(name: str) -> Any:
    """What XLA compiles for a primitive, so that both engines draw alike. JAX keeps it private."""
    samplers = importlib.import_module("jax._src.random.core")
    return getattr(samplers, f"_{name}_impl_local", None) or getattr(samplers, f"_{name}_impl")


def gamma(keys: Array, shapes: Array, *, log_space: bool) -> Any:
    return _sampler("gamma")(keys, shapes, log_space=log_space)


def poisson(keys: Array, rates: Array) -> Any:
    """A primitive since JAX 0.12."""
    return _sampler("poisson")(keys, rates, dtype=np.dtype(np.int32))


def threefry(k0: Array, k1: Array, x0: Array, x1: Array) -> tuple[Array, Array]:
    """Threefry-2x32-20 (Salmon et al., 2011), the generator of `jax.random.key`."""
    keys = k0, k1, k0 ^ k1 ^ THREEFRY_PARITY
    x0, x1 = x0 + k0, x1 + k1
    for group in range(1, 6):
        for rotation in THREEFRY_ROTATIONS[(group - 1) % 2]:
            x0 += x1
            x1 = x0 ^ (x1 << rotation | x1 >> 32 - rotation)
        x0, x1 = x0 + keys[group % 3], x1 + (keys[(group + 1) % 3] + group)
    return x0, x1


def counters(*, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The high and low words of each element's position."""
    return jnp.zeros(shape, np.uint32), lax.iota(np.uint32, math.prod(shape)).reshape(shape)
