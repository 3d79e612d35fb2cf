"""Runs of one point with different seeds, as one point in which no seed counts twice."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr

from acap_jax.analysis.naming import is_raced
from acap_jax.results import intervals
from acap_jax.results.intervals import Moments


def repeated(runs: Sequence[xr.Dataset]) -> list[list[int]]:
    """Sets of points with the same work. Points of one run are never pooled: it set them apart.

    Nor are those of a race, whose winner would get back the seeds that chose it.
    """
    seen: Counter[tuple[int, str]] = Counter()
    sets = defaultdict(list)
    keys = ((n, own) for n, run in enumerate(runs) for own in run["fingerprint"].values)
    for point, key in enumerate(keys):
        if not is_raced(runs[key[0]]):
            sets[key[1], seen[key]].append(point)
        seen[key] += 1
    return [points for points in sets.values() if len(points) > 1]


def pool(results: xr.Dataset, sets: list[list[int]], metrics: list[str]) -> xr.Dataset:
    """Each set becomes its first point."""
    arrays = {str(name): variable.values.copy() for name, variable in results.variables.items()}
    for points in sets:
        _pool_into_first(arrays, points, metrics, results.attrs["confidence"])
    changed = {
        name: (results[name].dims, arrays[name]) for name in arrays if "point" in results[name].dims
    }
    others = [point for points in sets for point in points[1:]]
    coordinates = {name: changed.pop(name) for name in list(changed) if name in results.coords}
    return results.assign(changed).assign_coords(coordinates).drop_isel(point=others)


def _pool_into_first(
    arrays: dict[str, np.ndarray], points: list[int], metrics: list[str], confidence: float
) -> None:
    first, by_size = points[0], sorted(points, key=lambda point: -arrays["seeds"][point])
    alike = [p for p in by_size if np.array_equal(arrays["slot"][p], arrays["slot"][by_size[0]])]
    has_seed = {p: ~np.isnan([arrays[name][p] for name in metrics]).all(axis=0) for p in points}
    apart = list[int]()
    for point in alike:
        if not any((has_seed[point] & has_seed[other]).any() for other in apart):
            apart.append(point)
    seeds = int(np.any(list(has_seed.values()), axis=0).sum())
    at_horizon = arrays["slot"][by_size[0]] == arrays["horizon"][first]

    def union(name: str, among: list[int]) -> np.ndarray:
        values = arrays[name][among[0]]
        for point in among[1:]:
            values = np.where(np.isnan(values), arrays[name][point], values)
        return values

    for metric in metrics:
        finals = union(metric, by_size)
        if np.isnan(finals).all():
            continue
        mean, se = arrays[f"{metric}_mean"], arrays[f"{metric}_se"]
        # Before the horizon, runs that overlap can be told apart only by their seeds' curves.
        curve = intervals.pooled([Moments(int(arrays["seeds"][p]), mean[p], se[p]) for p in apart])
        for part in (f"{metric}_quantiles", f"{metric}_critical"):
            if part in arrays:
                arrays[part][first] = arrays[part][by_size[0]]
        if f"{metric}_curves" in arrays:
            curves = union(f"{metric}_curves", alike)
            if len(curves := curves[~np.isnan(curves[:, -1])]) == seeds:
                whole = intervals.of_curves(curves, confidence)
                curve = Moments(seeds, whole["mean"], whole["se"])
                for part in ("critical", "quantiles"):
                    arrays[f"{metric}_{part}"][first] = whole[part]
        end = Moments.over(finals[~np.isnan(finals)])
        mean[first] = np.where(at_horizon, end.mean, curve.mean)
        se[first] = np.where(at_horizon, end.se, curve.se)
        arrays[metric][first] = finals
    if "nan_in_state" in arrays:
        arrays["nan_in_state"][first] = union("nan_in_state", by_size)
    arrays["slot"][first] = arrays["slot"][by_size[0]]
    arrays["seeds"][first], arrays["first_seed"][first] = seeds, arrays["first_seed"][points].min()
    arrays["run"][first] = " + ".join(dict.fromkeys(arrays["run"][points]))
