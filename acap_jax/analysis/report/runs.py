"""Several runs' results as one Dataset, and its points grouped by the problem that they faced."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.report import pooling
from acap_jax.analysis.summary import metric_names
from acap_jax.core.errors import InputError
from acap_jax.results.file import load_results

HEADLINES = ("regret", "error")
NOT_THE_PROBLEM = ("env.data_dir", "env.path", "env.encoding", "env.classes", "env.split_seed")
"""Fingerprints tell by their content whether two runs had the same data."""
FORMERLY = {"env.shuffle": "False", "env.arms": "classifiers", "env.ridge": 0.001}
"""What results had that were stored before these could be set."""
SHARED_AXES = ("point", "seed", "checkpoint", "quantile", "cube", "cube_field", "env_item")
ITEM_TOLERANCE = 1e-5


def join(folders: Sequence[Path], error_curves: bool = False) -> xr.Dataset:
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
    metrics = list(dict.fromkeys(name for run in runs for name in metric_names(run)))
    repeats = pooling.repeated(
        np.repeat(np.arange(len(runs)), [run.sizes["point"] for run in runs]),
        np.concatenate([run["fingerprint"].values for run in runs]),
    )
    # Only pooling needs per-seed curves, and nothing needs an axis whose length is a run's own.
    by_seed = [*(metrics if repeats else HEADLINES), "nan_in_state"]
    axes = (*SHARED_AXES, "curve_seed") if repeats or error_curves else SHARED_AXES
    settings, parts = [], []
    for name, run in zip(names, runs, strict=True):
        keys = [str(key) for key in run.coords if run[key].dims == ("point",)]
        own = {"run": name, "toolchain_fingerprint": run.attrs.get("toolchain", "")}
        settings.append(pd.DataFrame(own | {key: run[key].values for key in keys}))
        unused = [name for name in run if "seed" in run[name].dims and name not in by_seed]
        part = run.drop_vars(keys + unused)
        part = part.drop_dims([axis for axis in part.dims if axis not in axes])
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
    if repeats:
        joined = pooling.pool(joined, repeats, metrics)
    swept = [
        key
        for key in table
        if "fingerprint" not in key
        and key not in ("engine", "recorded")
        and joined[key].to_pandas().replace("", np.nan).nunique() > 1
    ]
    swept += [key for run in runs for key in json.loads(run.attrs["swept"])]
    joined.attrs["swept"] = json.dumps(list(dict.fromkeys(swept)))
    joined.attrs["metrics"] = json.dumps(metrics)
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
    names = [str(key) for key in results.coords if results[key].dims == ("point",)]
    keys = [
        key
        for key in names
        if key in ("env", "horizon", "learners")
        or (key.startswith(("env.", "costs.")) and key not in NOT_THE_PROBLEM)
    ]
    points = pd.DataFrame({key: results[key].values for key in names}).to_dict("records")
    found: list[list[int]] = []
    by_settings: dict[str, list[list[int]]] = {}
    for number, point in enumerate(points):
        if "env_items" in results:
            point["items"] = results.variables["env_items"].values[number]
        settings = [
            FORMERLY.get(key) if pd.isna(point[key]) or point[key] == "" else point[key]
            for key in keys
        ]
        rivals = by_settings.setdefault(repr(settings), [])
        same = next((own for own in rivals if _have_the_same_items(points[own[0]], point)), None)
        if same is None:
            rivals.append(same := [])
            found.append(same)
        same.append(number)
    return [results.isel(point=numbers) for numbers in found]


def _have_the_same_items(one: dict[str, Any], other: dict[str, Any]) -> bool:
    def agree(key: str) -> bool:
        return bool(one[f"{key}_fingerprint"] == other[f"{key}_fingerprint"])

    if not (one["toolchain_fingerprint"] and other["toolchain_fingerprint"]):  # format 1
        return agree("env")
    # A last bit may flip one item's outcome.
    if (~np.isclose(one["items"], other["items"], ITEM_TOLERANCE, ITEM_TOLERANCE)).sum() > 1:
        return False
    same_data = agree("env") or agree("env_input")
    if agree("toolchain"):
        return same_data and agree("env_code")
    # Other versions trace other code, and other processors round parameters otherwise.
    return same_data or not one["recorded"]
