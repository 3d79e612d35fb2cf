"""A group's work as batches, on an engine that is chosen and compiled."""

import dataclasses
import functools
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from acap_jax.core import machine
from acap_jax.core.digests import digest
from acap_jax.core.errors import InputError, readable_size
from acap_jax.engines import selection
from acap_jax.engines.costs import Load
from acap_jax.engines.driver import Schedule
from acap_jax.engines.program import Replica
from acap_jax.engines.protocol import Engine
from acap_jax.results.options import saved_slots
from acap_jax.runner.resume import Plan, SavedWork
from acap_jax.runner.simulation import MEMORY_SHARE, Group, Simulation, Task
from acap_jax.runner.statistics import COMPILED_VALUES, COMPILED_WIDTH
from acap_jax.runner.tiles import Piece, cut

SHORT_BATCH = 2**22
"""In slots of all its replicas. Past 256 replicas, a CPU's batch grows only to this."""

log = logging.getLogger("acap_jax")


class Member(NamedTuple):
    task: Task
    row: int
    """In its group's table of parameters."""
    seeds: range
    is_needed: bool
    """A resumed batch is run whole, even if some of its points are done."""


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    group: Group
    engine: Engine
    plan: Plan
    schedule: Schedule
    members: tuple[Member, ...]
    size: int
    """The replicas that its engine is compiled for."""
    at_once: int
    """How many like it may run side by side."""
    compiles_sums: bool

    @functools.cached_property
    def key(self) -> str:
        pieces = [(member.task.key, member.seeds) for member in self.members]
        return digest(self.group.program.fingerprint, self.schedule, pieces)

    @property
    def replica_count(self) -> int:
        return len(self.members) * len(self.members[0].seeds)

    def replicas(self) -> Replica:
        rows, firsts = np.array([(m.row, m.seeds.start) for m in self.members], np.int32).T
        seeds = firsts[:, None] + np.arange(len(self.members[0].seeds), dtype=np.int32)
        return Replica(np.broadcast_to(rows[:, None], seeds.shape), seeds)


def replica_bytes(engine: Engine, checkpoints: int) -> int:
    """On the engine's device: its own, the counters' gains, their totals and the metrics."""
    return engine.capacity().replica_bytes + 48 * checkpoints * engine.program.counters.width


def batches_of(
    group: Group, wanted: Mapping[str, list[range]], simulation: Simulation, saved: SavedWork
) -> list[Batch]:
    """What is left to run of the wanted seeds. Work that was begun keeps its engine and its cut."""
    rows = {task.key: row for row, task in enumerate(group.tasks) if wanted.get(task.key)}
    tasks = {key: group.tasks[row] for key, row in rows.items()}
    left = [Piece(key, part) for key in rows for part in saved.missing(key, wanted[key])]
    if not left:
        return []
    key = digest(
        group.program.fingerprint, group.engine, sorted((key, wanted[key]) for key in rows)
    )
    earlier, by_horizon = saved.plans.get(key), defaultdict(list)
    for piece in left:
        by_horizon[tasks[piece.key].point.run.horizon].append(piece)
    schedules = {
        horizon: Schedule(
            saved_slots(horizon, simulation.options.checkpoints), group.program.model.longest_span
        )
        for horizon in {task.point.run.horizon for task in tasks.values()}
    }
    loads = [Load(sum(len(p.seeds) for p in own), horizon) for horizon, own in by_horizon.items()]
    checkpoints = max(len(schedule.saved_slots) for schedule in schedules.values())
    engine = _engine(group, loads, checkpoints, earlier)
    capacity, room = engine.capacity(), _room(engine, checkpoints)

    def new_tiles(horizon: int) -> list[list[Piece]]:
        most = min(capacity.most_replicas, room * len(engine.devices) // capacity.workers, room)
        if not engine.on_gpu:
            most = min(most, max(256, SHORT_BATCH // horizon))
        whole_lanes = max(1, most // capacity.lanes) * capacity.lanes
        return list(cut(by_horizon[horizon], capacity, whole_lanes))

    if earlier and _still_serves(earlier, left, room, saved):
        plan = earlier
    else:
        tiles = [tile for horizon in sorted(by_horizon) for tile in new_tiles(horizon)]
        plan = Plan(key, engine.name, engine.hardware, tiles)

    def shape(tile: list[Piece]) -> tuple[int, int]:
        return tasks[tile[0].key].point.run.horizon, len(tile) * len(tile[0].seeds)

    width, sizes, values = group.program.counters.width, defaultdict[int, int](int), 0
    for horizon, replicas in map(shape, plan.tiles):
        sizes[horizon] = max(sizes[horizon], replicas)
        values += replicas * width * len(schedules[horizon].saved_slots)
    compiles_sums = not engine.on_gpu and values >= COMPILED_VALUES and width <= COMPILED_WIDTH
    for size in set(sizes.values()):
        selection.compile(engine, size, group.title)

    def batch(tile: list[Piece]) -> Batch:
        horizon = shape(tile)[0]
        on_one_device = max(1, room // max(sizes[horizon], capacity.lanes))
        members = (
            Member(tasks[p.key], rows[p.key], p.seeds, saved.needs(p, group.program.fingerprint))
            for p in tile
        )
        return Batch(
            group,
            engine,
            plan,
            schedules[horizon],
            tuple(members),
            size=sizes[horizon],
            at_once=min(capacity.workers, on_one_device * (capacity.processors**engine.on_gpu)),
            compiles_sums=compiles_sums,
        )

    return [b for b in map(batch, plan.tiles) if any(m.is_needed for m in b.members)]


def _still_serves(plan: Plan, left: list[Piece], room: int, saved: SavedWork) -> bool:
    """Unless another command has done a part of some piece since, or memory is shorter now."""
    undone = sum(len(piece.seeds) for tile in plan.tiles for piece in tile if saved.needs(piece))
    largest = max(len(tile) * len(tile[0].seeds) for tile in plan.tiles)
    return undone == sum(len(piece.seeds) for piece in left) and largest <= room


def _room(engine: Engine, checkpoints: int) -> int:
    """How many replicas fit on one of its devices."""
    return int(MEMORY_SHARE * engine.capacity().memory) // replica_bytes(engine, checkpoints)


def _engine(group: Group, loads: list[Load], checkpoints: int, earlier: Plan | None) -> Engine:
    def refuse_past(needed: int, memory: float) -> None:
        if needed > MEMORY_SHARE * memory:
            raise InputError(
                f"the smallest batch of {group.title} would take {readable_size(needed)}, and "
                f"{readable_size(MEMORY_SHARE * memory)} is free for it: "
                f"{group.tasks[0].point.policy.how_to_shrink}"
            )

    program = group.program
    refuse_past(program.state_bytes, machine.free_memory())  # a checkpoint passes through the host
    engine = selection.choose(
        group.engine,
        program,
        loads,
        group.title,
        begun_with=earlier.engine if earlier else None,
        fits=lambda kernel: _room(kernel, checkpoints) >= kernel.capacity().lanes,
    )
    capacity = engine.capacity()
    refuse_past(replica_bytes(engine, checkpoints) * capacity.lanes, capacity.memory)
    if earlier and (earlier.engine, earlier.hardware) != (engine.name, engine.hardware):
        log.warning(
            "begun with engine=%s on %s, and resumed with engine=%s on %s: last bits may differ",
            *(earlier.engine, earlier.hardware, engine.name, engine.hardware),
        )
    return engine
