"""The loop that all engines share: chunks of slots, saved slots and exact totals."""

import bisect
import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from acap_jax.engines import costs
from acap_jax.engines.program import SPANS, Chunk, Replica
from acap_jax.engines.protocol import Engine

CHUNK_SECONDS = 0.25
"""Chunks take about this long, so that progress and Ctrl-C stay prompt."""


class Schedule(NamedTuple):
    saved_slots: tuple[int, ...]
    """In rising order; the last is the horizon."""
    longest_span: int
    """The most slots over which the engine may sum counters in int32."""

    @property
    def horizon(self) -> int:
        return self.saved_slots[-1]

    @property
    def gain_type(self) -> Any:
        """Holds what a counter gains from one saved slot to the next."""
        is_short = self.horizon <= self.longest_span
        longest = self.horizon if is_short else np.diff(self.saved_slots, prepend=0).max()
        return np.int32 if longest <= self.longest_span else np.int64

    def row(self, done: int) -> int:
        """Of the saved slot that the next slot counts toward."""
        return bisect.bisect(self.saved_slots, done)

    def edges(self, done: int, slots: int) -> list[int]:
        """Of a chunk of at most `slots`, whose spans end at each saved slot."""
        end = min(self.horizon, done + slots)
        edges, row = [done], self.row(done)
        for saved in self.saved_slots[row : row + SPANS]:
            if saved - edges[-1] > self.longest_span:
                edges += range(edges[-1], min(saved, end), self.longest_span)[1 : SPANS + 1]
            if saved >= end:
                return [*edges, end][: SPANS + 1]
            edges.append(saved)
        return edges[: SPANS + 1]


class Snapshot(NamedTuple):
    """What a later `Drive` needs to go on from here."""

    done: int
    gains: np.ndarray
    state: list[np.ndarray]


class Drive:
    """One batch on its way to the horizon. Use it while the worker's device is active."""

    def __init__(
        self,
        engine: Engine,
        replicas: Replica,
        schedule: Schedule,
        size: int | None = None,
        worker: int = 0,
        snapshot: Snapshot | None = None,
    ) -> None:
        size, self._schedule = size or replicas.seed.size, schedule
        self.device = engine.devices[worker % len(engine.devices)]
        self.session = engine.start(replicas, size, worker, snapshot.state if snapshot else None)
        self.done = snapshot.done if snapshot else 0
        shape = len(schedule.saved_slots), engine.program.counters.width, *replicas.seed.shape
        self.gains = self.device.array(shape, schedule.gain_type)
        """[checkpoint, width, point, seed] What the counters gained since the checkpoint before."""
        if snapshot:
            self.gains[: len(snapshot.gains)] = self.device.xp.asarray(snapshot.gains)
        self._slots = CHUNK_SECONDS / costs.slot_seconds(engine, size)

    def chunks(self) -> Iterator[int]:
        """Run to the horizon, yielding the slots of each chunk."""
        schedule = self._schedule
        while self.done < schedule.horizon:
            edges, started = schedule.edges(self.done, math.ceil(self._slots)), time.perf_counter()
            self._add(edges)
            self.device.wait()
            self.done, taken = edges[-1], edges[-1] - edges[0]
            self._slots = taken * CHUNK_SECONDS / (time.perf_counter() - started)
            yield taken

    def _add(self, edges: list[int]) -> None:
        schedule, gains = self._schedule, self.gains
        chunk = Chunk.of(edges, edges[-1] == schedule.horizon)
        rows = [bisect.bisect_left(schedule.saved_slots, edge) for edge in edges[1:]]
        is_begun = edges[0] not in (0, *schedule.saved_slots)
        if rows[-1] - rows[0] + 1 == len(rows) and gains.dtype == np.int32 and not is_begun:
            self.session.advance(chunk, gains[rows[0] : rows[-1] + 1])
            return
        spans = self.device.array((len(rows), *gains.shape[1:]), np.int32)
        self.session.advance(chunk, spans)
        for row in dict.fromkeys(rows):
            own = spans[rows.index(row) : bisect.bisect(rows, row)]
            gain = own.sum(axis=0, dtype=gains.dtype) if len(own) > 1 else own[0]
            gains[row] = gains[row] + gain if is_begun and row == rows[0] else gain

    def snapshot(self) -> Snapshot:
        gains = self.device.to_host(self.gains[: self._schedule.row(self.done - 1) + 1])
        return Snapshot(self.done, gains, jax.tree.leaves(self.session.state()))
