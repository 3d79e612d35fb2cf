"""The work that is done so far, kept on disk so that a run can go on after it is stopped.

Files are only ever added or replaced whole, so several jobs can share a folder. Everything is
filed under a fingerprint of the work, so other settings, data or code never find it.
"""

import bisect
import dataclasses
import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from acap_jax.core import storage
from acap_jax.core.digests import digest
from acap_jax.engines.driver import Snapshot
from acap_jax.results.intervals import Moments
from acap_jax.runner.blocks import Cover, SeedBlock
from acap_jax.runner.shelf import Shelf
from acap_jax.runner.simulation import Simulation, Task
from acap_jax.runner.tiles import Piece

SAVE_EVERY = 20.0
NOTES = ("plans", "failures", "outgrown", "begun")
"""What a file has beside its blocks."""

log = logging.getLogger("acap_jax")


class Plan(NamedTuple):
    """How a group's work was cut. Keeping to it makes a resumed run round as an unbroken one."""

    key: str
    engine: str
    hardware: str
    tiles: list[list[Piece]]


class SavedWork:
    """The one thing that workers share. Without a folder, it keeps nothing past the run."""

    def __init__(
        self,
        simulation: Simulation,
        folder: Path | None = None,
        seconds: float = SAVE_EVERY,
        stored: Mapping[str, Sequence[SeedBlock]] | None = None,
    ) -> None:
        """`stored` has blocks of finished results, under their fingerprints."""
        self.folder, self.seconds = folder, seconds
        self._options = digest(dataclasses.replace(simulation.options, curve_megabytes=0))
        self._lock, self._saved_at = threading.RLock(), time.monotonic()
        self._unsaved: dict[str, list[Any]] = defaultdict(list)
        self._spent: list[str] = []
        self._snapshots: dict[str, Path] = {}
        self.plans: dict[str, Plan] = {}
        self.failures: dict[str, str] = {}
        """Of earlier runs and of other jobs."""
        self._outgrown: set[str] = set()
        self._fingerprints: dict[str, str] = {}
        self.under_way: set[str] = set()
        """The batches that have run slots which are neither filed nor in a snapshot."""
        self.is_on_disk = False
        """Whether the folder has any unfinished work of this run."""
        self._begin(simulation, stored or {})
        if folder:
            self._load(folder)

    def _begin(self, simulation: Simulation, stored: Mapping[str, Sequence[SeedBlock]]) -> None:
        self.simulation = simulation
        self._tasks: dict[str, list[Task]] = defaultdict(list)
        for key, task in simulation.distinct_tasks.items():
            self._tasks[task.fingerprint].append(task)
            self._fingerprints[key] = task.fingerprint
        self._blocks: dict[str, list[SeedBlock]] = {key: [] for key in simulation.distinct_tasks}
        self.finished: dict[str, SeedBlock] = {}
        self.shelf = Shelf(simulation.kept_shapes)
        self._gaps: dict[str, list[range]] = {}
        self._left: dict[str, int] = {}
        for fingerprint, blocks in stored.items():
            for block in blocks:
                self._take(fingerprint, block)

    def turn_to(self, simulation: Simulation) -> None:
        """Go on with the same points on other seeds, and with all that is done so far."""
        done: dict[str, list[SeedBlock]] = defaultdict(list)
        for key, blocks in self._blocks.items():
            done[self._fingerprints[key]] += filter(None, [*blocks, self.finished.get(key)])
        self._begin(simulation, done)

    def _load(self, folder: Path) -> None:
        is_foreign = any(folder.glob("finished-*.zip"))  # the first release's files
        for file in sorted(folder.glob("work-*.zip")):
            entry = self._read(file)
            if not entry or entry["options"] != self._options:
                is_foreign |= bool(entry)
                continue
            for key, engine, hardware, tiles in entry["plans"]:
                pieces = [[Piece(key, range(*seeds)) for key, *seeds in tile] for tile in tiles]
                self.plans[key] = Plan(key, engine, hardware, pieces)
            self.failures |= dict(entry["failures"])
            self._outgrown.update(entry["outgrown"])
            for fingerprint, fields in entry["blocks"]:
                block = SeedBlock(*fields)
                taken = self._take(fingerprint, block._replace(moments=Moments(*block.moments)))
                self.is_on_disk, is_foreign = self.is_on_disk or taken, is_foreign or not taken
            is_foreign |= any(key not in self._tasks for key in entry["begun"])
        self._snapshots = {file.name.split("-")[1]: file for file in folder.glob("state-*.zip")}
        if is_foreign:
            log.warning("%s has unfinished work of other settings, data or code: not used", folder)

    def _read(self, file: Path) -> Any:
        try:
            return storage.read(file)
        except storage.Damaged as damage:
            log.warning("%s: that work will be done again", damage)
            file.unlink(missing_ok=True)
            return None

    def _take(self, fingerprint: str, block: SeedBlock) -> bool:
        tasks = [task for task in self._tasks.get(fingerprint, ()) if task.accepts(block.engine)]
        for task in tasks:
            enough = block.curves == {} or len(block.kept_seeds) >= min(
                self.simulation.kept_seeds, len(task.seeds)
            )
            if block.quantiles and block.seeds == task.seeds and enough:
                self.finished[task.key] = block
            else:
                self._blocks[task.key].append(block)
        return bool(tasks)

    def cover(self, key: str) -> Cover:
        return Cover.of(self.simulation.distinct_tasks[key].seeds, self._blocks[key])

    def missing(self, key: str, within: Sequence[range] | None = None) -> list[range]:
        """The seeds of a task that have yet to be run."""
        with self._lock:
            if key in self.finished:
                return []
            if key not in self._gaps:
                self._gaps[key] = self.cover(key).missing
                self._left[key] = sum(map(len, self._gaps[key]))
            if within is None:
                return self._gaps[key]
            parts = (
                range(max(gap.start, part.start), min(gap.stop, part.stop))
                for part in within
                for gap in self._gaps[key]
            )
            return [part for part in parts if part]

    def needs(self, piece: Piece, program: str | None = None) -> bool:
        """Whether all of it is missing, and it is not known to outgrow this program's state."""
        gaps = self.missing(piece.key)
        place = bisect.bisect(gaps, piece.seeds.start, key=lambda gap: gap.start)
        is_missing = place > 0 and piece.seeds.stop <= gaps[place - 1].stop
        return is_missing and not (self._outgrown and digest(piece, program) in self._outgrown)

    def add(self, task: Task, block: SeedBlock) -> bool:
        """File a block that `needs` asked for, and say whether it was the task's last."""
        if block.seeds != task.seeds and not block.device.is_gpu:
            start, curves = block.first_seed - task.seeds.start, dict(block.curves)
            for name in self.simulation.options.kept(block.names):
                curves[name] = self.shelf.placed(task.key, name, start, curves[name])
            block = block._replace(curves=curves)
        with self._lock:
            if task.key not in self._left:
                self.missing(task.key)
            self._blocks[task.key].append(block)
            self._gaps.pop(task.key, None)
            self._left[task.key] -= len(block.seeds)
            if self.folder:
                self._unsaved[task.key].append(block)
            return not self._left[task.key]

    def finish(self, key: str, block: SeedBlock) -> None:
        with self._lock:
            self.finished[key] = block
            self._blocks[key] = [b for b in self._blocks[key] if b.first_seed not in block.seeds]
            if self.folder:
                self._unsaved[key] = [block]

    def add_outgrown(self, piece: Piece, program: str) -> None:
        with self._lock:
            self._outgrown.add(mark := digest(piece, program))
            self._unsaved["outgrown"].append(mark)

    def add_failure(self, key: str, message: str) -> None:
        with self._lock:
            self._unsaved["failures"].append((key, message))

    def _keep_to(self, plan: Plan) -> None:
        """A plan is kept only with work that followed it: one never begun binds no later run."""
        if self.plans.get(plan.key) is not plan:
            self.plans[plan.key] = plan
            tiles = [[(key, s.start, s.stop) for key, s in tile] for tile in plan.tiles]
            self._unsaved["plans"].append((*plan[:3], tiles))

    def end_batch(self, key: str, plan: Plan) -> None:
        with self._lock:
            self._keep_to(plan)
            self._spent.append(key)
            self.under_way.discard(key)
            if time.monotonic() - self._saved_at >= self.seconds:
                self.save()

    def save(self) -> None:
        """Write what has been added since the last time."""
        with self._lock:
            if self.folder and any(self._unsaved.values()):
                entry: Any = {part: self._unsaved[part] for part in NOTES}
                entry["blocks"] = [
                    (self._fingerprints[key], block.on_host()[:-1])
                    for key, blocks in self._unsaved.items()
                    for block in (blocks if key not in NOTES else ())
                ]
                self.folder.mkdir(exist_ok=True)
                name = f"work-{time.time_ns()}-{uuid.uuid4().hex[:8]}.zip"
                storage.write(self.folder / name, entry | {"options": self._options})
                self.is_on_disk |= bool(entry["blocks"])
            for key in self._spent:
                if file := self._snapshots.pop(key, None):
                    file.unlink(missing_ok=True)
            self._unsaved, self._spent, self._saved_at = defaultdict(list), [], time.monotonic()

    def slots_done(self, batch: str) -> int:
        return int(self._snapshots[batch].stem.split("-")[2]) if batch in self._snapshots else 0

    def snapshot(self, batch: str) -> Snapshot | None:
        """Where a batch had got to, if it was stopped on the way."""
        fields = self._read(self._snapshots[batch]) if batch in self._snapshots else None
        self.is_on_disk |= bool(fields)
        return Snapshot(*fields) if fields else None

    def save_snapshot(self, batch: str, plan: Plan, task: Task, snapshot: Snapshot) -> None:
        assert self.folder is not None
        with self._lock:
            self._keep_to(plan)
            if batch not in self._snapshots:
                self._unsaved["begun"].append(task.fingerprint)
            self.save()
        storage.write(file := self.folder / f"state-{batch}-{snapshot.done}.zip", snapshot)
        with self._lock:
            if (before := self._snapshots.get(batch, file)) != file:
                before.unlink(missing_ok=True)
            self._snapshots[batch], self.is_on_disk = file, True
