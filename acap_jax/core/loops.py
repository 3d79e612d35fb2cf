"""Control flow for rare work on large state.

Under `vmap`, `lax.cond` runs both branches and a loop of varying length copies its whole carry
on every pass. These two loops run only as often as some replica needs.
"""

from collections.abc import Callable
from typing import TypeVar

from jax import Array, lax
from jax.custom_batching import custom_vmap

State = TypeVar("State")


def when(due: Array, change: Callable[[State], State], state: State) -> State:
    """`change(state) if due else state`, at no cost in slots where no replica is due.

    Pass large inputs in `state` and change them too: XLA hoists work on the rest out of the loop.
    """
    return lax.while_loop(lambda c: c[0], lambda c: (~c[0], change(c[1])), (due, state))[1]


@custom_vmap
def _longest(passes: Array) -> Array:
    return passes


@_longest.def_vmap
def _longest_in_batch(_size: int, _batched: list[bool], passes: Array) -> tuple[Array, bool]:
    return _longest(passes.max(axis=0)), False


def repeat_at_least(passes: Array, body: Callable[[Array, State], State], state: State) -> State:
    """`lax.fori_loop(0, passes, ...)`, for a body that changes nothing once past `passes`."""
    return lax.fori_loop(0, _longest(passes), body, state)
