"""A run in a folder: it reuses what the folder has, and leaves there all that it does."""

import contextlib
import dataclasses
import logging
import os
import shutil
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import filelock
import xarray as xr

from acap_jax.core.errors import InputError, one_line
from acap_jax.engines.fingerprint import OPAQUE
from acap_jax.results.file import FILE_NAME, load_results, save
from acap_jax.runner import execution, stored
from acap_jax.runner.assemble import assemble
from acap_jax.runner.blocks import SeedBlock
from acap_jax.runner.race import Race
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.simulation import Simulation

CHECKPOINT = ".checkpoint"

log = logging.getLogger("acap_jax")


@contextlib.contextmanager
def holding(folder: Path, lock_name: str = ".lock") -> Iterator[None]:
    """One run at a time has a folder, and leaves none behind if it wrote nothing."""
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write to {folder}: choose another folder")
    lock = filelock.FileLock(folder / lock_name, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"another run is using {folder}: wait for it, or choose another folder"
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows removes it on release
            (folder / lock_name).unlink()
        lock.release()
        with contextlib.suppress(OSError):
            folder.rmdir()


class Outputs(NamedTuple):
    """What the caller adds to the results."""

    attributes: Mapping[str, str]
    draw: Callable[[xr.Dataset], object]
    """Writes the folder's tables and plots."""
    extend: Callable[[xr.Dataset], xr.Dataset] = xr.Dataset.copy
    """Adds variables, before the results are stored."""


@dataclasses.dataclass(frozen=True, eq=False)
class Folder:
    path: Path
    simulation: Simulation
    earlier: xr.Dataset | None
    stored: Mapping[str, list[SeedBlock]]
    """The earlier results, under the keys of the tasks that include them."""
    save_every: float
    how_to_resume: str
    race: Race | None

    @classmethod
    def of(
        cls, path: Path, simulation: Simulation, save_every: float, how_to_resume: str
    ) -> "Folder":
        """Refuses a run that does not include all the folder's results."""
        earlier = load_results(path) if (path / FILE_NAME).exists() else None
        race = Race.of(simulation, earlier) if simulation.race else None
        simulation = race.as_stored() if race else simulation
        blocks = {} if earlier is None else stored.blocks_of(earlier, simulation, path)
        return cls(path, simulation, earlier, blocks, save_every, how_to_resume, race)

    def saved_work(self, with_checkpoints: bool = True) -> SavedWork:
        by_fingerprint: dict[str, list[SeedBlock]] = defaultdict(list)
        for key, blocks in self.stored.items():
            by_fingerprint[self.simulation.distinct_tasks[key].fingerprint] += blocks
        folder = self.path / CHECKPOINT if with_checkpoints else None
        return SavedWork(self.simulation, folder, self.save_every, by_fingerprint)

    def run(self, outputs: Outputs, progress: bool) -> xr.Dataset:
        if self._calls_python():
            log.warning("this code calls back into Python, so a stopped run cannot be resumed")
        with self._saved_if_stopped(saved := self.saved_work()):
            if self.race:
                failures = self.race.run(saved, progress)
            else:
                failures = execution.simulate(self.simulation, saved, progress=progress)
            return self._store(saved, failures, outputs)

    def check_before_jobs(self) -> None:
        if self.race:
            raise InputError(
                "race=true chooses each round from the one before, so it cannot be shared among "
                "jobs: run it without a launcher and with hydra.sweeper.jobs=1"
            )
        if self._calls_python():
            raise InputError(
                "this code calls back into Python, so jobs cannot tell that they ran the same "
                "work: run it without a launcher"
            )
        seeds = execution.all_seeds(self.simulation)
        execution.tell_of_reuse(self.simulation, self.saved_work(), seeds)

    def _calls_python(self) -> bool:
        return any(task.fingerprint.startswith(OPAQUE) for task in self.simulation.tasks)

    def run_share(self, number: int, of: int) -> None:
        # Checkpoints change while the jobs run, so only the finished results bear on the shares.
        before = self.saved_work(with_checkpoints=False)
        new = {key: before.missing(key) for key in self.simulation.distinct_tasks}
        wanted = self.simulation.share(new, number, of)
        with self._saved_if_stopped(saved := self.saved_work()):
            for key, error in execution.simulate(self.simulation, saved, wanted).items():
                saved.add_failure(key, one_line(error))
            saved.save()

    def merge(self, outputs: Outputs) -> xr.Dataset:
        """What the jobs have left in the folder. It simulates nothing."""
        simulation, saved = self.simulation, self.saved_work()
        gaps = {key: own for key in simulation.distinct_tasks if (own := saved.missing(key))}
        if lacking := [own for key, own in gaps.items() if key not in saved.failures]:
            raise InputError(
                f"the jobs' shares lack {sum(len(gap) for own in lacking for gap in own):,} "
                f"replicas of {len(lacking):,} points, so nothing is merged. Check that every "
                f"machine sees {self.path} and the same code and data, then run "
                f"again: {self.how_to_resume}"
            )
        execution.finish_complete(simulation, saved)
        failures = {key: InputError(saved.failures[key]) for key in gaps}
        return self._store(saved, {**simulation.failures, **failures}, outputs)

    def _store(
        self, saved: SavedWork, failures: Mapping[str, BaseException], outputs: Outputs
    ) -> xr.Dataset:
        # A point that fails on new seeds keeps those that it had.
        blocks = {key: self.stored.get(key, []) for key in failures}
        blocks |= {key: [block] for key, block in saved.finished.items()}
        results = assemble(saved.simulation, blocks, failures).assign_attrs(outputs.attributes)
        results, earlier = outputs.extend(results), self.earlier
        if earlier is not None and results.equals(earlier):
            changed = (
                results.attrs.get(x) != earlier.attrs.get(x) for x in ("failures", "drawing")
            )
            if not any(changed):
                outputs.draw(earlier)
                return earlier
        save(results, self.path, meanwhile=lambda: outputs.draw(results))
        if failures:
            saved.save()
        else:
            shutil.rmtree(self.path / CHECKPOINT, ignore_errors=True)
            for leftover in self.path.glob(".*.partial"):
                leftover.unlink()
        return results

    @contextlib.contextmanager
    def _saved_if_stopped(self, saved: SavedWork) -> Iterator[None]:
        # A scheduler's SIGTERM is taken as Ctrl-C, unless a launcher has its own use for it.
        takes_sigterm = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        )
        if takes_sigterm:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            yield
        except BaseException as stop:
            is_whole = not saved.under_way
            try:
                saved.save()
            except (InputError, OSError):
                is_whole = False
            if saved.is_on_disk:
                kept = "Saved" if is_whole else "The work up to the last checkpoint is kept"
                log.warning("%s. To go on: %s", kept, self.how_to_resume)
            elif not isinstance(stop, Exception):
                log.warning("Stopped before any new work was saved.")
            raise
        finally:
            if takes_sigterm:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
