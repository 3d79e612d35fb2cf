"""Theorem 2: ACAP-W's average regret falls as a power of the concept's stability, tau."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from acap_jax import theory
from acap_jax.analysis.naming import case_labels, intervals_over, key_columns, series
from acap_jax.analysis.studies import verdicts
from acap_jax.analysis.studies.bounds import alpha_of, column, drift_bound, setting
from acap_jax.analysis.studies.drawing import legend_above, save_captioned
from acap_jax.analysis.style import (
    line_style,
    log_axes,
    new_figure,
    styled,
)
from acap_jax.analysis.summary import write_csv
from acap_jax.results.intervals import pointwise_critical

TAU = ("env.tau", "policy.tau")
FOLLOW_TAU = (*TAU, "policy.half_window", "horizon")
WINDOW_FACTOR = "window_factor"
"""The sweep file's variable for the half window, as a multiple of the theorem's."""


def after_first_round(point: xr.Dataset) -> tuple[np.ndarray, np.ndarray, float]:
    """Per slot: each seed's regret, its part from exploit slots, and the share of those slots."""
    slots, tau = point["slot"].values, setting(point, *TAU)
    start = 2 * setting(
        point, "policy.half_window", default=theory.half_window(alpha_of(point), tau)
    )

    def per_slot(curve: np.ndarray) -> float:
        return (
            float((curve[-1] - np.interp(start, slots, curve)) / (slots[-1] - start))
            if start < slots[-1]
            else np.nan
        )

    total, exploit = (
        np.array([per_slot(c) for c in point[f"{name}_curves"].values])
        for name in ("regret", "regret_exploit")
    )
    return total, exploit, per_slot(point["exploit_share_mean"].values * slots)


def _taus(results: xr.Dataset) -> np.ndarray:
    """A problem that never drifts meets Definition 2 for whatever tau the policy assumes."""
    env, policy = (column(results, key) for key in TAU)
    return np.where(np.isnan(env), policy, env)


def _window_factors(results: xr.Dataset) -> np.ndarray:
    return column(results, WINDOW_FACTOR)


def by_tau(results: xr.Dataset) -> list[np.ndarray]:
    with_tau = results.assign_coords(tau=("point", _taus(results)))
    return series(with_tau, "tau", FOLLOW_TAU, np.isnan(_window_factors(results)))


def judged(results: xr.Dataset) -> list[int]:
    return [members[-1] for members in by_tau(results)]


def assess(results: xr.Dataset, members: np.ndarray) -> dict[str, Any]:
    """The verdict on these points, which differ in tau."""
    points, tau = [results.isel(point=n) for n in members], _taus(results)[members]
    total, exploit, share = map(np.array, zip(*map(after_first_round, points), strict=True))
    growth = verdicts.Growth("average", tau, total.T, exploit.T, share)
    return verdicts.assess(growth, drift_bound(points[-1]), points[-1]) | {"tau": tau[-1]}


def report(results: xr.Dataset, folder: Path) -> str:
    measured = [after_first_round(results.isel(point=n)) for n in range(results.sizes["point"])]
    total, _, share = map(np.array, zip(*measured, strict=True))
    table = pd.DataFrame(key_columns(results))
    regret = pd.DataFrame(total)
    table["average_regret"], table["average_regret_se"], table["exploit_share"] = (
        regret.mean(axis=1),
        regret.sem(axis=1),
        share,
    )
    write_csv(table.assign(intervals_over=intervals_over(results)), folder / "average_regret.csv")

    factor, tau, over_tau = _window_factors(results), _taus(results), by_tau(results)
    keys = key_columns(results, (*FOLLOW_TAU, WINDOW_FACTOR))
    rows = [keys[members[0]] | assess(results, members) for members in over_tau]
    labels = case_labels(results, (*FOLLOW_TAU, WINDOW_FACTOR))
    names = [labels[members[0]] for members in over_tau]
    text = verdicts.publish(rows, names, folder) if rows else ""

    by_window = series(results, WINDOW_FACTOR, FOLLOW_TAU[2:], ~np.isnan(factor))
    mean = table["average_regret"].to_numpy()
    for members in by_window:
        best, own = (
            members[np.argmin(mean[members])],
            members[np.argmin(np.abs(np.log(factor[members])))],
        )
        text += (
            f"\n{labels[best]}, tau={tau[best]:g}: the best half window tried is {factor[best]:g} "
            "times "
            f"the theorem's, with regret {mean[best]:.4f} against {mean[own]:.4f} at "
            f"{factor[own]:g} times"
        )
    margin = table["average_regret_se"].to_numpy() * pointwise_critical(
        regret.count(axis=1).to_numpy(), results.attrs["confidence"]
    )
    curves = {
        "tau": [(labels[m[0]], tau[m], mean[m], margin[m]) for m in over_tau],
        "window": [
            (f"{labels[m[0]]}, tau={tau[m[0]]:g}", factor[m], mean[m], margin[m]) for m in by_window
        ],
    }
    save_captioned(
        _figure(curves, rows, names, results.attrs["confidence"]), results, folder / "theorem2.png"
    )
    return text


@styled
def _figure(
    curves: dict[str, list[Any]], rows: list[dict[str, Any]], names: list[str], confidence: float
) -> Figure:
    figure = new_figure(12, 6.5 + 0.3 * len(rows))
    parts = figure.add_gridspec(2, height_ratios=(5, 1 + 0.3 * len(rows)))
    top, bottom = (figure.add_subfigure(parts[n]) for n in (0, 1))
    by_tau, by_window = top.subplots(1, 2)
    for panel, lines in zip((by_tau, by_window), curves.values(), strict=True):
        for n, (label, x, mean, margin) in enumerate(lines):
            panel.errorbar(x, mean, margin, label=f" {label}", **line_style(n))
        if lines:
            log_axes(panel)
            legend_above(panel, 2)
    by_window.axvline(1, color="black", linewidth=1)
    by_tau.set(
        xlabel="tau",
        ylabel=f"Average regret after the first round, with {confidence:.0%} intervals",
    )
    by_window.set(xlabel="Half window, as a multiple of the theorem's")
    if rows:
        verdicts.draw_intervals(bottom.subplots(), rows, names)
    return figure
