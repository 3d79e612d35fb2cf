"""A point's results for a range of its seeds, and how such blocks make up the whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from acap_jax.engines.devices import HOST, Device
from acap_jax.results import intervals
from acap_jax.results.intervals import Moments
from acap_jax.results.options import ResultOptions
from acap_jax.runner.shelf import Shelf

VALUES_AT_ONCE = 2**20
"""Of curves, so that they stay in the processor's cache. A GPU takes sixteen times as many."""


class SeedBlock(NamedTuple):
    """A finished block has quantiles and critical values, and only the curves that are kept."""

    first_seed: int
    engine: str
    hardware: str
    names: list[str]
    moments: Moments  # [metric, checkpoint]
    finals: dict[str, np.ndarray]  # [..., seed]
    curves: dict[str, Any]  # [checkpoint, seed] from the first seed on
    partition: np.ndarray | None = None
    quantiles: dict[str, np.ndarray] | None = None  # [checkpoint, quantile]
    critical: dict[str, float] | None = None
    device: Device = HOST
    """Where its curves are."""

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.moments.seeds)

    @property
    def kept_seeds(self) -> range:
        return self.seeds[: max((curve.shape[1] for curve in self.curves.values()), default=0)]

    @property
    def curve_seeds(self) -> range:
        """Those whose curves can go into the quantiles of a larger block."""
        return self.kept_seeds if set(self.quantiles or ()) <= set(self.curves) else self.seeds[:0]

    def on_host(self) -> "SeedBlock":
        if not self.device.is_gpu:
            return self
        curves = {name: self.device.to_host(curve) for name, curve in self.curves.items()}
        return self._replace(curves=curves, device=HOST)


class Cover(NamedTuple):
    """How blocks cover a range of seeds."""

    counted: list[SeedBlock]
    """They do not overlap, and give the moments and the finals."""
    replayed: list[SeedBlock]
    """They lie within a finished block, and give only the curves that it did not keep."""
    missing: list[range]

    @classmethod
    def of(cls, seeds: range, blocks: Iterable[SeedBlock]) -> "Cover":
        counted, replayed, gaps = [], [], []
        reach = curves_reach = seeds.start
        inside = (b for b in blocks if seeds.start <= b.seeds.start and b.seeds.stop <= seeds.stop)
        for block in sorted(inside, key=lambda b: (b.first_seed, -len(b.seeds))):
            if block.first_seed >= reach:
                gaps += [range(curves_reach, reach), range(reach, block.first_seed)]
                counted.append(block)
                reach = block.seeds.stop
            elif block.first_seed >= curves_reach and block.seeds.stop <= reach:
                gaps.append(range(curves_reach, block.first_seed))
                replayed.append(block)
            else:
                continue
            curves_reach = block.first_seed + len(block.curve_seeds)
        gaps += [range(curves_reach, reach), range(reach, seeds.stop)]
        return cls(counted, replayed, [gap for gap in gaps if gap])


def finished(
    covers: Mapping[str, Cover],
    options: ResultOptions,
    kept_seeds: int,
    device: Device,
    shelf: Shelf,
) -> Iterator[tuple[str, SeedBlock]]:
    """One block for each of these tasks, of which nothing is missing."""
    alike = defaultdict(list)
    for key, cover in covers.items():
        first, last = cover.counted[0], cover.counted[-1]
        # Curves that were stored stay stored.
        stored = [b.kept_seeds.stop - first.first_seed for b in cover.counted if b.quantiles]
        shape = first.moments.mean.shape[1], last.seeds.stop - first.first_seed
        alike[options.chosen(first.names), shape, max([kept_seeds, *stored])].append(key)
    for (chosen, shape, kept), keys in alike.items():
        step = max(1, VALUES_AT_ONCE * 16**device.is_gpu // (shape[0] * shape[1]))
        rooms = shelf if kept == kept_seeds and not device.is_gpu else None
        for start in range(0, len(keys), step):
            some = {key: covers[key] for key in keys[start : start + step]}
            yield from _together(some, chosen, shape, kept, options, device, rooms)


def _together(
    covers: Mapping[str, Cover],
    chosen: tuple[str, ...],
    shape: tuple[int, int],
    kept: int,
    options: ResultOptions,
    device: Device,
    shelf: Shelf | None,
) -> Iterator[tuple[str, SeedBlock]]:
    xp, (checkpoints, seeds), points = device.xp, shape, len(covers)
    step = max(1, VALUES_AT_ONCE * 16**device.is_gpu // (points * seeds))
    curves, quantiles, critical = dict[str, Any](), {}, {}
    for name in chosen:
        parts = [
            (number, block.first_seed - cover.counted[0].first_seed, _moved(block, name, device))
            for number, cover in enumerate(covers.values())
            for block in (*cover.counted, *cover.replayed)
            if block.curve_seeds
        ]
        if name in options.kept(chosen) and shelf:
            # NumPy skips a part that is in its place already.
            curves[name] = _fill([shelf.room(key, name).T for key in covers], parts)
        elif name in options.kept(chosen):
            stored = xp.empty((points, min(kept, seeds), checkpoints))
            _fill(stored.swapaxes(1, 2), parts)
            curves[name] = (device.to_host(stored) if device.is_gpu else stored).swapaxes(1, 2)
        first = _fill(xp.empty((points, checkpoints, min(seeds, intervals.MOST_SEEDS))), parts)
        critical[name] = intervals.simultaneous_critical(first, options.confidence, xp, seeds)
        room = xp.empty((points, min(step, checkpoints), seeds))  # once, as new memory is slow
        slabs = (
            _fill(room[:, : checkpoints - row], parts, row) for row in range(0, checkpoints, step)
        )
        by_slab = [device.to_host(intervals.quantiles(xp, slab)) for slab in slabs]
        quantiles[name] = np.concatenate(by_slab, axis=1)
    for number, (key, (counted, _, _)) in enumerate(covers.items()):
        whole = counted[0]._replace(
            engine=listed(block.engine for block in counted),
            hardware=listed(block.hardware for block in counted),
            moments=intervals.pooled([block.moments for block in counted]),
            finals=_joined([block.finals for block in counted]),
            curves={name: values[number] for name, values in curves.items()},
            quantiles={name: values[number] for name, values in quantiles.items()},
            critical={name: float(values[number]) for name, values in critical.items()},
            device=HOST,
        )
        yield key, whole


def _joined(finals: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if len(finals) == 1:
        return finals[0]
    return {name: np.concatenate([own[name] for own in finals], axis=-1) for name in finals[0]}


def _moved(block: SeedBlock, name: str, device: Device) -> Any:
    return device.xp.asarray((block if device.is_gpu else block.on_host()).curves[name])


def _fill(whole: Any, parts: list[tuple[int, int, Any]], row: int = 0) -> Any:
    """[point, checkpoint, seed] from this row on. Each part has its point and its first seed."""
    for point, start, part in parts:
        rows, seeds = (own := whole[point]).shape
        if (count := min(part.shape[1], seeds - start)) > 0:
            own[:, start : start + count] = part[row : row + rows, :count]
    return whole


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted({name for text in set(names) for name in text.split(", ")}))
