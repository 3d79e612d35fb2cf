"""A pool of threads that runs batches, and files what they finish in the saved."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import jax
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from acap_jax.core.errors import InputError
from acap_jax.engines.driver import Drive
from acap_jax.experiment import metrics
from acap_jax.experiment.counters import FAULTS
from acap_jax.results.options import ResultOptions
from acap_jax.runner.batches import Batch
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.statistics import Allowance, combine, sample_of


class Workers:
    def __init__(
        self, saved: SavedWork, output: ResultOptions, allowance: Allowance, progress: bool = False
    ) -> None:
        self._saved, self._output, self._allowance, self._progress = (
            saved,
            output,
            allowance,
            progress,
        )
        self._stopping, self._counting, self._own = (
            threading.Event(),
            threading.Lock(),
            threading.local(),
        )
        self.failures: dict[str, BaseException] = {}

    def run(self, batches: list[Batch]) -> None:
        """A batch that fails leaves its points in `failures`. Ctrl-C saves, and is raised again."""
        if not batches:
            return
        numbers = itertools.count()
        self._bar = tqdm(
            total=sum(batch.slots for batch in batches),
            unit=" slots",
            unit_scale=True,
            disable=not self._progress,
            leave=False,
            mininterval=0.5,
        )
        pool = ThreadPoolExecutor(
            min(batch.at_once for batch in batches),
            initializer=lambda: setattr(self._own, "number", next(numbers)),
        )
        longest_first = sorted(batches, key=lambda batch: -batch.schedule.horizon)
        # The cores are taken, and idle BLAS threads would spin on them.
        with self._bar, threadpool_limits(1):
            try:
                for done in as_completed(
                    [pool.submit(self._attempt, batch) for batch in longest_first]
                ):
                    done.result()
            except BaseException:
                self._stopping.set()
                raise
            finally:
                pool.shutdown(cancel_futures=True)

    def combine_others(self, seeds: dict[str, range]) -> None:
        """Finish the points whose samples all came from other jobs, or from an earlier run."""
        saved = self._saved
        complete = [
            key for key in seeds if key not in saved.outcomes and not saved.missing(key, seeds[key])
        ]
        if complete:
            with threadpool_limits(1):  # as in the workers, so that sums round alike
                for key in complete:
                    saved.add_outcome(
                        key, combine(saved.samples[key], self._output, self._allowance)
                    )

    def _attempt(self, batch: Batch) -> None:
        try:
            if drive := self._drive(batch):
                self._file(batch, drive)
                self._saved.finish_batch(batch.key)
        except (InputError, OSError):  # the disk is full, which stops them all
            raise
        except Exception as error:
            self.failures |= dict.fromkeys((member.key for member in batch.members), error)

    def _drive(self, batch: Batch) -> Drive | None:
        saved, saved_at = self._saved, time.monotonic()
        drive = Drive(
            batch.group.engine,
            batch.replicas(),
            batch.schedule,
            self._own.number,
            saved.snapshot(batch.key),
        )
        for slots in itertools.chain([drive.done], drive.chunks()):
            with self._counting:
                self._bar.update(slots * batch.replica_count)
            stopping = self._stopping.is_set()
            if drive.done < batch.schedule.horizon and (
                stopping or time.monotonic() - saved_at >= saved.seconds
            ):
                if saved.folder and drive.done:
                    saved.save_snapshot(batch.key, drive.snapshot())
                if stopping:
                    return None
                saved_at = time.monotonic()
        return drive

    def _file(self, batch: Batch, drive: Drive) -> None:
        group, saved = batch.group, self._saved
        totals = group.program.named(drive.totals().astype(float))
        curves, finals = metrics.from_totals(totals), metrics.per_learner(totals) | drive.summary
        starts = itertools.accumulate((len(member.seeds) for member in batch.members), initial=0)
        for (key, _, seeds), start in zip(batch.members, starts, strict=False):
            point = group.points[key]
            if "faults" in totals and totals["faults"][-1, start : start + len(seeds)].any():
                self.failures[key] = InputError(FAULTS)
                continue
            with saved.lock:
                parts = saved.missing(key, seeds)
            for part in parts:
                own = slice(start + part.start - seeds.start, start + part.stop - seeds.start)
                own_curves = {name: curve[:, own] for name, curve in curves.items()}
                own_finals = {name: values[..., own].copy() for name, values in finals.items()}
                sample = sample_of(part.start, group.engine, own_curves, own_finals, self._output)
                if (
                    part.start == point.run.first_seed
                    and group.program.state_bytes < self._allowance.partition_bytes
                ):
                    state = jax.tree.map(
                        lambda leaf: leaf[..., 0], drive.session.state([own.start])
                    )
                    partition_table = point.policy.partition_table(
                        point.structure.policy_state(state), point.problem, point.params.cost
                    )
                    sample = sample._replace(partition_table=partition_table)
                if samples := saved.add_sample(key, sample, point.run.seed_numbers):
                    saved.add_outcome(key, combine(samples, self._output, self._allowance))
