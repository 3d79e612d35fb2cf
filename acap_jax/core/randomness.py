"""Keys for `jax.random` that are a plain function of (seed, stream, slot, learner).

The generator is Philox-4x32-10 (Salmon et al., 2011). JAX's own version spends a block on each
32-bit word and another on each `fold_in`. Here a key costs nothing and a block gives four words.
"""

import dataclasses
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike

NAME, KEY_WORDS = "acap_philox", 4
MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
ROUNDS, FEWEST_SIDE = 4, 8
KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)


class DrawsFor(IntEnum):
    ENVIRONMENT = 0
    POLICY = 1
    LABELS = 2
    ORDER = 3
    ENVIRONMENT_STATE = 4


class Purpose(IntEnum):
    """A counter word, so that a key's draws and its children never share a block."""

    BITS = 0
    SPLIT = 1
    FOLD_IN = 2


def philox(key: Sequence[Array], counter: Sequence[Array]) -> list[Array]:
    (k0, k1), (x0, x1, x2, x3) = key, counter
    for _ in range(10):
        high0, high1 = lax.mulhi(MULTIPLIERS[0], x0), lax.mulhi(MULTIPLIERS[1], x2)
        x0, x1, x2, x3 = high1 ^ x1 ^ k0, MULTIPLIERS[1] * x2, high0 ^ x3 ^ k1, MULTIPLIERS[0] * x0
        k0, k1 = k0 + KEY_STEPS[0], k1 + KEY_STEPS[1]
    return [x0, x1, x2, x3]


def _blocks(words: Array, purpose: Purpose, index: Array) -> Array:
    counter = jnp.broadcast_arrays(index, np.uint32(purpose), words[2], words[3])
    return jnp.stack(philox((words[0], words[1]), counter), axis=-1)


def random_bits(
    words: Array, bit_width: int, shape: tuple[int, ...], first_block: Any = 0
) -> Array:
    if bit_width > 32:
        raise NotImplementedError("draws are 32-bit: ask for dtype=jnp.float32 or jnp.int32")
    size = math.prod(shape)
    blocks = _blocks(words, Purpose.BITS, first_block + jnp.arange(-(-size // 4), dtype=np.uint32))
    return blocks.ravel()[:size].reshape(shape).astype(f"uint{bit_width}")


def split(words: Array, shape: tuple[int, ...]) -> Array:
    index = jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return _blocks(words, Purpose.SPLIT, index)


def fold_in(words: Array, data: ArrayLike) -> Array:
    return _blocks(words, Purpose.FOLD_IN, jnp.asarray(data, np.uint32))


def _key_words(*words: ArrayLike) -> Array:
    return jnp.stack([jnp.asarray(word).astype(np.uint32) for word in words])


PHILOX = define_prng_impl(
    key_shape=(KEY_WORDS,),
    seed=lambda seed: _key_words(seed, 0, 0, 0),
    split=split,
    random_bits=random_bits,
    fold_in=fold_in,
    name=NAME,
    tag="acap",
)


def slot_key(seed: ArrayLike, use: DrawsFor, t: ArrayLike, learner: ArrayLike = 0) -> Array:
    return jax.random.wrap_key_data(_key_words(seed, int(use), t, learner), impl=PHILOX)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class KeyWords:
    words: Array
    impl: Any = dataclasses.field(metadata={"static": True})


def without_keys(tree: Any) -> Any:
    """Each key as its words, which rings, kernels and files can hold."""

    def plain(leaf: Any) -> Any:
        if not (hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)):
            return leaf
        return KeyWords(jax.random.key_data(leaf), jax.random.key_impl(leaf))

    return jax.tree.map(plain, tree)


def with_keys(tree: Any) -> Any:
    def typed(node: Any) -> Any:
        is_key = isinstance(node, KeyWords)
        return jax.random.wrap_key_data(node.words, impl=node.impl) if is_key else node

    return jax.tree.map(typed, tree, is_leaf=lambda node: isinstance(node, KeyWords))


def shuffled(key: Array, index: Array, size: int) -> Array:
    """The entry at `index` of a permutation of range(size), which the key's seed alone decides.

    Nothing is stored. A Feistel network permutes a grid that just holds the range, and the rare
    cell that lands outside it is sent through again.
    """
    words = jax.random.key_data(slot_key(jax.random.key_data(key)[0], DrawsFor.ORDER, 0))
    secrets = random_bits(words, 32, (2 * ROUNDS,))
    bits = max(math.isqrt(size), FEWEST_SIDE).bit_length() - 1
    rows, last_column = np.uint32(max(-(-size >> bits), FEWEST_SIDE)), np.uint32(2**bits - 1)

    def permuted(cell: Array) -> Array:
        row, column = cell >> bits, cell & last_column
        for n in range(ROUNDS):
            row += lax.mulhi(_mixed(column + secrets[2 * n]), rows)
            row = jnp.where(row >= rows, row - rows, row)
            column = (column + _mixed(row + secrets[2 * n + 1])) & last_column
        return row << bits | column

    first = permuted(index.astype(np.uint32))
    return lax.while_loop(lambda cell: cell >= size, permuted, first).astype(np.int32)


def _mixed(word: Array) -> Array:
    """The last step of MurmurHash3."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16
