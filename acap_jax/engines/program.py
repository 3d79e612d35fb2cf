"""What every engine runs: a pure function that takes one replica through one chunk of slots."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.protocol import PyTree

SPANS = 64


class Model(Protocol):
    """One replica, a slot at a time."""

    @property
    def longest_span(self) -> int:
        """The most slots over which the counters can be summed in int32."""

    def rounding(self, counter: str) -> int:
        """How far rounding alone can move one slot's counter."""

    def init(self, params: Any) -> PyTree: ...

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
    def example(cls) -> "Chunk":
        return cls(np.zeros(SPANS + 1, np.int32), np.False_)


class Replica(NamedTuple):
    point: Any  # [] its row in the table of parameters
    seed: Any  # []


class Report(NamedTuple):
    counters: Any  # [SPANS, width] the sums over each span, flattened
    summary: dict[str, Any]  # zeros until the last chunk


class Session(Protocol):
    """A batch on a device. What it returns is NumPy arrays, whose last axis is the replica."""

    def advance(self, chunk: Chunk) -> Report: ...

    def state(self, replicas: Sequence[int] | None = None) -> PyTree: ...


class Engine(Protocol):
    name: str
    device: str
    memory: int
    """The bytes that its device has free."""
    width: int
    """How many counters it reports."""
    processors: int
    """Its cores or GPUs."""
    workers: int
    """How many batches to run at once."""
    batch_limit: int
    """The most replicas in a batch, for speed; memory may allow fewer."""
    batch_step: int
    """Batches of a multiple of this many replicas waste nothing."""
    replica_bytes: int
    fewest_replicas: int
    """A smaller batch takes the memory of this many."""

    def start(self, replicas: Replica, worker: int, state: Sequence[np.ndarray] | None) -> Session:
        """A batch on this worker's device, from the start or from the leaves of a saved state."""


class Program:
    def __init__(self, model: Model, params: Sequence[PyTree]) -> None:
        self.model, self.points = model, len(params)
        self.table = jax.tree.map(_stack_unless_equal, *params)
        self.slot = jax.jit(model.slot)  # so that it is traced once, however often it is used
        scalar = np.int32(0)
        self.state = jax.eval_shape(model.init, params[0])
        self.state = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), self.state)
        self.counters = jax.eval_shape(self.slot, params[0], scalar, self.state, scalar)[1]
        self.summary = jax.eval_shape(model.summary, params[0], self.state)
        self.width = sum(counter.size for counter in self.counters.values())

    @property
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
            (start, stop), carry = edges, (state, zeros(self.counters))
            if stride > 1:

                def run(number: Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
                    slots = edges[0] + number * stride + jnp.arange(stride, dtype=np.int32)
                    return lax.scan(lambda c, t: (slot(t, c), None), carry, slots, unroll=True)[0]

                runs = (stop - start) // stride
                start, carry = start + runs * stride, lax.fori_loop(0, runs, run, carry)
            state, sums = lax.fori_loop(start, stop, slot, carry)
            return state, jnp.concatenate([sums[name].ravel() for name in self.counters])

        state = lax.cond(chunk.edges[0] == 0, lambda: self.model.init(params), lambda: state)
        state, counters = lax.scan(span, state, (chunk.edges[:-1], chunk.edges[1:]))
        summary = lax.cond(
            chunk.is_last, lambda: self.model.summary(params, state), lambda: zeros(self.summary)
        )
        return state, Report(counters, summary)

    def named(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        """Undo the flattening along the first axis."""
        ends = np.cumsum([counter.size for counter in self.counters.values()])
        return {
            name: totals[end - counter.size : end].reshape(counter.shape + totals.shape[1:])
            for (name, counter), end in zip(self.counters.items(), ends, strict=True)
        }


def zeros(shapes: PyTree, *batch: int) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.zeros((*batch, *leaf.shape), leaf.dtype), shapes)


def _stack_unless_equal(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """What all points share keeps a single row, and is computed once for a whole batch."""
    if all(other is first or np.array_equal(other, first) for other in others):
        return np.asarray(first)[None]
    return np.stack([first, *others])
