"""Whether regret grows no faster than a bound allows, along one run or across horizons."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from acap_jax.analysis.naming import case_labels, key_columns, metric_names, series
from acap_jax.analysis.studies import verdicts
from acap_jax.analysis.studies.bounds import regret_bound
from acap_jax.analysis.studies.drawing import save_captioned
from acap_jax.analysis.studies.verdicts import Growth
from acap_jax.analysis.style import (
    curve_style,
    line_style,
    log_axes,
    new_figure,
    styled,
)

HORIZONS = ("horizon", "policy.horizon")
FOLLOWERS = (*HORIZONS, "policy.p", "policy.z")
FEWEST_HORIZONS = 5


def by_horizon(results: xr.Dataset) -> list[np.ndarray]:
    return series(results, HORIZONS[0], HORIZONS)


def subjects(results: xr.Dataset) -> list[np.ndarray]:
    """The points of each verdict: one, or all the horizons of a policy that is tuned to them."""
    found: list[np.ndarray] = []
    for members in by_horizon(results):
        together = regret_bound(results.isel(point=members[-1])).across == "horizons"
        found += [members] if together else list(members[:, None])
    return found


def judged(results: xr.Dataset) -> list[int]:
    return [members[-1] for members in subjects(results)]


def growth_of(results: xr.Dataset, members: np.ndarray) -> Growth:
    last = results.isel(point=members[-1])
    bound = regret_bound(last)
    # The phases split only `regret`. It serves for both wherever the two benchmarks agree.
    agree = np.allclose(last[f"{bound.metric}_mean"], last["regret_mean"], rtol=1e-3, atol=0.01)
    names = ["regret", "regret_exploit"] if agree else [bound.metric]
    if bound.across == "horizons":
        own = results.isel(point=members)
        total, *exploit = (own[name].values.T for name in names)
        x, share = own["horizon"].values, own["exploit_share_mean"].values[:, -1]
        problem = "it is tuned to its horizon, so sweep that, as acap -cn rates does"
        problem *= len(members) < FEWEST_HORIZONS
        return Growth("final", x, total, next(iter(exploit), None), share, problem)
    x, share = last["slot"].values, last["exploit_share_mean"].values
    if f"{names[0]}_curves" not in last:
        curves = ",".join(name for name in metric_names(results) if f"{name}_curves" in last)
        problem = f"it needs curves=[{curves},{bound.metric}]"
        return Growth("running", x, last[f"{bound.metric}_mean"].values[None], None, share, problem)
    total, *exploit = (last[f"{name}_curves"].values for name in names)
    return Growth("running", x, total, next(iter(exploit), None), share)


def assess(results: xr.Dataset, members: np.ndarray) -> dict[str, Any]:
    last = results.isel(point=members[-1])
    return verdicts.assess(growth_of(results, members), regret_bound(last), last)


def report(
    name: str, results: xr.Dataset, folder: Path, chosen: list[np.ndarray] | None = None
) -> str:
    """Writes verdicts.csv and the figure `name`, for these sets of points or for all."""
    chosen = subjects(results) if chosen is None else chosen
    keys, ends = key_columns(results), [members[-1] for members in chosen]
    rows = [keys[members[-1]] | assess(results, members) for members in chosen]
    # The shortest labels that tell them apart: p and z mostly follow from the rest.
    for without in (FOLLOWERS, HORIZONS, ()):
        labels = case_labels(results, without)
        if len(set(names := [labels[end] for end in ends])) == len(ends):
            break
    text = verdicts.publish(rows, names, folder)
    growths = [growth_of(results, members) for members in chosen]
    save_captioned(_figure(growths, rows, names), results, folder / f"{name}.png")
    return text


@styled
def _figure(growths: list[Growth], rows: list[dict[str, Any]], labels: list[str]) -> Figure:
    figure = new_figure(12, 6 + 0.32 * len(rows))
    parts = figure.add_gridspec(2, height_ratios=(4.5 + 0.06 * len(rows), 1 + 0.26 * len(rows)))
    top, bottom = (figure.add_subfigure(parts[n]) for n in (0, 1))
    by_phase = any(growth.exploit is not None for growth in growths)
    panels = top.subplots(1, 1 + by_phase, sharex=True, squeeze=False)[0]
    furthest = max(growth.x[-1] for growth in growths)
    for n, (growth, row, label) in enumerate(zip(growths, rows, labels, strict=True)):
        x = np.where(growth.x >= min(1000, growth.x[-1] / 100), growth.x, np.nan)
        look = curve_style(n, np.log(x))
        panels[0].plot(x, _mean(growth.total) / x, label=f" {label}", **look)
        if growth.exploit is not None:
            slots = x * np.where(growth.exploit_share > 0.01, growth.exploit_share, np.nan)
            panels[1].plot(x, _mean(growth.exploit) / slots, **look)
        if row["predicted_floor"] > verdicts.CLEAR_FLOOR:
            panels[0].plot(2.5 * furthest, row["predicted_floor"], **line_style(n))
    panels[0].set(
        title="All slots (lone markers: predicted floors)",
        ylabel="Regret per slot so far (flat: linear regret)",
    )
    if by_phase:
        panels[1].set(title="Exploit slots", ylabel="Regret per exploit slot so far")
    for panel in panels:
        panel.set_xlabel("Slot" if {own.kind for own in growths} == {"running"} else "Horizon")
    log_axes(*panels)
    top.legend(loc="outside lower center", ncols=3)
    verdicts.draw_intervals(bottom.subplots(), rows, labels)
    return figure


def _mean(curves: np.ndarray) -> np.ndarray:
    return np.asarray(np.ma.masked_invalid(curves).mean(axis=0).filled(np.nan))
