"""The table of primitive rules. A rule takes the frame, the operands and the primitive's params."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from acap_jax.engines.fused import draws, flow, indexing, linear, movement, reductions, sorting
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.lowering import Frame, Rule, Value, in_jax
from acap_jax.engines.fused.nodes import Node
from acap_jax.engines.fused.scalars import ALL, DTYPES, OPERATIONS
from acap_jax.engines.fused.tensors import Index, Tensor, computed, constant, viewed


def elementwise(scalar: Callable[..., Node]) -> Rule:
    """The rule for `scalar(code, kind of the result, *operands, **params)`."""

    def rule(frame: Frame, *operands: Tensor, **params: Any) -> Tensor:
        code, kind, size = frame.code, frame.kind, math.prod(frame.shape)
        operands = tuple(x.reusable() if x.size < size else x for x in operands)

        def element(index: Index) -> Node:
            nodes = (
                x.at([0 if n == 1 else i for i, n in zip(index, x.shape, strict=False)])
                for x in operands
            )
            return scalar(code, kind, *nodes, **params)

        # One element is tried now, since a lazy array must fail here, where its line is known.
        with code.inside(code.opened()):
            examples = [code.emit("example", x.kind) for x in operands]
            if scalar(code, kind, *examples, **params).kind != kind:
                raise Unsupported("on mixed types")
            work = sum(ALL[node.op].work for node in code.block.nodes[len(operands) :])
        return computed(code, frame.shape, kind, element, operands, work)

    return rule


def _operation(op: str, code: Code, kind: str, *operands: Node) -> Node:
    if op == "pow":
        operands = tuple(code.convert(operand, kind) for operand in operands)
    return code.apply(op, *operands)


def _erf_inv(code: Code, kind: str, x: Node) -> Node:
    log = code.apply("log1p", code.apply("mul", code.apply("neg", x), x))
    return code.apply("erf_inv_given_log", x, code.apply("neg", log))


def _mul_by_mask(code: Code, kind: str, x: Node, mask: Node) -> Node:
    if mask.is_constant:  # which `scan` would broadcast over its replicas
        return code.apply("mul", x, code.convert(mask, kind))
    return code.apply("select", mask, x, code.constant(0, kind))


def _in_total_order(op: str, code: Code, kind: str, *operands: Node) -> Node:
    """As `searchsorted` compares: -0 comes before 0, and NaN after all numbers."""

    def rank(x: Node) -> Node:
        word = code.apply("bits_i", x)
        return code.apply(
            "select", code.apply("lt", word, 0), code.apply("xor", word, 2**31 - 1), word
        )

    return code.apply(op, *(rank(x) if x.kind == "f" else x for x in operands))


def _select_n(code: Code, kind: str, which: Node, *cases: Node) -> Node:
    if which.kind == "b":
        return code.apply("select", which, cases[-1], cases[0])
    node = cases[0]
    for number, case in enumerate(cases[1:], 1):
        node = code.apply("select", code.apply("ge", which, number), case, node)
    return node


def _integer_pow(code: Code, kind: str, x: Node, *, y: int) -> Node:
    if y < 0:
        return code.apply("div", 1, _integer_pow(code, kind, x, y=-y))
    if y < 2:
        return x if y else code.constant(1, kind)
    rest = _integer_pow(code, kind, code.apply("mul", x, x), y=y // 2)
    return code.apply("mul", x, rest) if y % 2 else rest


def _round(code: Code, kind: str, x: Node, *, rounding_method: Any) -> Node:
    to_even = rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN
    return code.apply("round_even" if to_even else "round_away", x)


def _unchanged(frame: Frame, *operands: Value) -> list[Value]:
    return list(operands)


def _platform_index(frame: Frame, *, platforms: Sequence[Sequence[str] | None]) -> Tensor:
    """The branch for a CPU, on every target, so that all kernels agree."""
    suited = (n for n, names in enumerate(platforms) if names is None or "cpu" in names)
    return constant(frame.code, np.int32(next(suited)))


def _polynomial(code: Code, kind: str, x: Node, *coefficients: Node, unroll: Any = None) -> Node:
    return functools.reduce(
        lambda total, c: code.apply("add", code.apply("mul", total, x), c), reversed(coefficients)
    )


def _log2(x: jax.Array) -> jax.Array:
    """Exact for powers of 2."""
    fraction, exponent = jnp.frexp(x)
    is_low = fraction < 0.5**0.5
    return exponent - is_low + jnp.log(jnp.where(is_low, 2 * fraction, fraction)) / math.log(2)


def _sinpi(x: jax.Array) -> jax.Array:
    whole = jnp.round(x)
    return jnp.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2))


# What JAX 0.10 spells out, and later versions have primitives for.
AFTER_JAX_0_10: dict[str, Rule] = {
    "empty": lambda frame, shape: viewed(
        constant(frame.code, DTYPES[frame.kind](0)), shape, lambda _: ()
    ),
    "fmuladd": in_jax(lambda a, b, c: a * b + c),
    "log2": in_jax(_log2),
    "one_minus_square": in_jax(lambda x: (1 + x) * (1 - x)),
    "polynomial": elementwise(_polynomial),
    "random_poisson": in_jax(draws.poisson),
    "sinpi": in_jax(_sinpi),
}

RULES: dict[str, Rule] = {
    **{op: elementwise(partial(_operation, op)) for op in OPERATIONS},
    **{f"{op}_to": elementwise(partial(_in_total_order, op)) for op in ("lt", "le")},
    "add_any": elementwise(partial(_operation, "add")),
    "mul_by_mask": elementwise(_mul_by_mask),
    "erf_inv": elementwise(_erf_inv),
    "select_n": elementwise(_select_n),
    "clamp": elementwise(
        lambda code, _, low, x, high: code.apply("min", code.apply("max", x, low), high)
    ),
    "integer_pow": elementwise(_integer_pow),
    "square": elementwise(partial(_integer_pow, y=2)),
    "round": elementwise(_round),
    "convert_element_type": elementwise(lambda code, kind, x: code.convert(x, kind)),
    "bitcast_convert_type": elementwise(lambda code, kind, x: code.apply(f"bits_{kind}", x)),
    **dict.fromkeys(["copy", "stop_gradient", "optimization_barrier", "random_clone"], _unchanged),
    "broadcast_in_dim": movement.broadcast_in_dim,
    "reshape": movement.reshape,
    "squeeze": lambda frame, x, dimensions: movement.reshaped(x, frame.shape),
    "transpose": lambda _, x, permutation: movement.transposed(x, permutation),
    "slice": lambda frame, x, start_indices, limit_indices, strides: movement.sliced(
        x, frame.shape, start_indices, strides
    ),
    "rev": movement.rev,
    "concatenate": lambda _, *pieces, dimension: movement.concatenate(pieces, dimension),
    "stack": lambda _, *pieces, axis: movement.stack(pieces, axis),
    "unstack": lambda _, x, axis: movement.unstack(x, axis),
    "split": lambda _, x, sizes, axis: movement.split(x, sizes, axis),
    "tile": movement.tile,
    "pad": movement.pad,
    "iota": movement.iota,
    **{f"reduce_{op}": partial(reductions.reduce, op) for op in ("max", "min", "and", "or", "xor")},
    "reduce_sum": partial(reductions.reduce, "add"),
    "reduce_prod": partial(reductions.reduce, "mul"),
    **{f"arg{op}": partial(reductions.arg_extreme, op) for op in ("max", "min")},
    **{f"cum{op}": partial(reductions.cumulative, op) for op in ("max", "min")},
    "cumsum": partial(reductions.cumulative, "add"),
    "cumprod": partial(reductions.cumulative, "mul"),
    "dot_general": reductions.dot_general,
    "gather": indexing.gather,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "scatter": partial(indexing.scatter, None),
    **{
        f"scatter-{op}": partial(indexing.scatter, op) for op in ("add", "sub", "mul", "min", "max")
    },
    "cond": flow.cond,
    "while": flow.while_loop,
    "scan": flow.scan,
    "platform_index": _platform_index,
    "sort": in_jax(sorting.sort),
    "top_k": in_jax(sorting.top_k),
    "cholesky": in_jax(linear.cholesky),
    "lu": in_jax(linear.lu),
    "triangular_solve": in_jax(linear.triangular_solve),
    "custom_linear_solve": linear.custom_linear_solve,
    "random_wrap": lambda _, words, impl: tuple(movement.unstack(words, len(words.shape) - 1)),
    "random_unwrap": lambda _, key: movement.stack(key, len(key[0].shape)),
    "random_seed": in_jax(draws.seed),
    "random_bits": in_jax(draws.bits),
    "random_split": in_jax(draws.split),
    "random_fold_in": in_jax(draws.fold_in),
    "random_gamma": in_jax(draws.gamma),
    "threefry2x32": in_jax(draws.threefry),
    "iota_2x32_shape": in_jax(draws.counters),
    **AFTER_JAX_0_10,
}
