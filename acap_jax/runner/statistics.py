"""One point's statistics over seeds, gathered batch by batch so that no more need be held."""

from typing import NamedTuple

import numpy as np

from acap_jax.engines.program import Engine
from acap_jax.results.intervals import simultaneous_critical
from acap_jax.results.options import QUANTILES, ResultOptions, headline


class Allowance(NamedTuple):
    """Each point's part of what a sweep may store."""

    seeds: int
    """Whose curves are kept."""
    partition_bytes: int
    """The largest state whose partition is kept. That table is always the smaller."""

    @classmethod
    def of(cls, output: ResultOptions, points: int) -> "Allowance":
        each = output.curve_megabytes * 1e6 / points
        return cls(
            int(each / (8 * output.checkpoints * len(output.curves or [0]))), int(min(each, 1e6))
        )


class SeedBlock(NamedTuple):
    """Some of a point's seeds. The last axis of `finals` and `curves` is the seed."""

    first_seed: int
    engine: str
    device: str
    names: list[str]
    mean: np.ndarray  # [metric, checkpoint]
    squares: np.ndarray  # [metric, checkpoint] summed squared deviations from the mean
    finals: dict[str, np.ndarray]
    curves: dict[str, np.ndarray]
    partition_table: np.ndarray | None = None

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + len(self.finals["error"]))


class PointStatistics(NamedTuple):
    engine: str
    device: str
    names: list[str]
    mean: np.ndarray  # [metric, checkpoint]
    se: np.ndarray  # [metric, checkpoint]
    finals: dict[str, np.ndarray]  # [..., seed]
    curves: dict[str, np.ndarray]  # [checkpoint, kept seed]
    quantiles: dict[str, np.ndarray]  # [checkpoint, quantile]
    critical: dict[str, float]
    partition_table: np.ndarray | None


def sample_of(
    first_seed: int,
    engine: Engine,
    curves: dict[str, np.ndarray],
    finals: dict[str, np.ndarray],
    output: ResultOptions,
) -> SeedBlock:
    """Each of the `curves` is [checkpoint, seed]."""
    names = list(curves)
    mean, squares = np.array([_moments(curve) for curve in curves.values()]).swapaxes(0, 1)
    chosen = [name for name in names if name == headline(names) or name in (output.curves or ())]
    return SeedBlock(
        first_seed=first_seed,
        engine=engine.name,
        device=engine.device,
        names=names,
        mean=mean,
        squares=np.maximum(squares, 0),
        finals={name: curve[-1].copy() for name, curve in curves.items()} | finals,
        curves={name: curves[name].copy() for name in chosen},
    )


def _moments(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Measured from the first seed, so that seeds which agree have no spread at all.
    offsets, seeds = curve - curve[:, :1], curve.shape[1]
    total = offsets.sum(axis=1)
    return curve[:, 0] + total / seeds, np.einsum("cs,cs->c", offsets, offsets) - total**2 / seeds


def combine(
    samples: list[SeedBlock], output: ResultOptions, allowance: Allowance
) -> PointStatistics:
    samples = sorted(samples, key=lambda sample: sample.first_seed)
    first, seeds = samples[0], sum(len(sample.seeds) for sample in samples)
    mean = first.mean + sum(len(s.seeds) * (s.mean - first.mean) for s in samples) / seeds
    squares = sum(s.squares + len(s.seeds) * (s.mean - mean) ** 2 for s in samples)
    curves = {name: np.concatenate([s.curves[name] for s in samples], -1) for name in first.curves}
    stored = [name for name in output.curves or [headline(first.names)] if name in curves]
    return PointStatistics(
        engine=", ".join(sorted({sample.engine for sample in samples})),
        device=", ".join(sorted({sample.device for sample in samples})),
        names=first.names,
        mean=mean,
        se=np.sqrt(squares / (seeds * (seeds - 1))) if seeds > 1 else np.full_like(mean, np.nan),
        finals={
            name: np.concatenate([s.finals[name] for s in samples], -1) for name in first.finals
        },
        curves={name: curves[name][:, : allowance.seeds].copy() for name in stored},
        quantiles={name: _quantiles(curve) for name, curve in curves.items()},
        critical={
            name: simultaneous_critical(curve, output.confidence) for name, curve in curves.items()
        },
        partition_table=first.partition_table,
    )


def _quantiles(curves: np.ndarray) -> np.ndarray:
    """As `np.quantile` gives them. One sort is several times quicker than its partitions."""
    ordered, position = np.sort(curves), np.array(QUANTILES) * (curves.shape[1] - 1)
    below, above = (ordered[:, edge(position).astype(int)] for edge in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (position % 1))
