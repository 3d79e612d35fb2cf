"""The one call that Python users need."""

import dataclasses
import inspect
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never

import xarray as xr

from acap_jax.analysis.naming import is_fixed, nan_notices
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Policy
from acap_jax.core.settings import FLAG, NOT_NEGATIVE
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.floors import with_predictions
from acap_jax.results.options import ResultOptions
from acap_jax.runner.assemble import assemble
from acap_jax.runner.execution import simulate
from acap_jax.runner.folder import Folder, Outputs, holding
from acap_jax.runner.grid import MAX_POINTS, check_keys, keys_of, refuse_large
from acap_jax.runner.race import Race
from acap_jax.runner.resume import SAVE_EVERY, SavedWork
from acap_jax.runner.simulation import Simulation

if TYPE_CHECKING:
    from acap_jax.analysis.outputs import Drawing

log = logging.getLogger("acap_jax")


class SweepFailed(RuntimeError):
    """Raised by `run` when some points failed. Its attribute `results` has the other points.

    Args:
        found: the results of the points that did not fail. Their attribute "failures" has a line
            for each point that did, with the reason.
    """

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
    horizon: int | None = None,
    learners: int = Run.learners,
    costs: Costs | None = None,
    first_seed: int = Run.first_seed,
    race: bool = False,
    engine: str = Run.engine,
    checkpoints: int = ResultOptions.checkpoints,
    confidence: float = ResultOptions.confidence,
    curves: str | Sequence[str] | None = None,
    curve_megabytes: float = ResultOptions.curve_megabytes,
    progress: bool = False,
    folder: str | Path | None = None,
    save_every: float = SAVE_EVERY,
    **unknown: Never,
) -> xr.Dataset:
    """Run every policy on every environment at every point of the grid.

    Args:
        policy: one policy, or a list of them.
        env: one environment, or a list of them.
        grid: the values to try for each setting, under its key on the command line, as in
            `{"policy.z": [0.1, 0.2], "horizon": [1000, 5000]}`. Every combination is a point. A
            policy or environment that lacks a setting runs once, whatever its values.
        seeds: how many independent replicas each point gets.
        horizon: the slots in each replica. By default there are 20,000, or as many as a recorded
            stream has.
        learners: how many learners share the classifiers, which is the paper's M.
        costs: what a learner pays for a classifier or for calling a peer. By default it is nothing.
        first_seed: the number of the first seed. The others follow it.
        race: whether to look only for each policy's best setting on each problem. Clear losers
            are dropped after a few seeds, and each winner is scored on `seeds` fresh ones. The
            coordinate `race` of the results is then "winner" or "dropped".
        engine: "scan" for plain JAX, "fused" for a generated kernel, or "auto" for the quicker.
        checkpoints: the most slots at which the curves are saved.
        confidence: the level of all intervals and bands.
        curves: the metrics whose curves are kept for each seed, and which get quantiles and a
            simultaneous band. By default it is the headline metric.
        curve_megabytes: the most room that those curves may take. Past it, fewer seeds keep theirs.
        progress: whether to show a progress bar.
        folder: where to store the results, tables and plots. A run that was stopped resumes there,
            and a finished one can grow. By default nothing is written.
        save_every: the seconds between two saves of unfinished work to the folder.
        **unknown: any other keyword is refused, with the nearest name that exists.

    Returns:
        The results, with an entry for each point along the dimension `point`.

    Raises:
        InputError: if a setting is wrong. Nothing has been simulated then.
        SweepFailed: if some points failed while others did not.

    >>> from acap_jax import ACAP, UCB1, Tent
    >>> found = run([ACAP(), UCB1()], Tent(), {"policy.z": [0.1, 0.2]}, seeds=8, horizon=100)
    >>> found["policy"].values.tolist(), found["regret"].shape
    (['acap', 'acap', 'ucb1'], (3, 8))
    """
    check_keys(unknown, inspect.signature(run).parameters)
    options = ResultOptions(
        checkpoints=checkpoints,
        confidence=confidence,
        curves=curves,
        curve_megabytes=curve_megabytes,
    )
    shared = Run(
        seeds=seeds,
        first_seed=first_seed,
        horizon=horizon,  # type: ignore[arg-type]
        learners=learners,
        engine=engine,
    )
    save_every = NOT_NEGATIVE.apply("save_every", save_every)
    points = _points(policy, env, grid or {}, shared, costs or Costs())
    simulation = Simulation.of(points, options, FLAG.apply("race", race))
    if folder is None:
        saved = SavedWork(simulation)
        if race:
            failures = Race.of(simulation).run(saved, progress)
        else:
            failures = simulate(simulation, saved, progress=progress)
        found = assemble(saved.simulation, {k: [b] for k, b in saved.finished.items()}, failures)
        _warn_of_doubts(found)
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
    if study and simulation.race:
        raise InputError(
            f"study={study} needs every point on all its seeds: set race=false, or study=null"
        )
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
        _warn_of_doubts(found)

    def extend(found: xr.Dataset) -> xr.Dataset:
        wanted = STUDIES[study].predicted(found) if study else ()
        return with_predictions(found, simulation, wanted)

    return Outputs(attributes | drawing.as_attributes(), draw, extend)


def _warn_of_doubts(found: xr.Dataset) -> None:
    for notice in nan_notices(found):
        log.warning(notice)
    if "race" in found.coords and (is_fixed(found) & (found["race_seeds"].values > 0)).any():
        log.warning(
            "on a fixed stream, the rows that chose a winner also score it, whatever the seeds: "
            "its score is optimistic, so try that setting on another stream"
        )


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
