"""Which engine runs a group of points. `scan` is the definition of what is right."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.engines import driver, hardware
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.fused.lowering import UnsupportedStep
from acap_jax.engines.program import Engine, Program, Replica
from acap_jax.engines.scan import ScanEngine

COMPILE_SECONDS = 1.0
"""About what building a kernel adds, for each learner."""
CHECKED_REPLICAS, CHECKED_SLOTS = 8, 2000

log = logging.getLogger("acap_jax")


class Load(NamedTuple):
    """The replicas of a group that run to one horizon."""

    replicas: int
    horizon: int


def choose(requested: str, program: Program, loads: list[Load]) -> Engine:
    """The choice depends on the work and not on the cache, so that a rerun makes it again."""
    if requested == "scan":
        return ScanEngine(program)
    if requested == "auto" and sum(map(_scan_seconds, loads)) < COMPILE_SECONDS:
        log.info("engine=scan: the work is shorter than compiling a kernel for it")
        return ScanEngine(program)
    try:
        return FusedEngine(program, _target(requested, loads))
    except UnsupportedStep as reason:
        return fall_back(requested, program, f"a kernel cannot have {reason}")
    except targets.Unavailable as reason:
        return fall_back(requested, program, str(reason))


def prepared(requested: str, program: Program, engine: Engine, horizon: int) -> Engine:
    """Compile the engine's kernel. On its first use on this hardware, check it against `scan`."""
    if not isinstance(engine, FusedEngine):
        return engine
    slots = min(horizon, CHECKED_SLOTS)
    passed = engine.kernel.path.with_suffix(f".checked{slots}")
    must_check = requested == "auto" and not passed.exists()
    with ThreadPoolExecutor(1) as pool:  # so that the two compile side by side
        on_scan = pool.submit(_trial, program, ScanEngine(program), slots) if must_check else None
        try:
            _ = engine.kernel.launch
        except (targets.Unavailable, RuntimeError) as reason:  # CUDA's errors are RuntimeErrors
            return fall_back(requested, program, str(reason))
    if on_scan:
        if not _agree(program, _trial(program, engine, slots), on_scan.result(), slots):
            return fall_back(
                requested, program, "the kernel's results differ from scan's on this machine"
            )
        with contextlib.suppress(OSError):
            passed.touch()
    return engine


def fall_back(requested: str, program: Program, reason: str) -> Engine:
    if requested == "fused":
        raise InputError(f"engine=fused: {reason}; or use engine=scan")
    log.warning("engine=scan: %s", reason)
    return ScanEngine(program)


def _scan_seconds(load: Load) -> float:
    """For one learner. A slot has a fixed cost, which few replicas cannot share."""
    if hardware.on_gpu():
        return load.horizon * max(15e-6, 1e-9 * load.replicas)
    return load.horizon * max(3e-6, 5e-8 * load.replicas)


def _target(requested: str, loads: list[Load]) -> targets.Target:
    if not hardware.on_gpu():
        return targets.cpu()
    # A GPU thread is slower than a core, so a few long replicas are better off on the CPU.
    if requested == "auto" and max(load.replicas for load in loads) <= 32 * hardware.cores():
        with contextlib.suppress(targets.Unavailable):
            return targets.cpu()
    return targets.cuda()


def _trial(program: Program, engine: Engine, slots: int) -> dict[str, np.ndarray]:
    points = np.linspace(0, program.points - 1, CHECKED_REPLICAS).astype(np.int32)
    replicas = Replica(points, np.arange(CHECKED_REPLICAS, dtype=np.int32))
    schedule = driver.Schedule((slots,), program.model.longest_span)
    return program.named(driver.Drive(engine, replicas, schedule).totals())


def _agree(
    program: Program, ours: dict[str, np.ndarray], right: dict[str, np.ndarray], slots: int
) -> bool:
    differs = np.zeros(CHECKED_REPLICAS, bool)
    for name in right:
        gaps = np.abs(ours[name] - right[name]).reshape(-1, CHECKED_REPLICAS)
        differs |= (gaps > slots * program.model.rounding(name)).any(axis=0)
    # A last bit of rounding may send one replica another way.
    return bool(differs.sum() <= 1)
