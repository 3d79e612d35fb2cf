"""From points to their outcomes. Work that the saved holds is not done again."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from acap_jax.core.errors import InputError, readable_size
from acap_jax.engines import hardware
from acap_jax.experiment import plan
from acap_jax.experiment.plan import Point
from acap_jax.results.options import ResultOptions
from acap_jax.runner.batches import MEMORY_SHARE, Batch, Group
from acap_jax.runner.fingerprints import Fingerprints, digest
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.statistics import Allowance, PointStatistics
from acap_jax.runner.workers import Workers

SEEDS_TOGETHER = 16
"""A machine's share of a point's seeds is a multiple of this, which fills vector lanes."""


class Simulation:
    """Making it checks the points, and refuses what cannot fit, with nothing simulated."""

    def __init__(
        self, points: Sequence[Point], output: ResultOptions, saved: SavedWork | None = None
    ) -> None:
        self.points, self.output, self.saved = plan.fit(points), output, saved or SavedWork()
        self.allowance = Allowance.of(output, len(points))
        self.fingerprints = Fingerprints()
        self.keys = [self._key(point) for point in self.points]
        self.failures: dict[str, BaseException] = {}
        self.groups = self._groups(dict(zip(self.keys, self.points, strict=True)))
        self.metric_names = list(
            dict.fromkeys(name for group in self.groups for name in group.metric_names)
        )
        if self.groups:
            output.check_curves(self.metric_names)
        # They are held by point, as one Dataset, and as the bytes of its file.
        if (needed := 3 * self.result_bytes + self._busiest_point_bytes) > (
            memory := MEMORY_SHARE * hardware.host_memory()
        ):
            raise InputError(
                f"the results would take {readable_size(needed)}, and {readable_size(memory)} of "
                "memory is free for them: lower seeds or checkpoints, or split the sweep"
            )

    def _key(self, point: Point) -> str:
        return digest(self.fingerprints.of_work(point), self.output, self.allowance)

    @property
    def result_bytes(self) -> int:
        ranges = {point.run.seed_numbers for point in self.points}
        seeds = min(
            sum(map(len, ranges)), max(r.stop for r in ranges) - min(r.start for r in ranges)
        )
        slots = min(self.output.checkpoints, max(point.run.horizon for point in self.points))
        finals = len(self.metric_names) + 3 + 2 * max(point.run.learners for point in self.points)
        curves = (
            2 * len(self.metric_names)
            + 1
            + (5 + min(seeds, self.allowance.seeds)) * len(self.output.curves or [0])
        )
        return 8 * len(self.points) * (finals * seeds + curves * slots)

    @property
    def _busiest_point_bytes(self) -> int:
        curves = 1 + len(self.output.curves or ())
        return 24 * max(point.run.seeds for point in self.points) * self.output.checkpoints * curves

    @contextlib.contextmanager
    def _isolated(self, keys: Iterable[str], refusals_too: bool = False) -> Iterator[None]:
        """An error fails only these points. But bad input stops a run that has not started."""
        try:
            yield
        except Exception as error:
            if isinstance(error, InputError) and not refusals_too:
                raise
            self.failures |= dict.fromkeys(keys, error)

    def _groups(self, points: dict[str, Point]) -> list[Group]:
        groups = []
        for members in plan.group(points):
            with self._isolated(members):
                groups.append(Group(members))
        return groups

    def batches(self, groups: list[Group], share: tuple[int, int] = (0, 1)) -> list[Batch]:
        """What is left to run of this share of the work, compiled where that is done ahead."""
        seeds, saved = _share_of(groups, *share), self.saved
        waiting = {}
        for group in groups:
            if any(saved.missing(key, seeds[key]) for key in group.points):
                with self._isolated(group.points):
                    work = group.assign(seeds)
                    group.choose_engine(saved.plans.get(work))
                    waiting[work] = group

        def prepare(work: str) -> list[Batch]:
            with self._isolated((group := waiting[work]).points):
                group.prepare()
                batches = list(group.batches(self.output))
                saved.plans[work] = group.plan
                return [b for b in batches if any(saved.missing(m.key, m.seeds) for m in b.members)]
            return []

        with ThreadPoolExecutor(hardware.cores()) as pool:
            return [batch for batches in pool.map(prepare, waiting) for batch in batches]

    def run_share(
        self, share: tuple[int, int], progress: bool, groups: list[Group] | None = None
    ) -> None:
        """Run part number `share[0]` of `share[1]`, into the saved."""
        groups = self.groups if groups is None else groups
        workers = Workers(self.saved, self.output, self.allowance, progress)
        workers.run(self.batches(groups, share))
        self.failures |= workers.failures
        points = {key: point for group in groups for key, point in group.points.items()}
        workers.combine_others({key: point.run.seed_numbers for key, point in points.items()})

    def run(self, progress: bool = False) -> list[PointStatistics | BaseException]:
        """Each point's outcome, or its error. One whose state proved too small is rerun larger."""
        self.run_share((0, 1), progress)
        keys, points = list(self.keys), list(self.points)
        while outgrown := [n for n, key in enumerate(keys) if self._outgrew(key, points[n])]:
            for n in outgrown:
                with self._isolated([keys[n]], refusals_too=True):
                    points[n] = dataclasses.replace(points[n], policy=points[n].policy.enlarged())
                    keys[n] = self._key(points[n])
            for members in plan.group(
                {keys[n]: points[n] for n in outgrown if keys[n] not in self.failures}
            ):
                with self._isolated(members, refusals_too=True):
                    self.run_share((0, 1), progress, [Group(members)])
        return [self.failures.get(key) or self.saved.outcomes[key] for key in keys]

    def _outgrew(self, key: str, point: Point) -> bool:
        return (
            key not in self.failures
            and point.policy.can_grow
            and bool(np.any(self.saved.outcomes[key].finals["outgrown"]))
        )


def _share_of(groups: list[Group], number: int, shares: int) -> dict[str, range]:
    """Cut the points' seeds, laid end to end, into shares of about equal work."""
    runs = {key: point.run for group in groups for key, point in group.points.items()}
    total, before, seeds = sum(r.seeds * r.horizon * r.learners for r in runs.values()), 0, {}
    for key, run in runs.items():
        step = run.horizon * run.learners * SEEDS_TOGETHER
        low, high = (
            max(0, -((before - total * n // shares) // step)) * SEEDS_TOGETHER
            for n in (number, number + 1)
        )
        seeds[key] = run.seed_numbers[low:high]
        before += run.seeds * run.horizon * run.learners
    return seeds
