"""Each rule of the lowering against JAX, on generated inputs. Many share a kernel, for speed."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.kernel import Kernel
from acap_jax.engines.fused.lowering import Frame, UnsupportedStep
from acap_jax.engines.fused.rules import RULES
from acap_jax.engines.fused.scalars import DTYPES, OPERATIONS
from acap_jax.engines.fused.workspace import Workspace

SPECIAL = {
    "f": [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 1e-20, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan],
    "i": [0, 1, -1, 2, 31, 32, 33, -7, 2**31 - 1, -(2**31)],
    "u": [0, 1, 2, 31, 32, 33, 2**31, 2**32 - 1],
    "b": [False, True],
}
LAX_NAMES = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "bitwise_not"}
REPLICAS = 37
rng = np.random.default_rng(0)


def generated(kind, *shape):
    size = (REPLICAS, *shape)
    values = rng.normal(size=size) * 2 if kind == "f" else rng.integers(-9, 10, size)
    return (values > 0) if kind == "b" else values.astype(DTYPES[kind])


def on_cpu(function, *arguments):
    """XLA's CPU back end applies duplicate scatters in order; on a GPU any order may win."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.device_get(
            jax.jit(lambda *rows: lax.map(lambda row: function(*row), rows))(*arguments)
        )


def check(target, function, *arguments, tolerance=1e-5):
    example = [argument[0] for argument in arguments]
    kernel = Kernel(lambda _, own, state: (state, function(*own)), (), example, (), target)
    workspace = Workspace(kernel, len(arguments[0]))
    workspace.write(kernel.own, [np.moveaxis(argument, 0, -1) for argument in arguments])
    workspace.launch()

    def compare(path, found, expected):
        found, name = np.moveaxis(found, -1, 0), jax.tree_util.keystr(path)
        if expected.dtype == np.float32:
            np.testing.assert_allclose(
                found, expected, tolerance, tolerance, err_msg=name, strict=True
            )
        else:
            np.testing.assert_array_equal(found, expected, err_msg=name, strict=True)

    found = jax.tree.map(workspace.device.to_host, workspace.read(kernel.results))
    jax.tree.map_with_path(compare, found, on_cpu(function, *arguments))
    return kernel


def scalar_operations(x, y):
    kind, results = np.dtype(x.dtype).kind, {}
    for name, operation in OPERATIONS.items():
        if operation.template(kind):
            function = getattr(lax, LAX_NAMES.get(name, name))
            binary = name in LAX_NAMES.keys() - {"not"} or "{1}" in operation.template(kind)
            binary |= name in ("div", "rem", "mulhi", "atan2", "pow", "nextafter")
            results[name] = function(x, y) if binary else function(x)
    for other, dtype in DTYPES.items():
        results[f"to {other}"] = lax.convert_element_type(x, dtype)
        if "b" not in (kind, other):
            results[f"bits {other}"] = lax.bitcast_convert_type(x, dtype)
    results["select"] = (
        jnp.where(x == y, x, y),
        lax.select_n(lax.clamp(0, x.astype(np.int32), 2), y, x, y),
    )
    if kind != "b":
        table = np.array([0, 1, 2, 31], x.dtype)
        results["search"] = [jnp.searchsorted(table, x, side) for side in ("left", "right")]
        results["powers"] = x**0, x**3, x**6, lax.square(x), lax.clamp(x.dtype.type(1), x, y)
    if kind == "f":
        results["more"] = x**-2, jnp.round(x), lax.round(x), lax.stop_gradient(x), jnp.copy(x)
        results["barrier"] = lax.optimization_barrier(x), jax.grad(lambda v: (v * v + v).sum())(x)
        results["nextafter"] = lax.nextafter(jnp.abs(x) + 1, y)
    return results


def operand_pairs(kind):
    special = np.array(list(itertools.product(SPECIAL[kind], repeat=2))).astype(DTYPES[kind])
    wide = (
        rng.integers(0, 2**32, (200, 2)).astype(DTYPES[kind])
        if kind in "iu"
        else generated(kind, 2)
    )
    small = rng.uniform(-1, 1, (200, 2)).astype(DTYPES[kind]) if kind == "f" else generated(kind, 2)
    return np.concatenate([special, wide, small]).T


@pytest.mark.parametrize("kind", "fiub")
def test_scalar_operations(target, kind):
    check(target, scalar_operations, *operand_pairs(kind))


@pytest.mark.parametrize("kind", "fiub")
def test_scalar_operations_on_constants(target, kind):
    """These take the paths that fold constants, or that keep a value out of the lanes."""
    pairs = [
        (SPECIAL[kind][a % len(SPECIAL[kind])], SPECIAL[kind][b % len(SPECIAL[kind])])
        for a, b in [(-1, 2), (3, 0), (-2, 5), (0, 1)]
    ]
    # The barrier stops only XLA's folding, which gets clz of a negative number wrong.
    x, y = np.array(pairs).astype(DTYPES[kind]).T
    check(target, lambda _: scalar_operations(*lax.optimization_barrier((x, y))), generated("i"))


def test_exp_and_log_are_good_to_an_ulp_or_two(target):
    x = np.concatenate([rng.uniform(-80, 80, 4000), rng.uniform(-1, 1, 4000)]).astype(np.float32)
    kernel = Kernel(lambda _, x, s: (s, (jnp.exp(x), jnp.log(jnp.abs(x)))), (), x[0], (), target)
    workspace = Workspace(kernel, len(x))
    workspace.write(kernel.own, x)
    workspace.launch()
    exact = np.exp(x.astype(float)), np.log(np.abs(x.astype(float)))
    for found, right in zip(workspace.read(kernel.results), exact, strict=True):
        np.testing.assert_array_max_ulp(
            workspace.device.to_host(found), right.astype(np.float32), 2
        )


def moves(x, _):
    rows = len(x)
    return [
        x.T, x[::-1, 1::2], x.reshape(-1, rows).T.ravel(), x[:, None, 1], jnp.tile(x, (1, 2)),
        jnp.broadcast_to(x[0], (3, len(x[0]))), jnp.concatenate([x, x[:1], x[:0]]),
        jnp.stack([x, x[::-1]], axis=1), jnp.split(x, [1], axis=1), jnp.unstack(x[:2]),
        lax.pad(x, x[0, 0], [(1, -1, 1), (0, 2, 0)]), lax.reshape(x, (x.size,), (1, 0)),
        lax.broadcasted_iota(np.float32, x.shape, 1), jnp.squeeze(x[:1]),
    ]  # fmt: skip


def reduces(x, _):
    results = [x.max(0), x.min(1), x.max(), x.argmax(1), x.argmin(0), x.any(0), x.all(1)]
    if x.dtype != bool:
        results += [x.sum(0), x.sum(), x[:3].prod(0), x.cumsum(1), lax.cummax(x, 0, reverse=True)]
        results += [lax.cummin(x, 1), x[:3].cumprod(0), x @ x.T, x[0] @ x.T]
        results += [jnp.einsum("bi,bi->b", x, x)]
    if x.dtype != np.float32:
        results += [lax.reduce_xor(x, [0]), lax.reduce_and(x, [1]), lax.reduce_or(x, [0, 1])]
    return results


def indexes(x, i):
    """The indices run past both ends, and repeat."""
    results = [x[i[0]], x[i, i[::-1]], x[:, i[:2]], jnp.take_along_axis(x[:3], i[:3, None], axis=1)]
    results += [x.at[i].get(mode="fill"), x.at[i, 1].get(mode="clip"), x[i[0].astype(np.uint32)]]
    results += [jnp.arange(100, 140)[i], lax.dynamic_slice(x, (i[0], i[1]), (2, 2))]
    results += [lax.dynamic_update_slice(x, x[:2, :2], (i[0], i[1])), x.at[i[0]].set(x[1])]
    results += [x.at[i, 0].set(x[0, i], mode="clip"), x.at[i, i].max(x[0, 0]), x.at[1].min(x[0])]
    if x.dtype != bool:
        results += [x.at[i].add(x[0]), x.at[i, 1].subtract(x[1, 1]), x.at[:, i[0]].multiply(2)]
        results += [jax.vmap(lambda row, n: row.at[n].add(1))(x[:3], i[:3])]
    return results


SHAPES = {"unrolled": (3, 4), "looped": (70, 5)}


@pytest.mark.parametrize("family", [moves, reduces, indexes])
@pytest.mark.parametrize(
    ("size", "kind"),
    [
        pytest.param(size, kind, marks=[pytest.mark.slow] * (size == "looped" and kind in "ub"))
        for size in SHAPES
        for kind in "fiub"
    ],
)
def test_array_rules(target, family, size, kind):
    x = generated(kind, *SHAPES[size])
    if kind == "f":
        x[0, 1, 1], x[1, 0, :2] = np.nan, -np.inf
    check(target, family, x, generated("i", 4) * np.int32([1, 1, 1, 9]), tolerance=1e-4)


def loops(x, table, n):
    def step(carry):
        count, table, total = carry
        return count + 1, table.at[count].add(total), total + table[count - 1]

    def inner_loop(total, row):
        return lax.fori_loop(0, n % 4, lambda i, s: s + row[i], total), row * total

    return {
        "while": lax.while_loop(lambda carry: carry[0] < n, step, (0, table, x[0, 0])),
        "swap": lax.fori_loop(
            0, n, lambda _, pair: (pair[1], pair[0][::-1] + 1), (table, table * 2)
        ),
        "scan": lax.scan(inner_loop, n, x),
        "reverse": lax.scan(lambda t, row: (t.at[row[0]].set(row[1]), t), table, x, reverse=True),
        "cond": lax.cond(n > 0, lambda t: (t.at[n].set(5), t[n]), lambda t: (t, t[0]), table + 1),
        "switch": lax.switch(
            n,
            [lambda a, b: (b, a), lambda a, b: (a, a), lambda a, b: (a.at[0].set(n), -b)],
            table + 2,
            table + 3,
        ),
        "nested": lax.cond(
            n % 2 == 0,
            lambda: lax.fori_loop(0, 3, lambda i, t: t.at[i + n].add(i), table + 4),
            lambda: table,
        ),
    }


def reads_after_writes(x, table, n):
    first = table + 1
    second = first.at[n].set(100)
    view, third = second[::-1], second.at[n + 1].add(second[n])
    row, fourth = third[:3], third.at[1].set(7)
    looped = lax.fori_loop(0, 3, lambda i, t: t.at[i].set(fourth[i - 1] + t[i - 1]), fourth)
    return first[n], view, row, looped, looped.at[looped % 5].add(looped), x.at[x[0, 0], 0].set(n)


@pytest.mark.parametrize("function", [loops, reads_after_writes])
@pytest.mark.parametrize("length", [6, 40, 300])
def test_control_flow_and_updates_in_place(target, function, length):
    check(target, function, generated("i", 5, 4), generated("i", length), generated("i"))


def draws(seed, logits):
    key = slot_key(seed, DrawsFor.POLICY, 3)
    one, two = jax.random.split(key)
    keys = jax.random.split(two, 3)

    def until_high(carry):
        key, fresh = jax.random.split(carry[0])
        return key, jax.random.uniform(fresh)

    return [
        jax.random.uniform(key, (7,)), jax.random.normal(one, (300,)), jax.random.bernoulli(two),
        jax.random.categorical(jax.random.fold_in(key, seed), logits),
        jax.random.randint(one, (2,), 0, 10),
        jax.vmap(jax.random.exponential)(keys), jax.random.key_data(keys[seed % 3]),
        lax.while_loop(lambda carry: carry[1] < 0.7, until_high, (key, 0.0))[1],
        jax.random.choice(jax.random.clone(one), 5, p=jax.nn.softmax(logits)),
    ]  # fmt: skip


def test_random_draws(target):
    check(target, draws, generated("i"), generated("f", 5))


def test_wide_problems_get_real_loops():
    def lines(width):
        x = np.zeros((width, width), np.float32)
        kernel = Kernel(
            lambda _, x, s: (s, jnp.tanh(x @ x).cumsum(0).argmax(1)), (), x, (), targets.cpu()
        )
        return kernel.source.text.count("\n")

    assert lines(400) == lines(100) < 200


def test_the_cases_above_use_every_rule(monkeypatch):
    used, apply = set(), Frame._apply
    monkeypatch.setattr(
        Frame, "_apply", lambda self, step, x: used.add(step.primitive) or apply(self, step, x)
    )
    x, table, n = np.zeros((5, 4), np.int32), np.zeros(4, np.int32), np.int32(0)
    cases = [(scalar_operations, [DTYPES[kind](0)] * 2) for kind in "fi"]
    cases += [(family, [x, table]) for family in (moves, reduces, indexes)]
    for function, own in [*cases, (loops, [x, table, n]), (draws, [n, np.zeros(5, np.float32)])]:
        Kernel(lambda _, own, s, function=function: (s, function(*own)), (), own, (), targets.cpu())
    assert set(RULES) - used == set()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: jnp.sort(x), "sort"),
        (lambda x: x.astype(np.int8).astype(np.int32), "convert_element_type on int8"),
        (lambda x: x + jax.random.uniform(jax.random.key(0)), "random_seed"),
    ],
)
def test_what_is_unsupported_is_named_with_its_line(function, message):
    with pytest.raises(
        UnsupportedStep,
        match=rf"{message} \(.*test_fused_rules.py:{function.__code__.co_firstlineno}\)",
    ):
        Kernel(lambda _, x, s: (s, function(x)), (), np.zeros(3, np.float32), (), targets.cpu())


def test_a_branch_spreads_a_small_array_from_outside_it(target):
    def spread(x, n):
        row = x + 1
        return lax.cond(
            n > 0, lambda: jnp.broadcast_to(row, (20, 40)), lambda: row[:20, None] * row
        )

    check(target, spread, generated("i", 40), generated("i"))
