"""The table of primitive rules. A rule takes the frame, the operands and the primitive's params."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from acap_jax.core import randomness
from acap_jax.engines.fused import flow, indexing, movement, reductions
from acap_jax.engines.fused.code import Code, Node, Unsupported
from acap_jax.engines.fused.lowering import Frame, Value
from acap_jax.engines.fused.scalars import OPERATIONS
from acap_jax.engines.fused.steps import Routine, flatten
from acap_jax.engines.fused.tensors import Index, Tensor, computed

Rule = Callable[..., Any]


def elementwise(scalar: Callable[..., Node]) -> Rule:
    """The rule for `scalar(code, kind of the result, *operands, **params)`."""

    def rule(frame: Frame, *operands: Tensor, **params: Any) -> Tensor:
        code, kind = frame.code, frame.kind

        def element(index: Index) -> Node:
            nodes = (
                x.at([0 if n == 1 else i for i, n in zip(index, x.shape, strict=False)])
                for x in operands
            )
            if (node := scalar(code, kind, *nodes, **params)).kind != kind:
                raise Unsupported("on mixed types")
            return node

        tensor = computed(code, frame.shape, kind, element, operands)
        if tensor.size:  # a lazy array must fail here, where its line is known
            with code.inside(code.opened()):
                tensor.at([0] * len(tensor.shape))
        return tensor

    return rule


def _operation(op: str, code: Code, kind: str, *operands: Node, **_: Any) -> Node:
    if op == "pow":
        operands = tuple(code.convert(operand, kind) for operand in operands)
    return code.apply(op, *operands)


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


def _wrap_key(frame: Frame, words: Tensor, *, impl: Any) -> Value:
    if impl.name != randomness.NAME:
        raise Unsupported("on a key other than the slot's")
    return tuple(movement.unstack(words, len(words.shape) - 1))


def _unwrap_key(frame: Frame, key: Value) -> Tensor:
    return movement.stack(key, len(key[0].shape))


@functools.cache
def _traced(
    function: Callable[..., Any], static: tuple[Any, ...], *shapes: tuple[int, ...]
) -> Routine:
    """The generator's own function, over arrays of keys."""

    def over_keys(words: Any, *data: Any) -> Any:
        signature = f"(w){',()' * len(data)}->({','.join(f'n{n}' for n in range(rank))})"
        return jax.numpy.vectorize(lambda *args: function(*args, *static), signature=signature)(
            words, *data
        )

    avals = [jax.ShapeDtypeStruct(shape, np.uint32) for shape in shapes]
    one = [
        jax.ShapeDtypeStruct(shape, np.uint32)
        for shape in [(randomness.KEY_WORDS,), ()][: len(shapes)]
    ]
    rank = jax.eval_shape(lambda *args: function(*args, *static), *one).ndim
    return flatten(jax.make_jaxpr(over_keys)(*avals))


def _generator(
    function: Callable[..., Any], frame: Frame, key: Value, *data: Tensor, **params: Any
) -> Value:
    operands = [_unwrap_key(frame, key), *data]
    static = tuple(params[name] for name in ("bit_width", "shape") if name in params)
    (words,) = frame.call(_traced(function, static, *(x.shape for x in operands)), operands)
    return words if "bit_width" in params else tuple(movement.unstack(words, len(words.shape) - 1))


def _unchanged(frame: Frame, *operands: Value, **_: Any) -> list[Value]:
    return list(operands)


RULES: dict[str, Rule] = {
    **{op: elementwise(partial(_operation, op)) for op in OPERATIONS},
    **{f"{op}_to": elementwise(partial(_in_total_order, op)) for op in ("lt", "le")},
    "add_any": elementwise(partial(_operation, "add")),
    "select_n": elementwise(_select_n),
    "clamp": elementwise(
        lambda code, _, low, x, high: code.apply("min", code.apply("max", x, low), high)
    ),
    "integer_pow": elementwise(_integer_pow),
    "square": elementwise(partial(_integer_pow, y=2)),
    "round": elementwise(_round),
    "convert_element_type": elementwise(lambda code, kind, x, **_: code.convert(x, kind)),
    "bitcast_convert_type": elementwise(lambda code, kind, x, **_: code.apply(f"bits_{kind}", x)),
    **dict.fromkeys(["copy", "stop_gradient", "optimization_barrier", "random_clone"], _unchanged),
    "broadcast_in_dim": movement.broadcast_in_dim,
    "reshape": movement.reshape,
    "squeeze": lambda frame, x, **_: movement.reshaped(x, frame.shape),
    "transpose": lambda _, x, permutation: movement.transposed(x, permutation),
    "slice": lambda frame, x, start_indices, strides, **_: movement.sliced(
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
    "random_wrap": _wrap_key,
    "random_unwrap": _unwrap_key,
    "random_bits": partial(_generator, randomness.random_bits),
    "random_split": partial(_generator, randomness.split),
    "random_fold_in": partial(_generator, randomness.fold_in),
}
