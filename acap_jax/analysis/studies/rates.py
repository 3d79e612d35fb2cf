"""Section VI: the exponents of policies that partition all types jointly, and their cubes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax import theory
from acap_jax.analysis.naming import case_labels, key_columns
from acap_jax.analysis.studies import growth
from acap_jax.analysis.studies.bounds import dimensions_of, has_phases, setting
from acap_jax.analysis.summary import write_csv


def judged(results: xr.Dataset) -> list[int]:
    return [members[-1] for members in growth.by_horizon(results)]


def report(results: xr.Dataset, folder: Path) -> str:
    """A policy that needs no horizon is judged on its longest run. The others count its cubes."""
    lines = [growth.report("rates", results, folder, growth.by_horizon(results))]
    keys, labels = key_columns(results), case_labels(results, growth.FOLLOWERS)
    tables = []
    for members in growth.by_horizon(results):
        if len(table := pd.DataFrame(_cubes(results, members))) > 1:
            tables.append(pd.DataFrame([keys[n] for n in members]).assign(**table))
            slope = np.polyfit(np.log(table["horizon"]), np.log(table["cubes"]), 1)[0]
            end, closest = table.iloc[-1], (table["cubes"] / table["bound"]).max()
            lines.append(
                f"{labels[members[-1]]}: {end['cubes']:,.0f} cubes at T = {end['horizon']:.2g}, "
                f"growing as its power {slope:.2f} against {end['exponent']:.2f} in theory, and "
                f"at most {closest:.0%} of the bound"
            )
    if tables:
        write_csv(pd.concat(tables), folder / "cubes.csv")
    return "\n".join(lines)


def _cubes(results: xr.Dataset, members: np.ndarray) -> Iterator[dict[str, Any]]:
    """The most that any seed activated in one partition."""
    last = results.isel(point=members[-1])
    if not has_phases(last) or np.isnan(D := dimensions_of(last)):
        return
    alpha, p = setting(last, "policy.alpha"), setting(last, "policy.p")
    # CLUP's grid has as many cubes as p = 3 alpha would end with.
    is_grid, p = np.isnan(p), 3 * alpha if np.isnan(p) else p
    for n, horizon in zip(members, results["horizon"].values[members], strict=True):
        yield {
            "horizon": horizon,
            "cubes": theory.clup_slices(alpha, int(D), horizon) ** D
            if is_grid
            else float(results["cubes"][n].max()),
            "bound": theory.cube_bound(horizon, p, D),
            "exponent": theory.cube_exponent(p, D),
        }
