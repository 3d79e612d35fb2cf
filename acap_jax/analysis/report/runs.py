"""Several runs' results as one Dataset."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.naming import metric_names, swept_keys
from acap_jax.analysis.report import pooling
from acap_jax.core.errors import InputError
from acap_jax.results.file import FILE_NAME, load_results

HEADLINES = ("regret", "error", "reward")
SEARCH = "optimization_results.yaml"
"""Optuna's sweeper leaves it beside its trials."""
SHARED_AXES = ("point", "seed", "checkpoint", "quantile", "cube", "cube_field", "env_item")


def trials(folder: Path) -> list[Path]:
    """Hydra's own sweepers leave a run in each of the subfolders 0, 1 and so on."""
    found = [file.parent for file in folder.glob(f"*/{FILE_NAME}")]
    numbered = [trial for trial in found if trial.name.isdecimal()]
    if (folder / FILE_NAME).exists() or not numbered:
        return [folder]
    return sorted(numbered, key=lambda trial: int(trial.name))


def join(folders: Sequence[Path], error_curves: bool = False) -> xr.Dataset:
    folders = [trial for folder in folders for trial in trials(folder)]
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
    repeats = pooling.repeated(runs)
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
    swept += [key for run in runs for key in swept_keys(run)]
    joined.attrs["swept"] = json.dumps(list(dict.fromkeys(swept)))
    joined.attrs["metrics"] = json.dumps(metrics)
    joined.attrs["searched"] = any((own.resolve().parent / SEARCH).exists() for own in folders)
    joined["sources"] = "point", _sources(runs, joined["fingerprint"].values)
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


def _sources(runs: Sequence[xr.Dataset], fingerprints: np.ndarray) -> np.ndarray:
    """[point] Each run that did its work, with its number there.

    The seeds' curves stay in those runs. Joined, a large sweep would be padded to the many curves
    that a small run keeps.
    """
    found: dict[str, list[tuple[xr.Dataset, int]]] = {}
    for run in runs:
        for point, fingerprint in enumerate(run["fingerprint"].values):
            found.setdefault(fingerprint, []).append((run, point))
    return np.fromiter((found[own] for own in fingerprints), object)


def kept_curves(results: xr.Dataset, point: int, metric: str, seeds: Any) -> np.ndarray:
    """[seed, checkpoint] Of those among the seeds whose curves any of the runs kept."""
    slots, curves = results["slot"].values[point], dict[int, np.ndarray]()
    for run, number in results["sources"].values[point]:
        if f"{metric}_curves" in run and np.isin(slots, saved := run["slot"].values[number]).all():
            own = run[f"{metric}_curves"].values[number][:, np.searchsorted(saved, slots)]
            is_kept = ~np.isnan(own[:, -1])
            curves |= zip(run["curve_seed"].values[is_kept], own[is_kept], strict=True)
    return np.array([curves[seed] for seed in seeds if seed in curves])
