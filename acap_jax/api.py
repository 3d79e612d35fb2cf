"""The one call that Python users need."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Policy
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.results.options import ResultOptions
from acap_jax.runner.assemble import assemble
from acap_jax.runner.grid import check_keys, keys_of
from acap_jax.runner.simulation import Simulation


class SweepFailed(RuntimeError):
    """Some points failed. `results` has the others."""

    def __init__(self, found: xr.Dataset) -> None:
        super().__init__(
            f"these points failed, and the others are in .results:\n{found.attrs['failures']}"
        )
        self.results = found


def run(
    policy: Policy | Sequence[Policy],
    env: Environment | Sequence[Environment],
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = Run.seeds,
    *,
    costs: Costs | None = None,
    progress: bool = False,
    **settings: Any,
) -> xr.Dataset:
    """Run every policy on every environment at every point of the grid.

    The grid's keys are those of the command line, such as "policy.z". `settings` takes its other
    top-level keys: horizon, learners, first_seed, engine, checkpoints, confidence, curves and
    curve_megabytes.

    >>> from acap_jax import ACAP, UCB1, Tent
    >>> found = run([ACAP(), UCB1()], Tent(), {"policy.z": [0.1, 0.2]}, seeds=8, horizon=100)
    >>> found["policy"].values.tolist(), found["regret"].shape
    (['acap', 'acap', 'ucb1'], (3, 8))
    """
    output = ResultOptions(
        **{key: settings.pop(key) for key in ResultOptions.names() if key in settings}
    )
    check_keys(settings, Run.names() + ResultOptions.names())
    pairs = list(itertools.product(_several(policy, Policy), _several(env, Environment)))
    axes = {key: _axis(key, values) for key, values in (grid or {}).items()}
    check_keys(axes, (key for pair in pairs for key in keys_of(type(pair[0]), type(pair[1]))))
    points = []
    for one_policy, one_env in pairs:
        parts = one_policy, one_env, Run(seeds=seeds, **settings), costs or Costs()
        own_axes = [key for key in axes if key in keys_of(type(one_policy), type(one_env))]
        for values in itertools.product(*(axes[key] for key in own_axes)):
            changes = dict(zip(own_axes, values, strict=True))
            points.append(Point(*(_changed(part, changes) for part in parts)))
    simulation = Simulation(points, output)
    found = assemble(simulation, simulation.run(progress))
    if simulation.failures:
        raise SweepFailed(found) from next(iter(simulation.failures.values()))
    return found


def _several(given: Any, kind: type) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed or not all(isinstance(entry, kind) for entry in listed):
        raise InputError(
            f"expected one {kind.__name__} object or a list of them, as in run(ACAP(), Tent()), "
            f"not {given!r}"
        )
    return listed


def _axis(key: str, values: Any) -> list[Any]:
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if not listed:
        raise InputError(f"the grid has no values for {key}: give at least one")
    return listed


def _changed(part: Any, changes: Mapping[str, Any]) -> Any:
    own = {name: changes[key] for name in part.names() if (key := part.section + name) in changes}
    return dataclasses.replace(part, **own) if own else part
