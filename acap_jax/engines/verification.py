"""A kernel against `scan`, before `auto` trusts it.

A few seeds of every point run on the kernel. At stretches all along the way, `scan` is given their
states and runs the same slots, and the two must end with the same counters, states and summaries.
"""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from acap_jax.core.digests import digest
from acap_jax.engines import costs
from acap_jax.engines.costs import Load
from acap_jax.engines.driver import Schedule
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.program import Chunk, Replica
from acap_jax.engines.protocol import Engine, Session

SEEDS, LARGEST_BATCH, BATCH_BYTES = 16, 128, 2**27
KERNEL_SECONDS, SCAN_SECONDS, SHARE_OF_RUN = 0.3, 0.05, 0.02
"""It may take so long on each engine, by the estimate, or that share of the run if it is more."""
MOST_STRETCHES, LONGEST_STRETCH = 24, 512
TOLERANCE = 1e-3
"""For floats, as a share of the largest in their array."""


class Course(NamedTuple):
    starts: tuple[int, ...]
    length: int
    reach: int
    """The kernel runs this far. A stretch that starts later has its clock put forward."""


@dataclasses.dataclass(frozen=True)
class Verification:
    engine: FusedEngine
    reference: Engine
    horizon: int
    size: int
    """Of its batches."""
    spare_seconds: float

    @classmethod
    def of(cls, engine: FusedEngine, reference: Engine, loads: Sequence[Load]) -> "Verification":
        program = engine.program
        size = SEEDS if program.points <= SEEDS else LARGEST_BATCH
        run = sum(load.horizon * costs.slot_seconds(engine, load.replicas) for load in loads)
        return cls(
            engine,
            reference,
            horizon=max(load.horizon for load in loads),
            size=min(size, 2 + BATCH_BYTES // (1 + program.state_bytes)),
            # Rounded, so that runs of about the same size share a verdict.
            spare_seconds=4.0 ** math.floor(math.log(max(SHARE_OF_RUN * run, SCAN_SECONDS), 4)),
        )

    @property
    def _record(self) -> Path:
        """Named after all that the verdict depends on, so the cache changes no verdict."""
        program, kernel = self.engine.program, self.engine.kernel
        tables, sizes = (
            jax.tree.leaves(program.table),
            (self.horizon, self.size, self.spare_seconds),
        )
        name = digest(program.fingerprint, tables, sizes, jax.__version__, self.reference.hardware)
        return kernel.target.folder(kernel.text) / f"{name}.passed"

    def has_passed(self) -> bool:
        return self._record.exists()

    def difference(self) -> str | None:
        """Where the two part.

        A last bit of rounding may send one replica another way. So a point with any difference is
        tried again on other seeds, and fails if two of those differ.
        """
        points = np.arange(self.engine.program.points)
        seeds = max(1, min(SEEDS, self.size) // len(points))
        for point in dict.fromkeys(point for point, _ in self._trial(points, np.arange(seeds))):
            again = self._trial(np.array([point]), seeds + np.arange(SEEDS))
            if len(found := list(itertools.islice(again, 2))) == 2:
                return found[0][1]
        with contextlib.suppress(OSError):
            self._record.touch()
        return None

    def _course(self, replicas: int) -> Course:
        batches, state_bytes = math.ceil(replicas / self.size), self.engine.program.state_bytes
        ahead, compared = (
            max(seconds, self.spare_seconds) / (batches * costs.slot_seconds(engine, self.size))
            for engine, seconds in ((self.engine, KERNEL_SECONDS), (self.reference, SCAN_SECONDS))
        )
        most = min(MOST_STRETCHES, compared / 128, 4 * BATCH_BYTES / (1 + state_bytes * replicas))
        count = max(3, int(most))
        length = min(max(8, int(compared / count)), LONGEST_STRETCH, self.horizon)
        reach = min(self.horizon, max(int(ahead), count * length))
        starts = np.linspace(0, reach - length, min(count, reach // length)).astype(int).tolist()
        late = [self.horizon - length] * (reach + length <= self.horizon)
        return Course((*starts, *late), length, reach)

    def _trial(self, points: np.ndarray, seeds: np.ndarray) -> Iterator[tuple[int, str]]:
        """The point of each replica that differs, and where it first does."""
        rows = np.stack(np.meshgrid(points, seeds, indexing="ij")).reshape(2, -1).astype(np.int32)
        course = self._course(rows.shape[1])
        for first in range(0, rows.shape[1], self.size):
            replicas, found = Replica(*rows[:, None, first : first + self.size]), dict[int, str]()
            with self.engine.devices[0].active():
                for start, part, differs in self._compared(replicas, course):
                    for replica in np.flatnonzero(differs).tolist():
                        found.setdefault(replica, f"in {part} by slot {start + course.length:,}")
            yield from ((int(replicas.point[0, n]), where) for n, where in found.items())

    def _compared(self, replicas: Replica, course: Course) -> Iterator[tuple[int, str, np.ndarray]]:
        program, done = self.engine.program, 0
        ours = self.engine.start(replicas, self.size, 0, None)
        for start in course.starts:
            if start < course.reach:
                self._advance(self.engine, ours, replicas, range(done, start))
            state = jax.tree.leaves(ours.state()) if start else None
            right, done = self.reference.start(replicas, self.size, 0, state), start + course.length
            found, wanted = (
                program.counters.named(self._advance(engine, session, replicas, range(start, done)))
                for engine, session in ((self.engine, ours), (self.reference, right))
            )
            for name, differs in program.model.differences(found, wanted, course.length).items():
                yield start, name, _by_replica(differs)
            for part, pair in {
                "the state": (ours.state(), right.state()),
                "the summary": (ours.summary(), right.summary()),
            }.items():
                for differs in _differ(*map(jax.tree.leaves, pair)):
                    yield start, part, _by_replica(differs)

    def _advance(self, engine: Engine, session: Session, replicas: Replica, slots: range) -> Any:
        """The counters' sums."""
        program, device, sums, done = engine.program, engine.devices[0], 0, slots.start
        schedule = Schedule((slots.stop,), program.model.longest_span)
        while done < slots.stop:
            edges = schedule.edges(done, slots.stop - done)
            shape = len(edges) - 1, program.counters.width, *replicas.seed.shape
            spans, done = device.array(shape, np.int32), edges[-1]
            session.advance(Chunk.of(edges, done == slots.stop), spans)
            sums += device.to_host(spans.sum(axis=0, dtype=np.int64))
        return sums


def _differ(found: list[np.ndarray], wanted: list[np.ndarray]) -> Iterator[np.ndarray]:
    largest = [
        np.abs(x).max(initial=0, where=np.isfinite(x)) if x.dtype.kind == "f" else 0 for x in wanted
    ]
    for ours, right, scale in zip(found, wanted, largest, strict=True):
        if right.dtype.kind != "f":
            yield np.asarray(ours != right)
            continue
        # An array may hold what rounding took from a sum of the same shape, and is then all noise.
        beside = max(top for top, x in zip(largest, wanted, strict=True) if x.shape == right.shape)
        allowed = max(TOLERANCE * scale, 2 * np.finfo(np.float32).eps * beside)
        yield ~np.isclose(ours, right, TOLERANCE, allowed, equal_nan=True)


def _by_replica(differs: np.ndarray) -> np.ndarray:
    return np.asarray(differs.any(axis=tuple(range(differs.ndim - 1))))
