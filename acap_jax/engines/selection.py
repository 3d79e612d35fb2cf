"""Which engine runs a group of points, and where. `scan` is the definition of what is right."""

import logging
from collections.abc import Callable, Sequence

import jax

from acap_jax.core import machine
from acap_jax.core.errors import InputError, one_line
from acap_jax.core.precision import has_cpu
from acap_jax.core.threads import in_threads
from acap_jax.engines import devices
from acap_jax.engines.costs import Load, Way
from acap_jax.engines.devices import Unavailable
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.fused.lowering import UnsupportedStep
from acap_jax.engines.program import Program
from acap_jax.engines.protocol import Engine
from acap_jax.engines.scan import ScanEngine
from acap_jax.engines.verification import Verification

CHECK_SHARE, CHECK_SECONDS = 0.7, 0.15
"""Verifying a kernel takes this share of `scan`'s compilation, and then so long to run."""

log = logging.getLogger("acap_jax")


def choose(
    requested: str,
    program: Program,
    loads: Sequence[Load],
    title: str,
    begun_with: str | None = None,
    fits: Callable[[Engine], bool] = lambda _: True,
) -> Engine:
    """The choice depends on the work and not on the cache, so that a rerun makes it again."""
    ways = [Way(requested, devices.on_gpu())]
    if requested == "auto":
        ways = sorted(quickest_first(program, loads), key=lambda way: way.engine != begun_with)
    why = ", which is quickest for this work with its compilation" * (requested == "auto")
    engine: Engine | None = None
    while engine is None:
        way = ways.pop(0)
        if way.engine == "scan":
            engine = ScanEngine.of(program, way.on_gpu)
            break
        try:
            engine = _kernel(program, way, loads if requested == "auto" else None, title, fits)
        except (UnsupportedStep, Unavailable) as error:
            reason, why = str(error), ""
            if isinstance(error, UnsupportedStep):
                reason, ways = (
                    f"a kernel cannot have {error}",
                    [w for w in ways if w.engine == "scan"],
                )
            if requested == "fused":
                raise InputError(f"engine=fused: {reason}; or use engine=scan") from None
            log.warning("no fused engine on the %s: %s", "GPU" if way.on_gpu else "CPU", reason)
    log.info("engine=%s on %s%s", engine.name, engine.hardware, why)
    if unused := devices.unused_gpu():
        log.warning(unused)
    elif devices.on_gpu() and not engine.on_gpu and why:
        log.info("the GPU is not used for this work; engine=fused would use it")
    return engine


def quickest_first(program: Program, loads: Sequence[Load]) -> list[Way]:
    size, cores, checker = program.slot_size, machine.cores(), Way("scan", not has_cpu())

    def seconds(way: Way) -> float:
        compiling = way.compile_seconds(size)
        if way.engine == "fused":
            both = compiling, CHECK_SHARE * checker.compile_seconds(size)
            compiling = CHECK_SECONDS + (max(both) if cores > 1 else sum(both))
        processors = jax.local_device_count() if way.on_gpu else cores
        return compiling + way.run_seconds(size, loads, processors)

    ways = {
        Way("fused", False),
        checker,
        Way("fused", devices.on_gpu()),
        Way("scan", devices.on_gpu()),
    }
    return sorted(sorted(ways), key=seconds)


def _kernel(
    program: Program,
    way: Way,
    checked_for: Sequence[Load] | None,
    title: str,
    fits: Callable[[Engine], bool],
) -> Engine:
    engine = FusedEngine.of(program, targets.cuda() if way.on_gpu else targets.cpu())
    if checked_for is None:
        if fits(engine):  # otherwise it is refused
            compile(engine, 0, title)
        return engine
    if not fits(engine):
        raise Unavailable("a kernel's lanes do not fit in memory")
    verification = Verification.of(
        engine, ScanEngine.of(program, not has_cpu(), is_brief=True), checked_for
    )
    if verification.has_passed():
        compile(engine, 0, title)
        return engine
    log.info("compiling %s, and checking its kernel against engine=scan", title)
    both: list[Engine] = [engine, verification.reference]
    in_threads(lambda one, _: one.compile(verification.size), both, machine.cores())
    try:
        difference = verification.difference()
    except Exception as error:  # CUDA's errors have no common base
        raise Unavailable(f"its first launch failed ({one_line(error)})") from None
    if difference:
        raise Unavailable(f"the kernel's results differ from scan's on this machine, {difference}")
    return engine


def compile(engine: Engine, size: int, title: str) -> None:
    if engine.needs_compiling(size):
        log.info("compiling %s", title)
    engine.compile(size)
