"""One Hydra job: all the points of a run or a sweep, or one machine's share of them."""

import contextlib
import logging
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
import xarray as xr
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from acap_jax.analysis import summary
from acap_jax.analysis.naming import caveat
from acap_jax.analysis.plots import plot_curves, save_figure
from acap_jax.analysis.studies import STUDIES
from acap_jax.cli.sweep import Sweep, expand
from acap_jax.core.cache import cache_folder
from acap_jax.core.errors import InputError, MissingData
from acap_jax.environments.recorded import Published
from acap_jax.experiment.plan import Point
from acap_jax.results.file import FILE_NAME, load_results, save
from acap_jax.runner.assemble import assemble
from acap_jax.runner.dry_run import dry_run
from acap_jax.runner.resume import SavedWork
from acap_jax.runner.simulation import Simulation

CHECKPOINT = ".checkpoint"
MOST_FAILURES_SHOWN = 20

log = logging.getLogger("acap_jax")


def run_job(config: DictConfig) -> None:
    """The sweeper adds `share`: [number, of how many], or [] to check the input and stop."""
    folder, share = Path(HydraConfig.get().runtime.output_dir), config.get("share")
    _find_users_modules()
    keep_compilations()
    with _holding(folder, f".lock-{share[0]}" if share else ".lock"):
        sweep = expand(config)
        saved = SavedWork(folder / CHECKPOINT, sweep.job.save_every)
        simulation = Simulation(
            _with_data(sweep.points) if sweep.job.study else sweep.points, sweep.output, saved
        )
        if sweep.job.dry_run:
            if not share:
                print(dry_run(simulation))
                sys.exit(0)
            return
        found = _finished(folder, simulation)
        with _saved_if_stopped(saved, folder):
            if share is not None:
                if share and found is None:
                    simulation.run_share(tuple(share), progress=False)
                    saved.save()
                return
            if found is None:
                found = assemble(simulation, simulation.run(progress=True))
                found.attrs["overrides"] = " ".join(sweep.overrides)
                save(found, folder)
        _report(found, folder, sweep, saved)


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
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@contextlib.contextmanager
def _holding(folder: Path, lock_name: str) -> Iterator[None]:
    """One run at a time has a folder, and leaves none behind if it wrote nothing."""
    if not os.access(folder, os.W_OK):
        raise InputError(
            f"cannot write to {folder}: choose another hydra.run.dir or hydra.sweep.dir"
        )
    try:
        with filelock.FileLock(folder / lock_name, timeout=0):
            try:
                yield
            finally:
                (folder / lock_name).unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    folder.rmdir()
    except filelock.Timeout:
        raise InputError(
            f"another run is using {folder}: wait for it, or choose another folder"
        ) from None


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


def _finished(folder: Path, simulation: Simulation) -> xr.Dataset | None:
    """The folder's results, if they are this run's. Only a run with failures is ever replaced."""
    if not (folder / FILE_NAME).exists():
        return None
    found = load_results(folder)
    stored = found["fingerprint"].values.tolist()
    if stored == simulation.keys:
        return found
    if "failures" in found.attrs and set(stored) <= set(simulation.keys):
        return None
    raise InputError(
        f"{folder} already holds results of other settings, data or code: choose another "
        "hydra.run.dir or hydra.sweep.dir, or remove them"
    )


@contextlib.contextmanager
def _saved_if_stopped(saved: SavedWork, folder: Path) -> Iterator[None]:
    # A scheduler's SIGTERM is taken as Ctrl-C.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except BaseException as stop:
        if saved.has_work or isinstance(stop, KeyboardInterrupt):
            with contextlib.suppress(InputError):
                saved.save()
                print(f"Saved. To go on: {_resuming_command(folder)}", file=sys.stderr)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def _resuming_command(folder: Path) -> str:
    words = [
        word.removeprefix("++")
        for word in sys.argv[1:]
        if not word.startswith(("hydra.run.dir=", "hydra.sweep.dir="))
    ]
    first_override = next(
        (n for n, word in enumerate(words) if "=" in word and word[0] != "-"), len(words)
    )
    path = str(folder)
    if not re.fullmatch(r"[\w/.-]+", path, re.ASCII):
        path = QuotedString(path, Quote.double).with_quotes()
    words.insert(first_override, f"hydra.run.dir={path}")
    return shlex.join(["acap", *words])


def _report(found: xr.Dataset, folder: Path, sweep: Sweep, saved: SavedWork) -> None:
    failures = found.attrs.get("failures", "").splitlines()
    if failures:
        saved.save()
    else:
        shutil.rmtree(folder / CHECKPOINT, ignore_errors=True)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
    summary.write_csv(summary.summarise(found), folder / "summary.csv")
    for metric in summary.metric_names(found):
        if f"{metric}_critical" in found:
            save_figure(
                plot_curves(found, metric, sweep.plot.band, sweep.plot.axes),
                folder / f"{metric}.png",
            )
    studied = sweep.job.study and STUDIES[sweep.job.study](found, folder)
    print(studied or summary.for_terminal(found))
    if note := caveat(found):
        print(note)
    print(f"Results are in {folder}")
    if failures:
        print(
            f"{len(failures):,} points failed:",
            *failures[:MOST_FAILURES_SHOWN],
            sep="\n  ",
            file=sys.stderr,
        )
        print(f"To run just those again: {_resuming_command(folder)}", file=sys.stderr)
        sys.exit(1)
