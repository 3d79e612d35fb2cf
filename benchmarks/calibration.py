"""How often each verdict is given, on problems whose truth is known.

    python benchmarks/calibration.py FOLDER

Each problem is simulated once, into FOLDER, which a later call reuses. Its seeds are cut into
groups of 16, and each group is judged at many horizons, as the studies would judge it. "Blind"
verdicts have the predicted floor set to 0, and so show what the curves alone give.
They have a row where they differ.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax import (
    ABSE,
    ACAPTheorem1,
    ACAPWTheorem2,
    BinnedUCB,
    DCZATheorem,
    Decoy,
    EpsilonGreedy,
    InputError,
    Tent,
    load_results,
    predict_floor,
    run,
)
from acap_jax.analysis.studies import growth, theorem2
from acap_jax.cli.resolvers import drift_horizon
from acap_jax.results.file import save

sys.path.append(str(Path(__file__).parents[1] / "docs" / "example"))
from binned_greedy import BinnedGreedy

GROUP, FIRST_SEED, STEPS_IN_A_DECADE = 16, 1000, 6
RANGES = {"From 10^5": 1e5, "From 10^6": 1e6, "From 10^7": 1e7, "From 3 x 10^7 to 10^8": 3e7}
VERDICTS = ("consistent", "inconclusive", "violated")
SERIES = np.geomspace(1e3, 1e7, 13).round().tolist()
SETTINGS = {"checkpoints": 512, "curves": ["regret", "regret_exploit"], "first_seed": FIRST_SEED}


class Problem(NamedTuple):
    runs: list
    """Of (policy, environment, horizon): one, or a series of horizons or of tau."""
    seeds: int = 64
    learners: int = 1


def tent(types=1, classifiers=4, **settings):
    return Tent(context_types=types, classifiers=classifiers, **settings)


def acap(env, horizon, seeds=64, learners=1, **settings):
    return Problem([(ACAPTheorem1(scale=0.02, **settings), env, horizon)], seeds, learners)


def windowed(env_of, seeds=32):
    runs = [(ACAPWTheorem2(scale=0.05, tau=t), env_of(t), drift_horizon(1, t)) for t in SERIES]
    return Problem(runs, seeds)


HOLD = {
    "one type": acap(tent(), 1e8, 128),
    "one type, K = 8": acap(tent(1, 8), 1e8, 32),
    "one type, two learners": acap(tent(), 1e8, 32, learners=2),
    "one type, alpha 0.5": acap(tent(alpha=0.5), 1e8, 32, alpha=0.5),
    "DCZA, two types": Problem([(DCZATheorem(scale=0.02), tent(2), 1e8)], 32),
    "ABSE, scale 0.25": Problem([(ABSE(L=0.4, scale=0.25), tent(), horizon) for horizon in SERIES]),
    "`binned_ucb`, 6 bins": Problem([(BinnedUCB(bins=6), tent(), 1e8)], 32),
    "`binned_ucb`, 96 bins": Problem([(BinnedUCB(bins=96), tent(), 1e8)], 32),
    "Theorem 2, one type": windowed(lambda tau: tent(1, 3, tau=tau)),
}
"""The edges of 6 and of 96 bins include the classifiers', so UCB1 in them has no floor."""
CLAIMED = {
    "one type, its period not given": ("one type", {"claim.period": 2.0}),
    "96 bins, against sqrt(T)": ("`binned_ucb`, 96 bins", {"claim.exponent": 0.5}),
}
LINEAR = {
    "three types": acap(tent(3), 1e8),
    "two types, K = 8": acap(tent(2, 8), 1e8, 32),
    "decoy": acap(Decoy(), 1e8, 32),
    "`binned_ucb`, 4 bins": Problem([(BinnedUCB(), tent(), 1e8)], 32),
    "`binned_ucb`, 16 bins": Problem([(BinnedUCB(bins=16), tent(), 1e8)], 32),
    "epsilon 0.01, 6 bins": Problem([(EpsilonGreedy(epsilon=0.01, bins=6), tent(), 1e8)], 32),
    "the docs' epsilon-greedy": Problem([(BinnedGreedy(), tent(), 1e8)], 32),
    "Theorem 2, three types": windowed(lambda tau: tent(3, 3, tau=tau)),
    "Theorem 2, decoy": windowed(lambda tau: Decoy()),
}


def simulated(folder, name, problem):
    """The problem's runs, and the floor that is predicted for the last."""
    runs = []
    for number, (policy, env, horizon) in enumerate(problem.runs):
        own = folder / "".join(filter(str.isalnum, name)) / str(number)
        if not (own / "results.nc").exists():
            own.mkdir(parents=True, exist_ok=True)
            sizes = {"seeds": problem.seeds, "horizon": horizon, "learners": problem.learners}
            save(run(policy, env, **sizes, **SETTINGS), own)
        runs.append(load_results(own))
    try:
        floor = predict_floor(policy, env, horizon=horizon, learners=problem.learners)
    except InputError:
        floor = np.nan, np.nan
    most = max(own.sizes["checkpoint"] for own in runs)
    padded = [
        own.drop_dims("cube", errors="ignore").isel(
            checkpoint=np.minimum(np.arange(most), own.sizes["checkpoint"] - 1)
        )
        for own in runs
    ]
    return xr.concat(padded, "point", data_vars="all", coords="minimal", compat="equals"), floor


def judged(results, floor, claim):
    """For each horizon, or tau, and each group of seeds: that, and the verdict."""
    results = results.assign(predicted_floor=floor[0], predicted_floor_full=floor[1])
    results = results.assign_coords(claim)
    for first in range(0, results.sizes["seed"], GROUP):
        seeds = slice(first, first + GROUP)
        group = results.isel(seed=seeds, curve_seed=seeds)
        if results.sizes["point"] > 1:
            study = theorem2 if "policy.tau" in results.coords else growth
            for count, reach in enumerate(SERIES, 1):
                if reach >= 1e5:
                    yield reach, study.assess(group, np.arange(count))["verdict"]
            continue
        slots = results["slot"].values[0]
        for horizon in np.geomspace(1e5, 1e8, 3 * STEPS_IN_A_DECADE + 1):
            part = group.isel(checkpoint=slice(np.searchsorted(slots, horizon * (1 - 1e-9)) + 1))
            yield horizon, growth.assess(part, np.array([0]))["verdict"]


def cells(verdicts):
    table = pd.DataFrame(verdicts, columns=["reach", "verdict"])
    place = np.searchsorted(list(RANGES.values()), table["reach"] * (1 + 1e-9)) - 1
    counts = [Counter(table["verdict"][place == n]) for n in range(len(RANGES))]
    return [" / ".join(str(own[v]) for v in VERDICTS) if own else "" for own in counts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("Counts of", " / ".join(VERDICTS), "\n")
    print("| Problem | Predicted floor |", " | ".join(RANGES), "|")
    print("|---" * (len(RANGES) + 2) + "|")
    totals = {"holds": Counter(), "linear": Counter(), "linear, blind": Counter()}

    def row(label, truth, results, floor, claim=None, unless=None):
        verdicts = list(judged(results, floor, claim or {}))
        totals[truth].update(verdict for _, verdict in verdicts)
        shown = "" if np.isnan(floor[0]) or "blind" in truth else f"{round(floor[0], 5) + 0:.2g}"
        if verdicts != unless:
            print(f"| {label} | {shown} |", " | ".join(cells(verdicts)), "|", flush=True)
        return verdicts

    for name, problem in HOLD.items():
        row(name, "holds", *simulated(folder, name, problem))
    for label, (name, claim) in CLAIMED.items():
        row(label, "holds", *simulated(folder, name, HOLD[name]), claim)
    for name, problem in LINEAR.items():
        results, floor = simulated(folder, name, problem)
        informed = None if np.isnan(floor[0]) else row(name, "linear", results, floor)
        row(f"{name}, blind", "linear, blind", results, (0, 0), unless=informed)
    for truth, counts in totals.items():
        print(f"\n{truth}:", ", ".join(f"{counts[v]} {v}" for v in VERDICTS), end="")
    print()


if __name__ == "__main__":
    main()
