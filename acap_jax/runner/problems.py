"""What a report needs to tell whether two points met the same problem."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from acap_jax.core.digests import digest
from acap_jax.core.precision import on_cpu
from acap_jax.core.protocol import Choice, defines
from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.engines.fingerprint import of_routines
from acap_jax.engines.fused.steps import flatten
from acap_jax.experiment.plan import Point
from acap_jax.experiment.source import Source
from acap_jax.runner.fingerprints import LARGE, Fingerprints

MEANS, ITEMS_IN_A_MEAN = 16, 16


class ProblemMarks(NamedTuple):
    env_code_fingerprint: str
    """Of the environment's traced `draw`."""
    env_input_fingerprint: str
    """Of its data, or of what that was worked out from."""
    env_fingerprint: str
    """Of its data's bytes, which is all that results of format 1 have."""
    env_items: np.ndarray
    """[MEANS] Weighted means of some items, which any machine and version draws nearly alike."""


@dataclasses.dataclass(frozen=True)
class TracedDraw:
    """An environment's `draw` as it was when the run began, before and after any `update`."""

    fingerprint: str
    jaxpr: Any = dataclasses.field(compare=False)

    @classmethod
    def of(cls, point: Point) -> "TracedDraw":
        source = Source(point.structure.env, learners=1)

        def draw(params: Any, t: Any, seed: Any) -> Any:
            if not defines(source.env, "init"):
                return source.env.draw(params, t, slot_key(seed, DrawsFor.ENVIRONMENT, t))
            state = source.init(params, seed)
            items, first = source.items(params, seed, state, t), jnp.zeros(1, np.int32)
            after = source.update(params, seed, state, t, items, Choice(*[first] * 5))
            return items, source.items(params, seed, after, t)

        jaxpr = jax.make_jaxpr(draw)(point.params.env, np.int32(1), np.int32(0))
        return cls(of_routines([flatten(jaxpr)]), jaxpr)


@functools.lru_cache(maxsize=64)
def _many_items(draw: TracedDraw) -> Callable[..., Any]:
    def items(params: list[Any], slots: Any, seeds: Any) -> Any:
        return jax.lax.map(lambda row: jaxpr_as_fun(draw.jaxpr)(*params, *row), (slots, seeds))

    return jax.jit(items, compiler_options={"xla_backend_optimization_level": 0})


def marks_of(points: list[Point], draws: list[TracedDraw]) -> list[ProblemMarks]:
    fingerprints, known = Fingerprints(), dict[Any, ProblemMarks]()

    def marks(point: Point, draw: TracedDraw) -> ProblemMarks:
        if (key := (point.env, point.run.horizon)) not in known:
            params = jax.tree.leaves(point.params.env)
            known[key] = ProblemMarks(
                draw.fingerprint,
                digest([origin.inputs for origin in fingerprints.of_arrays(params)]),
                _as_in_format_1(params),
                _item_means(draw, params, point.run.horizon),
            )
        return known[key]

    return list(map(marks, points, draws))


def _item_means(draw: TracedDraw, params: list[Any], horizon: int) -> np.ndarray:
    seeds = np.arange(MEANS * ITEMS_IN_A_MEAN, dtype=np.int32)
    slots = np.linspace(1, horizon, len(seeds)).astype(np.int32)
    with on_cpu():
        fields = jax.device_get(_many_items(draw)(params, slots, seeds))
    # Each mean has items from all along the horizon.
    values = np.hstack([field.reshape(len(seeds), -1) for field in fields], dtype=float)
    values = values.reshape(ITEMS_IN_A_MEAN, MEANS, -1).swapaxes(0, 1).reshape(MEANS, -1)
    weights = 0.5 + np.arange(values.shape[1]) * (5**0.5 - 1) / 2 % 1
    return np.asarray((values * weights).mean(axis=1))


def _as_in_format_1(params: list[Any]) -> str:
    contents = [np.asarray(leaf).tobytes() for leaf in params]
    parts = [
        content if np.size(leaf) < LARGE else hashlib.sha256(content).digest()
        for leaf, content in zip(params, contents, strict=True)
    ]
    return hashlib.sha256(repr((parts,)).encode()).hexdigest()[:24]
