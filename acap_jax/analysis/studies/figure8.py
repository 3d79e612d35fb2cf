"""Figure 8 of the paper: how often each context type decides, as the concept drifts."""

from pathlib import Path

import numpy as np
import xarray as xr

from acap_jax.analysis.naming import describe, series
from acap_jax.analysis.style import (
    curve_style,
    new_figure,
    save_figure,
    short_number,
    styled,
)
from acap_jax.results.intervals import simultaneous_critical

POOL_KEYS = ("env.pool_seed", "first_seed")


@styled
def report(results: xr.Dataset, folder: Path) -> str:
    panels = series(results, POOL_KEYS[0], POOL_KEYS)
    labels = describe(results, [members[0] for members in panels], POOL_KEYS)[1]
    columns = min(4, len(panels))
    rows = -(-len(panels) // columns)
    figure = new_figure(1 + 3.2 * columns, 0.8 + 3 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    lines, confidence = [], results.attrs["confidence"]
    for panel, members in zip(grid, panels, strict=False):
        slots, halves = results["slot"].values[members[0]], []
        for kind in (1, 2, 3):
            curves = results[f"main_context_{kind}_mean"].values[members]
            mean = curves.mean(axis=0)
            (line,) = panel.plot(
                slots, mean, label=f"context {kind}", **curve_style(kind - 1, slots)
            )
            if len(curves) > 1:
                margin = (
                    simultaneous_critical(curves.T, confidence)
                    * curves.std(axis=0, ddof=1)
                    / np.sqrt(len(curves))
                )
                edges = mean - margin, mean + margin
                panel.fill_between(slots, *edges, color=line.get_color(), alpha=0.25, linewidth=0)
            halves.append(np.diff(np.interp([0, slots[-1] / 2, slots[-1]], slots, mean)))
        first, second = (
            " / ".join(f"{n:.0%}" for n in half / half.sum()) for half in np.array(halves).T
        )
        lines.append(
            f"{labels[members[0]]}: contexts 1 / 2 / 3 decide {first} of the first half, {second} "
            "of the second"
        )
        panel.set_title(labels[members[0]], fontsize=9)
        panel.set_xlabel("Slot")
        panel.locator_params(axis="x", nbins=4)
        panel.xaxis.set_major_formatter(short_number)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supylabel("Exploit slots with this main context, per learner", fontsize=10)
    figure.supxlabel(
        f"Mean of {len(panels[0])} pools. Shaded: {confidence:.0%} confidence band over pools, "
        "simultaneous over time.",
        fontsize=8,
    )
    save_figure(figure, folder / "figure8.png")
    return "\n".join(lines)
