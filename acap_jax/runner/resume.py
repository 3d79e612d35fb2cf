"""Finished work, kept on disk so that a run can go on after it is stopped.

Files are only ever added or replaced whole, so several jobs can share a folder. Everything is
filed under a fingerprint of the work, so other settings, data or code never find it.
"""

import logging
import threading
import time
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Any

from acap_jax.core import storage
from acap_jax.runner.statistics import PointStatistics, SeedBlock

log = logging.getLogger("acap_jax")


class SavedWork:
    """Without a folder, it keeps nothing past the run."""

    def __init__(self, folder: Path | None = None, seconds: float = 20.0) -> None:
        self.folder, self.seconds = folder, seconds
        self.outcomes: dict[str, PointStatistics] = {}
        self.samples: dict[str, list[SeedBlock]] = defaultdict(list)
        self.plans: dict[str, dict[str, Any]] = {}
        """The engine, device and batch sizes that each group was started with."""
        self.lock = threading.RLock()
        self._unsaved: set[str] = set()
        self._saved_samples: set[tuple[str, int]] = set()
        self._finished_batches: list[str] = []
        self._saved_at = time.monotonic()
        self._saved_plans: set[str] = set()
        for file in sorted(folder.glob("finished-*.zip")) if folder else ():
            self._take(self._read(file))

    @property
    def has_work(self) -> bool:
        return bool(self.outcomes or any(self.samples.values()))

    def _read(self, file: Path) -> Any:
        try:
            return storage.read(file)
        except storage.Damaged as damage:
            log.warning("%s: that work will be done again", damage)
            file.unlink()
            return None

    def _take(self, entry: Any) -> None:
        if entry:
            self.plans = entry["plans"] | self.plans
            for key, fields in entry["outcomes"].items():
                self.outcomes[key] = PointStatistics(*fields)
                self.samples.pop(key, None)
            for key, fields in entry["samples"]:
                sample = SeedBlock(*fields)
                if key not in self.outcomes and self.missing(key, sample.seeds) == [sample.seeds]:
                    self.samples[key].append(sample)
                    self._saved_samples.add((key, sample.first_seed))

    def missing(self, key: str, seeds: range) -> list[range]:
        """The parts of these seeds that have yet to be run."""
        if key in self.outcomes:
            return []
        gaps, start = [], seeds.start
        for have in sorted(
            (sample.seeds for sample in self.samples.get(key, ())), key=lambda r: r.start
        ):
            gaps.append(range(start, min(have.start, seeds.stop)))
            start = max(start, have.stop)
        return [gap for gap in [*gaps, range(start, seeds.stop)] if gap]

    def add_sample(self, key: str, sample: SeedBlock, seeds: range) -> list[SeedBlock] | None:
        """All the point's samples, if this one completes its `seeds`."""
        with self.lock:
            self.samples[key].append(sample)
            self._unsaved.add(key)
            complete = sum(len(s.seeds) for s in self.samples[key]) == len(seeds)
            return list(self.samples[key]) if complete else None

    def add_outcome(self, key: str, outcome: PointStatistics) -> None:
        with self.lock:
            self.outcomes[key] = outcome
            self.samples.pop(key, None)
            self._unsaved.add(key)

    def finish_batch(self, key: str) -> None:
        with self.lock:
            self._finished_batches.append(key)
            if time.monotonic() - self._saved_at >= self.seconds:
                self.save()

    def save(self) -> None:
        """Write what has been finished since the last time."""
        with self.lock:
            if self.folder is None:
                return
            self.folder.mkdir(exist_ok=True)
            samples = [
                (key, sample)
                for key in self._unsaved
                for sample in self.samples.get(key, ())
                if (key, sample.first_seed) not in self._saved_samples
            ]
            outcomes = {key: self.outcomes[key] for key in self._unsaved if key in self.outcomes}
            if samples or outcomes or self._saved_plans != self.plans.keys():
                entry = {"plans": self.plans, "outcomes": outcomes, "samples": samples}
                storage.write(
                    self.folder / f"finished-{time.time_ns()}-{uuid.uuid4().hex[:8]}.zip", entry
                )
            self._saved_samples.update((key, sample.first_seed) for key, sample in samples)
            for batch in self._finished_batches:
                self._snapshot_file(batch).unlink(missing_ok=True)
            self._unsaved, self._finished_batches, self._saved_at = set(), [], time.monotonic()
            self._saved_plans = set(self.plans)

    def _snapshot_file(self, batch: str) -> Path:
        assert self.folder is not None
        return self.folder / f"batch-{batch}.zip"

    def snapshot(self, batch: str) -> Any:
        """Where a batch had got to, if it was stopped on the way."""
        return (
            self._read(file)
            if self.folder and (file := self._snapshot_file(batch)).exists()
            else None
        )

    def save_snapshot(self, batch: str, snapshot: Any) -> None:
        self.save()
        storage.write(self._snapshot_file(batch), snapshot)
