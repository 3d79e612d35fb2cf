"""What the benchmarks share: the workloads, a run timed without its compilation, and verdicts."""

import functools
import json
import os
import subprocess
import sys
import tempfile


def workload(name, seeds, horizon=20_000, engine="fused"):
    from acap_jax import ACAP, Costs, Tent
    from acap_jax.experiment.plan import Point, Run

    w1 = functools.partial(ACAP, A=50, p=1.5, z=0.3, scale=0.05)
    policies = {
        "W1": [w1()],
        "W3": [w1(A=A, scale=0.02 * n) for A in (40, 50, 60, 70) for n in range(1, 9)],
    }.get(name, [ACAP()])
    learners = {"W1": 1, "W3": 1, "W2": 4, "M8": 8, "M32": 32, "M64": 64}[name]
    run = Run(seeds=seeds, horizon=horizon, engine=engine, learners=learners)
    env = Tent(classifiers=8 if learners <= 8 else 64)
    return [Point(policy, env, run, Costs()) for policy in policies]


def prepared(points, **options):
    """A function that simulates the points, with all their statistics, and gives the Dataset."""
    from acap_jax.results.options import ResultOptions
    from acap_jax.runner import execution
    from acap_jax.runner.assemble import assemble
    from acap_jax.runner.resume import SavedWork
    from acap_jax.runner.simulation import Simulation
    from acap_jax.runner.workers import run_batches

    simulation = Simulation.of(points, ResultOptions(**options))
    seeds = execution.all_seeds(simulation)
    batches, _ = execution.prepare(
        simulation.groups, seeds, simulation, SavedWork(simulation), True
    )

    def run():
        for failure in run_batches(batches, simulation, saved := SavedWork(simulation)):
            raise failure.error
        return assemble(simulation, {key: [block] for key, block in saved.finished.items()}, {})

    return run


@functools.cache
def in_process(cores, *arguments):
    """The JSON that a script prints, with an empty cache. Without `cores`, it may use a GPU."""

    def pin():
        if cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    with tempfile.TemporaryDirectory() as cache:
        variables = {"ACAP_CACHE_DIR": cache} | ({"JAX_PLATFORMS": "cpu"} if cores else {})
        command = [sys.executable, *map(str, arguments)]
        return json.loads(
            subprocess.check_output(command, env=os.environ | variables, preexec_fn=pin)
        )


def judged(value, floor, goal):
    """Words, and whether the floor is met. Lower is better where the goal is below the floor."""
    sign = 1 if goal > floor else -1
    passes = sign * value >= sign * floor
    verdict = "goal met" if sign * value >= sign * goal else "floor met" if passes else "MISSED"
    return f"(floor {floor:g}, goal {goal:g}: {verdict})", passes
