"""What a run would take, from a short trial of each compiled program."""

import time

from acap_jax.core.errors import one_line, readable_size
from acap_jax.core.threads import in_threads
from acap_jax.engines.driver import Drive
from acap_jax.runner import execution
from acap_jax.runner.batches import Batch, replica_bytes
from acap_jax.runner.race import Race
from acap_jax.runner.resume import SavedWork

TRIAL_SECONDS = 0.4
STATISTICS_SECONDS = 2e-9
"""On a CPU, for each counter, saved slot and replica."""


def dry_run(saved: SavedWork, race: Race | None) -> str:
    if race:
        saved.turn_to(race.at_most())
    simulation = saved.simulation
    wanted = execution.all_seeds(simulation)
    batches, failures = execution.prepare(simulation.groups, wanted, simulation, saved, True)
    kinds = {(batch.group, batch.size): batch for batch in reversed(batches)}
    per_slot = dict(zip(kinds, in_threads(_slot_seconds, list(kinds.values()), 1), strict=True))
    seconds = [
        per_slot[batch.group, batch.size] * (batch.schedule.horizon - saved.slots_done(batch.key))
        + STATISTICS_SECONDS
        * (not batch.engine.on_gpu)
        * batch.replica_count
        * batch.group.program.counters.width
        * len(batch.schedule.saved_slots)
        for batch in batches
    ]
    at_once = min(
        (min(b.at_once, b.engine.capacity().processors) for b in kinds.values()), default=1
    )
    working = [
        min(b.at_once, len(batches)) * b.size * replica_bytes(b.engine, len(b.schedule.saved_slots))
        for b in kinds.values()
    ]
    memory = max(working, default=0) + simulation.host_bytes
    runs = [task.point.run for task in simulation.tasks]
    done = sum(task.key in saved.finished for task in simulation.tasks)
    engines = ", ".join(sorted({batch.engine.name for batch in batches}))
    lines = {
        "points": f"{len(runs):,}" + f", of which {done:,} are finished" * bool(done),
        "decisions": f"{sum(run.seeds * run.horizon * run.learners for run in runs):.3g}",
        "compilations": f"{len(kinds)} ({engines})",
        "memory": f"{readable_size(memory)}, and JAX's own",
        "size on disk": readable_size(simulation.result_bytes),
        "estimated time": _readable_time(max([sum(seconds) / at_once, *seconds])),
    }
    if race:
        lines["race"] = "these figures are for the most work that it may take"
    if errors := [*simulation.failures.values(), *failures.values()]:
        lines["would fail"] = f"{len(errors):,} points: {one_line(errors[0])}"
    return "\n".join(f"{name:15} {text}" for name, text in lines.items())


def _slot_seconds(batch: Batch, worker: int) -> float:
    with batch.engine.devices[worker].active():
        drive = Drive(batch.engine, batch.replicas(), batch.schedule, batch.size)
        started = time.perf_counter()
        for _ in drive.chunks():
            if time.perf_counter() - started > TRIAL_SECONDS:
                break
    return (time.perf_counter() - started) / drive.done


def _readable_time(seconds: float) -> str:
    size, unit = next(
        pair
        for pair in ((86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "s"))
        if seconds >= 2 * pair[0] or pair[0] == 1
    )
    return f"{seconds / size:.3g} {unit}"
