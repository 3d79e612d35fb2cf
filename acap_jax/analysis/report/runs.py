"""Several runs' results as one Dataset, and its points grouped by the problem that they faced."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.summary import metric_names
from acap_jax.core.errors import InputError
from acap_jax.results.file import load_results

HEADLINES = ("regret", "error")
NOT_THE_PROBLEM = ("env.data_dir", "env.path")
"""`env_fingerprint` tells by their content whether two runs had the same data."""


def join(folders: Sequence[Path]) -> xr.Dataset:
    runs = [load_results(folder) for folder in folders]
    if len({run.attrs["confidence"] for run in runs}) > 1:
        raise InputError(
            "these runs have bands at different levels: compare runs with one value of confidence"
        )
    names = [
        folder.resolve().name if folder.is_dir() else folder.resolve().parent.name
        for folder in folders
    ]
    names = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    checkpoints = max(run.sizes["checkpoint"] for run in runs)
    settings, parts = [], []
    for name, run in zip(names, runs, strict=True):
        keys = [str(key) for key in run.coords if run[key].dims == ("point",)]
        settings.append(pd.DataFrame({"run": name} | {key: run[key].values for key in keys}))
        # The report needs no per-seed curves, and no axis whose length is a run's own.
        own = [
            d
            for d in run.dims
            if d not in ("point", "seed", "checkpoint", "quantile", "cube", "cube_field")
        ]
        unused = [name for name in run if "seed" in run[name].dims and name not in HEADLINES]
        part = run.drop_vars(keys + unused).drop_dims(own, errors="ignore")
        if part.sizes["checkpoint"] < checkpoints:
            part = part.isel(
                checkpoint=np.minimum(np.arange(checkpoints), part.sizes["checkpoint"] - 1)
            )
        parts.append(part.assign_coords(cube=np.arange(part.sizes.get("cube", 0))))
    joined = xr.concat(
        parts,
        "point",
        data_vars="all",
        coords="minimal",
        join="outer",
        compat="override",
        combine_attrs="override",
    )
    table = pd.concat(settings, ignore_index=True)
    for key, column in table.items():
        is_text = not pd.api.types.is_numeric_dtype(column)
        joined.coords[key] = (
            "point",
            column.fillna("").astype(str).to_numpy(object) if is_text else column.to_numpy(),
        )
    swept = [
        key
        for key in table
        if "fingerprint" not in key
        and key not in ("engine", "recorded")
        and table[key].replace("", np.nan).nunique() > 1
    ]
    swept += [key for run in runs for key in json.loads(run.attrs["swept"])]
    joined.attrs["swept"] = json.dumps(list(dict.fromkeys(swept)))
    joined.attrs["metrics"] = json.dumps(
        list(dict.fromkeys(name for run in runs for name in metric_names(run)))
    )
    joined.attrs["provenance"] = json.dumps(
        [
            {"run": name}
            | {
                key: run.attrs.get(key, "")
                for key in ("overrides", "engine", "device", "versions", "failures")
            }
            for name, run in zip(names, runs, strict=True)
        ]
    )
    return joined


def problems(results: xr.Dataset) -> list[xr.Dataset]:
    """Points are comparable only with the same items, horizon, learners and costs."""
    keys = [
        str(key)
        for key in results.coords
        if str(key).startswith(("env", "costs.", "horizon", "learners"))
        and key not in NOT_THE_PROBLEM
    ]
    found: dict[str, list[int]] = {}
    for point, values in enumerate(
        zip(*(results[key].values.tolist() for key in keys), strict=True)
    ):
        found.setdefault(repr(values), []).append(point)
    return [results.isel(point=points) for points in found.values()]
