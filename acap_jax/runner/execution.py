"""Running what a simulation still lacks. Resuming, growing and merging are all this one step."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

from threadpoolctl import threadpool_limits

from acap_jax.core import machine
from acap_jax.core.errors import InputError, one_line
from acap_jax.core.precision import single_precision
from acap_jax.core.threads import in_threads
from acap_jax.engines.devices import HOST
from acap_jax.experiment import plan
from acap_jax.runner.batches import Batch, batches_of
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.simulation import Group, Simulation, Task
from acap_jax.runner.workers import finish, run_batches

Seeds = Mapping[str, list[range]]
"""Under the keys of tasks."""
Failures = dict[str, BaseException]
Batching = Callable[[Group, Seeds, Simulation, SavedWork], list[Batch]]

log = logging.getLogger("acap_jax")


def all_seeds(simulation: Simulation) -> Seeds:
    return {key: [task.seeds] for key, task in simulation.distinct_tasks.items()}


def prepare(
    groups: Sequence[Group],
    wanted: Seeds,
    simulation: Simulation,
    saved: SavedWork,
    is_first: bool,
    batching: Batching = batches_of,
) -> tuple[list[Batch], Failures]:
    """An error fails only its group. But bad input stops a run that has not started."""

    # Groups can differ in what is no part of the work, such as a file's path, and share a task.
    owners = {task.key: group for group in groups for task in group.tasks}

    def prepared(group: Group, _worker: int) -> list[Batch] | Exception:
        try:
            own = {t.key: wanted.get(t.key, []) for t in group.tasks if owners[t.key] is group}
            return batching(group, own, simulation, saved)
        except Exception as error:
            if is_first and isinstance(error, InputError):
                raise
            return error

    batches, failures = list[Batch](), Failures()
    for group, end in zip(groups, in_threads(prepared, groups, machine.cores()), strict=True):
        if isinstance(end, list):
            batches += end
        else:
            failures |= {
                t.key: end for t in group.tasks if saved.missing(t.key, wanted.get(t.key, []))
            }
    return batches, failures


@single_precision()
def simulate(
    simulation: Simulation,
    saved: SavedWork,
    wanted: Seeds | None = None,
    progress: bool = False,
    batching: Batching = batches_of,
) -> Failures:
    """Run the wanted seeds into `saved`, and give the error of each task that failed."""
    wanted = all_seeds(simulation) if wanted is None else wanted
    groups, failures, is_first = list(simulation.groups), dict(simulation.failures), True
    while groups:
        batches, refused = prepare(groups, wanted, simulation, saved, is_first, batching)
        if is_first and not simulation.race:
            tell_of_reuse(simulation, saved, wanted, batches)
        failures, unlaunched = failures | refused, Failures()
        for key, error, at_launch in run_batches(batches, simulation, saved, progress):
            falls_back = at_launch and simulation.distinct_tasks[key].point.run.engine == "auto"
            (unlaunched if falls_back else failures)[key] = error
        for error in unlaunched.values():
            log.warning("no fused engine: its first launch failed (%s)", one_line(error))
        wanted = {
            k: seeds for k, seeds in wanted.items() if k not in failures and saved.missing(k, seeds)
        }
        retries = [list(_retries(group, wanted, unlaunched)) for group in groups]
        groups, is_first = [], False
        for retry in (retry for own in retries for retry in own):
            if isinstance(retry, Group):
                groups.append(retry)
            else:
                failures |= retry
    finish_complete(simulation, saved)
    return failures


def _retries(group: Group, wanted: Seeds, unlaunched: Failures) -> Iterator[Group | Failures]:
    """What is left either had a kernel that did not launch, or outgrew its state."""
    left = {task.key: task for task in group.tasks if task.key in wanted}
    if left.keys() & unlaunched.keys():
        yield dataclasses.replace(group, engine="scan")
        return
    larger: list[Task] = []
    for key, task in left.items():
        try:
            point = dataclasses.replace(task.point, policy=task.point.policy.enlarged())
            larger.append(task._replace(point=point))
        except InputError as error:
            yield {key: error}
    for numbers in plan.group([task.point for task in larger]):
        # They keep their keys: results are those of an unbounded state, whatever its size.
        tasks = tuple(larger[number] for number in numbers)
        yield Group(tasks, Group.of([task.point for task in tasks]).program, group.engine)


def finish_complete(simulation: Simulation, saved: SavedWork) -> None:
    """The tasks whose seeds all came from other jobs, or from an earlier run."""
    keys = [
        k for k in simulation.distinct_tasks if k not in saved.finished and not saved.missing(k)
    ]
    if keys:
        with threadpool_limits(1):  # as in the workers, so that sums round alike
            finish(keys, simulation, saved, HOST)


def tell_of_reuse(
    simulation: Simulation, saved: SavedWork, wanted: Seeds, batches: Sequence[Batch] = ()
) -> None:
    if not saved.folder:
        return
    runs = {key: task.point.run for key, task in simulation.distinct_tasks.items()}
    asked = {key: sum(map(len, wanted[key])) for key in runs}
    done = {key: asked[key] - sum(map(len, saved.missing(key, wanted[key]))) for key in runs}
    begun = [batch for batch in batches if saved.slots_done(batch.key)]
    slots = sum(done[key] * run.horizon for key, run in runs.items())
    slots += sum(batch.replica_count * saved.slots_done(batch.key) for batch in begun)
    if slots:
        share = 100 * slots // sum(asked[key] * run.horizon for key, run in runs.items())
        parts = f"{sum(done.values()):,} of {sum(asked.values()):,} replicas were finished"
        parts += f", and {sum(b.replica_count for b in begun):,} begun" * bool(begun)
        log.warning("reused %s%% of the work in this folder: %s", share or "under 1", parts)
    covers = (saved.cover(key) for key in runs if key not in saved.finished)
    if again := sum(len(b.seeds) - len(b.curve_seeds) for cover in covers for b in cover.counted):
        log.warning(
            "%s stored replicas are simulated again, since quantiles and bands need their curves, "
            "which curves and curve_megabytes did not keep",
            f"{again:,}",
        )
