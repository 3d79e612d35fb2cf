"""A run before anything is simulated: its points checked, traced, fingerprinted and grouped."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from acap_jax.core import machine
from acap_jax.core.digests import digest
from acap_jax.core.errors import InputError, readable_size
from acap_jax.core.precision import single_precision
from acap_jax.engines.program import Program
from acap_jax.experiment import plan
from acap_jax.experiment.contract import refuse_mistakes
from acap_jax.experiment.plan import Point
from acap_jax.experiment.watch import Watched
from acap_jax.results.options import ResultOptions, saved_slots
from acap_jax.runner.fingerprints import Fingerprints
from acap_jax.runner.problems import TracedDraw
from acap_jax.runner.statistics import metric_names

MEMORY_SHARE = 0.6
SEEDS_TOGETHER = 16
"""A machine's share of a point's seeds is a multiple of this, which fills vector lanes."""


class Task(NamedTuple):
    """A point to be run on its seeds."""

    key: str
    fingerprint: str
    """Of its work, whatever the seeds and the engine."""
    point: Point

    @classmethod
    def of(cls, point: Point, fingerprint: str) -> "Task":
        return cls(
            digest(fingerprint, point.run.seed_numbers, point.run.engine), fingerprint, point
        )

    @property
    def seeds(self) -> range:
        return self.point.run.seed_numbers

    def accepts(self, engine: str) -> bool:
        return self.point.run.engine in ("auto", engine)


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Tasks of one structure, in the order of the rows of their program's parameters."""

    tasks: tuple[Task, ...]
    program: Program
    engine: str
    """The one that is asked for."""

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Group":
        """Traces the slot."""
        first, fingerprints = points[0], Fingerprints()
        refuse_mistakes(first)
        program = Program.of(Watched(first.structure), [point.params for point in points])
        traced = program.fingerprint
        tasks = tuple(Task.of(point, fingerprints.of_work(point, traced)) for point in points)
        return cls(tasks, program, first.run.engine)

    @property
    def title(self) -> str:
        return f"{self.tasks[0].point.policy.name} on {self.tasks[0].point.env.name}"

    @property
    def metric_names(self) -> list[str]:
        return metric_names(self.program.counters)


@dataclasses.dataclass(frozen=True, eq=False)
class Simulation:
    tasks: tuple[Task, ...]
    """One for each point, in their order. Equal points have equal keys, and are run once."""
    groups: tuple[Group, ...]
    draws: Mapping[str, TracedDraw]
    failures: Mapping[str, BaseException]
    """Of the tasks that could not be traced."""
    options: ResultOptions
    race: range | None = None
    """In a race, the seeds that may choose the winners. As many more score them."""

    @classmethod
    @single_precision()
    def of(
        cls, points: Sequence[Point], options: ResultOptions, race: bool = False
    ) -> "Simulation":
        """Refuses bad input and what cannot fit. Any other error fails only its own points."""
        raced = _common_seeds(points) if race else None
        points, groups = plan.fit(points), []
        tasks: dict[int, Task] = {}
        draws: dict[str, TracedDraw] = {}
        failures: dict[str, BaseException] = {}
        draws_of: dict[Any, TracedDraw] = {}
        for numbers in plan.group(points):
            own = [points[number] for number in numbers]
            try:
                group = Group.of(own)
                if (env := own[0].structure.env) not in draws_of:
                    draws_of[env] = TracedDraw.of(own[0])
            except InputError:
                raise
            except Exception as error:
                tasks |= {
                    number: Task(f"untraced {number}", "", points[number]) for number in numbers
                }
                failures |= {tasks[number].key: error for number in numbers}
            else:
                groups.append(group)
                tasks |= zip(numbers, group.tasks, strict=True)
                draws |= {task.key: draws_of[env] for task in group.tasks}
        in_order = tuple(tasks[number] for number in range(len(points)))
        simulation = cls(in_order, tuple(groups), draws, failures, options, raced)
        if groups:
            options.check_curves(simulation.metric_names)
        simulation._refuse_large_results()
        return simulation

    def with_points(self, points: Mapping[int, Point]) -> "Simulation":
        """With other seeds or labels for the points of these numbers. Nothing is traced again."""
        old = {number: self.tasks[number] for number in points}
        new = {id(task): Task.of(points[n], task.fingerprint) for n, task in old.items()}

        def changed(tasks: Sequence[Task]) -> tuple[Task, ...]:
            return tuple(new.get(id(task), task) for task in tasks)

        groups = tuple(dataclasses.replace(g, tasks=changed(g.tasks)) for g in self.groups)
        draws = {new[id(task)].key: self.draws[task.key] for task in old.values()}
        return dataclasses.replace(
            self, tasks=changed(self.tasks), groups=groups, draws={**self.draws, **draws}
        )

    @functools.cached_property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.groups for name in group.metric_names))

    @functools.cached_property
    def distinct_tasks(self) -> dict[str, Task]:
        return {task.key: task for group in self.groups for task in group.tasks}

    @functools.cached_property
    def checkpoints(self) -> int:
        horizons = {task.point.run.horizon for task in self.tasks}
        return max(len(saved_slots(horizon, self.options.checkpoints)) for horizon in horizons)

    @property
    def _bytes_for_a_point(self) -> float:
        return self.options.curve_megabytes * 1e6 / len(self.tasks)

    @property
    def kept_seeds(self) -> int:
        """Of each point, whose curves are stored."""
        curves = len(self.options.curves or [0]) * (2 if self.race else 1)
        return int(self._bytes_for_a_point / (8 * self.options.checkpoints * curves))

    @functools.cached_property
    def kept_shapes(self) -> dict[str, tuple[int, int]]:
        """Of each task's stored curves, [seed, checkpoint]."""
        kept, checkpoints = self.kept_seeds, self.options.checkpoints
        return {
            key: (min(kept, point.run.seeds), len(saved_slots(point.run.horizon, checkpoints)))
            for key, _, point in self.tasks
        }

    def keeps_partition(self, program: Program) -> bool:
        """The table of a partition is always smaller than the state."""
        return program.state_bytes < min(self._bytes_for_a_point, 1e6)

    @functools.cached_property
    def result_bytes(self) -> int:
        ranges = {task.seeds for task in self.tasks}
        seeds = min(
            sum(map(len, ranges)), max(r.stop for r in ranges) - min(r.start for r in ranges)
        )
        seeds = 2 * len(self.race) if self.race else seeds
        learners = max(task.point.run.learners for task in self.tasks)
        finals = len(self.metric_names) + 3 + 2 * learners
        chosen = (5 + min(seeds, self.kept_seeds)) * len(self.options.curves or [0])
        curves = 2 * len(self.metric_names) + 1 + chosen
        return 8 * len(self.tasks) * (finals * seeds + curves * self.checkpoints)

    def curve_bytes(self, task: Task) -> int:
        """Until a point is finished, all its seeds' curves are held."""
        checkpoints = len(saved_slots(task.point.run.horizon, self.options.checkpoints))
        curves = len({"regret", *(self.options.curves or ())})
        return 8 * len(task.seeds) * checkpoints * curves

    @functools.cached_property
    def host_bytes(self) -> int:
        """The results are held by point, as one Dataset, and as the bytes of its file."""
        return 3 * self.result_bytes + max(map(self.curve_bytes, self.tasks))

    def _refuse_large_results(self) -> None:
        if self.host_bytes > (memory := MEMORY_SHARE * machine.free_memory()):
            raise InputError(
                f"the results would take {readable_size(self.host_bytes)}, and "
                f"{readable_size(memory)} of memory is free for them: lower seeds or checkpoints, "
                "or split the sweep"
            )

    def share(
        self, seeds: Mapping[str, list[range]], number: int, of: int
    ) -> dict[str, list[range]]:
        """Cut these seeds of the tasks, laid end to end, into shares of about equal work.

        They are laid in the order of their keys, which every job finds alike, even after Hydra's
        `shuffle()`.
        """
        order = sorted({(g.program.fingerprint, task.key) for g in self.groups for task in g.tasks})
        runs = {key: self.distinct_tasks[key].point.run for _, key in order}
        work = {key: run.horizon * run.learners for key, run in runs.items()}
        total = sum(work[key] * len(part) for key in work for part in seeds[key])
        before, own = 0, {key: list[range]() for key in work}
        for key in work:
            for part in seeds[key]:
                step = work[key] * SEEDS_TOGETHER
                low, high = (
                    max(0, -((before - total * n // of) // step)) * SEEDS_TOGETHER
                    for n in (number, number + 1)
                )
                own[key] += filter(None, [part[low:high]])
                before += work[key] * len(part)
        return own


def _common_seeds(points: Sequence[Point]) -> range:
    seeds, *others = {point.run.seed_numbers for point in points}
    if others:
        raise InputError(
            "race=true pairs settings by seed: give seeds and first_seed one value each"
        )
    if seeds.stop > (last := plan.MAX_SEED - 10_000_000):
        raise InputError(
            f"race=true scores its winners from seed first_seed + seeds, which must be at most "
            f"{last:,}: lower first_seed"
        )
    return seeds
