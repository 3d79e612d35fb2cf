"""What a run would take, from a short trial of each compiled program."""

import time

from acap_jax.core.errors import readable_size
from acap_jax.engines.driver import Drive
from acap_jax.runner.batches import Batch
from acap_jax.runner.simulation import Simulation

TRIAL_SECONDS = 0.4
STATISTICS_SECONDS = 1.5e-8
"""For each counter, saved slot and replica."""


def dry_run(simulation: Simulation) -> str:
    batches = simulation.batches(simulation.groups)
    kinds = {(id(batch.group), batch.size): batch for batch in batches}
    per_slot = {kind: _seconds_per_slot(batch) for kind, batch in kinds.items()}
    seconds = [
        per_slot[id(batch.group), batch.size] * batch.schedule.horizon
        + STATISTICS_SECONDS
        * batch.size
        * batch.group.program.width
        * len(batch.schedule.saved_slots)
        for batch in batches
    ]
    at_once = min(
        (min(batch.at_once, batch.group.engine.processors) for batch in batches), default=1
    )
    working = max(
        (
            b.at_once
            * b.size
            * (b.group.engine.replica_bytes + b.group.host_bytes(simulation.output))
            for b in batches
        ),
        default=0,
    )
    runs = [point.run for point in simulation.points]
    done = sum(key in simulation.saved.outcomes for key in simulation.keys)
    engines = ", ".join(sorted({batch.group.engine.name for batch in batches}))
    lines = {
        "points": f"{len(runs):,}" + f", of which {done:,} are finished" * bool(done),
        "decisions": f"{sum(run.seeds * run.horizon * run.learners for run in runs):.3g}",
        "compilations": f"{len(kinds)} ({engines})",
        "memory": f"{readable_size(working + 3 * simulation.result_bytes)}, and JAX's own",
        "size on disk": readable_size(simulation.result_bytes),
        "estimated time": _readable_time(max([sum(seconds) / at_once, *seconds])),
    }
    if simulation.failures:
        lines["would fail"] = (
            f"{len(simulation.failures):,} points: {next(iter(simulation.failures.values()))!r}"
        )
    return "\n".join(f"{name:15} {text}" for name, text in lines.items())


def _seconds_per_slot(batch: Batch) -> float:
    drive = Drive(batch.group.engine, batch.replicas(), batch.schedule)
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
