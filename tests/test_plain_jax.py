"""Policies and environments written with no thought for the engine give `scan`'s results."""

import dataclasses
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from acap_jax import (
    UCB1,
    Choice,
    Environment,
    Item,
    Policy,
    Problem,
    Tent,
    check,
    parameter,
    run,
    structural,
)
from acap_jax.cli.catalogue import registered
from acap_jax.control import when

BENCHMARKED = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "policies.py"))
settings = dataclasses.dataclass(frozen=True, kw_only=True)


@settings
class Forgetful(Policy):
    """A bin's tally is cut when it reaches 200 items, so `fullest` is at most 199."""

    bins: int = structural(20)

    def init(self, params, problem):
        return jnp.zeros((self.bins, problem.classifiers, 2), jnp.int32), jnp.int32(0)

    def select(self, params, state, observation, key):
        cell = (observation.context[0, 0] * self.bins).astype(jnp.int32)
        n, wins = state[0][cell].T + 1
        arm = jnp.argmax(wins / n + jnp.sqrt(2 / n))
        return Choice(classifier=arm[None]), (cell, arm)

    def update(self, params, state, receipt, feedback):
        outcome = jnp.stack([feedback.labelled[0], feedback.correct[0]]).astype(jnp.int32)
        table = state[0].at[receipt].add(outcome)
        table = jax.vmap(lambda row: when(row[:, 0].sum() >= 200, lambda x: x // 8, row))(table)
        return table, jnp.maximum(state[1], table[..., 0].sum(1).max())

    def summary(self, params, state):
        return {"fullest": state[1]}


@settings
class Restarting(Policy):
    """After each restart its bonus is inf x 0."""

    period: int = parameter(5000)

    def init(self, params, problem):
        return jnp.ones((problem.classifiers, 2), jnp.int32)

    def select(self, params, state, observation, key):
        n, wins = state.T
        arm = jnp.argmax((wins + 1) / (n + 1) + jnp.sqrt(2 / n) * (n > 0) - 0.5 * (n == 0))
        return Choice(classifier=arm[None]), (arm, observation.t)

    def update(self, params, state, receipt, feedback):
        outcome = jnp.stack([feedback.labelled[0], feedback.correct[0]]).astype(jnp.int32)
        return jnp.where(receipt[1] % params["period"] == 0, 0, state.at[receipt[0]].add(outcome))


@settings
class Rejecting(Environment):
    """Contexts from a normal distribution, drawn again until they fall in [0, 1]."""

    def problem(self, learners):
        return Problem(learners, classifiers=2, context_types=1)

    def draw(self, params, t, key):
        def again(carry):
            return carry[0] + 1, 0.5 + 0.3 * jax.random.normal(jax.random.fold_in(key, carry[0]))

        x = lax.while_loop(lambda carry: (carry[1] < 0) | (carry[1] > 1), again, (0, -1.0))[1]
        accuracy = jnp.array([x, 1 - x])
        return Item(context=x[None], correct=jax.random.uniform(key) < accuracy, accuracy=accuracy)


def on_both_engines(policy, env, horizon):
    """The kernel's results. Rounding may send one seed another way."""
    fused, scan = (run(policy, env, seeds=16, horizon=horizon, engine=e) for e in ("fused", "scan"))
    assert np.sum(~np.isclose(fused["regret"], scan["regret"], 1e-4)) <= 1
    return fused


def test_a_loop_under_vmap_obeys_each_element():
    assert np.all(on_both_engines(Forgetful(), Tent(), 5000)["fullest"] == 199)


@pytest.mark.slow
def test_a_mask_clears_an_infinite_bonus():
    on_both_engines(Restarting(period=500), Tent(), 2000)


@pytest.mark.slow
def test_an_environment_that_draws_until_it_accepts():
    on_both_engines(UCB1(), Rejecting(), 1000)


@pytest.mark.slow
@pytest.mark.parametrize("policy", BENCHMARKED["POLICIES"])
def test_the_benchmarks_policies(policy):
    on_both_engines(policy(), Tent(), 300)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("sliding_ucb", "wang")))
        for name in registered("policy")
    ],
)
def test_the_checker_passes_every_built_in_policy(name):
    policy = registered("policy")[name]
    env = registered("env")["s2" if policy.needs else "tent"]()
    assert check(policy(**({"tau": 5000} if "tau" in policy.names() else {})), env) == []
