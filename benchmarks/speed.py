"""Decisions per second of both engines, as ratios to fixed yardsticks run on the same machine.

    python benchmarks/speed.py --yardstick PATH/yardstick.py

Every measurement has a process of its own, pinned to its cores, with an empty cache. It times the
simulation with all default metrics, saved slots and statistics; compilation is timed apart. The
GPU rows run where JAX sees a GPU.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

# engine, workload, seeds, cores (None: the GPU), yardstick and its seeds, floor, goal
ROWS = [
    ("scan", "W1", 512, 1, ("jax", 256), 1.3, 2),
    ("scan", "W2", 128, 1, ("numba", 256), 0.08, 0.3),
    ("fused", "W1", 2048, 1, ("numba", 256), 1.1, 3),
    ("fused", "W2", 512, 1, ("numba", 256), 0.6, 1.5),
    ("scan", "W1", 4096, None, ("jax", 4096), 1, 1.5),
    ("scan", "W1", 32_768, None, ("jax", 32_768), 2, 3),
    ("scan", "W2", 4096, None, ("jax", 4096), 0.75, 1.5),
    ("fused", "W1", 4096, None, ("jax", 4096), 12, 20),
    ("fused", "W1", 32_768, None, ("jax", 32_768), 13, 30),
    ("fused", "W3", 2048, None, ("jax", 32_768), 22, 50),
    ("fused", "W2", 4096, None, ("jax", 4096), 2, 8),
]
TWO_CORES = [("scan", 512, 1.6, 1.9), ("fused", 2048, 1.7, 1.95)]


def time_points(points, repeats=3):
    """Seconds to compile, seconds to simulate, and the outcomes."""
    from acap_jax.results.options import ResultOptions
    from acap_jax.runner.resume import SavedWork
    from acap_jax.runner.simulation import Simulation
    from acap_jax.runner.workers import Workers

    start, seconds = time.perf_counter(), []
    simulation = Simulation(points, ResultOptions())
    batches = simulation.batches(simulation.groups)
    for _ in range(1 + repeats):
        Workers(saved := SavedWork(), simulation.output, simulation.allowance).run(batches)
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    outcomes = [saved.outcomes[key] for key in simulation.keys]
    return seconds[0] - median(seconds[1:]), median(seconds[1:]), outcomes


def measure(engine, workload, seeds):
    from acap_jax import ACAP, Costs, Tent
    from acap_jax.experiment.plan import Point, Run

    w1 = functools.partial(ACAP, A=50, p=1.5, z=0.3, scale=0.05)
    policies = {
        "W1": [w1()],
        "W2": [ACAP()],
        "W3": [w1(A=A, scale=0.02 * n) for A in (40, 50, 60, 70) for n in range(1, 9)],
    }[workload]
    run = Run(seeds=seeds, engine=engine, learners=4 if workload == "W2" else 1)
    compiling, seconds, outcomes = time_points([Point(p, Tent(), run, Costs()) for p in policies])
    return {
        "decisions_per_second": len(policies) * seeds * run.learners * 20_000 / seconds,
        "compile_seconds": compiling,
        "regret": outcomes[0].mean[0, -1],
        "regret_standard_error": outcomes[0].se[0, -1],
    }


@functools.cache
def in_process(cores, *arguments):
    def pin():
        if cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    with tempfile.TemporaryDirectory() as cache:
        variables = {"ACAP_CACHE_DIR": cache} | ({"JAX_PLATFORMS": "cpu"} if cores else {})
        command = [sys.executable, *map(str, arguments)]
        return json.loads(
            subprocess.check_output(command, env=os.environ | variables, preexec_fn=pin)
        )


def report(title, ours, base, floor, goal, same_work):
    speed = ours["decisions_per_second"]
    line = f"{title:44} {speed / 1e6:9.1f} M/s, compiled in {ours['compile_seconds']:4.1f} s"
    if base:
        ratio = speed / base["decisions_per_second"]
        verdict = (
            "goal met" if ratio >= goal else "above floor" if ratio >= floor else "BELOW FLOOR"
        )
        line += f"; {ratio:5.2f} x {base['decisions_per_second'] / 1e6:.1f}"
        line += f" (floor {floor}, goal {goal}: {verdict})"
    if base and same_work:
        spread = sum(x["regret_standard_error"] ** 2 for x in (ours, base)) ** 0.5
        line += f"; regret {ours['regret']:.1f} against {base['regret']:.1f} +- {spread:.1f}"
        line += "" if abs(ours["regret"] - base["regret"]) < 4 * spread else " DISAGREES"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--yardstick", type=Path, default=Path(__file__).parents[2] / "shared" / "yardstick.py"
    )
    parser.add_argument("--gpu-only", action="store_true")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.measure[0], args.measure[1], int(args.measure[2]))))
        return
    if not args.yardstick.exists():
        print("No yardstick script was given, so there are no ratios.")
    has_gpu = in_process(None, "-c", "import jax; print(int(jax.default_backend() == 'gpu'))")
    for engine, workload, seeds, cores, (kind, its_seeds), floor, goal in ROWS:
        if (cores and not args.gpu_only) or (not cores and has_gpu):
            base = args.yardstick.exists() and in_process(
                cores, args.yardstick, kind, "--seeds", its_seeds
            )
            ours = in_process(cores, __file__, "--measure", engine, workload, seeds)
            title = f"{'one core' if cores else 'GPU'}, {engine}, {workload} against {kind}"
            report(f"{title}, {seeds}", ours, base, floor, goal, workload == "W1")
    for engine, seeds, floor, goal in () if args.gpu_only else TWO_CORES:
        one, two = (in_process(n, __file__, "--measure", engine, "W1", n * seeds) for n in (1, 2))
        report(f"two cores against one, {engine}, W1", two, one, floor, goal, True)
    if not has_gpu:
        print("JAX sees no GPU, so the GPU rows were not run.")


if __name__ == "__main__":
    main()
