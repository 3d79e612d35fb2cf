"""Theorem 1: regret grows as T^f1(alpha) ln T, whatever the number of context types."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax import theory
from acap_jax.analysis.naming import key_columns
from acap_jax.analysis.studies import growth
from acap_jax.analysis.studies.bounds import setting
from acap_jax.analysis.summary import write_csv


def report(results: xr.Dataset, folder: Path) -> str:
    text = growth.report("theorem1", results, folder)
    checks = pd.DataFrame(
        [
            key | check
            for n, key in enumerate(key_columns(results))
            for check in lemma_checks(results.isel(point=n))
        ]
    )
    if len(checks):
        write_csv(checks, folder / "lemmas.csv")
        for name, rows_of in checks.groupby("check", sort=False):
            closest = (rows_of["reached"] / rows_of["bound"]).max()
            text += f"\n{name}: holds in {rows_of['holds'].sum()} of {len(rows_of)} cases"
            text += f", reaching at most {closest:.0%} of the bound"
    return text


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
