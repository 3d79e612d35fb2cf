"""Fed the same draws, the package and the plain transcription act alike in every slot."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import Edges, fitted, history

from acap_jax import ACAP, ACAPW, CLUP, DCZA, Costs, Tent, parameter
from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.policies import cubes

QUICK = {"A": 2, "p": 1.5, "z": 0.2, "scale": 0.05}
UNEVEN_COSTS = Costs(classifier=[0, 0.05, 0.1, 0, 0.2, 0, 0.03], peer=[0.02, 0.1, 0])
CALLERS_COSTS = Costs(
    classifier=[[0, 0.05, 0.1], [0, 0.2], [0, 0.03]], peer=[[1, 0.1, 0], [0, 1, 0.3], [0.2, 0, 1]]
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Varied:
    """Three unlike control functions, and a split rule that is not monotone."""

    care: float = parameter(0.7)

    def control(self, params, problem, t, level):
        return params["care"] * jnp.log(t) / (1 + level), 9.5 - 4 * level, 0.11 * jnp.sqrt(t)

    def plain_control(self, most_owned, t, level):
        return self.care * math.log(t) / (1 + level), 9.5 - 4 * level, 0.11 * math.sqrt(t)

    def split_after(self, level):
        return [40, 7.5, 90, 3, 5, 20, 4][level] if level < 7 else math.inf

    plain_split = split_after


def varied(kind, **settings):
    both = type(f"Varied{kind.__name__}", (Varied, kind), {})
    return dataclasses.dataclass(frozen=True, kw_only=True)(both)(**settings)


CASES = {
    "varied": (varied(ACAP), Tent(classifiers=7, context_types=2), 3, CALLERS_COSTS),
    "varied dcza": (varied(DCZA, types=[1, 2], max_depth=4), Tent(classifiers=4), 2, Costs()),
    "varied window, late": (
        varied(ACAPW, half_window=300, care=0.4),
        Tent(classifiers=4, context_types=2, delay=23),
        2,
        Costs(),
    ),
    "late labels": (ACAP(**QUICK, inherit=2), Tent(classifiers=7, delay=9), 3, CALLERS_COSTS),
    "one learner": (ACAP(), Tent(), 1, Costs()),
    "deep tree": (ACAP(A=1, p=0.5, scale=0.01), Tent(classifiers=2, context_types=2), 2, Costs()),
    "capped depth": (ACAP(**QUICK, max_depth=1), Tent(), 2, Costs()),
    "four learners": (ACAP(), Tent(), 4, Costs(classifier=0.02, peer=0.1)),
    "shared feed": (ACAP(**QUICK), Tent(feed="shared", alpha=0.5), 4, Costs()),
    "uneven round robin": (ACAP(**QUICK), Tent(classifiers=7, feed="round_robin"), 3, UNEVEN_COSTS),
    "edges and ties": (ACAP(**QUICK, max_depth=6), Edges(), 1, Costs()),
    "edges and ties, two learners": (ACAP(**QUICK, max_depth=6), Edges(), 2, Costs()),
    "explorations only": (
        ACAP(**QUICK, learn_from="explorations"),
        Tent(classifiers=7),
        3,
        UNEVEN_COSTS,
    ),
    "mean and inherit": (ACAP(**QUICK, combine="mean", inherit=3), Tent(classifiers=4), 2, Costs()),
    "inherit, one learner": (ACAP(**QUICK, inherit=10), Tent(), 1, Costs()),
    "pairs of types": (ACAP(**QUICK, tuple_size=2), Tent(classifiers=4), 2, Costs()),
    "dcza": (DCZA(**QUICK, types=[1, 3], inherit=2), Tent(classifiers=3), 2, Costs()),
    "clup": (CLUP(scale=0.05), Tent(classifiers=4, context_types=2), 2, Costs()),
    "window": (ACAPW(half_window=170, scale=0.1), Tent(tau=500), 1, Costs()),
    "window, three learners": (
        ACAPW(**QUICK, half_window=201),
        Tent(classifiers=7, tau=900),
        3,
        UNEVEN_COSTS,
    ),
}
# Here each peer sees, or inherits, enough items without being trained.
NEVER_TRAIN = {"capped depth", "shared feed", "mean and inherit", "dcza"}
SLOW = {
    "varied dcza",
    "varied window, late",
    "shared feed",
    "explorations only",
    "capped depth",
    "deep tree",
    "four learners",
    "pairs of types",
    "window, three learners",
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in CASES]
)
def test_same_action_in_every_slot(case):
    policy, env, learners, costs = CASES[case]
    point, seed, horizon = fitted(policy, env, costs, learners=learners, horizon=1200), 7, 1200
    if getattr(policy, "max_depth", None):
        point = type(point)(
            point.policy.with_tree(point.policy.space.groups, policy.max_depth),
            point.env,
            point.run,
            costs,
        )
    _, items, present, choice, _ = history(point, seed)
    uniforms = jax.vmap(
        lambda t: jax.random.uniform(slot_key(seed, DrawsFor.POLICY, t), (3, learners))
    )(np.arange(1, horizon + 1))
    classifiers = point.problem.classifiers
    owned = [part.tolist() for part in np.array_split(range(classifiers), learners)]
    own = np.hstack(costs.classifier) if costs is CALLERS_COSTS else costs.classifier
    prices = np.broadcast_to(own, classifiers), np.broadcast_to(costs.peer, (learners, learners))

    stream = items.context, items.correct, present, np.array(uniforms)
    expected = list(reference.play(point.policy, owned, prices, *stream, delay=env.delay))

    has_main = choice.main_context is not None
    expected = [(*row[:4], row[4] if has_main else None) for row in expected]
    found = [
        (
            t + 1,
            i,
            choice.classifier[t, i],
            phase,
            choice.main_context[t, i] if phase == reference.EXPLOIT and has_main else None,
        )
        for t, i in np.argwhere(present)
        for phase in [choice.phase[t, i]]
    ]
    assert found == expected
    phases = {0, 3} if learners == 1 else {0, 2, 3} if case in NEVER_TRAIN else {0, 1, 2, 3}
    assert {row[3] for row in expected} == phases


def test_intervals_are_closed_on_the_right():
    contexts = np.array([0, 0.25, np.nextafter(np.float32(0.25), 1), 0.5, 0.75, 1], np.float32)
    assert cubes.slice_of(contexts, 4).tolist() == [0, 0, 1, 1, 2, 3]
