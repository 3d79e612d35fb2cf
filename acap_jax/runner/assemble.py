"""The points' statistics as one xarray Dataset."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from acap_jax.core.errors import one_line
from acap_jax.core.protocol import CUBE_FIELDS
from acap_jax.engines.driver import saved_slots
from acap_jax.experiment.plan import Point
from acap_jax.results.file import FORMAT_VERSION
from acap_jax.results.options import QUANTILES, ResultOptions
from acap_jax.runner.statistics import PointStatistics

if TYPE_CHECKING:
    from acap_jax.runner.simulation import Simulation

LIBRARIES = ("acap_jax", "jax", "jaxlib", "numpy", "optax", "xarray")


def assemble(
    simulation: "Simulation", ends: Sequence[PointStatistics | BaseException]
) -> xr.Dataset:
    """What a point lacks is NaN. Points that failed are listed in the attribute "failures"."""
    output, every_setting = simulation.output, [point.coordinates() for point in simulation.points]
    swept = [
        key
        for key in _keys(every_setting)
        if len({repr(s[key]) for s in every_setting if key in s}) > 1
    ]
    outcomes = {n: end for n, end in enumerate(ends) if isinstance(end, PointStatistics)}
    errors = {n: end for n, end in enumerate(ends) if not isinstance(end, PointStatistics)}
    if not outcomes:
        raise errors[0]
    points = [simulation.points[n] for n in outcomes]
    settings = [
        every_setting[n]
        | {
            "engine": outcome.engine,
            "recorded": int(point.env.recorded_contexts() is not None),
            "fingerprint": simulation.keys[n],
            "env_fingerprint": simulation.fingerprints.of_data(point),
        }
        for (n, outcome), point in zip(outcomes.items(), points, strict=True)
    ]
    attributes = {
        "format_version": FORMAT_VERSION,
        "config": json.dumps(
            {k: v for s in every_setting for k, v in s.items() if k not in swept}
            | output.as_dict(),
            default=str,
        ),
        "swept": json.dumps(swept),
        "metrics": json.dumps(_keys(outcome.names for outcome in outcomes.values())),
        "confidence": output.confidence,
        "engine": ", ".join(sorted({outcome.engine for outcome in outcomes.values()})),
        "device": ", ".join(sorted({outcome.device for outcome in outcomes.values()})),
        "versions": json.dumps({library: version(library) for library in LIBRARIES}),
    }
    if errors:
        shown = dict.fromkeys(["policy", "env", *swept])
        attributes["failures"] = "\n".join(
            " ".join(f"{key}={every_setting[n][key]}" for key in shown if key in every_setting[n])
            + f": {one_line(error)}"
            for n, error in errors.items()
        )
    results = _arrays(points, list(outcomes.values()), output)
    coordinates = {
        key: ("point", _column([s.get(key) for s in settings])) for key in _keys(settings)
    }
    return results.assign_coords(coordinates).assign_attrs(attributes)


def _keys(collections: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for collection in collections for key in collection))


def _arrays(
    points: list[Point], outcomes: list[PointStatistics], output: ResultOptions
) -> xr.Dataset:
    # A shorter list of saved slots repeats its horizon.
    slots = {
        h: np.array(saved_slots(h, output.checkpoints)) for h in {p.run.horizon for p in points}
    }
    checkpoints = max(map(len, slots.values()))
    stretch = {h: np.minimum(np.arange(checkpoints), len(own) - 1) for h, own in slots.items()}
    first_seeds = [point.run.first_seed for point in points]
    kept = [
        max((curve.shape[1] for curve in outcome.curves.values()), default=0)
        for outcome in outcomes
    ]
    seeds = {
        dimension: np.unique(
            np.concatenate(
                [np.arange(a, a + n) for a, n in set(zip(first_seeds, counts, strict=True))]
            )
        )
        for dimension, counts in (
            ("seed", [point.run.seeds for point in points]),
            ("curve_seed", kept),
        )
    }
    starts = {
        dimension: np.searchsorted(numbers, first_seeds) for dimension, numbers in seeds.items()
    }

    pieces: dict[tuple[str, tuple[str, ...]], dict[int, np.ndarray]] = defaultdict(dict)
    for n, (point, outcome) in enumerate(zip(points, outcomes, strict=True)):
        rows = stretch[point.run.horizon]
        for name, values in outcome.finals.items():
            own = (
                ["learner"]
                if name.endswith("_per_learner")
                else [f"{name}_axis_{k}" for k in range(values.ndim - 1)]
            )
            pieces[name, ("seed", *own)][n] = (
                values if values.ndim == 1 else np.moveaxis(values, -1, 0)
            )
        is_full = len(slots[point.run.horizon]) == checkpoints
        for part, curves in (("mean", outcome.mean), ("se", outcome.se)):
            for name, curve in zip(
                outcome.names, curves if is_full else curves[:, rows], strict=True
            ):
                pieces[f"{name}_{part}", ("checkpoint",)][n] = curve
        for name, curves in outcome.curves.items():
            pieces[f"{name}_curves", ("curve_seed", "checkpoint")][n] = curves[rows].T
        for name, quantiles in outcome.quantiles.items():
            pieces[f"{name}_quantiles", ("checkpoint", "quantile")][n] = quantiles[rows]
            pieces[f"{name}_critical", ()][n] = np.asarray(outcome.critical[name])
        if outcome.partition_table is not None:
            pieces["partition", ("cube", "cube_field")][n] = outcome.partition_table

    variables = {}
    for (name, dimensions), arrays in pieces.items():
        shape = [
            max(lengths)
            for lengths in zip(*{array.shape for array in arrays.values()}, strict=True)
        ]
        by_seed = dimensions[0] if dimensions[:1] in (("seed",), ("curve_seed",)) else None
        dense = np.full(
            [len(points), len(seeds[by_seed]), *shape[1:]] if by_seed else [len(points), *shape],
            np.nan,
        )
        for n, array in arrays.items():
            row = dense[n, starts[by_seed][n] :] if by_seed else dense[n, ...]
            row[tuple(map(slice, array.shape))] = array
        variables[name] = ("point", *dimensions), dense
    saved = np.array([slots[p.run.horizon][stretch[p.run.horizon]] for p in points])
    others = {
        "slot": (("point", "checkpoint"), saved),
        "quantile": list(QUANTILES),
        "cube_field": np.array(CUBE_FIELDS, object),
    }
    return xr.Dataset(variables, seeds | others)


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
