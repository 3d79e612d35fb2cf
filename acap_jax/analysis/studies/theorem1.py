"""Theorem 1: regret grows as T^f1(alpha) ln T, whatever the number of context types."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from acap_jax import theory
from acap_jax.analysis.naming import case_labels, key_columns
from acap_jax.analysis.plots import line_style, log_axes, save_figure, styled
from acap_jax.analysis.studies import verdicts
from acap_jax.analysis.studies.verdicts import alpha_of, setting
from acap_jax.analysis.summary import write_csv


def report(results: xr.Dataset, folder: Path) -> str:
    points = [results.isel(point=n) for n in range(results.sizes["point"])]
    keys, labels = key_columns(results), case_labels(results)
    rows = [key | _assess(point) for key, point in zip(keys, points, strict=True)]
    text = verdicts.publish(rows, labels, folder)
    save_figure(_figure(points, rows, labels), folder / "theorem1.png")
    checks = pd.DataFrame(
        [
            key | check
            for key, point in zip(keys, points, strict=True)
            for check in lemma_checks(point)
        ]
    )
    if len(checks):
        write_csv(checks, folder / "lemmas.csv")
        for name, rows_of in checks.groupby("check", sort=False):
            closest = (rows_of["reached"] / rows_of["bound"]).max()
            text += f"\n{name}: holds in {rows_of['holds'].sum()} of {len(rows_of)} cases"
            text += f", reaching at most {closest:.0%} of the bound"
    return text


def _assess(point: xr.Dataset) -> dict[str, Any]:
    alpha = alpha_of(point)
    return verdicts.assess(
        point["slot"].values,
        point["regret_curves"].values,
        point["regret_exploit_curves"].values,
        point["exploit_share_mean"].values,
        period=theory.staircase_period(
            setting(point, "policy.p", default=theory.split_exponent(alpha))
        ),
        theory=theory.regret_exponent(alpha),
        no_learning=1,
        confidence=point.attrs["confidence"],
    )


def lemma_checks(point: xr.Dataset) -> list[dict[str, Any]]:
    """The worst final state of any seed against each bound. A capped depth could not fail."""
    if setting(point, "policy.tuple_size") != 1 or point["outgrown"].max() > 0:
        return []
    horizon, learners, p = (setting(point, key) for key in ("horizon", "learners", "policy.p"))
    most_owned = int(np.ceil(setting(point, "env.classifiers", default=2) / learners))
    arms = theory.arms_to_learn(most_owned, int(learners), most_owned)
    bounds = {
        "Lemma 1, levels": ("deepest_level", theory.level_bound(horizon, p)),
        "Lemma 2, explorations of a cube": (
            "most_explorations",
            theory.exploration_bound(
                horizon, setting(point, "policy.z"), setting(point, "policy.scale"), arms
            ),
        ),
        "Cubes of a type": ("cubes", theory.cube_bound(horizon, p)),
    }
    return [
        {"check": check, "reached": reached, "bound": bound, "holds": reached <= bound}
        for check, (name, bound) in bounds.items()
        if name in point and not np.isnan(reached := float(point[name].max()))
    ]


@styled
def _figure(points: list[xr.Dataset], rows: list[dict[str, Any]], labels: list[str]) -> Figure:
    figure = Figure((12, 6 + 0.32 * len(rows)), dpi=150, layout="constrained")
    parts = figure.add_gridspec(2, height_ratios=(4.5 + 0.06 * len(rows), 1 + 0.26 * len(rows)))
    top, bottom = (figure.add_subfigure(parts[n]) for n in (0, 1))
    total, exploit = top.subplots(1, 2, sharex=True)
    for n, (point, label) in enumerate(zip(points, labels, strict=True)):
        shown = point.isel(checkpoint=point["slot"] >= 1000)
        slots, share = shown["slot"], shown["exploit_share_mean"]
        total.plot(slots, shown["regret_mean"] / slots, label=f" {label}", **line_style(n))
        exploit.plot(
            slots,
            shown["regret_exploit_mean"] / (slots * share.where(share > 0.01)),
            **line_style(n),
        )
    total.set(
        title="All slots", xlabel="Slot", ylabel="Regret per slot so far (flat: linear regret)"
    )
    exploit.set(title="Exploit slots", xlabel="Slot", ylabel="Regret per exploit slot so far")
    log_axes(total, exploit)
    top.legend(loc="outside lower center", ncols=3)
    verdicts.draw_intervals(bottom.subplots(), rows, labels)
    return figure
