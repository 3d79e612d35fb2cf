"""Expected curves with their bands."""

import dataclasses
import functools
import math
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, TypeVar

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from acap_jax.analysis import bands, windows
from acap_jax.analysis.naming import caveat, describe
from acap_jax.analysis.summary import metric_names
from acap_jax.core.settings import SLOTS, Settings, one_of, structural
from acap_jax.core.storage import replacing
from acap_jax.results.options import headline

STYLE = {
    "text.parse_math": False,  # a user's $ stays a $
    "font.size": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
NAMED_CURVES, LABEL_WIDTH = 10, 60
MOST_PANELS = 15
NO_BAND = "A band needs the seeds' curves, which curves=[error] and curve_megabytes keep."
AXIS_LABELS = {"regret": "Regret", "error": "Error rate so far"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plot(Settings):
    section: ClassVar[str] = "plot."

    band: str = structural("simultaneous", bands.KINDS)
    axes: str = structural("linear", one_of("linear", "log"))
    window: int | None = structural(None, SLOTS)


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(draw)
    def with_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return with_style


def save_figure(figure: Figure, path: Path) -> None:
    # Journals refuse the default Type 3 fonts, and a sweep's curves draw faster in parts.
    options: Any = {"pdf.fonttype": 42, "agg.path.chunksize": 2000}
    with replacing(path) as partial, matplotlib.rc_context(options):
        figure.savefig(partial, format=path.suffix[1:])


def save_captioned(figure: Figure, results: xr.Dataset, path: Path, remark: str = "") -> None:
    """With a line above it that says what its intervals are over."""
    level = f"{100 * results.attrs['confidence']:g}% confidence."
    figure.suptitle(f"{remark} {level} {caveat(results)}".strip(), fontsize=8, color="0.3")
    save_figure(figure, path)


def line_style(number: int) -> dict[str, Any]:
    return {
        "color": f"C{number % 10}",
        "linestyle": ("-", "--", ":", "-.")[number // 10 % 4],
        "linewidth": 1.3,
    }


class PlainLogFormatter(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def log_axes(*panels: Axes) -> None:
    """With plain numbers at the ticks, since the style turns maths off."""
    for panel in panels:
        panel.set_xscale("log")
        panel.set_yscale("log", nonpositive="mask")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(PlainLogFormatter(minor_thresholds=(1, 0.4)))


def final_values(
    panel: Axes, results: xr.Dataset, metric: str, x: np.ndarray, points: np.ndarray, **style: Any
) -> None:
    """A metric at the horizon against a setting, with confidence intervals."""
    low, high = (edge.values[points, -1] for edge in bands.band(results, metric, "pointwise"))
    mean = results[f"{metric}_mean"].values[points, -1]
    panel.errorbar(x[points], mean, (high - low) / 2, marker="o", markersize=3, **style)


@styled
def plot_curves(
    results: xr.Dataset, metric: str | None = None, band: str = "simultaneous", axes: str = "linear"
) -> Figure:
    """Mean curves of `metric`, by default the headline. Past ten, only the lowest are named."""
    metric = metric or headline(metric_names(results))
    parts = [
        name
        for part in ("mean", "se", "critical", "quantiles")
        if (name := f"{metric}_{part}") in results
    ]
    results = results[parts].isel(point=results[f"{metric}_mean"][:, -1].notnull().values)
    if (
        f"{metric}_critical" not in results
        or (results[f"{metric}_quantiles"].isnull().all(("checkpoint", "quantile"))).any()
    ):
        band = "pointwise"  # the only one that needs no per-seed curves
    low, high = (edge.to_numpy() for edge in bands.band(results, metric, band))
    mean, slots = results[f"{metric}_mean"].to_numpy(), results["slot"].to_numpy()
    figure = _curves(results, slots, mean, low, high, AXIS_LABELS.get(metric, metric), band)
    if axes == "log":
        log_axes(*figure.axes)
    elif metric == "error":
        _skip_first_slots(figure.axes[0], slots, low, high, mean)
    return figure


@styled
def plot_window_error(results: xr.Dataset, window: int) -> Figure:
    """The error over the last `window` slots, or as near to that as the saved slots allow."""
    table = windows.window_error(results, window)
    table["step"] = table.groupby("point").cumcount()
    slots, mean, low, high = (
        table.pivot(index="point", columns="step", values=name).ffill(axis=1).to_numpy()
        for name in ("slot", "mean", "low", "high")
    )
    label = f"Error rate over the last {_span(windows.lengths(table))} slots"
    return _curves(results, slots, mean, low, high, label, "pointwise")


def _curves(
    results: xr.Dataset,
    slots: np.ndarray,
    mean: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    label: str,
    band: str,
) -> Figure:
    """The arrays are [point, slot]."""
    panels = _panels(results, np.arange(len(mean)))
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure((2.2 + 4 * columns, 0.6 + 3.6 * rows), dpi=200, layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for spare in grid[len(panels) :]:
        spare.remove()
    for panel, members in zip(grid, panels, strict=False):
        ranked = members[np.argsort(mean[members, -1], kind="stable")]
        title, labels = describe(results, members)
        is_crowded = len(members) > NAMED_CURVES and len(labels[ranked[0]]) > LABEL_WIDTH
        most = NAMED_CURVES // 2 if is_crowded else NAMED_CURVES  # or the legend would overflow
        named, rest = np.sort(ranked[:most]), ranked[most:]
        for point in named:
            (line,) = panel.plot(
                slots[point],
                mean[point],
                linewidth=1.2,
                label=f" {textwrap.fill(labels[point], LABEL_WIDTH)}",
            )
            panel.fill_between(
                slots[point],
                low[point],
                high[point],
                color=line.get_color(),
                alpha=0.25,
                linewidth=0,
            )
        if len(rest):
            gap = np.full((len(rest), 1), np.nan)
            x, y = (np.hstack([values[rest], gap]).ravel() for values in (slots, mean))
            panel.plot(
                x,
                y,
                color="0.8",
                linewidth=0.4,
                zorder=1,
                rasterized=True,
                label=f" {len(rest)} more, all ending higher",
            )
        panel.set(title=textwrap.fill(title, 48), xlabel="Slot")
        panel.locator_params(axis="x", nbins=5)
        if len(members) > 1:
            panel.legend().set_in_layout(False)
    for panel in grid[::columns]:
        panel.set_ylabel(label)
    caption = _caption(results, band, has_band=not np.isnan(low).all())
    figure.supxlabel(textwrap.fill(caption, 30 + 55 * columns), fontsize=8, color="0.3")
    return figure


def _panels(results: xr.Dataset, points: np.ndarray) -> list[np.ndarray]:
    """One panel if all curves can be named in it; otherwise one for each case or policy."""
    for key in ("run", "case", "policy", "env"):
        if len(points) > NAMED_CURVES and key in results.coords:
            values = results[key].to_numpy()[points]
            if 1 < len(distinct := dict.fromkeys(values)) <= MOST_PANELS:
                return [points[values == value] for value in distinct]
    return [points]


def _skip_first_slots(panel: Axes, slots: np.ndarray, *curves: np.ndarray) -> None:
    """The error rate swings from 0 to 1 in the first slots, which would flatten all the rest."""
    later = np.stack(curves)[:, slots >= slots[:, -1:] / 100]
    bottom, top = np.nanmin(later), np.nanmax(later)
    margin = max(0.08 * (top - bottom), 0.001)
    panel.set_ylim(bottom - margin, top + margin)


def _span(counts: Any) -> str:
    fewest, most = int(counts.min()), int(counts.max())
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"


def _caption(results: xr.Dataset, band: str, has_band: bool) -> str:
    if results["seeds"].max() == 1:
        return "One seed, so no band."
    level = f"{100 * results.attrs['confidence']:g}% confidence band for the expected curve"
    shading = {
        "simultaneous": f"{level}, simultaneous over time",
        "pointwise": f"{level}, pointwise",
        "quantiles": "5% to 95% quantiles over seeds",
    }[band]
    shaded = f"Shaded: {shading}. {caveat(results)}" if has_band else NO_BAND
    return f"Mean of {_span(results['seeds'])} seeds. {shaded}"
