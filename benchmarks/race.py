"""How often a race finds a setting within the best one's interval, and what it spends.

    python benchmarks/race.py [--sweeps 100]
    python benchmarks/race.py --times

Each grid is run whole on many seeds, whose means stand for the truth. It is then raced many times,
each time on seeds of its own. For comparison, whole grids are drawn from the truth's seeds.
"""

import argparse
import subprocess
import sys
import tempfile
import time

import numpy as np

from acap_jax import ACAP, UCB1, BinnedUCB, EpsilonGreedy, Tent, run
from acap_jax.results.intervals import pointwise_critical

TRUTH_SEEDS, TRUTH_FIRST_SEED, HORIZON = 8192, 1_000_000, 5000
LITTLE = {"horizon": HORIZON, "checkpoints": 1, "curve_megabytes": 0, "engine": "fused"}


def acap_grid(side, z=(0.05, 0.5), scale=(0.01, 2)):
    return {"policy.z": np.linspace(*z, side), "policy.scale": np.geomspace(*scale, side)}


def grids():
    """Each with the numbers of seeds on which it is raced."""
    bonuses = {"policy.bonus": np.geomspace(0.01, 2, 48)}
    yield "ACAP, z by scale", ACAP(), Tent(context_types=1), acap_grid(10), [256]
    flat = acap_grid(6, (0.12, 0.13), (0.28, 0.32))
    yield "ACAP, nearly flat", ACAP(), Tent(context_types=1), flat, [256]
    yield "binned UCB, bonus", BinnedUCB(types=[1]), Tent(), bonuses, [256]
    yield "UCB1, bonus, narrow contexts", UCB1(), Tent(width=0.3), bonuses, [256, 32]
    epsilons = {"policy.epsilon": np.geomspace(0.002, 0.5, 12)}
    yield "epsilon-greedy, epsilon", EpsilonGreedy(types=[1]), Tent(), epsilons, [256]


def row(policy, env, grid, pool, seeds, sweeps):
    truth, spread = pool.mean(axis=1), pool.std(axis=1, ddof=1)
    best, critical = truth.argmin(), pointwise_critical(seeds, 0.95)
    is_good = truth <= truth[best] + critical * spread[best] / seeds**0.5
    winners, shares, errors, margins = np.zeros(sweeps, int), *np.zeros((3, sweeps))
    for n in range(sweeps):
        found = run(policy, env, grid, seeds, first_seed=2 * seeds * n, race=True, **LITTLE)
        winners[n] = winner = np.flatnonzero(found["race"] == "winner").item()
        shares[n] = found.attrs["race_share"]
        errors[n] = found["regret_mean"][winner, -1] - truth[winner]
        margins[n] = critical * found["regret_se"][winner, -1]
    rng = np.random.default_rng(0)
    whole = np.array([rng.choice(pool, seeds, axis=1).mean(axis=1) for _ in range(1000)])
    # In standard errors of one score. The truth's own error is common to all the sweeps.
    bias = errors / (spread[winners] / seeds**0.5)
    doubt = 1.96 * (bias.var(ddof=1) / sweeps + seeds / TRUTH_SEEDS) ** 0.5
    return [
        f"{len(pool)} x {seeds}",
        f"{is_good.sum()}",
        f"{is_good[winners].mean():.0%}",
        f"{is_good[whole.argmin(axis=1)].mean():.0%}",
        f"{shares.mean():.1%} ({shares.max():.1%})",
        f"{bias.mean():+.2f} +- {doubt:.2f}",
        f"{(abs(errors) <= margins).mean():.0%}",
    ]


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def accuracy(sweeps):
    names = "Points x seeds", "Good settings", "Race finds one", "Whole grid finds one"
    show("Grid", *names, "Work (most)", "Bias", "Coverage")
    show(*["---"] * 8)
    for name, policy, env, grid, sizes in grids():
        whole = run(policy, env, grid, TRUTH_SEEDS, first_seed=TRUTH_FIRST_SEED, **LITTLE)
        for seeds in sizes:
            show(name, *row(policy, env, grid, whole["regret"].values, seeds, sweeps))


def seconds(function, *arguments, **keywords):
    """The better of two calls, so that compilations are cached."""

    def once():
        started = time.perf_counter()
        function(*arguments, **keywords)
        return time.perf_counter() - started

    return f"{min(once(), once()):.1f} s"


def command(grid, *words):
    swept = [f"{key}={','.join(map(str, values))}" for key, values in grid.items()]
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "acap_jax", "-m", *swept, *words, f"hydra.run.dir={folder}"]
        subprocess.run(line, check=True, capture_output=True)


def times():
    show("Points", "Command", "with `race=true`", "`run`", "with `race=True`", "`basic` sweeper")
    show(*["---"] * 6)
    for side in (4, 10, 32):
        grid = acap_grid(side)
        show(
            f"{side**2:,}",
            *(seconds(command, grid, f"race={race}") for race in ("false", "true")),
            *(seconds(run, ACAP(), Tent(), grid, race=race) for race in (False, True)),
            seconds(command, grid, "hydra/sweeper=basic") if side == 4 else "",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=100)
    parser.add_argument("--times", action="store_true", help="time races against whole grids")
    arguments = parser.parse_args()
    times() if arguments.times else accuracy(arguments.sweeps)
