"""Millions of decisions a second for every policy, environment and engine, as a Markdown table.

    taskset -c 0 python benchmarks/matrix.py --engine fused --data-dir data

Each cell is one batch of 64 seeds over 4,000 slots, without compilation. A dash marks a pair that
is refused.
"""

import argparse
import tempfile
import time
from pathlib import Path

from inputs import write_predictions, write_stream

from acap_jax import Costs, InputError
from acap_jax.cli.catalogue import registered
from acap_jax.cli.job import keep_compilations
from acap_jax.engines.driver import Drive
from acap_jax.experiment.plan import Point, Run
from acap_jax.results.options import ResultOptions
from acap_jax.runner import execution
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.simulation import Simulation

SEEDS, HORIZON, MOST_SECONDS = 64, 4000, 1.0


def speed(policy, env, engine):
    run = Run(seeds=SEEDS, horizon=HORIZON, engine=engine)
    try:
        simulation = Simulation.of([Point(policy, env, run, Costs())], ResultOptions(checkpoints=4))
        seeds, saved = execution.all_seeds(simulation), SavedWork(simulation)
        batch = execution.prepare(simulation.groups, seeds, simulation, saved, True)[0][0]
    except InputError:
        return "-"
    drive = Drive(batch.engine, batch.replicas(), batch.schedule)
    start = time.perf_counter()
    for _ in drive.chunks():
        if time.perf_counter() - start > MOST_SECONDS:
            break
    return f"{batch.size * drive.done / (time.perf_counter() - start) / 1e6:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", choices=["scan", "fused"], default="fused")
    parser.add_argument("--data-dir", type=Path, help="adds r1 to r4")
    parser.add_argument("--env", nargs="+", help="only these environments")
    args = parser.parse_args()
    keep_compilations()
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "file": {"path": write_stream(Path(folder, "stream.csv"), 10_000)},
            "predictions": {"path": write_predictions(Path(folder, "recorded.csv"), HORIZON)},
        } | {f"r{n}": {"data_dir": args.data_dir} for n in range(1, 5)}
        envs = {
            name: kind(**settings.get(name, {}))
            for name, kind in registered("env").items()
            if (args.data_dir or "data_dir" not in kind.names()) and name in (args.env or [name])
        }
        print(f"| {args.engine} | {' | '.join(envs)} |\n|{'---|' * (len(envs) + 1)}")
        for name, kind in registered("policy").items():
            policy = kind(tau=20_000) if "tau" in kind.names() else kind()
            cells = [speed(policy, env, args.engine) for env in envs.values()]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
