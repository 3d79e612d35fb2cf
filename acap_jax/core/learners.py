"""Work that every learner does: side by side on `scan`, and in a real loop in a kernel.

Each function here is a loop, with a rule that makes it array code under `vmap`. Only `scan` maps
its replicas with `vmap`, so a kernel has the loop's body once, however many learners there are.
"""

import functools
from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeVar

import jax
from jax import lax
from jax.custom_batching import custom_vmap

from acap_jax.core.precision import is_debugged

Total = TypeVar("Total")
NO_TABLE = 64
"""Larger arrays are mapped even for one learner, or XLA would copy them to drop that axis."""


def each_learner(function: Callable[..., Any], *rows: Any) -> Any:
    """`jax.vmap(function)(*rows)`, for arrays whose first axis is the learner.

    >>> import jax.numpy as jnp
    >>> each_learner(lambda scores: scores.argmax(), jnp.array([[1, 5], [7, 2]])).tolist()
    [1, 0]
    """
    if is_debugged():
        each = (function(*jax.tree.map(itemgetter(n), rows)) for n in range(_learners(rows)))
        return jax.tree.map(lambda *parts: jax.numpy.stack(parts), *each)
    if _learners(rows) == 1 and all(x.size <= NO_TABLE for x in jax.tree.leaves(rows)):
        return _of_only_row(function, rows)
    one, closed_over = _opened(function, *jax.tree.map(lambda x: x[0], rows))

    def looped(values: Any, rows: Any) -> Any:
        if _learners(rows) == 1:
            return _of_only_row(functools.partial(one, values), rows)
        return lax.map(lambda row: one(values, *row), rows)

    def at_once(values: Any, rows: Any) -> Any:
        return jax.vmap(lambda row: one(values, *row))(rows)

    return _unless_mapped(looped, at_once)(closed_over, rows)


def in_any_order(
    function: Callable[..., tuple[Total, Any]], total: Total, *rows: Any
) -> tuple[Total, Any]:
    """`function(total, *rows)`, which adds the rows of some learners to what they all share.

    It gives the new total, and results with a row for each of those learners. It must give the
    same whether it gets all learners at once or one after another.
    """
    if _learners(rows) == 1 or is_debugged():
        return function(total, *rows)
    one, for_one = _opened(function, total, *jax.tree.map(lambda x: x[:1], rows))
    every, for_every = _opened(function, total, *rows)

    def looped(values: Any, _: Any, total: Total, rows: Any) -> Any:
        def step(total: Total, row: Any) -> Any:
            total, results = one(values, total, *jax.tree.map(lambda x: x[None], row))
            return total, jax.tree.map(lambda x: x[0], results)

        return lax.scan(step, total, rows)

    def at_once(_: Any, values: Any, total: Total, rows: Any) -> Any:
        return every(values, total, *rows)

    return tuple(_unless_mapped(looped, at_once)(for_one, for_every, total, rows))


def _learners(rows: Any) -> int:
    return len(jax.tree.leaves(rows)[0])


def _of_only_row(function: Callable[..., Any], rows: Any) -> Any:
    results = function(*jax.tree.map(lambda x: x[0], rows))
    return jax.tree.map(lambda x: jax.numpy.asarray(x)[None], results)


def _opened(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], Any]:
    """The function with the arrays that it closes over as a first argument, and those arrays."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    jaxpr, structure = traced.jaxpr, jax.tree.structure(shapes)

    def opened(values: Any, *arguments: Any) -> Any:
        results = jax.core.eval_jaxpr(jaxpr, values, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(structure, results)

    return opened, list(traced.consts)


def _unless_mapped(looped: Callable[..., Any], at_once: Callable[..., Any]) -> Callable[..., Any]:
    def rule(_size: int, is_mapped: list[Any], *arguments: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(is_mapped))
        results = jax.vmap(at_once, axes)(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    function = custom_vmap(looped)
    function.def_vmap(rule)
    return function
