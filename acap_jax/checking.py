"""Tells the author of a policy or an environment what they got wrong."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Feedback, Policy
from acap_jax.core.settings import Settings
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.fused.lowering import UnsupportedStep
from acap_jax.engines.program import Program
from acap_jax.environments.tent import Tent
from acap_jax.experiment import plan
from acap_jax.experiment.contract import SEED, refuse_mistakes
from acap_jax.experiment.counters import FAULTS
from acap_jax.experiment.plan import Costs, Point, Run

TRIAL_SLOTS = 200


def check(policy: Policy, env: Environment | None = None, learners: int = 1) -> list[str]:
    """A sentence for each mistake or missed chance; an empty list if there is none.

    >>> from acap_jax import UCB1
    >>> check(UCB1())
    []
    """
    env = env or Tent()
    try:
        (point,) = plan.fit([Point(policy, env, Run(learners=learners), Costs())])
        refuse_mistakes(point)
    except InputError as mistake:
        return [str(mistake)]
    return [*_recompiling(policy), *_recompiling(env), *_in_a_trial(point), *_unfusable(point)]


def _recompiling(part: Settings) -> Iterator[str]:
    for field in dataclasses.fields(part):
        if isinstance(getattr(part, field.name), float) and not field.metadata.get("parameter"):
            yield (
                f"{part.section}{field.name} forces a recompile for each value: declare it with "
                f'parameter(), and read it as params["{field.name}"]'
            )


def _in_a_trial(point: Point) -> Iterator[str]:
    model = point.structure

    @jax.jit
    def trial(params: Any) -> tuple[Any, Any, Any]:
        slots = jax.numpy.arange(1, min(TRIAL_SLOTS, point.run.horizon) + 1, dtype=np.int32)
        state, counters = jax.lax.scan(
            lambda s, t: model.slot(params, SEED, s, t), model.init(params), slots
        )
        state = model.policy_state(state)
        receipt, feedback = model.decide(params, SEED, state, slots[-1])[-2:]
        nothing: Feedback = jax.tree.map(jax.numpy.zeros_like, feedback)
        return counters, state, model.policy.update(params.policy, state, receipt, nothing)

    counters, state, idle = jax.device_get(trial(point.params))
    if np.any(counters.get("faults", 0)):
        yield FAULTS
    if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(state)):
        yield f"the state holds NaN after {TRIAL_SLOTS} slots"
    elif not all(jax.tree.leaves(jax.tree.map(np.array_equal, state, idle))):
        yield "update changes the state though nothing has come: mask it with feedback.labelled"


def _unfusable(point: Point) -> Iterator[str]:
    program = Program(point.structure, [point.params])
    try:
        FusedEngine(program, targets.cpu())
    except UnsupportedStep as reason:
        yield f"it runs on engine=scan only, since a kernel cannot have {reason}"
    except targets.Unavailable:
        return
