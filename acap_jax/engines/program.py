"""What every engine runs: a pure function that takes one replica through one chunk of slots."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.protocol import PyTree
from acap_jax.engines.fingerprint import of_routines
from acap_jax.engines.fused.steps import Routine, flatten
from acap_jax.engines.sizes import Size, size_of

SPANS = 64


class Model(Protocol):
    """One replica, a slot at a time."""

    @property
    def longest_span(self) -> int:
        """The most slots over which the counters can be summed in int32."""

    def differences(
        self, found: dict[str, np.ndarray], wanted: dict[str, np.ndarray], slots: int
    ) -> dict[str, np.ndarray]:
        """Where two engines' sums over so many slots are further apart than rounding explains."""

    def init(self, params: Any, seed: Array) -> PyTree: ...

    def slot(
        self, params: Any, seed: Array, state: PyTree, t: Array
    ) -> tuple[PyTree, dict[str, Array]]:
        """The next state, and int32 counters to be summed over slots."""

    def summary(self, params: Any, state: PyTree) -> dict[str, Array]: ...


class Chunk(NamedTuple):
    """Span i has the slots after edges[i], up to edges[i + 1]. Spare spans are empty."""

    edges: Any  # [SPANS + 1]
    is_last: Any  # []

    @classmethod
    def of(cls, edges: Sequence[int], is_last: bool = False) -> "Chunk":
        padded = [*edges, *[edges[-1]] * (SPANS + 1 - len(edges))]
        return cls(np.array(padded, np.int32), np.bool_(is_last))


class Replica(NamedTuple):
    point: Any  # [] its row in the table of parameters
    seed: Any  # []


class Report(NamedTuple):
    counters: Any  # [SPANS, width] the sums over each span, flattened
    summary: dict[str, Any]  # zeros until the last chunk


class Layout(tuple[tuple[str, tuple[int, ...]], ...]):
    """The name and shape of each counter, in the order in which they are flattened."""

    @property
    def width(self) -> int:
        return sum(math.prod(shape) for _, shape in self)

    def named(self, flat: Any) -> dict[str, Any]:
        """Undo the flattening along the first axis."""
        ends = itertools.accumulate(math.prod(shape) for _, shape in self)
        return {
            name: flat[end - math.prod(shape) : end].reshape(shape + flat.shape[1:])
            for (name, shape), end in zip(self, ends, strict=True)
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    model: Model
    points: int
    table: PyTree
    """The parameters, with a row for each point, or one row where all points agree."""
    init: Callable[..., Any]
    slot: Callable[..., Any]
    finish: Callable[..., Any]
    traces: tuple[Any, Any, Any]
    """The jaxprs of those three. They are traced once, so what runs is what was fingerprinted."""
    state: PyTree
    summary: dict[str, Any]
    counters: Layout

    @classmethod
    def of(cls, model: Model, params: Sequence[PyTree]) -> "Program":
        init, slot, finish = jax.jit(model.init), jax.jit(model.slot), jax.jit(model.summary)
        table, scalar = jax.tree.map(_stack_unless_equal, *params), np.int32(0)
        example = jax.tree.map(lambda rows: rows[0], table)
        start = init.trace(example, scalar)
        state = _shapes(start.out_info)
        step, end = slot.trace(example, scalar, state, scalar), finish.trace(example, state)
        return cls(
            model=model,
            points=len(params),
            table=table,
            init=init,
            slot=slot,
            finish=finish,
            traces=(start.jaxpr, step.jaxpr, end.jaxpr),
            state=state,
            summary=_shapes(end.out_info),
            counters=Layout((name, counter.shape) for name, counter in step.out_info[1].items()),
        )

    @functools.cached_property
    def routines(self) -> list[Routine]:
        return [flatten(trace) for trace in self.traces]

    @functools.cached_property
    def fingerprint(self) -> str:
        return of_routines(self.routines, list(self.summary), self.counters)

    @functools.cached_property
    def slot_size(self) -> Size:
        return size_of(self.routines[1])

    @functools.cached_property
    def state_bytes(self) -> int:
        return 4 * sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.state))

    @property
    def swept_bytes(self) -> int:
        return sum(rows[0].nbytes for rows in jax.tree.leaves(self.table) if len(rows) > 1)

    def advance(
        self, table: PyTree, chunk: Chunk, replica: Replica, state: PyTree, stride: int = 1
    ) -> tuple[PyTree, Report]:
        """`state` is ignored in the first chunk. `stride` slots at a time are unrolled."""
        params = jax.tree.map(
            lambda rows: rows[0] if len(rows) == 1 else rows[replica.point], table
        )

        def slot(done: Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
            state, counters = self.slot(params, replica.seed, carry[0], done + 1)
            return state, jax.tree.map(jnp.add, carry[1], counters)

        def span(state: PyTree, edges: tuple[Array, Array]) -> tuple[PyTree, Array]:
            nothing = {name: jnp.zeros(shape, np.int32) for name, shape in self.counters}
            (start, stop), carry = edges, (state, nothing)
            if stride > 1:

                def run(number: Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
                    slots = edges[0] + number * stride + jnp.arange(stride, dtype=np.int32)
                    return lax.scan(lambda c, t: (slot(t, c), None), carry, slots, unroll=True)[0]

                runs = (stop - start) // stride
                start, carry = start + runs * stride, lax.fori_loop(0, runs, run, carry)
            state, sums = lax.fori_loop(start, stop, slot, carry)
            return state, jnp.concatenate([sums[name].ravel() for name, _ in self.counters])

        is_first = chunk.edges[0] == 0
        state = lax.cond(is_first, lambda: self.init(params, replica.seed), lambda: state)
        state, counters = lax.scan(span, state, (chunk.edges[:-1], chunk.edges[1:]))
        summary = lax.cond(
            chunk.is_last, lambda: self.finish(params, state), lambda: zeros(self.summary)
        )
        return state, Report(counters, summary)


def zeros(shapes: PyTree, *batch: int) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.zeros((*batch, *leaf.shape), leaf.dtype), shapes)


def _shapes(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


def _stack_unless_equal(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """What all points share keeps a single row, and is computed once for a whole batch."""
    if all(other is first or np.array_equal(other, first) for other in others):
        return np.asarray(first)[None]
    return np.stack([first, *others])
