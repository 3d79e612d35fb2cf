"""The points' statistics as one xarray Dataset."""

import functools
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from acap_jax.core import digests, machine
from acap_jax.core.errors import one_line
from acap_jax.core.precision import single_precision
from acap_jax.core.protocol import CUBE_FIELDS
from acap_jax.results.file import FORMAT_VERSION
from acap_jax.results.options import QUANTILES, saved_slots
from acap_jax.runner.blocks import SeedBlock, listed
from acap_jax.runner.problems import marks_of
from acap_jax.runner.shelf import stacked
from acap_jax.runner.simulation import Simulation

LIBRARIES = ("acap_jax", "jax", "jaxlib", "numpy", "optax", "xarray")


@single_precision()
def assemble(
    simulation: Simulation,
    blocks: Mapping[str, Sequence[SeedBlock]],
    failures: Mapping[str, BaseException],
) -> xr.Dataset:
    """What a point lacks is NaN. Points that failed are listed in the attribute "failures"."""
    options, asked = simulation.options, [task.point.coordinates() for task in simulation.tasks]
    rows = [
        (task, block, own | {"first_seed": block.first_seed, "seeds": len(block.seeds)})
        for task, own in zip(simulation.tasks, asked, strict=True)
        for block in blocks.get(task.key, ())
    ]
    if not rows:
        raise next(iter(failures.values()))
    tasks, found, settings = map(list, zip(*rows, strict=True))
    every_setting = asked + settings * bool(failures)
    swept = [
        key
        for key in _keys(every_setting)
        if len({repr(s[key]) for s in every_setting if key in s}) > 1
    ]
    fixed = {k: v for own in every_setting for k, v in own.items() if k not in swept}
    if race := simulation.race:  # its rows differ in their seeds, which the user did not sweep
        fixed.pop("race_seeds", None)
        fixed |= {"race": True, "seeds": len(race), "first_seed": race.start}
        swept = [key for key in swept if key not in (*fixed, "race_seeds")]
    attributes = {
        "format_version": FORMAT_VERSION,
        "config": json.dumps(fixed | options.as_dict(), default=str),
        "swept": json.dumps(swept),
        "metrics": json.dumps(_keys(block.names for block in found)),
        "confidence": options.confidence,
        "engine": listed(block.engine for block in found),
        "device": listed(block.hardware for block in found),
        "versions": json.dumps(_versions()),
        "toolchain": digests.digest(
            _versions(), digests.of_source("**/*.py"), machine.cpu_facts(), os.getenv("XLA_FLAGS")
        ),
    }
    if failures:
        shown = dict.fromkeys(["policy", "env", *swept])
        attributes["failures"] = "\n".join(
            " ".join(f"{key}={own[key]}" for key in shown if key in own)
            + f": {one_line(failures[task.key])}"
            for task, own in zip(simulation.tasks, asked, strict=True)
            if task.key in failures
        )
    marks = marks_of([task.point for task in tasks], [simulation.draws[task.key] for task in tasks])
    for own, task, block, mark in zip(settings, tasks, found, marks, strict=True):
        own["engine"], own["fingerprint"] = block.engine, task.fingerprint
        own["recorded"] = int(task.point.env.recorded_contexts() is not None)
        own |= zip(mark._fields[:-1], mark, strict=False)
    slots = [saved_slots(task.point.run.horizon, options.checkpoints) for task in tasks]
    variables, axes = _arrays(slots, found)
    variables["env_items"] = ("point", "env_item"), np.array([mark.env_items for mark in marks])
    coordinates = {
        key: ("point", _column([s.get(key) for s in settings])) for key in _keys(settings)
    }
    results = xr.Dataset(variables, axes | coordinates, attributes)
    return _with_share(results.reset_coords("race_seeds"), race) if race else results


def _with_share(results: xr.Dataset, seeds: range) -> xr.Dataset:
    """Adds what a race decided, as a share of the decisions of all its points on all `seeds`."""
    spent = results["race_seeds"].values + len(seeds) * (results["first_seed"].values == seeds.stop)
    decisions = results["horizon"].values * results["learners"].values.astype(float)
    return results.assign_attrs(race_share=np.average(spent, weights=decisions) / len(seeds))


@functools.cache
def _versions() -> dict[str, str]:
    return {library: version(library) for library in LIBRARIES}


def _keys(collections: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for collection in collections for key in collection))


def _union(ranges: Iterable[range]) -> np.ndarray:
    parts, reach = [], 0
    for own in sorted(set(ranges), key=lambda own: own.start):
        parts.append(np.arange(max(own.start, reach), own.stop))
        reach = max(reach, own.stop) if own else reach
    return np.concatenate(parts)


def _arrays(
    slots: list[tuple[int, ...]], blocks: list[SeedBlock]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables, and their coordinates."""
    checkpoints = max(map(len, slots))
    seeds = {
        "seed": _union(block.seeds for block in blocks),
        "curve_seed": _union(block.kept_seeds for block in blocks),
    }
    pieces: dict[tuple[str, tuple[str, ...]], dict[int, np.ndarray]] = defaultdict(dict)
    saved = np.empty((len(blocks), checkpoints), int)
    for n, (own_slots, block) in enumerate(zip(slots, blocks, strict=True)):
        # A shorter list of saved slots repeats its horizon.
        rows: Any = np.minimum(np.arange(checkpoints), len(own_slots) - 1)
        rows = slice(None) if len(own_slots) == checkpoints else rows
        saved[n] = np.array(own_slots)[rows]
        for name, values in block.finals.items():
            own = [f"{name}_axis_{k}" for k in range(values.ndim - 1)]
            own = ["learner"] if name.endswith("_per_learner") else own
            pieces[name, ("seed", *own)][n] = values.transpose(-1, *range(values.ndim - 1))
        for part, curves in (("mean", block.moments.mean), ("se", block.moments.se)):
            for name, curve in zip(block.names, curves[:, rows], strict=True):
                pieces[f"{name}_{part}", ("checkpoint",)][n] = curve
        for name, curves in block.curves.items():
            pieces[f"{name}_curves", ("curve_seed", "checkpoint")][n] = curves[rows].T
        for name, quantiles in (block.quantiles or {}).items():
            pieces[f"{name}_quantiles", ("checkpoint", "quantile")][n] = quantiles[rows]
        for name, critical in (block.critical or {}).items():
            pieces[f"{name}_critical", ()][n] = np.asarray(critical)
        if block.partition is not None:
            pieces["partition", ("cube", "cube_field")][n] = block.partition

    first_seeds = [block.first_seed for block in blocks]

    variables = {}
    for (name, dimensions), arrays in pieces.items():
        numbers = seeds.get(dimensions[0]) if dimensions else None
        variables[name] = ("point", *dimensions), _dense(arrays, first_seeds, numbers)
    others = {
        "slot": (("point", "checkpoint"), saved),
        "quantile": list(QUANTILES),
        "cube_field": np.array(CUBE_FIELDS, object),
    }
    return variables, seeds | others


def _dense(arrays: dict[int, np.ndarray], first_seeds: list[int], seeds: Any) -> np.ndarray:
    """The points' arrays as one. If their first axis is the seed, `seeds` has its numbers."""
    shapes, points = {array.shape for array in arrays.values()}, len(first_seeds)
    shape = [max(lengths) for lengths in zip(*shapes, strict=True)]
    shape = shape if seeds is None else [len(seeds), *shape[1:]]
    if len(arrays) == points and shapes == {tuple(shape)}:
        return stacked([*arrays.values()])
    dense = np.full([points, *shape], np.nan)
    starts = None if seeds is None else np.searchsorted(seeds, first_seeds)
    for n, array in arrays.items():
        row = dense[n, ...] if starts is None else dense[n, starts[n] :]
        row[tuple(map(slice, array.shape))] = array
    return dense


def _column(values: list[Any]) -> np.ndarray:
    if all(
        value is None or (isinstance(value, Real) and not isinstance(value, bool))
        for value in values
    ):
        return np.array([np.nan if value is None else value for value in values])
    texts = (
        "" if value is None else str(list(value) if isinstance(value, tuple) else value)
        for value in values
    )
    return np.array(list(texts), object)
