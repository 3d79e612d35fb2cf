"""The paper's synthetic data sets, S1 to S3: a curved boundary, and linear classifiers of it.

Four features are uniform, and the label is 1 where s4 > max(1 / (10 s1), w s2^2).
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import digests, logistic
from acap_jax.core.precision import on_cpu, single_precision
from acap_jax.core.protocol import DEFAULT_HORIZON, FEEDS, Environment, Item, Pool, Problem
from acap_jax.core.settings import SLOTS, one_of, parameter, structural, whole

LOWEST = {"unit": 0.0, "signed": -1.0}
CLASSIFIERS, TRAINING_ROWS, BOOSTING_ROWS = 8, 5000, 20_000
CELLS, THIRD_CELLS, WEIGHTS = 128, 8, 9
"""The quadrature's grid: on s1 and s2, on s3 (which classifiers nearly ignore), and on w."""


class Params(NamedTuple):
    lowest: Any  # []
    weights: Any  # [K, 5]
    by_type: Any  # [WEIGHTS, 3, CELLS, K] accuracies given one context
    fall: Any  # [] how much w falls in each slot
    last_slot: Any  # [] the slot after which w is 0


_trained: dict[tuple[str, int], tuple[Pool, np.ndarray]] = {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class S1(Environment):
    """The paper's synthetic data set S1, with eight logistic classifiers and no drift.

    Four features s1 to s4 are uniform, and the label is 1 where s4 > max(1 / (10 s1), w s2^2). Here
    w is 1 throughout. The contexts are the first three features, scaled to [0, 1].

    It also takes `delay` and `missing`, as every `Environment` does.

    Args:
        domain: "unit" puts the features on [0, 1], and "signed" on [-1, 1], as the paper prints.
        pool_seed: picks the items on which the classifiers are trained. All the seeds of a run
            share those classifiers.
        feed: "shared" gives all learners the same item, "independent" gives each its own, and
            "round_robin" gives each slot's one item to the learners in turn.
    """

    name: ClassVar[str] = "s1"
    offers: ClassVar[frozenset[str]] = frozenset(
        {"accuracy", "one_context_accuracy", "predictions", "features", "label", "pool"}
    )

    domain: str = parameter("unit", one_of(*LOWEST))
    pool_seed: int = parameter(0, whole(0, 2**31 - 1))
    feed: str = structural("shared", FEEDS)

    def drift(self) -> tuple[float, int]:
        return 0.0, 2**31 - 1

    def structure(self) -> Any:
        """S1, S2 and S3 share one compilation. A user's subclass, with its own code, does not."""
        if type(self) not in (S1, S2, S3):
            return super().structure()
        return Environment.structure(S1(feed=self.feed, delay=self.delay))

    def problem(self, learners: int) -> Problem:
        return Problem(learners, CLASSIFIERS, context_types=3, features=4)

    @classmethod
    def prepare(cls, environments: Sequence[Any]) -> None:
        """Train all the missing pools in one call."""
        missing = sorted({(env.domain, env.pool_seed) for env in environments} - _trained.keys())
        if not missing:
            return
        features = np.concatenate([training_features(*key) for key in missing])
        pools = logistic.train_pool(features, features[..., 3] > boundary(features, 1.0))
        for (domain, seed), weights in zip(missing, np.split(pools, len(missing)), strict=True):
            rows = np.random.default_rng([seed, 1]).uniform(LOWEST[domain], 1, (BOOSTING_ROWS, 4))
            labels = rows[:, 3] > boundary(rows, 1.0)
            correct = (logistic.margins(weights, rows) > 0) == labels[:, None]
            pool = Pool(weights.astype(np.float32), correct, int(labels[-1]))
            with on_cpu(), single_precision():
                by_type = np.array(_tabulate(pool.weights, LOWEST[domain]))
            method = digests.of_source("core/logistic.py", "environments/synthetic.py")
            digests.mark_derived([pool.weights, by_type], (domain, seed), method)
            _trained[domain, seed] = pool, by_type

    def pool(self) -> Pool:
        self.prepare([self])
        return _trained[self.domain, self.pool_seed][0]

    def params(self) -> Params:
        weights, (fall, last_slot) = self.pool().weights, self.drift()
        by_type = _trained[self.domain, self.pool_seed][1]
        return Params(
            np.float32(LOWEST[self.domain]), weights, by_type, np.float32(fall), np.int32(last_slot)
        )

    def draw(self, params: Params, t: Array, key: Array) -> Item:
        uniform = jax.random.uniform(key, (4,), np.float32)
        features, context = params.lowest + (1 - params.lowest) * uniform, uniform[:3]
        w = jnp.where(t > params.last_slot, 0, 1 - params.fall * (t - 1).astype(np.float32))
        label = (features[3] > boundary(features, w)).astype(np.int32)
        # Written as a sum, since a GPU's matrix products round to fewer bits.
        margins = (params.weights[:, :4] * features).sum(axis=1) + params.weights[:, 4]
        predictions = (margins > 0).astype(np.int32)
        return Item(
            context=context,
            correct=predictions == label,
            accuracy=accuracy(params.weights, params.lowest, features[:3], w),
            one_context_accuracy=_interpolate(params.by_type, context, w).max(axis=0),
            predictions=predictions,
            features=features,
            label=label,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class S2(S1):
    """The paper's S2, which is S1 with an abrupt drift: the weight w drops from 1 to 0.

    It also takes `domain`, `pool_seed` and `feed`, as `S1` does, and `delay` and `missing`, as
    every `Environment` does.

    Args:
        drift_slots: w drops after half this many slots. None means the horizon.
    """

    name: ClassVar[str] = "s2"

    drift_slots: int = parameter(None, SLOTS)

    def fitted(self, horizon: int | None) -> Self:
        return dataclasses.replace(self, drift_slots=self.drift_slots or horizon or DEFAULT_HORIZON)

    def drift(self) -> tuple[float, int]:
        return 0.0, self.drift_slots // 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class S3(S2):
    """The paper's S3, which is S1 with a gradual drift: the weight w falls evenly from 1 to 0.

    It also takes `domain`, `pool_seed` and `feed`, as `S1` does, and `delay` and `missing`, as
    every `Environment` does.

    Args:
        drift_slots: the number of slots over which w falls. None means the horizon.
    """

    name: ClassVar[str] = "s3"

    def drift(self) -> tuple[float, int]:
        return 1 / self.drift_slots, self.drift_slots


def boundary(features: Any, w: Any) -> Any:
    return features.__array_namespace__().maximum(
        1 / (10 * features[..., 0]), w * features[..., 1] ** 2
    )


def training_features(domain: str, pool_seed: int) -> np.ndarray:
    """[K, rows, 4] The first four blocks each have s1 in one quarter, and the last four s2."""
    uniform = np.random.default_rng([pool_seed, 0]).random((CLASSIFIERS, TRAINING_ROWS, 4))
    for block in range(CLASSIFIERS):
        feature, quarter = divmod(block, 4)
        uniform[block, :, feature] = (quarter + uniform[block, :, feature]) / 4
    return LOWEST[domain] + (1 - LOWEST[domain]) * uniform


def accuracy(weights: Array, lowest: Any, features: Array, w: Any) -> Array:
    """[..., K] Each classifier's true accuracy, given the first three features [..., 3].

    It has a closed form, since the label and the prediction are both thresholds on s4.
    """
    rest = (weights[:, :3] * features[..., None, :]).sum(axis=-1) + weights[:, 4]
    thresholds = boundary(features, w)[..., None], -rest / weights[:, 3]
    true, predicted = (jnp.clip(threshold, lowest, 1) for threshold in thresholds)
    between = jnp.abs(true - predicted) / (1 - lowest)
    return jnp.where(jnp.signbit(weights[:, 3]), between, 1 - between)


@jax.jit
def _tabulate(weights: Array, lowest: float) -> Array:
    """Each classifier's accuracy given one context, by the midpoint rule over the other two."""
    fine, coarse = ((jnp.arange(n, dtype=np.float32) + 0.5) / n for n in (CELLS, THIRD_CELLS))
    grid = lowest + (1 - lowest) * jnp.stack(jnp.meshgrid(fine, fine, coarse, indexing="ij"), -1)

    def at_weight(w: Array) -> Array:
        values = accuracy(weights, lowest, grid, w)
        third = jax.image.resize(values.mean(axis=0).mean(axis=0), (CELLS, CLASSIFIERS), "linear")
        return jnp.stack([values.mean(axis=(1, 2)), values.mean(axis=(0, 2)), third])

    table: Array = jax.lax.map(at_weight, jnp.linspace(0, 1, WEIGHTS, dtype=np.float32))
    return table


def _interpolate(table: Array, context: Array, w: Array) -> Array:
    """[3, K] Read the table of one-context accuracies, linearly in the context and in w."""

    def neighbours(position: Array, first: Any, nodes: int) -> list[tuple[Array, Array]]:
        below = jnp.clip(position.astype(np.int32), first, first + nodes - 2)
        share = (position - below.astype(np.float32))[..., None]
        return [(below, 1 - share), (below + 1, share)]

    # Both neighbours lie in one half, since the boundary jumps at the middle of the signed domain.
    half = jnp.where(context < 0.5, np.int32(0), CELLS // 2)
    terms = [
        w_share * cell_share * table[row, np.arange(3), cell]
        for row, w_share in neighbours(w * (WEIGHTS - 1), 0, WEIGHTS)
        for cell, cell_share in neighbours(context * CELLS - 0.5, half, CELLS // 2)
    ]
    return sum(terms[1:], terms[0])
