"""`race=true`: each policy's best setting on each problem, for a share of the sweep's work."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from acap_jax.core.errors import InputError
from acap_jax.experiment.plan import Point
from acap_jax.results.options import headline, higher_is_better
from acap_jax.runner import execution, heats
from acap_jax.runner.execution import Failures, Seeds
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.rounds import Rounds
from acap_jax.runner.simulation import Simulation, Task

log = logging.getLogger("acap_jax")


class Row(NamedTuple):
    """What the results hold of a point."""

    seeds: range
    is_winner: bool = False
    raced: int = 0
    """The seeds that it ran while the winner was chosen."""


@dataclasses.dataclass(frozen=True, eq=False)
class Race:
    simulation: Simulation
    """The whole sweep. Points are known by their numbers in it."""
    earlier: Mapping[int, Row]
    """Of a folder's finished race. They keep their seeds, and those that were dropped stay so."""

    @classmethod
    def of(cls, simulation: Simulation, results: xr.Dataset | None = None) -> "Race":
        if results is None or "race" not in results.coords:
            return cls(simulation, {})
        numbers = defaultdict(list)
        for number, task in enumerate(simulation.tasks):
            numbers[task.fingerprint, task.point.labels.get("case", "")].append(number)
        cases = (
            results["case"].values if "case" in results.coords else [""] * results.sizes["point"]
        )
        columns = ("fingerprint", "first_seed", "seeds", "race", "race_seeds")
        rows = {}
        for case, (work, first, seeds, role, raced) in zip(
            cases, zip(*(results[name].values for name in columns), strict=True), strict=True
        ):
            if numbers[work, case]:
                row = Row(range(first, first + seeds), role == "winner", int(raced))
                rows[numbers[work, case].pop(0)] = row
        race = cls(simulation, rows)
        for row in rows.values():
            if row.is_winner and row.seeds != race.fresh_seeds:
                seeds = len(row.seeds)
                raise InputError(
                    f"this folder holds a race with seeds={seeds} first_seed="
                    f"{row.seeds.start - seeds}, whose winners other seeds would replace: give "
                    "those, or choose another folder"
                )
        return race

    @property
    def seeds(self) -> range:
        return self.simulation.tasks[0].seeds

    @property
    def fresh_seeds(self) -> range:
        return range(self.seeds.stop, self.seeds.stop + len(self.seeds))

    def contests(self) -> list[list[int]]:
        """The points of one case and policy on one problem, as a report groups them."""
        found: dict[Any, list[int]] = defaultdict(list)
        for number, (key, _, point) in enumerate(self.simulation.tasks):
            is_out = number in self.earlier and not self.earlier[number].is_winner
            if not is_out and key not in self.simulation.failures:
                problem = point.env, point.costs, point.run.horizon, point.run.learners
                found[point.labels.get("case"), point.policy.name, problem].append(number)
        return list(found.values())

    def as_stored(self) -> Simulation:
        return self._with_rows(self.earlier)

    def at_most(self) -> Simulation:
        """As much work as the race can take, spread evenly over each contest."""
        rows: dict[int, Row] = {}
        for contest in self.contests():
            most = heats.budget(len(contest), len(self.seeds)) + len(self.seeds)
            rows |= dict.fromkeys(contest, Row(self.seeds[: math.ceil(most / len(contest))]))
        return self._with_rows(rows | dict(self.earlier))

    def run(self, saved: SavedWork, progress: bool) -> Failures:
        """Leaves `saved` with a simulation of the results' rows, each of them finished."""
        reuses, rounds = self.earlier or saved.is_on_disk, Rounds(self.at_most())
        failures, simulated = Failures(), list[range]()

        def simulate(wanted: Seeds) -> None:
            simulated.extend(gap for key in wanted for gap in saved.missing(key, wanted[key]))
            failures.update(
                execution.simulate(saved.simulation, saved, wanted, progress, rounds.batches_of)
            )

        saved.turn_to(self.simulation)
        rows = self._choose(saved, simulate, failures)
        saved.turn_to(final := self._with_rows(rows))
        for old, new in zip(self.simulation.tasks, final.tasks, strict=True):
            if old.key in failures:
                failures[new.key] = failures[old.key]
        execution.finish_complete(final, saved)
        # Only the winners have seeds left to run, unless a checkpoint cut the others' otherwise.
        keys = {number: final.tasks[number].key for number in sorted(rows)}
        left = (n for n, key in keys.items() if rows[n].is_winner or saved.missing(key))
        simulate({keys[number]: [rows[number].seeds] for number in left})
        if reuses:
            more = f"{sum(map(len, simulated)):,}"
            log.warning("reused the work in this folder, and ran %s more replicas", more)
        return failures

    def _choose(
        self, saved: SavedWork, simulate: Callable[[Seeds], None], failures: Failures
    ) -> dict[int, Row]:
        """Runs the rounds of all contests together. `simulate` adds to `failures`."""
        tasks, contests, counts = self.simulation.tasks, self.contests(), dict[int, int]()

        def scores(contest: list[int]) -> list[np.ndarray]:
            return [_scores(saved, tasks[number], counts.get(number, 0)) for number in contest]

        while True:
            after: dict[int, int] = {}
            for contest in contests:
                after |= zip(
                    contest, heats.next_round(scores(contest), len(self.seeds)), strict=True
                )
            wanted = {n: self.seeds[counts.get(n, 0) : count] for n, count in after.items()}
            # Equal points share a key, and the one that goes furthest comes last.
            gaining, counts = sorted(filter(wanted.get, wanted), key=after.__getitem__), after
            if not gaining:
                break
            most = counts[gaining[-1]]
            log.info("racing %s settings, on up to %s seeds", f"{len(gaining):,}", f"{most:,}")
            simulate({tasks[number].key: [wanted[number]] for number in gaining})
            sound = ([n for n in contest if tasks[n].key not in failures] for contest in contests)
            contests = list(filter(None, sound))

        winners = {contest[heats.leader(scores(contest))] for contest in contests}
        rows = {number: row._replace(is_winner=False) for number, row in self.earlier.items()}
        for number, count in counts.items():
            row = rows.get(
                number, Row(self.fresh_seeds if number in winners else self.seeds[:count])
            )
            rows[number] = Row(row.seeds, number in winners, max(row.raced, count))
        return rows

    def _with_rows(self, rows: Mapping[int, Row]) -> Simulation:
        def changed(point: Point, row: Row) -> Point:
            run = dataclasses.replace(point.run, first_seed=row.seeds.start, seeds=len(row.seeds))
            own = {"race": "winner" if row.is_winner else "dropped", "race_seeds": row.raced}
            return dataclasses.replace(point, run=run, labels={**point.labels, **own})

        tasks = self.simulation.tasks
        return self.simulation.with_points({n: changed(tasks[n].point, rows[n]) for n in rows})


def _scores(saved: SavedWork, task: Task, seeds: int) -> np.ndarray:
    """On its first seeds, such that lower is better."""
    if not seeds:
        return np.empty(0)
    finished = saved.finished.get(task.key)
    blocks = [finished] if finished else saved.cover(task.key).counted
    metric = headline(blocks[0].names)
    values = np.concatenate([block.finals[metric] for block in blocks])[:seeds]
    return -values if higher_is_better(metric) else values
