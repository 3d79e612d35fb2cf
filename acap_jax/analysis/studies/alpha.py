"""The paper takes alpha as known. What does a wrong one cost?"""

from pathlib import Path

import numpy as np
import xarray as xr

from acap_jax.analysis.naming import case_labels, series
from acap_jax.analysis.studies.bounds import alpha_of, regret_bound
from acap_jax.analysis.studies.drawing import final_values, save_captioned
from acap_jax.analysis.style import (
    line_style,
    log_axes,
    new_figure,
    styled,
)

ASSUMED, FOLLOWERS = "policy.alpha", ("policy.p", "policy.z")
NEEDS = (ASSUMED, *FOLLOWERS)


@styled
def report(results: xr.Dataset, folder: Path) -> str:
    figure = new_figure(11, 5)
    measured, proved = figure.subplots(1, 2, sharex=True)
    labels, assumed = case_labels(results, NEEDS), results[ASSUMED].values
    regret, lines = results["regret_mean"].values[:, -1], []
    for n, members in enumerate(series(results, ASSUMED, FOLLOWERS)):
        label, truth = labels[members[0]], alpha_of(results.isel(point=members[0]))
        final_values(
            measured, results, "regret", assumed, members, label=f" {label}", **line_style(n)
        )
        exponents = [regret_bound(results.isel(point=point)).exponent for point in members]
        proved.plot(assumed[members], exponents, **line_style(n))
        right = members[np.argmin(abs(assumed[members] - truth))]
        measured.plot(assumed[right], regret[right], "ko", fillstyle="none", markersize=9)
        ratios = (f"{regret[point] / regret[right]:.2f} at {assumed[point]:g}" for point in members)
        lines.append(
            f"{label}: as a multiple of its value at {assumed[right]:g}, regret is "
            + ", ".join(ratios)
        )
    log_axes(measured)
    measured.set_xticks(sorted(set(assumed)))
    measured.xaxis.minorticks_off()
    measured.set(
        xlabel="The alpha that the policy assumes (circled: nearest the true one)",
        ylabel=f"Regret, with {results.attrs['confidence']:.0%} intervals",
    )
    proved.set(
        xlabel="The alpha that the policy assumes", ylabel="The exponent that the proof gives"
    )
    figure.legend(loc="outside lower center", ncols=3)
    save_captioned(figure, results, folder / "alpha.png")
    return "\n".join(lines)
