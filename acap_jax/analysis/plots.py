"""Expected curves with their bands: a panel for each problem, with its policies together."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acap_jax.analysis import bands, windows
from acap_jax.analysis.lineup import Lineup, Words
from acap_jax.analysis.naming import caveat, check_metric, is_dropped, metric_names
from acap_jax.analysis.panels import Curve, Panel, draw_on, figure_of
from acap_jax.analysis.subsets import for_selected_seeds
from acap_jax.core.errors import InputError
from acap_jax.core.settings import SLOTS, Settings, one_of, structural
from acap_jax.results.options import headline

NAMED_CURVES, MOST_PANELS = 10, 24
NO_BAND = "A band needs the seeds' curves, which curves=[error] and curve_megabytes keep."
AXIS_LABELS = {"regret": "Regret", "error": "Error rate so far", "reward": "Mean reward so far"}
SCALES = one_of("linear", "log")

Labels = Mapping[str, str] | Sequence[str] | None
OwnAxes = Axes | Sequence[Axes] | np.ndarray | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plot(Settings):
    section: ClassVar[str] = "plot."

    band: str = structural("simultaneous", bands.KINDS)
    axes: str = structural("linear", SCALES)
    window: int | None = structural(None, SLOTS)


@dataclasses.dataclass(frozen=True)
class Quantity:
    """What is drawn, as arrays [point, slot]. A point that lacks it has NaN."""

    metric: str
    name: str
    is_a_rate: bool
    slots: np.ndarray
    mean: np.ndarray
    band: str
    edges: Callable[[np.ndarray], Sequence[np.ndarray]]
    """The band of some points, since those of a whole sweep would take long."""

    @classmethod
    def of(
        cls, results: xr.Dataset, metric: str, band: str, among: Any = slice(None)
    ) -> "Quantity":
        """With the band that was asked for, if all the points that it is `among` have it."""
        mean = results[f"{metric}_mean"].values
        needs_one = ~np.isnan(mean[:, -1]) & ~is_dropped(results)
        quantiles = results.variables.get(f"{metric}_quantiles")
        if quantiles is None or (needs_one & np.isnan(quantiles.values[:, -1, 0]))[among].any():
            band = "pointwise"  # the only one that needs no per-seed curves

        def edges(points: np.ndarray) -> list[np.ndarray]:
            return [edge.values for edge in bands.edges(results.isel(point=points), metric, band)]

        name, is_a_rate = AXIS_LABELS.get(metric, metric), not bands.is_a_sum(results, metric)
        return cls(metric, name, is_a_rate, results["slot"].values, mean, band, edges)

    @classmethod
    def in_windows(cls, results: xr.Dataset, window: int) -> "Quantity":
        table = windows.window_error(results, window)
        table["step"] = table.groupby("point").cumcount()
        wide = table.pivot(index="point", columns="step", values=["slot", "mean", "low", "high"])
        slots, mean, low, high = (
            wide[name].reindex(range(results.sizes["point"])).ffill(axis=1).to_numpy(float)
            for name in ("slot", "mean", "low", "high")
        )
        name = f"Error rate over the last {span(windows.lengths(table))} slots"
        return cls("error", name, False, slots, mean, "pointwise", lambda n: (low[n], high[n]))

    def curves(
        self, points: np.ndarray, labels: Iterable[str], looks: Iterable[tuple[int, int]]
    ) -> list[Curve]:
        arrays = self.slots[points], self.mean[points], *self.edges(points)
        return [Curve(*fields) for fields in zip(labels, looks, *arrays, strict=True)]


def plot_curves(
    results: xr.Dataset,
    metric: str | None = None,
    band: str = "simultaneous",
    axes: str = "linear",
    *,
    ax: OwnAxes = None,
    labels: Labels = None,
) -> Figure:
    """Draw the mean curves with their bands, with a panel for each problem.

    If a problem has more than ten points, or the run was a race, each policy's best setting is
    named and its other settings are faint. The figure is as wide as one column of a paper.

    Args:
        results: what `run` or `load_results` gave, or a selection of its points and seeds.
        metric: the metric to draw. By default it is regret, or else error, or else reward.
        band: "simultaneous", "pointwise" or "quantiles", as in `band`. A metric that was not among
            the run's `curves` gets the pointwise band.
        axes: "linear" or "log", the scale of both axes.
        ax: Matplotlib axes to draw on, in place of a new figure. Give a list with one for each
            problem, or a single one to have all the problems together. No caption is added.
        labels: your own names, as a dict such as {"acap": "ACAP", "tent": "Drift"}, or as a list
            with one for each point. A key is a whole legend entry or title, or a part of one
            between its commas.

    Returns:
        The Matplotlib figure.
    """
    metric = check_metric(results, metric or headline(metric_names(results)))
    band, log = bands.KINDS.apply("band", band), SCALES.apply("axes", axes) == "log"
    results = for_selected_seeds(results, metric)
    return compare(Lineup(results), Quantity.of(results, metric, band), None, log, ax, labels)


def plot_window_error(
    results: xr.Dataset, window: int, *, ax: OwnAxes = None, labels: Labels = None
) -> Figure:
    """Draw the error rate over a sliding window, with a panel for each problem.

    Args:
        results: what `run` or `load_results` gave, or a selection of its points and seeds.
        window: the window's length in slots. The nearest that the saved slots allow is used.
        ax: Matplotlib axes to draw on, as in `plot_curves`.
        labels: your own names for the curves and the panels, as in `plot_curves`.

    Returns:
        The Matplotlib figure.
    """
    results = for_selected_seeds(results, check_metric(results, "error"))
    return compare(Lineup(results), Quantity.in_windows(results, window), None, False, ax, labels)


def compare(
    lineup: Lineup,
    quantity: Quantity,
    problems: Sequence[int] | None = None,
    log: bool = False,
    ax: OwnAxes = None,
    labels: Labels = None,
) -> Figure:
    """Of these problems, or of all. A policy's style is the same whichever are drawn."""
    has_it = ~np.isnan(quantity.mean[:, -1])
    every = {
        problem: points
        for problem in (range(len(lineup.problems)) if problems is None else problems)
        if len(points := lineup.problems[problem][has_it[lineup.problems[problem]]])
    }
    if not every:
        raise InputError(f"none of these points has values of {quantity.metric}: select others")
    drawn = dict(list(every.items())[: MOST_PANELS if ax is None else None])
    own_axes = _own_axes(ax, len(drawn))
    is_merged = len(own_axes) == 1 < len(drawn)

    if all(len(own) <= NAMED_CURVES and not lineup.dropped[own].any() for own in drawn.values()):
        named, looks = drawn, _looks(lineup, drawn.values())
    else:
        named = {n: lineup.leaders(n, own, quantity.metric) for n, own in drawn.items()}
        looks = {n: (lineup.family[n], 0) for own in named.values() for n in own}
    points = np.concatenate(list(named.values()))
    styles = [(place, 0) if is_merged else looks[point] for place, point in enumerate(points)]
    found = quantity.curves(points, _texts(lineup, points, labels, is_merged), styles)
    if is_merged:  # a colour no longer stands for a policy, so the faint curves are left out
        return draw_on(own_axes, [Panel("", quantity.name, quantity.is_a_rate, found)], log)

    panels, curves = [], dict(zip(points, found, strict=True))
    for problem, members in drawn.items():
        rest = np.setdiff1d(members, named[problem])
        by_family = {n: rest[lineup.family[rest] == n] for n in np.unique(lineup.family[rest])}
        faint = [(n, quantity.slots[own], quantity.mean[own]) for n, own in by_family.items()]
        title, own = _renamed(lineup.titles[problem], labels), [curves[n] for n in named[problem]]
        panels.append(Panel(title, quantity.name, quantity.is_a_rate, own, faint))
    if own_axes:
        return draw_on(own_axes, panels, log)

    has_band = any(not np.isnan(curve.low).all() for curve in found)
    notes = [caption(lineup.results.isel(point=points), quantity.band, has_band)] if found else []
    were_dropped = lineup.dropped[np.setdiff1d(np.concatenate(list(drawn.values())), points)]
    if not were_dropped.all():
        notes.append("Faint: other settings. These seeds also chose the best, which flatters it.")
    elif len(were_dropped):
        notes.append("Faint: settings that the race dropped, each on the seeds that it ran.")
    if len(every) > len(drawn):
        notes.append(f"These are the first {len(drawn)} of {len(every):,} problems.")
    return figure_of(panels, " ".join(notes), log)


def _own_axes(ax: OwnAxes, problems: int) -> list[Axes]:
    if ax is None:
        return []
    axes = list(np.ravel(np.array(ax, object)))
    if not all(isinstance(own, Axes) for own in axes) or 1 != len(axes) < problems:
        raise InputError(f"ax: give one Matplotlib Axes, or one for each of {problems} problems")
    return axes


def _texts(lineup: Lineup, points: np.ndarray, labels: Labels, with_titles: bool) -> list[str]:
    if labels is None or isinstance(labels, Mapping):
        words = (lineup.label(n) + lineup.titles[lineup.problem[n]] * with_titles for n in points)
        return [_renamed(own, labels) for own in words]
    if isinstance(labels, str) or len(labels := list(labels)) != len(lineup.family):
        count = len(lineup.family)
        raise InputError(f"labels: give a dict, or a list of {count:,}, one for each point")
    return [str(labels[point]) for point in points]


def _looks(lineup: Lineup, panels: Iterable[np.ndarray]) -> dict[int, tuple[int, int]]:
    """Where every setting is named, those of a policy are variants of its style."""
    looks, seen = {}, dict[int, dict[Any, int]]()
    for points in panels:
        labels = [lineup.label(point) for point in points.tolist()]
        for place, (point, label) in enumerate(zip(points.tolist(), labels, strict=True)):
            variants = seen.setdefault(family := lineup.family[point], {})
            variant = variants.setdefault((label, labels[:place].count(label)), len(variants))
            looks[point] = (family, variant) if lineup.family.any() else (variant, 0)
    return looks


def _renamed(words: Words, labels: Labels) -> str:
    own = labels if isinstance(labels, Mapping) else {}
    parts = (str(own.get(word, word)) for word in words)
    return str(own.get(", ".join(words), ", ".join(filter(None, parts))))


def span(counts: Any) -> str:
    fewest, most = int(counts.min()), int(counts.max())
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"


def caption(results: xr.Dataset, band: str, has_band: bool = True) -> str:
    if results["seeds"].max() == 1:
        return "One seed, so no band."
    level = f"{100 * results.attrs['confidence']:g}% confidence band"
    shading = {
        "simultaneous": f"{level}, simultaneous over time",
        "pointwise": f"{level}, pointwise",
        "quantiles": "5% to 95% quantiles over seeds",
    }[band]
    shaded = f"Shaded: {shading}. {caveat(results)}" if has_band else NO_BAND
    return f"Mean of {span(results['seeds'])} seeds. {shaded}"
