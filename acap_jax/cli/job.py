"""One Hydra job: all the points of a run or a sweep, or one machine's share of them."""

import dataclasses
import logging
import re
import shlex
import sys
from pathlib import Path

import jax
import xarray as xr
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from acap_jax.analysis.outputs import Drawing
from acap_jax.analysis.windows import checkpoints_for
from acap_jax.api import outputs_for
from acap_jax.cli.sweep import expand
from acap_jax.cli.trial import Trial
from acap_jax.core.errors import InputError, MissingData
from acap_jax.core.machine import cache_folder
from acap_jax.environments.recorded import Published
from acap_jax.experiment.plan import Point, fit
from acap_jax.results.options import ResultOptions, headline
from acap_jax.runner.dry_run import dry_run
from acap_jax.runner.folder import Folder, holding
from acap_jax.runner.simulation import Simulation

MOST_FAILURES_SHOWN = 20
MOST_CHECKPOINTS = 10_000
FOLDER_KEYS = ("hydra.run.dir=", "hydra.sweep.dir=")

log = logging.getLogger("acap_jax")


def run_job(config: DictConfig, command: list[str]) -> float | None:
    """Returns the mean of a lone point's headline metric, which is what a sweeper optimises.

    With a launcher, our sweeper adds `share`: "check", then each [number, of], then "merge".
    """
    path, share = Path(HydraConfig.get().runtime.output_dir), config.get("share")
    is_a_part = share not in (None, "check", "merge")
    trial = Trial.of(config, command)
    _find_users_modules()
    keep_compilations()
    with holding(path, f".lock-{share[0]}" if is_a_part else ".lock"):
        sweep = expand(config, trial.groups if trial else [])
        resuming = _resuming_command(command, trial.sweep_folder if trial else path)
        points = _with_data(sweep.points) if sweep.job.study else sweep.points
        options = _for_window(sweep.options, points, sweep.plot.window)
        simulation = Simulation.of(points, options, sweep.job.race)
        folder = Folder.of(path, simulation, sweep.job.save_every, resuming)
        drawing, overrides = Drawing(sweep.plot, sweep.job.study), " ".join(sweep.overrides)
        outputs = outputs_for(folder, drawing, show=print, overrides=overrides)
        if trial:
            trial.check_objective(simulation)
            print(f"\nTrial {trial.number}: {overrides}")
        if sweep.job.dry_run:
            print(dry_run(folder.saved_work(), folder.race))
            sys.exit(0)
        if share == "check":
            folder.check_before_jobs()
        elif is_a_part:
            folder.run_share(*share)
        else:
            found = folder.merge(outputs) if share else folder.run(outputs, progress=True)
            if simulation.race:
                print(f"The race took {found.attrs['race_share']:.1%} of the whole grid's work.")
            print(f"Simulated with engine={found.attrs['engine']} on {found.attrs['device']}")
            print(f"Results are in {path}")
            _exit_if_failed(found, resuming)
            if len(simulation.tasks) == 1:
                return float(found[f"{headline(simulation.metric_names)}_mean"][0, -1])
    return None


def _find_users_modules() -> None:
    """A `_target_` may name a module in the working folder, or beside the user's configs."""
    runtime = HydraConfig.get().runtime
    folders = [
        runtime.cwd,
        *(s.path for s in runtime.config_sources if s.provider == "command-line"),
    ]
    sys.path += [folder for folder in folders if folder not in sys.path]


def keep_compilations() -> None:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def _for_window(options: ResultOptions, points: list[Point], window: int | None) -> ResultOptions:
    """The seeds' errors are kept, and at slots that fit the window, unless the user chose those."""
    if window is None:
        return options
    if (first := fit(points[:1])[0]).real_rewards:
        raise InputError(
            "plot.window draws an error rate, which real-valued rewards lack: set plot.window=null"
        )
    checkpoints, horizon = options.checkpoints, first.run.horizon
    if checkpoints == ResultOptions.checkpoints:
        checkpoints = min(checkpoints_for(horizon, window), MOST_CHECKPOINTS)
    curves = tuple(dict.fromkeys([*(options.curves or ()), "error"]))
    return dataclasses.replace(options, checkpoints=checkpoints, curves=curves)


def _with_data(points: list[Point]) -> list[Point]:
    """A study goes on without the public data sets that are not at hand, if any point is left."""
    missing = {}
    for env in dict.fromkeys(point.env for point in points if isinstance(point.env, Published)):
        try:
            env.recording()
        except MissingData as error:
            missing[env] = error
    left = [point for point in points if point.env not in missing]
    for reason in missing.values():
        if not left:
            raise reason
        log.warning("left out: %s", reason)
    return left


def _resuming_command(command: list[str], folder: Path) -> str:
    """As the user typed it, with the folder added unless it names one that stays the same."""
    named = [word for word in command if word.startswith(FOLDER_KEYS)]
    if named and "${" not in "".join(named):
        return shlex.join(command)
    words = [word for word in command if word not in named]
    # Hydra takes its overrides only in one run of words.
    first_override = next(
        (n for n, word in enumerate(words) if n and "=" in word and word[0] != "-"), len(words)
    )
    path = str(folder)
    if not re.fullmatch(r"[\w/.-]+", path, re.ASCII):
        path = QuotedString(path, Quote.double).with_quotes()
    words.insert(first_override, f"hydra.run.dir={path}")
    return shlex.join(words)


def _exit_if_failed(found: xr.Dataset, resuming: str) -> None:
    if failures := found.attrs.get("failures", "").splitlines():
        shown = failures[:MOST_FAILURES_SHOWN]
        print(f"{len(failures):,} points failed:", *shown, sep="\n  ", file=sys.stderr)
        print(f"To run just those again: {resuming}", file=sys.stderr)
        sys.exit(1)
