"""Are evenly spread arrivals the worst case, and when does cooperation pay?"""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from acap_jax.analysis.naming import case_labels, series
from acap_jax.analysis.studies.bounds import column
from acap_jax.analysis.studies.drawing import final_values, legend_above, save_captioned
from acap_jax.analysis.style import (
    line_style,
    log_axes,
    new_figure,
    styled,
)

KEYS = {
    "concentrated": "env.width",
    "correlated": "env.correlation",
    "separated": "env.separation",
}
"""What each case sweeps."""


@styled
def report(results: xr.Dataset, folder: Path) -> str:
    figure = new_figure(11, 7.5)
    (by_width, cubes), (by_correlation, by_separation) = figure.subplots(2, 2)
    labels, case = case_labels(results, KEYS.values()), results["case"].values
    width, correlation, separation = (column(results, key) for key in KEYS.values())
    regret, lines = results["regret_mean"].values[:, -1], []

    def sets(name: str) -> list[np.ndarray]:
        return series(results, KEYS[name], (), case == name) if name in case else []

    def tell(what: str, name: str, members: np.ndarray, values: np.ndarray, form: str) -> None:
        pairs = zip(results[KEYS[name]].values[members], values, strict=True)
        listed = ", ".join(f"{value:{form}} at {at:g}" for at, value in pairs)
        lines.append(f"{what} by {KEYS[name]} is {listed}")

    def draw(name: str, panel: Axes, x: np.ndarray) -> None:
        for n, members in enumerate(sets(name)):
            label = labels[members[0]]
            final_values(panel, results, "regret", x, members, label=f" {label}", **line_style(n))
            tell(f"{label}: regret", name, members, regret[members], ",.0f")
            legend_above(panel, 2)
        panel.set_ylabel("Regret")

    draw("concentrated", by_width, width)
    for n, members in enumerate(sets("concentrated") if "cubes" in results else ()):
        counts = np.ma.masked_invalid(results["cubes"].values[members]).mean(axis=1).filled(np.nan)
        cubes.plot(width[members], counts, **line_style(n))
        tell(f"{labels[members[0]]}: cubes", "concentrated", members, counts, ",.0f")
    draw("correlated", by_correlation, correlation)

    # Where no call is worth its cost, the full benchmark is the best that a learner can do alone.
    last = results.isel(checkpoint=-1)
    error, is_alone = last["error_mean"].values, column(results, "costs.peer") == 1
    benchmark = (last["reward_mean"] + last["regret_full_mean"] / last["horizon"]).values
    for n, members in enumerate(sets("separated")):
        alone = is_alone[members[0]]
        label = "the best own classifier of each item" if alone else labels[members[0]]
        values = (1 - benchmark if alone else error)[members]
        by_separation.plot(separation[members], values, label=label, **line_style(n))
        legend_above(by_separation, 2)
        tell(f"{label}: error", "separated", members, values, ".3f")

    if "concentrated" in case:
        log_axes(by_width, cubes)
    by_width.set_xlabel("Width of the interval in which contexts fall")
    cubes.set(xlabel="Width of the interval in which contexts fall", ylabel="Cubes of one type")
    by_correlation.set_xlabel("Correlation of the other types with the first")
    by_separation.set(
        xlabel="Separation of the streams\n(1: a learner's suits its classifiers; -1: its peers')",
        ylabel="Error",
    )
    save_captioned(figure, results, folder / "arrivals.png")
    return "\n".join(lines)
