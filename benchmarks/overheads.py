"""What a run costs beside its slots.

    python benchmarks/overheads.py cpu          # on one core, in slots of W1
    python benchmarks/overheads.py commands     # the default run, and a sweep's points

With `PYTHONPATH=$PWD/benchmarks/rehearsal`, the host's part in a run on a GPU:

    python benchmarks/overheads.py bytes
    python benchmarks/overheads.py host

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


def least_seconds(runs, repeats=7):
    """Of each run. They take turns, so that a slow minute of the machine meets them all."""

    def once(run):
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    rounds = [list(map(once, runs)) for _ in range(1 + repeats)]
    return list(map(min, zip(*rounds[1:], strict=True)))


def on_one_core(seeds=65_536):
    """The intercept of a replica's time against the horizon, over the slope."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    runs = [short_run("W1", seeds, horizon) for horizon in (SHORT, LONG)]
    short, long = (seconds / seeds for seconds in least_seconds(runs, repeats=5))
    slot = (long - short) / (LONG - SHORT)
    verdict, passes = judged(slots := short / slot - SHORT, 150, 75)
    print(f"W1, {seeds:,} seeds: {slots:.0f} slots of {slot * 1e9:.1f} ns for a replica {verdict}")
    return [passes]


def replayed(run):
    """The run with a device that takes no time. Copies to the host still take theirs."""
    from cupy import Tape

    run()
    Tape.recorded = tape = []
    run()
    Tape.recorded = None

    def replay():
        Tape.playing = iter(tape)
        run()
        Tape.playing = None

    return replay


def bytes_to_host():
    import cupy

    for name, seeds in (("W1", 32_768), ("W3", 1024)):
        run = short_run(name, seeds, SHORT)
        cupy.counts.clear()
        found = run()
        copied = (cupy.counts["to host"] - found["regret_curves"].nbytes) / found["regret"].size
        verdict, passes = judged(copied, 500, 200)
        print(f"{name}: {copied:.0f} bytes to the host for a replica, beyond its curve {verdict}")
        yield passes


def host_time():
    """What further replicas add. CuPy's own time for a call is left out, so they are counted."""
    import cupy

    from acap_jax.engines import driver
    from acap_jax.runner import workers

    driver.CHUNK_SECONDS = 1e6
    workers.in_threads = lambda work, batches, *_: [work(batch, 0) for batch in batches]
    for name, seeds in (("W1", 65_536), ("W3", 2048)):
        runs, calls = [], []
        for count in (seeds, 2 * seeds):
            cupy.counts.clear()
            runs.append(replayed(short_run(name, count, SHORT)))
            calls.append(cupy.counts["calls"] // 2)
        fewer, more = least_seconds(runs)
        verdict, passes = judged(each := (more - fewer) / 65_536 * 1e6, 0.5, 0.2)
        print(f"{name}: {each:.2f} microseconds of the host for each further replica {verdict};")
        print(f"    65,536 take {fewer * 1e3:.0f} ms in all, and {calls[0]:,} calls to CuPy")
        yield passes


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
    rows = {
        "cpu": on_one_core,
        "commands": whole_commands,
        "bytes": bytes_to_host,
        "host": host_time,
    }
    rows = rows.get("".join(sys.argv[1:]))
    sys.exit(int(not all(list(rows()))) if rows else __doc__)
