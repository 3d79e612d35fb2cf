"""The report's own figures: heat maps of a sweep, and a learned partition."""

import itertools
import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from acap_jax.analysis.lineup import SEED_KEYS
from acap_jax.analysis.naming import describe, is_dropped, key_columns, series
from acap_jax.analysis.plots import AXIS_LABELS
from acap_jax.analysis.style import new_figure, styled
from acap_jax.results.options import higher_is_better

MOST_TICKS, MOST_TYPES = 12, 32
NO_SETTINGS = ("run", *SEED_KEYS)
HATCHES = ("", "//", "..", "\\\\", "xx", "--", "oo")


def heat_maps(results: xr.Dataset, metric: str, families: np.ndarray) -> Iterator[Figure]:
    """For each policy, over its two numeric keys with most values; others are at the best point."""
    table, mean = pd.DataFrame(key_columns(results)), results[f"{metric}_mean"].values[:, -1]
    # A setting that a race dropped is never the best, whatever its few seeds gave.
    loss = np.where(is_dropped(results), np.inf, -mean if higher_is_better(metric) else mean)
    for (family, _), own in table.groupby([families, "env"], sort=False):
        own = own.drop(columns=list(NO_SETTINGS), errors="ignore")
        counts = own.select_dtypes("number").nunique().sort_values(ascending=False, kind="stable")
        best = int(own.index[np.argmin(loss[own.index])])
        for x, y in itertools.combinations(counts.index[counts > 1], 2):
            grids = series(results, x, (y, *NO_SETTINGS), families == family)
            points = next(members for members in grids if best in members)
            points = points[table.loc[points, [x, y]].notna().all(axis=1)]
            grid = table.loc[points].assign(mean=mean[points]).pivot_table("mean", y, x)
            if min(grid.shape) > 1:
                title = describe(results, points, (x, y, *NO_SETTINGS))[0]
                if np.isinf(loss[points]).any():
                    title += ". Dropped settings ran few seeds, and cannot be best."
                yield _heat_map(grid, table.loc[points[loss[points].argmin()]], title, metric)
                break


@styled
def _heat_map(grid: pd.DataFrame, best: pd.Series, title: str, metric: str) -> Figure:
    figure, label = new_figure(4.8, 3.8), AXIS_LABELS.get(metric, metric)
    panel = figure.subplots()
    colours = "viridis" if higher_is_better(metric) else "viridis_r"
    mesh = panel.pcolormesh(grid.to_numpy(), cmap=colours)
    figure.colorbar(mesh, label=f"{label}, at the horizon")
    for axis, values in ((panel.xaxis, grid.columns), (panel.yaxis, grid.index)):
        shown = np.arange(0, len(values), -(-len(values) // MOST_TICKS))
        axis.set_ticks(shown + 0.5, [f"{value:.4g}" for value in values[shown]])
        axis.set_label_text(values.name)
    row, column = (axis.get_loc(best[axis.name]) for axis in grid.axes)
    panel.plot(
        column + 0.5, row + 0.5, "k*", markerfacecolor="white", markersize=11, label="best mean"
    )
    panel.tick_params("x", labelrotation=45)
    panel.set_title(textwrap.fill(title, 45), fontsize=10)
    panel.grid(False)
    figure.legend(loc="outside lower right", fontsize=10, handlelength=1)
    return figure


@styled
def partition(point: xr.Dataset, title: str) -> Figure:
    """The first learner's active cubes at the end of the first seed."""
    cubes = pd.DataFrame(point["partition"].values, columns=point["cube_field"].values)
    cubes = cubes[cubes["type"] <= MOST_TYPES]
    types, classifiers = (
        int(cubes["type"].max()),
        int(point["partition"].sel(cube_field="classifier").max(skipna=True).fillna(0)),
    )
    names = [
        f"classifier {classifier:.0f}"
        if classifier > 0
        else f"call learner {peer:.0f}"
        if peer > 0
        else "no samples yet"
        for classifier, peer in zip(cubes["classifier"], cubes["peer"], strict=True)
    ]
    order = sorted(set(names), key=lambda name: (name.rstrip("0123456789"), len(name), name))
    palette = (
        colormaps["viridis"](np.linspace(0, 1, max(2, len(order))))
        if classifiers > 10
        else colormaps["tab20"](np.arange(len(order)) * 2 % 19)
    )
    colours = {
        name: "0.9" if name == "no samples yet" else palette[n] for n, name in enumerate(order)
    }
    hatches = dict(zip(order, itertools.cycle(HATCHES)))
    figure = new_figure(4.8, 1.5 + 0.35 * types + 0.22 * -(-len(order) // 3))
    panel = figure.subplots()
    panel.barh(
        cubes["type"],
        cubes["high"] - cubes["low"],
        0.8,
        cubes["low"],
        color=[colours[name] for name in names],
        hatch=[hatches[name] for name in names],
        edgecolor="white",
        linewidth=0.6,
    )
    panel.set(
        xlabel="Context",
        ylabel="Context type",
        xlim=(0, 1),
        ylim=(types + 0.5, 0.5),
        yticks=range(1, types + 1),
    )
    panel.set_title(textwrap.fill(title, 55), fontsize=10)
    panel.grid(False)
    keys = [Patch(fc=colours[name], ec="white", hatch=hatches[name], label=name) for name in order]
    options = {"fontsize": 10, "handlelength": 1.6, "handleheight": 1, "columnspacing": 1}
    figure.legend(handles=keys, loc="outside lower center", ncols=3, **options)
    return figure
