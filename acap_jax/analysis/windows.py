"""Error over a sliding window, from the errors so far at the saved slots.

The mistakes in a window are the difference of two stored totals. So a window ends at an evenly
spaced saved slot and spans a whole number of their steps, and nothing is interpolated.
"""

import math

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.naming import check_metric, intervals_over, key_columns
from acap_jax.analysis.subsets import for_selected_seeds
from acap_jax.core.errors import InputError
from acap_jax.core.settings import SLOTS
from acap_jax.results.intervals import pointwise_critical

FEWEST_STEPS, MOST_STEPS = 64, 1024


def window_error(results: xr.Dataset, window: int) -> pd.DataFrame:
    """The mean error rate over a sliding window, for each point that has an error rate.

    Args:
        results: what `run` or `load_results` gave, or a selection of its points and seeds.
        window: the window's length in slots. The nearest that the saved slots allow is used, and
            the first windows are shorter, since they start at slot 1.

    Returns:
        A DataFrame with a row for each point and window, from `first_slot` to `slot`. Its `low`
        and `high` are a pointwise interval, which needs the seeds' curves of `error`.
    """
    results = for_selected_seeds(results, check_metric(results, "error"))
    window, over, tables = SLOTS.apply("window", window), intervals_over(results), []
    saved, means = results["slot"].values, results["error_mean"].values
    for point, settings in enumerate(key_columns(results)):
        if np.isnan(means[point, -1]):
            continue
        ends = _even_steps(saved[point])
        steps = max(1, round(window * len(ends) / saved[point, -1]))
        slots = np.append(0, saved[point, ends])
        starts = np.maximum(0, np.arange(1, len(slots)) - steps)
        so_far = np.vstack([means[point], _seeds_curves(results, point)])[:, ends]
        mistakes = np.pad(so_far, ((0, 0), (1, 0))) * slots
        errors = (mistakes[:, 1:] - mistakes[:, starts]) / (slots[1:] - slots[starts])
        mean, kept = errors[0], errors[1:]
        se = np.full(len(mean), np.nan)
        if len(kept) > 1:
            se = kept.std(axis=0, ddof=1) / np.sqrt(results["seeds"].values[point])
        margin = se * pointwise_critical(len(kept), results.attrs["confidence"])
        columns = {"first_slot": slots[starts] + 1, "slot": slots[1:], "mean": mean, "se": se}
        columns |= {"low": mean - margin, "high": mean + margin, "intervals_over": over[point]}
        tables.append(pd.DataFrame({"point": point} | settings | columns))
    if not tables:
        raise InputError("none of these points has an error rate: select others")
    return pd.concat(tables, ignore_index=True)


def lengths(table: pd.DataFrame) -> pd.Series:
    """Of each point's last window."""
    last = table.groupby("point").last()
    return last["slot"] - last["first_slot"] + 1


def checkpoints_for(horizon: int, window: int) -> int:
    """So many that the even ones fit the window: exactly if that takes few, or else within 1%."""
    window = min(window, horizon)
    exact = horizon // math.gcd(horizon, window)
    if exact <= MOST_STEPS:
        return 2 * exact * math.ceil(FEWEST_STEPS / exact)
    return 2 * round(math.ceil(FEWEST_STEPS * window / horizon) * horizon / window)


def _even_steps(saved: np.ndarray) -> np.ndarray:
    """The places of the saved slots that cut the horizon into the most equal steps."""
    place = {int(slot): number for number, slot in enumerate(saved)}
    horizon = int(saved[-1])
    steps = next(
        n
        for n in range(len(place), 0, -1)
        if all(round(k * (horizon / n)) in place for k in range(n, 0, -1))
    )
    return np.array([place[round(k * (horizon / steps))] for k in range(1, steps + 1)])


def _seeds_curves(results: xr.Dataset, point: int) -> np.ndarray:
    if "error_curves" not in results:
        return np.empty((0, results.sizes["checkpoint"]))
    curves = results["error_curves"].values[point]
    return np.asarray(curves[~np.isnan(curves[:, -1])])
