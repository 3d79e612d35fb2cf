"""Tells the author of a policy or an environment what they got wrong."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.precision import single_precision
from acap_jax.core.protocol import Environment, Feedback, Policy
from acap_jax.core.settings import Settings
from acap_jax.engines.devices import Unavailable
from acap_jax.engines.fused import targets
from acap_jax.engines.fused.engine import FusedEngine
from acap_jax.engines.fused.lowering import UnsupportedStep
from acap_jax.engines.program import Program
from acap_jax.environments.tent import Tent
from acap_jax.experiment import plan
from acap_jax.experiment.contract import SEED, refuse_mistakes
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.experiment.watch import HAS_NAN, WORST, Watched, is_built_in


@single_precision()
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
    for field in () if is_built_in(part) else dataclasses.fields(part):
        if isinstance(getattr(part, field.name), float) and not field.metadata.get("parameter"):
            yield (
                f"{part.section}{field.name} forces a recompile for each value: declare it with "
                f'parameter(), and read it as params["{field.name}"]'
            )


def _in_a_trial(point: Point) -> Iterator[str]:
    model, horizon = Watched(point.structure), point.run.horizon

    @jax.jit
    def trial(params: Any) -> tuple[Any, Any, Any]:
        state = jax.lax.fori_loop(
            1, horizon + 1, lambda t, s: model.slot(params, SEED, s, t)[0], model.init(params)
        )
        learnt, policy = model.policy_state(state), point.structure.policy
        receipt, feedback = point.structure.decide(params, SEED, learnt, jax.numpy.int32(horizon))[
            -2:
        ]
        nothing: Feedback = jax.tree.map(jax.numpy.zeros_like, feedback)
        idle = policy.update(params.policy, learnt, receipt, nothing)
        return model.summary(params, state), learnt, idle

    summary, state, idle = jax.device_get(trial(point.params))
    if WORST in summary and (fault := model.fault(summary[WORST][:, None], range(1))):
        yield fault
    if summary.get(HAS_NAN):
        yield f"the state holds NaN after {horizon:,} slots"
    elif not all(jax.tree.leaves(jax.tree.map(np.array_equal, state, idle))):
        yield "update changes the state though nothing has come: mask it with feedback.labelled"


def _unfusable(point: Point) -> Iterator[str]:
    program = Program.of(Watched(point.structure), [point.params])
    try:
        FusedEngine.of(program, targets.cpu())
    except UnsupportedStep as reason:
        yield f"it runs on engine=scan only, since a kernel cannot have {reason}"
    except Unavailable:
        return
