"""Results from which a user has selected points or seeds.

Selecting along `seed` cuts only the values at the horizon. The stored means, errors and quantiles
are still those of all seeds, so they are worked out again here.
"""

import numpy as np
import xarray as xr

from acap_jax.analysis.naming import metric_names
from acap_jax.core.errors import InputError
from acap_jax.results import intervals
from acap_jax.results.options import QUANTILES

AXES = ("seed", "curve_seed", "quantile")
CURVES = ("point", "curve_seed", "checkpoint")
CURVE_AXES = {
    "mean": ("point", "checkpoint"),
    "se": ("point", "checkpoint"),
    "quantiles": ("point", "checkpoint", "quantile"),
    "critical": ("point",),
}


def with_all_axes(results: xr.Dataset) -> xr.Dataset:
    """Puts back the axes that selecting one entry took, and takes away those that `where` added."""
    if "point" not in results.dims:
        names = [name for name in results.coords if not results[name].dims or name == "slot"]
        own = [name for name in names if name not in AXES]
        results = results.reset_coords(own).expand_dims("point").set_coords(own)
    axes: dict[str, tuple[str, ...]] = {
        "slot": ("point", "checkpoint"),
        "env_items": ("point", "env_item"),
    }
    for metric in metric_names(results):
        axes |= {metric: ("point", "seed"), f"{metric}_curves": CURVES}
        axes |= {f"{metric}_{part}": own for part, own in CURVE_AXES.items()}
    mended = {}
    for name, wanted in axes.items():
        if (variable := results.variables.get(name)) is not None and variable.dims != wanted:
            added = [axis for axis in variable.dims if axis not in wanted]
            variable = variable.reduce(np.fmax.reduce, added, initial=np.nan) if added else variable
            mended[name] = variable.set_dims(wanted)
    if not mended:
        return results
    lone = {axis: results[axis].values[None] for axis in AXES if _is_lone(results, axis)}
    results = results.drop_vars([*mended, *lone]).assign(mended)
    return results.assign_coords(lone).set_coords("slot")


def _is_lone(results: xr.Dataset, axis: str) -> bool:
    return axis in results.coords and axis not in results.dims


def seeds_present(results: xr.Dataset) -> np.ndarray:
    """[point, seed] A metric that a point lacks is NaN in all its seeds, so any will do."""
    present = np.zeros((results.sizes["point"], results.sizes["seed"]), bool)
    for name in metric_names(results):
        if name in results:
            present |= ~np.isnan(results.variables[name].values)
        if (present.sum(axis=1) == results["seeds"].values).all():
            break
    return present


def is_cut(results: xr.Dataset) -> np.ndarray:
    """[point] Whether its seeds at hand differ from those that its stored statistics are over."""
    if not any(name in results for name in metric_names(results)):
        return np.zeros(results.sizes["point"], bool)
    repeats = not results.get_index("seed").is_unique
    return np.asarray((seeds_present(results).sum(axis=1) != results["seeds"].values) | repeats)


def for_selected_seeds(results: xr.Dataset, metric: str) -> xr.Dataset:
    """With the curves of `metric`, their statistics and `seeds` for just the seeds at hand."""
    results = with_all_axes(results)
    if not (cut := is_cut(results)).any():
        return results
    if metric not in results or "seed" not in results.coords:
        raise InputError(f"curves over some of the seeds need {metric} and seed: drop neither")
    selected, name = results[metric].notnull().values, f"{metric}_curves"
    curves = np.full((*selected.shape, results.sizes["checkpoint"]), np.nan)
    if name in results:
        curves = results[name].reindex(curve_seed=results["seed"].values).values
    if (lacking := (selected & np.isnan(curves[..., -1]))[cut]).any():
        raise InputError(
            f"curves over some of the seeds need each seed's curve of {metric}, and "
            f"{lacking.any(axis=0).sum():,} of these {selected.any(axis=0).sum():,} seeds have "
            f"none: run with curves=[{metric}] and enough curve_megabytes"
        )
    curves = np.where(selected[..., None], curves, np.nan)
    restated = with_statistics(
        results, metric, {n: curves[n] for n in np.flatnonzero(cut).tolist()}
    )
    return restated.drop_dims("curve_seed", errors="ignore").assign({name: (CURVES, curves)})


def with_statistics(results: xr.Dataset, metric: str, curves: dict[int, np.ndarray]) -> xr.Dataset:
    """The given points get the statistics of their curves, [seed, checkpoint], less any of NaN."""
    sizes, seeds = {"quantile": len(QUANTILES), **results.sizes}, results["seeds"].values.copy()
    parts = {
        part: results[name].values.copy()
        if (name := f"{metric}_{part}") in results
        else np.full([sizes[axis] for axis in axes], np.nan)
        for part, axes in CURVE_AXES.items()
    }
    for point, own in curves.items():
        seeds[point] = len(kept := own[~np.isnan(own[:, -1])])
        found = intervals.of_curves(kept, results.attrs["confidence"]) if len(kept) else {}
        for part, values in parts.items():
            values[point] = found.get(part, np.nan)
    restated = {f"{metric}_{part}": (CURVE_AXES[part], values) for part, values in parts.items()}
    return results.assign(restated).assign_coords(seeds=("point", seeds))
