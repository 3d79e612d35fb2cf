"""Decisions per second of both engines, as ratios to the yardsticks run on the same machine.

    python benchmarks/speed.py [cpu | gpu | rehearsal] [WORD ...]

Words pick the rows that hold them all. Every measurement has a process of its own, pinned to its
cores, with an empty cache. It times the simulation with all default metrics, saved slots and
statistics; compilation is timed apart. The exit status is 1 below a floor or if regret disagrees.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from timing import in_process, judged, prepared, workload

YARDSTICK = Path(__file__).with_name("yardstick.py")
COMPILE_SECONDS = 8, 3


class Row(NamedTuple):
    engine: str
    workload: str
    seeds: int
    yardstick: str
    """Or "one core", for the same engine on half the seeds."""
    its_seeds: int
    floor: float
    goal: float


CPU = [
    Row("fused", "W1", 2048, "numba", 256, 4.2, 7),
    Row("fused", "W2", 512, "numba", 256, 2.5, 4),
    Row("fused", "M32", 32, "numba", 256, 0.35, 0.7),
    Row("scan", "W1", 512, "jax", 256, 1.8, 2.5),
    Row("scan", "W2", 128, "numba", 256, 0.08, 0.3),
    Row("fused", "W1", 4096, "one core", 2048, 1.85, 1.95),
    Row("scan", "W1", 1024, "one core", 512, 1.6, 1.9),
]
GPU = [
    Row("fused", "W1", 32_768, "jax", 32_768, 13, 30),
    Row("fused", "W3", 2048, "jax", 32_768, 22, 50),
    Row("fused", "W1", 4096, "jax", 4096, 12, 20),
    Row("fused", "W2", 4096, "jax", 4096, 2, 8),
    Row("scan", "W1", 32_768, "jax", 32_768, 2, 3),
    Row("scan", "W1", 4096, "jax", 4096, 1, 1.5),
    Row("scan", "W2", 4096, "jax", 4096, 0.75, 1.5),
]
REHEARSAL = [GPU[0]._replace(seeds=64, its_seeds=64)]


def measure(engine, name, seeds):
    points, seconds, start = workload(name, int(seeds), engine=engine), [], time.perf_counter()
    run = prepared(points)
    for _ in range(4):
        found = run()
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    decisions = sum(found["seeds"] * found["horizon"] * found["learners"]).item()
    return {
        "decisions_per_second": decisions / median(seconds[1:]),
        "compile_seconds": seconds[0] - median(seconds[1:]),
        "regret": found["regret_mean"][0, -1].item(),
        "regret_standard_error": found["regret_se"][0, -1].item(),
        "device": found.attrs["device"],
    }


def passes(row, where):
    cores = 1 if where == "cpu" else None
    if row.yardstick == "one core":
        base, cores = in_process(1, __file__, "measure", *row[:2], row.its_seeds), 2
    else:
        base = in_process(cores, YARDSTICK, row.yardstick, "--seeds", row.its_seeds)
    ours = in_process(cores, __file__, "measure", *row[:3])
    line, is_fast = f"{title(row)}, on {ours['device']}", True
    if where != "rehearsal":
        speed, its_speed = (x["decisions_per_second"] for x in (ours, base))
        verdict, is_fast = judged(speed / its_speed, row.floor, row.goal)
        line += (
            f": {speed / 1e6:.1f} M/s, {speed / its_speed:.2f} x {its_speed / 1e6:.1f} {verdict}"
        )
        line += f"; compiled in {ours['compile_seconds']:.1f} s"
        if where == "cpu" and row.engine == "fused":
            verdict, compiles_quickly = judged(ours["compile_seconds"], *COMPILE_SECONDS)
            line, is_fast = f"{line} {verdict}", is_fast and compiles_quickly
    spread = sum(x["regret_standard_error"] ** 2 for x in (ours, base)) ** 0.5
    agrees = row.workload != "W1" or abs(ours["regret"] - base["regret"]) < 4 * spread
    if row.workload == "W1":
        line += f"; regret {ours['regret']:.1f} against {base['regret']:.1f} +- {spread:.1f}"
    print(line + " DISAGREES" * (not agrees), flush=True)
    return is_fast and agrees


def title(row):
    return f"{row.engine}, {row.workload}, {row.seeds} seeds, against {row.yardstick}"


def main(where="cpu", *words):
    if where == "measure":
        return print(json.dumps(measure(*words)))
    rows = {"cpu": CPU, "gpu": GPU, "rehearsal": REHEARSAL}.get(where)
    if not rows or not YARDSTICK.exists():
        return f"{YARDSTICK} is missing" if rows else __doc__
    if where == "gpu" and not in_process(
        None, "-c", "import jax; print(int(jax.default_backend() == 'gpu'))"
    ):
        return "JAX sees no GPU"
    results = [passes(row, where) for row in rows if all(word in title(row) for word in words)]
    return int(not (results and all(results)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
