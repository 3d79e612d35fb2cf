"""From a batch's counters to statistics over its seeds, on the device that ran it."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from acap_jax.engines.devices import Device
from acap_jax.engines.program import Layout
from acap_jax.experiment import metrics
from acap_jax.results.intervals import Moments
from acap_jax.runner.compiled_sums import compiled

COMPILED_VALUES, COMPILED_WIDTH = 2**22, 100
"""On a CPU, a run repays compiling its sums from this many counter values on, unless the counters
are so many that it takes long."""


class BatchStatistics(NamedTuple):
    moments: Moments  # [point, metric, checkpoint]
    finals: dict[str, np.ndarray]  # [..., point, seed]
    curves: dict[str, Any]  # [point, checkpoint, seed] still on the device


@functools.cache
def metric_names(counters: Layout) -> list[str]:
    ones = counters.named(np.ones((counters.width, 1, 1)))
    return list(metrics.from_totals(np, ones))


def sums_of(xp: Any, counters: Layout, chosen: tuple[str, ...], gains: Any) -> tuple[Any, ...]:
    """From gains [checkpoint, width, point, seed], four arrays:

    - the last totals, [width, point, seed];
    - the first seed's value, the offsets from it summed, and their squares summed,
      [3, metric, checkpoint, point];
    - the last values, [metric, point, seed];
    - the chosen metrics, [chosen, point, checkpoint, seed].
    """
    totals = gains.astype(np.int64)
    for before, row in itertools.pairwise(totals[n] for n in range(len(totals))):
        row += before  # many times quicker than cumsum along the first axis
    named = metrics.from_totals(xp, counters.named(totals.swapaxes(0, 1)))
    values = xp.stack(list(named.values()))
    # Measured from the first seed, so that seeds which agree have no spread at all.
    offsets = values - values[..., :1]
    sums = xp.stack([values[..., 0], offsets.sum(axis=-1), (offsets * offsets).sum(axis=-1)])
    curves = xp.stack([named[name].swapaxes(0, 1) for name in chosen])
    return totals[-1], sums, values[:, -1], xp.ascontiguousarray(curves)


def of_batch(
    device: Device, gains: Any, counters: Layout, chosen: tuple[str, ...], compiles: bool
) -> BatchStatistics:
    xp, seeds = device.xp, gains.shape[-1]
    function = compiled(counters, chosen, gains.dtype) if compiles else None
    totals, sums, last, curves = (
        function(gains) if function else sums_of(xp, counters, chosen, gains)
    )
    finals = dict(zip(metric_names(counters), device.to_host(last), strict=True))
    by_learner = metrics.per_learner(xp, counters.named(totals))
    finals |= {name: device.to_host(values) for name, values in by_learner.items()}
    first, total, squares = (sums[part].transpose(2, 0, 1) for part in range(3))
    mean, squares = device.to_host(xp.stack([first + total / seeds, squares - total**2 / seeds]))
    by_name = {name: curves[number] for number, name in enumerate(chosen)}
    return BatchStatistics(Moments.of(seeds, mean, squares), finals, by_name)
