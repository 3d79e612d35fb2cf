"""Runs of one point with different seeds, as one point in which no seed counts twice."""

from collections import Counter, defaultdict

import numpy as np
import xarray as xr

from acap_jax.results import intervals
from acap_jax.results.intervals import Moments


def repeated(runs: np.ndarray, fingerprints: np.ndarray) -> list[list[int]]:
    """Sets of points with the same work. Points of one run are never pooled: it set them apart."""
    seen: Counter[tuple[int, str]] = Counter()
    sets = defaultdict(list)
    for point, key in enumerate(zip(runs, fingerprints, strict=True)):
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
    has_seed, apart = ~np.isnan(arrays["error"][points]), list[int]()
    for point in alike:
        if not (~np.isnan(arrays["error"][[point, *apart]])).sum(axis=0).max() > 1:
            apart.append(point)
    seeds, at_horizon = (
        int(has_seed.any(axis=0).sum()),
        arrays["slot"][by_size[0]] == arrays["horizon"][first],
    )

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
                curve, by_slot = _moments(curves), np.ascontiguousarray(curves.T)
                arrays[f"{metric}_critical"][first] = intervals.simultaneous_critical(
                    by_slot, confidence
                )
                arrays[f"{metric}_quantiles"][first] = intervals.quantiles(np, by_slot.copy())
        end = _moments(finals[~np.isnan(finals)])
        mean[first] = np.where(at_horizon, end.mean, curve.mean)
        se[first] = np.where(at_horizon, end.se, curve.se)
        arrays[metric][first] = finals
    if "nan_in_state" in arrays:
        arrays["nan_in_state"][first] = union("nan_in_state", by_size)
    arrays["slot"][first] = arrays["slot"][by_size[0]]
    arrays["seeds"][first], arrays["first_seed"][first] = seeds, arrays["first_seed"][points].min()
    arrays["run"][first] = " + ".join(dict.fromkeys(arrays["run"][points]))


def _moments(values: np.ndarray) -> Moments:
    """Over the first axis."""
    offsets = values - values[0]
    shift = offsets.mean(axis=0)
    return Moments.of(len(values), values[0] + shift, ((offsets - shift) ** 2).sum(axis=0))
