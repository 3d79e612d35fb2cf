"""Random programs that alias, update and reread tables through nested control flow."""

import random

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from test_fused_rules import check, generated

from acap_jax.engines.fused import reductions, tensors, unrolling

THRESHOLDS = {
    tensors.SELECTED,
    reductions.TILE,
    reductions.ACCUMULATORS,
    unrolling.ALWAYS_UNROLLED,
    unrolling.UNROLLED // 4,
    unrolling.UNROLLED,
}
# A table of two columns has the size at or past a threshold, or else its rows have that number.
ROWS = sorted({limit // per + past for limit in THRESHOLDS for per in (1, 2) for past in (0, 1)})


def program(rng, tables, n, depth):
    """Two new tables. Any earlier one may be used again, which endangers updates in place."""
    tables = list(tables)
    for _ in range(4):
        a, b, outside = rng.choices(tables, k=3)
        seed = rng.random()

        def inner(pair, i=n, seed=seed, outside=outside):
            return program(random.Random(seed), [*pair, outside], i, depth - 1)

        def other(pair, seed=seed):
            return program(random.Random(seed + 1), pair, n + 1, 0)

        index = b[0, 0] % 7 - 1
        kind = rng.randrange(17 if depth else 9)
        if kind == 0:
            tables.append(a.at[index, n].add(b[n, 1]))
        elif kind == 1:
            tables.append(a.at[n].set(b[index]))
        elif kind == 2:
            tables.append(a[::-1])
        elif kind == 3:
            tables.append(jnp.broadcast_to(a[:, :1] + n, a.shape))
        elif kind == 4:
            tables.append(jnp.where(index > 2, a, b - 1))
        elif kind == 5:
            tables.append(a.T.reshape(a.shape))
        elif kind == 6:
            tables.append(a.at[:, 1].max(b.sum(axis=1)))
        elif kind == 7:
            tables.append(jnp.sort(a, axis=1) + b.cumsum(axis=0))
        elif kind == 8:
            tables.append(a @ (b.T @ a))
        elif kind == 9:
            tables += lax.cond(index > 1, inner, other, (a, b))
        elif kind == 10:
            tables += lax.cond(n > 0, lambda pair: pair, inner, (a, b))
        elif kind == 11:
            tables += lax.fori_loop(
                0, index % 3, lambda i, pair, inner=inner: inner(pair, i), (a, b)
            )
        elif kind == 12:
            tables += lax.scan(
                lambda pair, i, inner=inner: (inner(pair, i), None), (a, b), b[0], unroll=seed < 0.5
            )[0]
        elif kind == 13:
            tables += jax.vmap(row_by_row, (0, 0, None))(a, b, n)
        elif kind == 14:
            tables += lax.map(lambda pair: row_by_row(*pair, n), (a, b))
        elif kind == 15:
            kept, stacks = lax.scan(swapping, outside, (a, b, a), reverse=seed < 0.5)
            tables += [kept, *stacks]
        else:
            tables += jax.vmap(row_by_row, (1, 1, 0), 1)(a, b, outside[0])
    return tables[-1], rng.choice(tables)


def swapping(kept, rows):
    """Each row's result is made of the others, and what is carried of their old values."""
    a, b, c = rows
    return kept.at[a[0] % 3].add(b), (b.at[c[1] % 2].add(1), a + kept[0], c)


def row_by_row(a, b, n):
    """Under `vmap`, each row takes its own branch and its own number of passes."""

    def step(i, pair):
        a, b = lax.cond(pair[0][i] > n, lambda a, b: (b, a), lambda a, b: (a + 1, b), *pair)
        return a.at[i].add(b[0]), b

    return lax.fori_loop(0, (a[0] + n) % 3, step, (a, b))


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 3)) for n in range(5 * len(ROWS))]
)
def test_a_random_program(target, monkeypatch, seed):
    """Low budgets put small programs on both sides of the limits on cost, and compile quickly."""
    monkeypatch.setattr(unrolling, "STEP_COST", [100, 500][seed // len(ROWS) % 2])
    monkeypatch.setattr(unrolling, "KERNEL_COST", [600, 2000, 6000][seed % 3])
    shape = ROWS[seed % len(ROWS)], 2
    arguments = generated("i", *shape), generated("i", *shape), generated("i")
    check(target, lambda a, b, n: program(random.Random(seed), [a, b * 2], n, depth=2), *arguments)
