"""The one call that Python users need."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from acap_jax.analysis.naming import nan_notices
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Policy
from acap_jax.core.settings import NOT_NEGATIVE
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.floors import with_predictions
from acap_jax.results.options import ResultOptions
from acap_jax.runner.assemble import assemble
from acap_jax.runner.execution import simulate
from acap_jax.runner.folder import Folder, Outputs, holding
from acap_jax.runner.grid import MAX_POINTS, check_keys, keys_of, refuse_large
from acap_jax.runner.resume import SAVE_EVERY, SavedWork
from acap_jax.runner.simulation import Simulation

if TYPE_CHECKING:
    from acap_jax.analysis.outputs import Drawing

log = logging.getLogger("acap_jax")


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
    folder: str | Path | None = None,
    save_every: float = SAVE_EVERY,
    **settings: Any,
) -> xr.Dataset:
    """Run every policy on every environment at every point of the grid.

    The grid's keys are those of the command line, such as "policy.z". `settings` takes its other
    top-level keys: horizon, learners, first_seed, engine, checkpoints, confidence, curves and
    curve_megabytes. With a `folder`, the run saves, resumes and grows there as the command does.

    >>> from acap_jax import ACAP, UCB1, Tent
    >>> found = run([ACAP(), UCB1()], Tent(), {"policy.z": [0.1, 0.2]}, seeds=8, horizon=100)
    >>> found["policy"].values.tolist(), found["regret"].shape
    (['acap', 'acap', 'ucb1'], (3, 8))
    """
    names = [key for key in ResultOptions.names() if key in settings]
    options = ResultOptions(**{key: settings.pop(key) for key in names})
    check_keys(settings, [*Run.names(), *ResultOptions.names(), "folder", "save_every"])
    save_every = NOT_NEGATIVE.apply("save_every", save_every)
    points = _points(policy, env, grid or {}, Run(seeds=seeds, **settings), costs or Costs())
    simulation = Simulation.of(points, options)
    if folder is None:
        failures = simulate(simulation, saved := SavedWork(simulation), progress=progress)
        found = assemble(simulation, {key: [b] for key, b in saved.finished.items()}, failures)
        _warn_of_nan(found)
        cause = next(iter(failures.values()), None)
    else:
        from acap_jax.analysis.outputs import Drawing  # it loads matplotlib

        with holding(path := Path(folder).expanduser()):
            own = Folder.of(path, simulation, save_every, "make the same call again")
            outputs = outputs_for(own, Drawing(Drawing.of(own.earlier).plot), show=lambda _: None)
            found, cause = own.run(outputs, progress), None
    if "failures" in found.attrs:
        raise SweepFailed(found) from cause
    return found


def outputs_for(
    folder: Folder, asked: "Drawing", show: Callable[[str], object], **attributes: str
) -> Outputs:
    """Checks a study's needs. A folder keeps its study, whose files would otherwise go stale."""
    from acap_jax.analysis.outputs import write_outputs
    from acap_jax.analysis.studies import STUDIES, Outline, check_needs

    simulation, study = folder.simulation, asked.study or asked.of(folder.earlier).study
    if study:
        points = [
            Outline(task.point.coordinates(), group.metric_names)
            for group in simulation.groups
            for task in group.tasks
        ]
        check_needs(study, points, simulation.options.curves)
    drawing = dataclasses.replace(asked, study=study)

    def draw(found: xr.Dataset) -> None:
        show(write_outputs(found, folder.path, drawing))
        _warn_of_nan(found)

    def extend(found: xr.Dataset) -> xr.Dataset:
        wanted = STUDIES[study].predicted(found) if study else ()
        return with_predictions(found, simulation, wanted)

    return Outputs(attributes | drawing.as_attributes(), draw, extend)


def _warn_of_nan(found: xr.Dataset) -> None:
    for notice in nan_notices(found):
        log.warning(notice)


def _points(policy: Any, env: Any, grid: Mapping[str, Any], run: Run, costs: Costs) -> list[Point]:
    pairs = list(itertools.product(_several(policy, Policy), _several(env, Environment)))
    axes = {key: _axis(key, values) for key, values in grid.items()}
    keys = [keys_of(type(one_policy), type(one_env)) for one_policy, one_env in pairs]
    check_keys(axes, itertools.chain(*keys))
    own_axes = [{key: axis for key, axis in axes.items() if key in own} for own in keys]
    refuse_large(sum(math.prod(map(len, own.values())) for own in own_axes))
    return [
        Point(
            *(_changed(part, dict(zip(own, values, strict=True))) for part in (*pair, run, costs))
        )
        for pair, own in zip(pairs, own_axes, strict=True)
        for values in itertools.product(*own.values())
    ]


def _several(given: Any, kind: type) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed or not all(isinstance(entry, kind) for entry in listed):
        raise InputError(
            f"expected one {kind.__name__} object or a list of them, as in run(ACAP(), Tent()), "
            f"not {given!r}"
        )
    return listed


def _axis(key: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    refuse_large(len(values) if isinstance(values, Sized) else 0)
    listed = list(itertools.islice(values, MAX_POINTS + 1))
    if not listed:
        raise InputError(f"the grid has no values for {key}: give at least one")
    return listed


def _changed(part: Any, changes: Mapping[str, Any]) -> Any:
    own = {name: changes[key] for name in part.names() if (key := part.section + name) in changes}
    return dataclasses.replace(part, **own) if own else part
