"""A group of points with its engine, cut into batches that fit in memory."""

import dataclasses
import functools
import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from acap_jax.core.errors import InputError, readable_size
from acap_jax.engines import driver, hardware, selection
from acap_jax.engines.driver import Schedule
from acap_jax.engines.program import Engine, Program, Replica
from acap_jax.experiment import metrics
from acap_jax.experiment.contract import refuse_mistakes
from acap_jax.experiment.plan import Point
from acap_jax.results.options import ResultOptions
from acap_jax.runner.fingerprints import digest

MEMORY_SHARE = 0.6

log = logging.getLogger("acap_jax")


class Member(NamedTuple):
    key: str
    """Of the point's work."""
    row: int
    """Of the point, in its group's table of parameters."""
    seeds: range


class Group:
    """Points of one structure, under their keys. Making it traces the slot."""

    engine: Engine

    def __init__(self, points: dict[str, Point]) -> None:
        self.points, self.first = points, next(iter(points.values()))
        if not self.first.structure.is_built_in:
            refuse_mistakes(self.first)
        self.program = Program(self.first.structure, [point.params for point in points.values()])
        self.members: dict[int, list[Member]] = {}
        self.plan: dict[str, Any] = {}

    @property
    def metric_names(self) -> list[str]:
        return list(metrics.from_totals(self.program.named(np.ones((self.program.width, 1, 1)))))

    def assign(self, seeds: dict[str, range]) -> str:
        """Take on these seeds of its points, and return a key for that work."""
        self.members = defaultdict(list)
        for row, (key, point) in enumerate(self.points.items()):
            if seeds[key]:
                self.members[point.run.horizon].append(Member(key, row, seeds[key]))
        return digest(dict(self.members))

    def choose_engine(self, earlier_plan: dict[str, Any] | None) -> None:
        """Refuses what cannot fit. Work that was begun keeps its engine, so its numbers hold."""
        self._refuse_past(self.program.state_bytes, hardware.device_memory())
        self._earlier = earlier_plan or {}
        requested = self.first.run.engine
        loads = [
            selection.Load(_count(members), horizon) for horizon, members in self.members.items()
        ]
        self.engine = selection.choose(
            "scan" if self._earlier.get("engine") == "scan" else requested, self.program, loads
        )
        if requested == "auto" and self._room() < self.engine.fewest_replicas > 1:
            self.engine = selection.fall_back(
                "auto", self.program, "a kernel's lanes do not fit in memory"
            )
        self._refuse_past(
            self.engine.replica_bytes * self.engine.fewest_replicas, self.engine.memory
        )

    def _refuse_past(self, needed: int, memory: int) -> None:
        if needed > MEMORY_SHARE * memory:
            policy = self.first.policy
            raise InputError(
                f"the smallest batch of {policy.name} on {self.first.env.name} would take "
                f"{readable_size(needed)}, and {readable_size(MEMORY_SHARE * memory)} is free for "
                f"it: {policy.how_to_shrink}"
            )

    def _room(self) -> int:
        return int(MEMORY_SHARE * self.engine.memory) // self.engine.replica_bytes

    def prepare(self) -> None:
        engine = self.engine = selection.prepared(
            self.first.run.engine, self.program, self.engine, max(self.members)
        )
        self.plan = {"engine": engine.name, "device": engine.device, "sizes": {}} | self._earlier
        if self.plan["engine"] != engine.name:
            raise InputError(
                f"this folder's run was begun with engine={self.plan['engine']}, which cannot run "
                "here: resume it where it can, or choose another folder"
            )
        if self.plan["device"] != engine.device:
            log.warning(
                "begun on %s and resumed on %s: last bits may differ",
                self.plan["device"],
                engine.device,
            )

    def host_bytes(self, output: ResultOptions) -> int:
        """The host holds a replica's totals and its metrics, each more than once."""
        return 40 * self.program.width * output.checkpoints

    def batches(self, output: ResultOptions) -> Iterator["Batch"]:
        room = min(
            self._room(), int(MEMORY_SHARE * hardware.host_memory()) // self.host_bytes(output)
        )
        for horizon, members in self.members.items():
            schedule = Schedule(
                driver.saved_slots(horizon, output.checkpoints), self.program.model.longest_span
            )
            size = self.plan["sizes"].setdefault(
                str(horizon), driver.batch_size(self.engine, _count(members), room)
            )
            at_once = max(
                1, min(self.engine.workers, room // max(size, self.engine.fewest_replicas))
            )
            for taken in _cut(members, size):
                yield Batch(self, schedule, size, at_once, taken)


@dataclasses.dataclass(frozen=True)
class Batch:
    group: Group
    schedule: Schedule
    size: int
    at_once: int
    """How many like it may run side by side."""
    members: list[Member]

    @functools.cached_property
    def key(self) -> str:
        return digest(self.group.engine.name, self.size, [(m.key, m.seeds) for m in self.members])

    @property
    def replica_count(self) -> int:
        return _count(self.members)

    @property
    def slots(self) -> int:
        return self.replica_count * self.schedule.horizon

    def replicas(self) -> Replica:
        """Padded with copies to the size that was compiled."""
        rows = np.repeat([m.row for m in self.members], [len(m.seeds) for m in self.members])
        seeds = np.concatenate([np.arange(m.seeds.start, m.seeds.stop) for m in self.members])
        return Replica(
            *(np.pad(x, (0, self.size - len(x)), "edge").astype(np.int32) for x in (rows, seeds))
        )


def _count(members: list[Member]) -> int:
    return sum(len(member.seeds) for member in members)


def _cut(members: list[Member], size: int) -> Iterator[list[Member]]:
    taken: list[Member] = []
    free = size
    for member in members:
        seeds = member.seeds
        while seeds:
            taken.append(member._replace(seeds=seeds[:free]))
            seeds, free = seeds[free:], max(0, free - len(seeds))
            if not free:
                yield taken
                taken, free = [], size
    if taken:
        yield taken
