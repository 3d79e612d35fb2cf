"""Why the theorems fail: an irrelevant type learns an arm's accuracy when chosen.

Lemma 3 takes an arm's mean in a cube to lie near its accuracy there. In an irrelevant type, that is
the arm's accuracy over all items.
"""

from pathlib import Path

import pandas as pd
import xarray as xr

from acap_jax.analysis.naming import case_labels, intervals_over, key_columns, series
from acap_jax.analysis.studies.drawing import save_captioned
from acap_jax.analysis.style import (
    line_style,
    new_figure,
    short_number,
    styled,
)
from acap_jax.analysis.summary import write_csv
from acap_jax.core.errors import InputError
from acap_jax.results.intervals import pointwise_critical

COLUMNS = 2


def longest(results: xr.Dataset) -> list[int]:
    return [members[-1] for members in series(results, "horizon")]


@styled
def report(results: xr.Dataset, folder: Path) -> str:
    """It shows the last type, which is irrelevant in `tent` and in `decoy`."""
    if "last_type_means" not in results or "env_mean_accuracy" not in results:
        raise InputError("study=bias needs each arm's means: run its sweep file, acap -cn bias")
    panels, labels = series(results, "horizon"), case_labels(results, ["horizon"])
    rows, confidence = -(-len(panels) // COLUMNS), results.attrs["confidence"]
    figure = new_figure(11, 0.6 + 3.3 * rows)
    grid = figure.subplots(rows, COLUMNS, sharey="row", squeeze=False)
    keys, table, lines = key_columns(results, ["horizon"]), [], []
    for panel, members in zip(grid.ravel(), panels, strict=False):
        horizons, truths = (
            results["horizon"].values[members],
            results["env_mean_accuracy"][members[-1]],
        )
        critical = pointwise_critical(results["seeds"].values[members], confidence)
        biases = []
        for arm, truth in enumerate(truths.dropna("classifier").values):
            means = pd.DataFrame(results["last_type_means"].values[members, :, arm])
            mean, se = means.mean(axis=1).to_numpy(), means.sem(axis=1).to_numpy()
            style = line_style(arm) | {"label": f"classifier {arm + 1}"}
            panel.errorbar(horizons, mean, critical * se, **style)
            panel.axhline(truth, color="0.4", linewidth=0.6, zorder=1)
            panel.plot(horizons[-1] * (1.5 * 1.25**arm), truth, **line_style(arm))
            found = {"horizon": horizons, "classifier": arm + 1, "estimate": mean}
            table.append(pd.DataFrame(keys[members[0]] | found).assign(se=se, accuracy=truth))
            biases.append((abs(mean[-1] - truth), arm + 1, mean[-1], truth))
        _, arm, estimate, truth = max(biases)
        lines.append(
            f"{labels[members[0]]}: at T = {horizons[-1]:.2g} the last type is furthest off for "
            f"classifier {arm}, with {estimate:.3f} for a true {truth:.3f}"
        )
        panel.set(title=labels[members[0]], xlabel="Slot", xscale="log")
        panel.xaxis.set_major_formatter(short_number)
    for panel in grid[:, 0]:
        panel.set_ylabel("Estimate in an irrelevant type")
    fullest = max(grid.ravel(), key=lambda panel: len(panel.containers))
    figure.legend(*fullest.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    over = intervals_over(results)[0]
    write_csv(pd.concat(table).assign(intervals_over=over), folder / "bias.csv")
    save_captioned(
        figure,
        results,
        folder / "bias.png",
        "Grey lines, with a marker at the right: the true accuracies there.",
    )
    return "\n".join(lines)
