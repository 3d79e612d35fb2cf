"""From a batch's counters to statistics over its seeds, on the device that ran it."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from acap_jax.core.precision import on_cpu
from acap_jax.engines.devices import Device
from acap_jax.engines.program import Layout
from acap_jax.engines.scan import CPU_OPTIONS
from acap_jax.experiment import metrics
from acap_jax.results.intervals import Moments

COMPILED_VALUES, COMPILED_WIDTH = 2**23, 100
"""On a CPU, batches of one shape repay compiling these statistics from this many counter values
on, unless the counters are so many that it takes long."""


class BatchStatistics(NamedTuple):
    moments: Moments  # [point, metric, checkpoint]
    finals: dict[str, np.ndarray]  # [..., point, seed]
    curves: dict[str, Any]  # [point, checkpoint, seed] still on the device


@functools.cache
def metric_names(counters: Layout) -> list[str]:
    ones = counters.named(np.ones((counters.width, 1, 1)))
    return list(metrics.from_totals(np, ones))


def _described(xp: Any, counters: Layout, chosen: tuple[str, ...], totals: Any) -> Any:
    """Of totals [width, ..., point, seed]: sums [3, metric, ..., point], and the chosen metrics."""
    named = metrics.from_totals(xp, counters.named(totals))
    values = xp.stack(list(named.values()))
    # Measured from the first seed, so that seeds which agree have no spread at all.
    offsets = values - values[..., :1]
    sums = xp.stack([values[..., 0], offsets.sum(axis=-1), (offsets * offsets).sum(axis=-1)])
    return sums, {name: named[name] for name in chosen}


def _at_once(xp: Any, counters: Layout, chosen: tuple[str, ...], gains: Any) -> Any:
    totals = gains.astype(np.int64)
    for before, row in itertools.pairwise(totals[n] for n in range(len(totals))):
        row += before  # many times quicker than cumsum along the first axis
    sums, curves = _described(xp, counters, chosen, totals.swapaxes(0, 1))
    return totals[-1], (xp.moveaxis(sums, 2, 0), curves)


@functools.lru_cache(maxsize=32)
def _compiled(counters: Layout, chosen: tuple[str, ...], shape: Any, dtype: Any) -> Callable:
    """`_at_once`, a checkpoint at a time, which stays in the processor's cache."""

    def checkpoint(totals: Any, gain: Any) -> Any:
        return totals + gain, _described(jnp, counters, chosen, totals + gain)

    def all_checkpoints(gains: Any) -> Any:
        return jax.lax.scan(checkpoint, jnp.zeros(shape[1:], np.int64), gains)

    # The simplifier would multiply by reciprocals, and a seed's curve would change in its last bit.
    options = CPU_OPTIONS | {"xla_disable_hlo_passes": "algsimp"}
    with on_cpu(), jax.enable_x64(True):
        lowered = jax.jit(all_checkpoints).lower(jax.ShapeDtypeStruct(shape, dtype))
        return lowered.compile(options)


def of_batch(
    device: Device, gains: Any, counters: Layout, chosen: tuple[str, ...], compiled: bool
) -> BatchStatistics:
    """`gains` is [checkpoint, width, point, seed]."""
    xp, seeds = device.xp, gains.shape[-1]
    if compiled:
        function = _compiled(counters, chosen, gains.shape, gains.dtype)
        with jax.enable_x64(True):
            totals, (sums, curves) = jax.tree.map(np.asarray, function(gains))
    else:
        totals, (sums, curves) = _at_once(xp, counters, chosen, gains)
    curves = {name: xp.ascontiguousarray(curves[name].swapaxes(0, 1)) for name in chosen}
    named = counters.named(totals)
    names, values = zip(*metrics.from_totals(xp, named).items(), strict=True)
    finals = dict(zip(names, device.to_host(xp.stack(values)), strict=True))
    finals |= {name: device.to_host(x) for name, x in metrics.per_learner(xp, named).items()}
    first, total, squares = (sums[:, part].transpose(2, 1, 0) for part in range(3))
    mean, squares = device.to_host(xp.stack([first + total / seeds, squares - total**2 / seeds]))
    return BatchStatistics(Moments.of(seeds, mean, squares), finals, curves)
