"""Finished results as work that a larger run need not do again."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import xarray as xr

from acap_jax.core.errors import InputError
from acap_jax.engines.fingerprint import OPAQUE
from acap_jax.experiment import metrics
from acap_jax.experiment.watch import WORST
from acap_jax.results.intervals import Moments
from acap_jax.results.options import headline, saved_slots
from acap_jax.runner.blocks import SeedBlock
from acap_jax.runner.simulation import Group, Simulation, Task


def blocks_of(
    results: xr.Dataset, simulation: Simulation, folder: Path
) -> dict[str, list[SeedBlock]]:
    """Under the key of a task that includes each. A run that leaves any out is refused."""

    def refuse(reason: str) -> InputError:
        return InputError(
            f"{folder} already holds results {reason}. Choose another folder; acap-redraw makes "
            "this one's tables and plots again"
        )

    if results.attrs["format_version"] < 2:
        raise refuse("of an earlier acap_jax, which did not record what its code computed")
    config = json.loads(results.attrs["config"])
    for key, value in json.loads(json.dumps(simulation.options.as_dict())).items():
        if key != "curve_megabytes" and config[key] != value:
            raise refuse(f"with {key}={json.dumps(config[key])}")
    if ("race" in results.coords) != bool(simulation.race):
        raise refuse(f"with race={json.dumps(not simulation.race)}")
    candidates: dict[str, list[tuple[Task, Group]]] = defaultdict(list)
    for group in simulation.groups:
        for task in group.tasks:
            candidates[task.fingerprint].append((task, group))
    arrays = {str(name): variable.values for name, variable in results.variables.items()}
    blocks: dict[str, dict[range, SeedBlock]] = defaultdict(dict)
    for n, fingerprint in enumerate(arrays["fingerprint"]):
        first, engine = int(arrays["first_seed"][n]), arrays["engine"][n]
        seeds = range(first, first + int(arrays["seeds"][n]))
        same = candidates[fingerprint]
        holding = [
            (task, group)
            for task, group in same
            if task.accepts(engine) and task.seeds.start <= first and seeds.stop <= task.seeds.stop
        ]
        if not holding:
            if simulation.failures:  # the likelier cause
                raise next(iter(simulation.failures.values()))
            swept = [key for key in json.loads(results.attrs["swept"]) if key in arrays]
            name = " ".join(f"{key}={arrays[key][n]}" for key in dict.fromkeys(["policy", *swept]))
            if fingerprint.startswith(OPAQUE):
                raise refuse(
                    f"of code that calls back into Python, which cannot be compared ({name})"
                )
            if not same:
                raise refuse(f"of other settings, data or code: this run has no point like {name}")
            raise refuse(
                f"of seeds {first} to {seeds[-1]} on engine={engine}, which this run does not "
                f"include ({name})"
            )
        task, group = min(holding, key=lambda pair: len(pair[0].seeds))
        block = _block(arrays, n, seeds, task, group, simulation, results.attrs["device"])
        blocks[task.key][seeds] = block
    return {key: list(own.values()) for key, own in blocks.items()}


def _block(
    arrays: dict[str, np.ndarray],
    n: int,
    seeds: range,
    task: Task,
    group: Group,
    simulation: Simulation,
    hardware: str,
) -> SeedBlock:
    """Undo the padding to the largest point."""
    names, options, counters = group.metric_names, simulation.options, group.program.counters
    rows = slice(len(saved_slots(task.point.run.horizon, options.checkpoints)))
    by_learner = metrics.per_learner(np, counters.named(np.ones(counters.width)))
    shapes = dict.fromkeys(names, ()) | {
        name: x.shape for name, x in (by_learner | group.program.summary).items() if name != WORST
    }
    own, kept = (
        slice(*np.searchsorted(arrays[axis], [seeds.start, seeds.stop]))
        for axis in ("seed", "curve_seed")
    )

    def curves(name: str) -> np.ndarray:
        values = arrays[f"{name}_curves"][n, kept, rows]
        return np.asarray(values[: np.count_nonzero(~np.isnan(values[:, 0]))].T)

    cubes = arrays["partition"][n] if "partition" in arrays else np.empty((0, 1))
    cubes = cubes[~np.isnan(cubes[:, 0])]
    mean, se = (
        np.array([arrays[f"{x}_{part}"][n, rows] for x in names]) for part in ("mean", "se")
    )
    return SeedBlock(
        first_seed=seeds.start,
        engine=arrays["engine"][n],
        hardware=hardware,
        names=names,
        moments=Moments(len(seeds), mean, se),
        finals={
            name: np.moveaxis(arrays[name][n][(own, *map(slice, shape))], 0, -1)
            for name, shape in shapes.items()
        },
        curves={
            x: curves(x)
            for x in options.chosen(names)
            if x in (options.curves or [headline(names)])
        },
        partition=cubes if len(cubes) else None,
        quantiles={name: arrays[f"{name}_quantiles"][n, rows] for name in options.chosen(names)},
        critical={name: arrays[f"{name}_critical"][n] for name in options.chosen(names)},
    )
