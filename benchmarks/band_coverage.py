"""How often the simultaneous band holds the whole expected curve, on the package's own curves.

    python benchmarks/band_coverage.py [--data-dir data]

Each problem is run once, on many seeds, whose mean stands for the expected curve. Groups of seeds
are then drawn from those, with replacement, and each group gets its band.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import xarray as xr

from acap_jax import ACAP, R1, S1, UCB1, ACAPTheorem1, Decoy, LinUCB, Tent, band, run
from acap_jax.results import intervals

sys.path.append(str(Path(__file__).parents[1] / "docs" / "example"))
from binned_greedy import BinnedGreedy
from linear_bandit import LinearBandit

SIZES = (4, 8, 16, 64, 256)
POOL, FIRST_SEED, AT_ONCE = 16_384, 1_000_000, 25
SMALL = Tent(classifiers=2, context_types=1)


def problems(data_dir):
    yield "ACAP on tent", ACAP(), Tent(), ["regret", "error"]
    yield "ACAP, K = 2, one type", ACAP(), SMALL, ["regret", "error"]
    theorem = ACAPTheorem1(scale=0.02), Tent(classifiers=4, context_types=1)
    yield "Theorem 1's settings", *theorem, ["regret", "regret_exploit"]
    yield "ACAP on decoy", ACAP(), Decoy(), ["regret"]
    yield "UCB1 on tent", UCB1(), Tent(), ["regret"]
    yield "greedy in two bins, K = 2", BinnedGreedy(bins=2), SMALL, ["regret", "error"]
    yield "the same, epsilon 0.01", BinnedGreedy(bins=2, epsilon=0.01), SMALL, ["regret"]
    yield "ACAP on S1", ACAP(), S1(), ["regret", "error"]
    yield "LinUCB on the linear bandit", LinUCB(), LinearBandit(), ["regret", "reward"]
    if data_dir:
        yield "ACAP on R1", ACAP(), R1(data_dir=data_dir), ["error"]


def as_results(metric, groups, slots, attributes):
    """What a run stores of each group. `groups` is [group, checkpoint, seed]."""
    seeds, by_slot = groups.shape[-1], ("point", "checkpoint")
    offsets = groups - groups[..., :1]
    parts = {
        "mean": (by_slot, groups[..., 0] + offsets.mean(axis=-1)),
        "se": (by_slot, offsets.std(axis=-1, ddof=1) / np.sqrt(seeds)),
        "critical": ("point", intervals.simultaneous_critical(groups, 0.95)),
        "quantiles": ((*by_slot, "quantile"), intervals.quantiles(np, groups.copy())),
    }
    variables = {f"{metric}_{part}": values for part, values in parts.items()}
    return xr.Dataset(
        variables,
        {"seeds": ("point", [seeds] * len(groups)), "slot": (by_slot, [slots] * len(groups))},
        attributes,
    )


def measure(metric, pool, seeds, groups):
    """The shares that the bootstrap's band and the widened one cover, and their widths' ratio."""
    curves, slots = pool[f"{metric}_curves"].values, pool["slot"].values
    rng, truth, rows = np.random.default_rng(seeds), curves.mean(axis=0), []
    for _ in range(groups // AT_ONCE):
        drawn = curves[rng.integers(len(curves), size=(AT_ONCE, seeds))]
        found = as_results(metric, np.ascontiguousarray(drawn.swapaxes(1, 2)), slots, pool.attrs)
        mean = found[f"{metric}_mean"].values
        plain = found[f"{metric}_critical"].values[:, None] * found[f"{metric}_se"].values
        low, high = (edge.values for edge in band(found, metric))
        rows += zip(
            (abs(truth - mean) <= plain + 1e-9).all(axis=1),
            ((low <= truth + 1e-9) & (truth <= high + 1e-9)).all(axis=1),
            (high - low).sum(axis=1) / (2 * plain).sum(axis=1),
            strict=True,
        )
    return np.mean(rows, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", help="adds R1, from this folder")
    parser.add_argument("--groups", type=int, default=2000, help="of each size")
    args = parser.parse_args()
    print("Per cent covered, without / with the widening, and the ratio of the widths.\n")
    print("| Curve |", " | ".join(f"{n} seeds" for n in SIZES), "| Width at 16 | at 256 |")
    print("|---" * (len(SIZES) + 3) + "|")
    for name, policy, env, metrics in problems(args.data_dir):
        found = run(
            policy, env, seeds=POOL, first_seed=FIRST_SEED, curves=metrics, curve_megabytes=100
        ).isel(point=0)
        for metric in metrics:
            rows = {n: measure(metric, found, n, args.groups) for n in SIZES}
            cells = [f"{100 * plain:.0f} / {100 * wide:.1f}" for plain, wide, _ in rows.values()]
            cells += [f"{rows[n][2]:.2f}" for n in (16, 256)]
            print(f"| `{metric}`, {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
