"""Telling points apart by their settings."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import xarray as xr

from acap_jax.core.errors import InputError, suggestion
from acap_jax.core.names import BUILT_IN_METRIC

MOST_NOTICES = 10
NAMES = ("run", "case", "policy", "env")
SHORT = {"env.context_types": "D", "env.classifiers": "K", "learners": "M", "horizon": "T"}
GENERATED = "seeds, each with items of its own"
SHUFFLED = "seeds, each with its own order of the same rows"
FIXED = "the policy's own draws and any lost labels, on one fixed stream"


def metric_names(results: xr.Dataset) -> list[str]:
    return list(json.loads(results.attrs["metrics"]))


def own_metrics(results: xr.Dataset) -> list[str]:
    """Those that the user defined."""
    return [name for name in metric_names(results) if not BUILT_IN_METRIC.fullmatch(name)]


def check_metric(results: xr.Dataset, metric: str) -> str:
    if f"{metric}_mean" not in results:
        known = [name for name in metric_names(results) if f"{name}_mean" in results]
        raise InputError(f"these results have no metric {metric!r}; {suggestion(metric, known)}")
    return metric


def is_raced(results: xr.Dataset) -> bool:
    return "race" in results.coords


def is_dropped(results: xr.Dataset) -> np.ndarray:
    """[point] Whether a race gave it up early, so that it has few seeds and a biased mean."""
    if not is_raced(results):
        return np.zeros(results.sizes["point"], bool)
    return np.asarray(results["race"].values == "dropped")


def swept_keys(results: xr.Dataset) -> list[str]:
    """What a race decided is no setting."""
    outcomes = ("race", "seeds", "first_seed") if is_raced(results) else ()
    return [key for key in json.loads(results.attrs["swept"]) if key not in outcomes]


def key_columns(results: xr.Dataset, without: Collection[str] = ()) -> list[dict[str, Any]]:
    """For each point: its policy, its environment and the swept keys."""
    keys = [
        key for key in dict.fromkeys(["policy", "env", *swept_keys(results)]) if key not in without
    ]
    columns = [results[key].values.tolist() for key in keys]
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def series(
    results: xr.Dataset, key: str, followers: Collection[str] = (), among: np.ndarray | None = None
) -> list[np.ndarray]:
    """Sets of points that differ only in `key` and in what follows from it, in its order."""
    found: dict[str, list[int]] = {}
    for point, rest in enumerate(key_columns(results, (key, *followers))):
        if among is None or among[point]:
            found.setdefault(repr(rest), []).append(point)
    return [np.array(points)[np.argsort(results[key].values[points])] for points in found.values()]


def describe(
    results: xr.Dataset, points: Sequence[int] | np.ndarray, without: Collection[str] = ()
) -> tuple[str, dict[int, str]]:
    """A title of what the points share, and a label for each of what they do not."""
    keys = [
        k
        for k in dict.fromkeys([*NAMES, *swept_keys(results)])
        if k in results.coords and k not in without
    ]
    columns = {
        key: [setting_text(key, value) for value in results[key].values[points]] for key in keys
    }
    shared = [
        texts[0]
        for key, texts in columns.items()
        if len(set(texts)) == 1 and (key in NAMES or len(points) > 1)
    ]
    own = [texts for texts in columns.values() if len(set(texts)) > 1]
    labels = {
        int(point): ", ".join(filter(None, (texts[n] for texts in own)))
        for n, point in enumerate(points)
    }
    return ", ".join(filter(None, shared)), labels


def case_labels(results: xr.Dataset, without: Collection[str] = ()) -> list[str]:
    """Each point's case, and what sets it apart within that case."""
    cases = results["case" if "case" in results.coords else "policy"].values
    labels: dict[int, str] = {}
    for case in dict.fromkeys(cases):
        members = np.flatnonzero(cases == case)
        # What a preset derives says nothing that its alpha and tau do not.
        derived = (
            ("policy.p", "policy.z", "policy.alpha")
            if "env.alpha" in _differing(results, members)
            else ()
        )
        own = describe(results, members, (*without, *derived))[1]
        labels |= {point: ", ".join(filter(None, [case, label])) for point, label in own.items()}
    return [labels[point] for point in range(len(cases))]


def _differing(results: xr.Dataset, points: np.ndarray) -> list[str]:
    return [
        key for key in swept_keys(results) if len(set(map(repr, results[key].values[points]))) > 1
    ]


def setting_text(key: str, value: str | float) -> str:
    if key in NAMES or value == "":
        return str(value)
    name = SHORT.get(key, key.removeprefix("policy."))
    if isinstance(value, str):
        return f"{name}={value}"
    return "" if np.isnan(value) else f"{name}={value:.7g}"


def is_fixed(results: xr.Dataset) -> np.ndarray:
    """[point] Whether every seed met the same items in the same order."""
    shuffled = results["env.shuffle"].values == "True" if "env.shuffle" in results.coords else False
    return np.asarray((results["recorded"].values > 0) & np.logical_not(shuffled))


def intervals_over(results: xr.Dataset) -> np.ndarray:
    """[point] What its seeds vary, which is all that its intervals allow for."""
    cases = [is_fixed(results), results["recorded"].values > 0]
    return np.select(cases, [FIXED, SHUFFLED], GENERATED).astype(object)


def caveat(results: xr.Dataset) -> str:
    kinds = list(dict.fromkeys(intervals_over(results)))
    warning = " They say nothing of other streams." * (FIXED in kinds)
    return f"Intervals are over {'; or '.join(kinds)}.{warning}"


def nan_notices(results: xr.Dataset) -> list[str]:
    if "nan_in_state" not in results:
        return []
    counts = np.nansum(results["nan_in_state"].values, axis=1).astype(int)
    points, seeds = np.flatnonzero(counts), results["seeds"].values
    names = key_columns(results.isel(point=points[:MOST_NOTICES]))
    notices = [
        f"{', '.join(filter(None, map(setting_text, name, name.values())))}: the final state holds "
        f"NaN in {counts[point]:,} of {seeds[point]:,.0f} seeds, so their results may mean nothing"
        for point, name in zip(points, names, strict=False)
    ]
    more = len(points) - MOST_NOTICES
    return notices + [f"{more:,} more points have NaN in a final state"] * (more > 0)
