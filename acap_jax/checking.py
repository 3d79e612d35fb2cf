"""Tells the author of a policy or an environment what they got wrong."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.precision import single_precision
from acap_jax.core.protocol import Environment, Feedback, Item, Policy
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
from acap_jax.policies.bandits.uniform import Uniform

MOST_ERRORS = 6
"""Standard errors by which outcomes may stray from their stated means."""


@single_precision()
def check(
    policy: Policy | Environment | None = None, env: Environment | None = None, learners: int = 1
) -> list[str]:
    """A sentence for each mistake or missed chance; an empty list if there is none.

    Args:
        policy: the policy to check, or an environment alone, on which `random` then plays.
        env: the environment to check with it. By default, `Tent()`.
        learners: the number of learners to try them with.

    >>> from acap_jax import UCB1, Tent
    >>> check(UCB1()), check(Tent())
    ([], [])
    """
    if isinstance(policy, Environment) and env is None:
        policy, env = None, policy
    policy, env = policy or Uniform(), env or Tent()
    if not (isinstance(policy, Policy) and isinstance(env, Environment)):
        raise InputError("check takes objects, as in check(ACAP()), check(Tent()), or both")
    try:
        (point,) = plan.fit([Point(policy, env, Run(learners=learners), Costs())])
        refuse_mistakes(point)
    except InputError as mistake:
        return [str(mistake)]
    found = _recompiling(policy), _recompiling(env), _in_a_trial(point), _in_items(point)
    return [*itertools.chain(*found, _unfusable(point))]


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
            1, horizon + 1, lambda t, s: model.slot(params, SEED, s, t)[0], model.init(params, SEED)
        )
        learnt = model.policy_state(state)
        played = point.structure.decide(params, SEED, state.replica, jax.numpy.int32(horizon))
        nothing: Feedback = jax.tree.map(jax.numpy.zeros_like, played.feedback)
        idle = point.structure.learn(params, learnt, played.receipt, nothing)
        return model.summary(params, state), learnt, idle

    summary, state, idle = jax.device_get(trial(point.params))
    if WORST in summary and (fault := model.fault(summary[WORST][:, None], range(1))):
        yield fault
    if summary.get(HAS_NAN):
        yield f"the state holds NaN after {horizon:,} slots"
    elif not all(jax.tree.leaves(jax.tree.map(np.array_equal, state, idle))):
        yield "update changes the state though nothing has come: mask it with feedback.labelled"


def _in_items(point: Point) -> Iterator[str]:
    """What makes a regret or a band wrong, though every value is in range."""
    if is_built_in(point.env) or point.env.recorded_contexts() is not None:
        return
    model, slots = point.structure, np.arange(1, min(point.run.horizon, 5000) + 1, dtype=np.int32)

    def items_of(params: Any, seed: Any) -> Item:
        def slot(state: Any, t: Any) -> tuple[Any, Item]:
            state, played = model.play(params, seed, state, t)
            return state, jax.tree.map(lambda rows: rows[0], played.items)

        return jax.lax.scan(slot, model.init(params, seed), slots)[1]

    seeds = np.arange(4, dtype=np.int32)
    items = jax.device_get(jax.jit(jax.vmap(items_of, (None, 0)))(point.params, seeds))
    if all((field == field[0]).all() for field in jax.tree.leaves(items)):
        yield (
            "every seed meets the same items: draw them with jax.random from the key, since "
            "NumPy's generators run only once, while the code is traced"
        )
        return
    name, mean = ("correct", "accuracy") if items.reward is None else ("reward", "mean_reward")
    if (stated := getattr(items, mean)) is None:
        return
    # Each of these has a mean of 0, also where the errors of the stated means cancel over items.
    noise = getattr(items, name) - stated.astype(float)
    weights = np.ones_like(noise), stated - stated.mean(axis=(0, 1), dtype=float)
    terms = np.stack([weight * noise for weight in weights]).reshape(2, -1, noise.shape[-1])
    # A rare outcome may never come, and a constant one differs from its mean by rounding.
    least = stated * (1 - stated) if items.reward is None else 1e-8 * stated.astype(float) ** 2
    spread = np.stack([weight**2 * np.maximum(noise**2, least) for weight in weights])
    with np.errstate(invalid="ignore"):
        strays = np.abs(terms.sum(axis=1)) > MOST_ERRORS * np.sqrt(spread.sum(axis=(1, 2)))
    if strays.any():
        arm = strays.any(axis=0).argmax()
        yield f"Item.{mean}[{arm}] is not the mean of Item.{name}[{arm}], so regret would be wrong"


def _unfusable(point: Point) -> Iterator[str]:
    program = Program.of(Watched(point.structure), [point.params])
    try:
        FusedEngine.of(program, targets.cpu())
    except UnsupportedStep as reason:
        yield f"it runs on engine=scan only, since a kernel cannot have {reason}"
    except Unavailable:
        return
