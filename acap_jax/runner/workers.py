"""Threads that run batches, and file what they finish."""

import dataclasses
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Policy
from acap_jax.core.threads import in_threads
from acap_jax.engines.devices import HOST, Device
from acap_jax.engines.driver import Drive
from acap_jax.experiment.watch import WORST, Watched
from acap_jax.results.intervals import Moments
from acap_jax.runner import blocks, statistics
from acap_jax.runner.batches import Batch, Member
from acap_jax.runner.blocks import SeedBlock
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.simulation import MEMORY_SHARE, Simulation, Task
from acap_jax.runner.tiles import Piece

PATIENCE = 4.0
"""The seconds that workers get to save their batches, once a run is stopped."""


class Failure(NamedTuple):
    key: str
    error: BaseException
    at_launch: bool = False
    """Whether a kernel failed before it had run a slot of its batch."""


def run_batches(
    batches: Sequence[Batch], simulation: Simulation, saved: SavedWork, progress: bool = False
) -> list[Failure]:
    """At Ctrl-C the batches under way are saved, and it is raised again."""

    def kind(batch: Batch) -> tuple[Any, ...]:
        # On a GPU the kernels go first, since JAX never gives memory back.
        return batch.engine.on_gpu, batch.engine.on_gpu and batch.engine.name, -batch.at_once

    if not batches:
        return []
    slots = [batch.replica_count * batch.schedule.horizon for batch in batches]
    done = [batch.replica_count * saved.slots_done(batch.key) for batch in batches]
    shown: Any = {"unit": " slots", "unit_scale": True, "leave": False, "mininterval": 0.5}
    in_order = sorted(batches, key=lambda batch: (kind(batch), -batch.schedule.horizon))
    failures: list[Failure] = []
    # The cores are taken, and idle BLAS threads would spin on them.
    with (
        tqdm(total=sum(slots) - sum(done), disable=not progress, **shown) as bar,
        threadpool_limits(1),
    ):
        for _, of_one_kind in itertools.groupby(in_order, kind):
            alike = list(of_one_kind)
            memory = min(device.memory() for device in alike[0].engine.devices)
            crew = Crew(simulation, saved, bar, (1 - MEMORY_SHARE) / 2 * memory)
            ends = in_threads(crew.run, alike, alike[0].at_once, crew.stopping, PATIENCE)
            failures += itertools.chain.from_iterable(ends)
            for device in alike[0].engine.devices:
                device.release()
    return failures


def finish(keys: Sequence[str], simulation: Simulation, saved: SavedWork, device: Device) -> None:
    """The tasks of which every seed has been run."""
    covers, options = {key: saved.cover(key) for key in keys}, simulation.options
    for key, block in blocks.finished(covers, options, simulation.kept_seeds, device, saved.shelf):
        saved.finish(key, block)


@dataclasses.dataclass(frozen=True)
class Crew:
    simulation: Simulation
    saved: SavedWork
    bar: tqdm
    room_for_curves: float
    """On a device, for the points of one batch until they are finished."""
    stopping: threading.Event = dataclasses.field(default_factory=threading.Event)

    def run(self, batch: Batch, worker: int) -> list[Failure]:
        devices, saved, drive = batch.engine.devices, self.saved, None
        snapshot = saved.snapshot(batch.key)
        try:
            with devices[worker % len(devices)].active(queue=worker):
                replicas = batch.replicas()
                drive = Drive(batch.engine, replicas, batch.schedule, batch.size, worker, snapshot)
                if not self._reaches_horizon(batch, drive):
                    return []
                failures = list(self._file(batch, drive))
            saved.end_batch(batch.key, batch.plan)
            return failures
        except (InputError, OSError):  # the disk is full, which stops them all
            raise
        except Exception as error:
            saved.under_way.discard(batch.key)
            unmoved = drive is None or drive.done == (snapshot.done if snapshot else 0)
            at_launch = unmoved and batch.engine.name == "fused"
            return [Failure(m.task.key, error, at_launch) for m in batch.members if m.is_needed]

    def _reaches_horizon(self, batch: Batch, drive: Drive) -> bool:
        saved, saved_at = self.saved, time.monotonic()
        saved.under_way.add(batch.key)
        for slots in drive.chunks():
            with self.bar.get_lock():
                self.bar.update(slots * batch.replica_count)
            stopping = self.stopping.is_set()
            is_due = stopping or time.monotonic() - saved_at >= saved.seconds
            if is_due and drive.done < batch.schedule.horizon:
                if saved.folder:
                    task = batch.members[0].task
                    saved.save_snapshot(batch.key, batch.plan, task, drive.snapshot())
                if stopping:
                    saved.under_way.discard(batch.key)
                    return False
                saved_at = time.monotonic()
        return True

    def _file(self, batch: Batch, drive: Drive) -> Iterator[Failure]:
        program, saved, simulation = batch.group.program, self.saved, self.simulation
        names, device = batch.group.metric_names, drive.device
        found = statistics.of_batch(
            device,
            drive.gains,
            program.counters,
            simulation.options.chosen(names),
            batch.compiles_sums,
        )
        finals, partitions = found.finals | drive.session.summary(), self._partitions(batch, drive)
        curves, worst = found.curves, finals.pop(WORST, None)
        needed = sum(simulation.curve_bytes(member.task) for member in batch.members)
        if device.is_gpu and needed > self.room_for_curves:
            curves, device = {name: device.to_host(curve) for name, curve in curves.items()}, HOST
        complete = []
        for n, (task, _, seeds, is_needed) in enumerate(batch.members):
            if not is_needed:
                continue
            own = {name: values[..., n, :] for name, values in finals.items()}
            if worst is not None and (fault := _model(task).fault(worst[:, n], seeds)):
                yield Failure(task.key, InputError(fault))
            elif task.point.policy.can_grow and own["outgrown"].any():
                saved.add_outgrown(Piece(task.key, seeds), program.fingerprint)
            else:
                block = SeedBlock(
                    first_seed=seeds.start,
                    engine=batch.engine.name,
                    hardware=batch.engine.hardware,
                    names=names,
                    moments=Moments(len(seeds), found.moments.mean[n], found.moments.se[n]),
                    finals=own,
                    curves={name: curve[n] for name, curve in curves.items()},
                    partition=partitions.get(n),
                    device=device,
                )
                complete += [task.key] * saved.add(task, block)
        finish(complete, simulation, saved, device)

    def _partitions(self, batch: Batch, drive: Drive) -> dict[int, np.ndarray | None]:
        """Of the members that hold their point's first seed."""

        def has_one(member: Member) -> bool:
            is_described = (
                type(member.task.point.policy).partition_table is not Policy.partition_table
            )
            return is_described and member.seeds.start == member.task.seeds.start

        numbers = [n for n, member in enumerate(batch.members) if has_one(member)]
        if not numbers or not self.simulation.keeps_partition(batch.group.program):
            return {}
        states = _model(batch.members[0].task).policy_state(drive.session.state(seeds=1))
        leaves, structure = jax.tree.flatten(states)

        def table(n: int) -> np.ndarray | None:
            point = batch.members[n].task.point
            state = jax.tree.unflatten(structure, [leaf[..., n, 0] for leaf in leaves])
            return point.policy.partition_table(state, point.problem, point.params.cost)

        return {n: table(n) for n in numbers}


def _model(task: Task) -> Watched:
    return Watched(task.point.structure)
