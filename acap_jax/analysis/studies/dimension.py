"""Regret against the number of context types, of which only the first matters."""

from pathlib import Path

import xarray as xr

from acap_jax.analysis.naming import case_labels, series
from acap_jax.analysis.studies.drawing import final_values, save_captioned
from acap_jax.analysis.style import (
    line_style,
    new_figure,
    styled,
)

TYPES, FOLLOWERS = "env.context_types", ("policy.p", "policy.z")


@styled
def report(results: xr.Dataset, folder: Path) -> str:
    figure = new_figure(11, 5)
    regret, exploring = figure.subplots(1, 2, sharex=True)
    labels, types = case_labels(results, (TYPES, *FOLLOWERS)), results[TYPES].values
    for n, members in enumerate(series(results, TYPES, FOLLOWERS)):
        final_values(
            regret,
            results,
            "regret",
            types,
            members,
            label=f" {labels[members[0]]}",
            **line_style(n),
        )
        final_values(exploring, results, "exploit_share", types, members, **line_style(n))
    regret.set_xscale("log", base=2)
    regret.set_xticks(sorted(set(types)), map(str, sorted(set(types))))
    regret.set(
        xlabel="Context types, D",
        ylabel=f"Regret, with {results.attrs['confidence']:.0%} intervals",
    )
    regret.set_ylim(bottom=0)
    exploring.set(xlabel="Context types, D", ylabel="Share of slots that exploit")
    figure.legend(loc="outside lower center", ncols=3)
    save_captioned(figure, results, folder / "dimension.png")
    return ""
