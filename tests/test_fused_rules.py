"""Each rule of the lowering against JAX, on generated inputs. Many share a kernel, for speed."""

import dataclasses
import functools
import itertools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from scipy import special

from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.engines.fused import movement, targets, unrolling
from acap_jax.engines.fused.kernel import Kernel
from acap_jax.engines.fused.lowering import Frame, UnsupportedStep
from acap_jax.engines.fused.rules import AFTER_JAX_0_10, RULES
from acap_jax.engines.fused.scalars import DTYPES, OPERATIONS
from acap_jax.engines.fused.tensors import Lazy
from acap_jax.engines.fused.workspace import Workspace

SPECIAL = {
    "f": [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 1e-20, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan],
    "i": [0, 1, -1, 2, 31, 32, 33, -7, 2**31 - 1, -(2**31)],
    "u": [0, 1, 2, 31, 32, 33, 2**31, 2**32 - 1],
    "b": [False, True],
}
LAX_NAMES = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "bitwise_not"}
REPLICAS = 37
slow = pytest.mark.slow


@functools.cache
def _generator_of(test):
    return np.random.default_rng(list(test.encode()))


def rng():
    """Each test has its own, so its inputs do not depend on which tests ran before."""
    return _generator_of(os.environ["PYTEST_CURRENT_TEST"])


def generated(kind, *shape):
    size = (REPLICAS, *shape)
    values = rng().normal(size=size) * 2 if kind == "f" else rng().integers(-9, 10, size)
    return (values > 0) if kind == "b" else values.astype(DTYPES[kind])


def on_cpu(function, *arguments):
    """XLA's CPU back end applies duplicate scatters in order; on a GPU any order may win."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.device_get(
            jax.jit(lambda *rows: lax.map(lambda row: function(*row), rows))(*arguments)
        )


def lowered(function, *example, target=None):
    target = target or targets.cpu()
    return Kernel(lambda _, own, state: (state, function(*own)), (), list(example), (), target)


def in_kernel(target, function, *arguments):
    """Arguments and results have the replica as their first axis."""
    kernel = lowered(function, *(argument[0] for argument in arguments), target=target)
    workspace = Workspace(kernel, len(arguments[0]))
    workspace.write(kernel.own, [np.moveaxis(argument, 0, -1) for argument in arguments])
    workspace.launch()
    results = jax.tree.map(workspace.device.to_host, workspace.read(kernel.results))
    return jax.tree.map(lambda x: np.moveaxis(x, -1, 0), results)


def check(target, function, *arguments, tolerance=1e-5):
    def compare(path, found, expected):
        name = jax.tree_util.keystr(path)
        if expected.dtype == np.float32:
            np.testing.assert_allclose(
                found, expected, tolerance, tolerance, err_msg=name, strict=True
            )
        else:
            np.testing.assert_array_equal(found, expected, err_msg=name, strict=True)

    found = in_kernel(target, function, *arguments)
    jax.tree.map_with_path(compare, found, on_cpu(function, *arguments))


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
        results["erf_inv"], results["log2"] = lax.erf_inv(x), jnp.log2(x)
        results["mask"] = x * (y > 0), (y > 0) * 1.0 * x
        zeros = jnp.clip(x, 0, 1), jnp.clip(x, -1, 0), jnp.maximum(x, y), jnp.minimum(x, y)
        results["signs of zero"] = [1 / zero for zero in zeros]
        results["nextafter"] = lax.nextafter(jnp.abs(x) + 1, y)
    return results


def operand_pairs(kind):
    special = np.array(list(itertools.product(SPECIAL[kind], repeat=2))).astype(DTYPES[kind])
    wide = (
        rng().integers(0, 2**32, (200, 2)).astype(DTYPES[kind])
        if kind in "iu"
        else generated(kind, 2)
    )
    small = (
        rng().uniform(-1, 1, (200, 2)).astype(DTYPES[kind]) if kind == "f" else generated(kind, 2)
    )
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


def test_functions_are_good_to_an_ulp_or_two(target):
    x = np.concatenate([rng().uniform(-80, 80, 4000), rng().uniform(-1, 1, 4000)])
    x = np.append(x, [-1.2e4, 1.2e4, 2, 3, 4]).astype(np.float32)
    y = rng().uniform(-6, 6, len(x)).astype(np.float32)

    def functions(xp, log_gamma, x, y):
        bounded, size = xp.clip(x, -80, 80), abs(x)
        waves = xp.sin(x), xp.cos(x)
        return xp.exp(bounded), xp.log(size), xp.tanh(x), *waves, size**y, log_gamma(size)

    found = in_kernel(target, functools.partial(functions, jnp, lax.lgamma), x, y)
    exact = functions(np, special.gammaln, x.astype(float), y.astype(float))
    for ours, right in zip(found, exact, strict=True):
        np.testing.assert_array_max_ulp(ours, right.astype(np.float32), 2)


def test_long_sums_do_not_drift(target):
    def sums(x):
        tenths = jnp.full(10**6, x)
        return tenths.mean(), tenths.cumsum()[-1] / 1e6, tenths @ jnp.full(10**6, 1e-6)

    x = np.float32([0.1, -0.3, np.inf, np.nan])
    for found in in_kernel(target, sums, x):
        np.testing.assert_allclose(found, x, 3e-7)


def moves(x, _):
    rows = len(x)
    return [
        x.T, x[::-1, 1::2], x.reshape(-1, rows).T.ravel(), x[:, None, 1], jnp.tile(x, (1, 2)),
        jnp.broadcast_to(x[0], (3, len(x[0]))), jnp.concatenate([x, x[:1], x[:0]]),
        jnp.stack([x, x[::-1]], axis=1), jnp.split(x, [1], axis=1), jnp.unstack(x[:2]),
        lax.pad(x, x[0, 0], [(1, -1, 1), (0, 2, 0)]), lax.reshape(x, (x.size,), (1, 0)),
        lax.broadcasted_iota(np.float32, x.shape, 1), jnp.squeeze(x[:1]),
        jnp.diag(x[:3, :3]), jnp.diag(x[0], 1),
        lax.broadcast_in_dim(x, (len(x[0]), 1, rows), (2, 0)),
        lax.slice(x, np.array([1, 0]), (np.int64(rows), np.int32(3)), np.array([1, 2])),
    ]  # fmt: skip


def reduces(x, _):
    results = [x.max(0), x.min(1), x.max(), x.argmax(1), x.argmin(0), x.any(0), x.all(1), x @ x[0]]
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
        pytest.param(size, kind, marks=[slow] * (size == "looped" and kind in "ub"))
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
        "vmap": jax.vmap(lambda m: lax.while_loop(lambda c: c[0] < m, step, (0, table, m)))(x[0]),
        "unrolled": lax.fori_loop(0, 3, lambda i, t: t.at[i].add(t[n]), table, unroll=True),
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


def sorts(x, i):
    return [
        jnp.sort(x), jnp.argsort(x, axis=0, descending=True), lax.sort((i, x[0]), num_keys=2),
        lax.top_k(x, 2), lax.top_k(x[0], len(i)),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "length"),
    [("f", 5), ("f", 300)]
    + [pytest.param(*case, marks=slow) for case in itertools.product("fiub", (2, 17, 40))],
)
def test_sorting(target, kind, length):
    x = rng().choice(np.array(SPECIAL[kind]).astype(DTYPES[kind]), (REPLICAS, 2, length))
    check(target, sorts, x, generated("i", length) // 4, tolerance=0)


def solves(a, b):
    root = jnp.linalg.cholesky(a @ a.mT)
    solution = jnp.linalg.solve(a, b)
    return root, solution, lax.linalg.triangular_solve(a, b.mT, lower=True)


@pytest.mark.parametrize(
    "shape",
    [(2, 4), *(pytest.param(s, marks=slow) for s in [(1,), (2, 3, 8), (12,), (2, 16)])],
)
def test_linear_systems_against_numpy(target, shape):
    a = generated("f", *shape, size := shape[-1]) + 4 * size * np.eye(size, dtype=np.float32)
    b, shuffled = generated("f", *shape, 2), rng().permutation(size)

    def function(a, b):
        return solves(a, b), jnp.linalg.inv(a[..., shuffled, :])

    found, a = in_kernel(target, function, a, b), a.astype(float)
    right = np.linalg.cholesky(a @ a.mT), np.linalg.solve(a, b), b.mT @ np.linalg.inv(np.tril(a))
    right = right, np.linalg.inv(a[..., shuffled, :])
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), found, right)


def test_every_form_of_triangular_solve_and_matrices_that_fail(target):
    def function(a, singular):
        names = "left_side", "lower", "transpose_a", "unit_diagonal"
        forms = itertools.product([False, True], repeat=4)
        return (
            [
                lax.linalg.triangular_solve(a, a + 1, **dict(zip(names, f, strict=True)))
                for f in forms
            ],
            [lax.linalg.lu(x) for x in (a[:2], a[:, :2], singular)],
            jnp.linalg.cholesky(singular),
        )

    singular = np.tile(np.float32([[[1, 1], [1, 1]], [[0, 1], [0, -1]]]), (REPLICAS, 1, 1, 1))
    check(target, function, generated("f", 3, 3) + 9 * np.eye(3, dtype=np.float32), singular)


CLOSED_OVER = jax.random.key(7)


def other_draws(seed, shapes):
    key, threefry = slot_key(seed, DrawsFor.POLICY, 3), jax.random.key(seed)
    return [
        jax.random.gamma(key, jnp.abs(shapes)), jax.random.permutation(key, 6),
        jax.random.uniform(jax.random.split(threefry)[1], (3,)),
        jax.random.bits(jax.random.fold_in(CLOSED_OVER, seed)),
    ]  # fmt: skip


def test_gamma_draws_permutations_and_other_keys(target):
    check(target, other_draws, generated("i"), generated("f", 3))


@slow
def test_what_jax_builds_of_the_rules(target):
    def function(seed, x):
        key, shapes = slot_key(seed, DrawsFor.POLICY, 3), jnp.abs(x) + 0.1
        return [
            jax.random.beta(key, shapes, 2), jax.random.dirichlet(key, shapes),
            jax.vmap(jax.random.gamma)(jax.random.split(key, len(x)), shapes),
            jax.random.poisson(jax.random.key(jax.random.bits(key)), 8 * shapes),
            jax.random.normal(jax.random.PRNGKey(seed), (70,)),
            jax.random.choice(key, x, (2,), replace=False), jnp.median(x), jnp.quantile(x, 0.3),
            jnp.linalg.slogdet(jnp.outer(x, x) + jnp.diag(shapes))[1], jnp.polyval(x, x / 4),
            jax.scipy.stats.norm.cdf(x), jax.scipy.special.betaln(shapes, 3),
            jax.grad(lambda x: jnp.tanh(x).sum())(x), jnp.empty(2).at[:].set(x[:2]),
        ]  # fmt: skip

    check(target, function, generated("i"), generated("f", 4), tolerance=1e-4)


def test_wide_problems_get_real_loops():
    def lines(width):
        x = np.zeros((width, width), np.float32)
        kernel = lowered(lambda x: jnp.tanh(x @ x).cumsum(0).argmax(1), x)
        return kernel.source.text.count("\n")

    assert lines(900) == lines(300) < 200


def long_chain(key, n):
    x = jax.random.uniform(key) + jnp.arange(n)
    return functools.reduce(lambda x, k: jnp.where(x > k, x * x, x - k), range(30), x)


COSTLY = {
    "keys": lambda key, n: jax.vmap(jax.random.uniform)(jax.random.split(key, n)),
    "draws": lambda key, n: jax.random.uniform(key, (4 * n,)),
    "bincount": lambda key, n: jnp.bincount(jax.random.randint(key, (n,), 0, 16), length=16),
    "chain": long_chain,
}


@pytest.mark.parametrize("name", COSTLY)
def test_costly_work_on_small_arrays_gets_real_loops(name):
    def function(seed):
        return COSTLY[name](slot_key(seed, DrawsFor.POLICY, 1), unrolling.UNROLLED)

    assert lowered(function, np.int32(0)).source.text.count("\n") < 6000


@slow
@pytest.mark.parametrize("name", COSTLY)
def test_work_that_was_too_costly_to_unroll(target, name):
    def function(seed):
        return COSTLY[name](slot_key(seed, DrawsFor.POLICY, 1), unrolling.UNROLLED)

    check(target, function, generated("i"))


@slow
@pytest.mark.parametrize("family", [moves, reduces, indexes])
def test_array_rules_at_the_lowest_limit(target, monkeypatch, family):
    monkeypatch.setattr(unrolling, "STEP_COST", 0)
    check(target, family, generated("f", 9, 5), generated("i", 4), tolerance=1e-4)


def test_the_cases_above_use_every_rule(monkeypatch):
    used, apply = set(), Frame._apply
    monkeypatch.setattr(
        Frame, "_apply", lambda self, step, x: used.add(step.primitive) or apply(self, step, x)
    )
    x, table, n = np.zeros((5, 4), np.int32), np.zeros(4, np.int32), np.int32(0)
    cases = [(scalar_operations, [DTYPES[kind](0)] * 2) for kind in "fi"]
    cases += [(family, [x, table]) for family in (moves, reduces, indexes, sorts)]
    cases += [(family, [n, np.zeros(5, np.float32)]) for family in (draws, other_draws)]
    cases += [(loops, [x, table, n]), (solves, [np.eye(2, dtype=np.float32)] * 2)]
    for function, own in cases:
        lowered(function, *own)
    assert set(RULES) - used - set(AFTER_JAX_0_10) == set()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: jnp.linalg.eigvalsh(jnp.diag(x)), "eigh"),
        (lambda x: x.astype(np.int8).astype(np.int32), "convert_element_type on int8"),
        (lambda x: jnp.linalg.inv(x[0] * jnp.eye(17)), "more than 16 rows or columns"),
        (lambda x: [io_callback(np.sin, x, x), x][1], "io_callback"),
    ],
)
def test_what_is_unsupported_is_named_with_its_line(function, message):
    with pytest.raises(
        UnsupportedStep,
        match=rf"{message} \(.*test_fused_rules.py:{function.__code__.co_firstlineno}\)",
    ):
        lowered(function, np.zeros(3, np.float32))


def test_a_new_parameter_of_any_primitive_is_unsupported(monkeypatch):
    apply, refused = Frame._apply, {}

    def with_a_new_parameter(frame, step, operands):
        if step.primitive not in refused:
            changed = dataclasses.replace(step, params=step.params | {"novelty": 1})
            with pytest.raises(Exception, match="novelty") as refused[step.primitive]:
                apply(frame, changed, operands)
        return apply(frame, step, operands)

    monkeypatch.setattr(Frame, "_apply", with_a_new_parameter)
    x, table = np.zeros((5, 4), np.int32), np.zeros(4, np.int32)
    for family in moves, reduces, indexes, sorts:
        lowered(family, x, table)
    lowered(loops, x, table, np.int32(0))
    assert {"add", "gather", "scan", "while", "cond", "sort", "dot_general"} <= refused.keys()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda frame, x: x.missing, r"neg in this form \[AttributeError"),
        (lambda frame, x: movement.reshaped(x, (3, 1)), r"neg with a result of float32\[3\]"),
        (lambda frame, x: Lazy(x.code, x.shape, "f", lambda _: 1 / 0, []), "ZeroDivisionError"),
    ],
)
def test_an_error_in_a_rule_is_unsupported(monkeypatch, rule, message):
    monkeypatch.setitem(RULES, "neg", rule)
    with pytest.raises(UnsupportedStep, match=message):
        lowered(jnp.negative, np.zeros(3, np.float32))


def test_x64_in_the_users_program_changes_no_kernel():
    example = np.int32(0), np.zeros(5, np.float32)
    with jax.enable_x64(True):
        text = lowered(draws, *example).source.text
    assert text == lowered(draws, *example).source.text


def test_a_branch_spreads_a_small_array_from_outside_it(target):
    def spread(x, n):
        row = x + 1
        return lax.cond(
            n > 0, lambda: jnp.broadcast_to(row, (20, 40)), lambda: row[:20, None] * row
        )

    check(target, spread, generated("i", 40), generated("i"))
