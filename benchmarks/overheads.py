"""What a run costs beside its slots.

    python benchmarks/overheads.py cpu          # on one core, in slots of W1
    python benchmarks/overheads.py commands     # the default run, and a sweep's points
    python benchmarks/overheads.py rehearsal    # the host's part, with gpu.sh's stand-in for a GPU

The exit status is 1 past a floor.
"""

import functools
import os
import sys
import tempfile
import time

from commands import THOUSAND, measure
from timing import judged, prepared, workload

SHORT, LONG = 200, 1000
SAVED_SLOTS = 121
"""As many as W1 has at its own horizon."""


def short_run(name, seeds, horizon):
    from acap_jax.results.options import saved_slots

    checkpoints = next(n for n in range(128, 400) if len(saved_slots(horizon, n)) >= SAVED_SLOTS)
    return prepared(workload(name, seeds, horizon), checkpoints=checkpoints)


def least_seconds(runs, clock=time.perf_counter, repeats=7):
    """Of each run. They take turns, so that a slow minute of the machine meets them all."""

    def once(run):
        start = clock()
        run()
        return clock() - start

    rounds = [list(map(once, runs)) for _ in range(1 + repeats)]
    return list(map(min, zip(*rounds[1:], strict=True)))


def on_one_core(seeds=65_536):
    """The intercept of a replica's time against the horizon, over the slope."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    runs = [short_run("W1", seeds, horizon) for horizon in (SHORT, LONG)]
    short, long = (seconds / seeds for seconds in least_seconds(runs))
    slot = (long - short) / (LONG - SHORT)
    verdict, passes = judged(slots := short / slot - SHORT, 150, 75)
    print(f"W1, {seeds:,} seeds: {slots:.0f} slots of {slot * 1e9:.1f} ns for a replica {verdict}")
    return [passes]


def in_a_rehearsal():
    """The host's time is what more replicas add, less the time inside the stand-in."""
    import cupy

    def host_clock():
        return time.process_time() - cupy.counts["seconds"]

    for name, seeds in (("W1", 32_768), ("W3", 1024)):
        fewer, run = (short_run(name, n, SHORT) for n in (seeds, 3 * seeds))
        before, seconds = least_seconds([fewer, run], host_clock, repeats=3)
        cupy.counts.clear()
        found = run()
        replicas, counts = found["regret"].size, cupy.counts
        copied = (counts["to host"] - found["regret_curves"].nbytes) / replicas
        for value, unit, targets in (
            (copied, "bytes to the host beyond the kept curves", (500, 200)),
            (
                (seconds - before) / (2 / 3 * replicas) * 1e6,
                "microseconds more of the host's time",
                (0.5, 0.2),
            ),
        ):
            verdict, passes = judged(value, *targets)
            print(f"{name}, {replicas:,} replicas: for each, {value:.3g} {unit} {verdict}")
            yield passes
        print(f"{name}: {seconds * 1e3:.0f} ms in all, beside {counts['calls']:,} calls to CuPy")


def whole_commands():
    """What a sweep adds: its time at no slots, from two horizons, less the default run's."""
    with tempfile.TemporaryDirectory() as folder:
        lines = ["acap", *(f"acap {THOUSAND} horizon={horizon}" for horizon in (1000, 3000))]
        runs = [functools.partial(measure, line, folder) for line in lines]
        default, short, long = least_seconds(runs, repeats=2)
    for name, seconds, targets in (
        ("the default run, warm, takes", default, (2.5, 1.2)),
        ("a sweep of 1,000 points adds", short - (long - short) / 2 - default, (2, 1)),
    ):
        verdict, passes = judged(seconds, *targets)
        print(f"{name} {seconds:.2f} s {verdict}")
        yield passes


if __name__ == "__main__":
    rows = {"cpu": on_one_core, "rehearsal": in_a_rehearsal, "commands": whole_commands}.get(
        "".join(sys.argv[1:])
    )
    sys.exit(int(not all(list(rows()))) if rows else __doc__)
