"""Keys for each replica, environments with a state, users' metrics and traces."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from acap_jax import (
    ACAP,
    ACAPW,
    UCB1,
    Choice,
    Costs,
    Environment,
    InputError,
    Item,
    Learner,
    Live,
    Problem,
    Tent,
    Uniform,
    band,
    check,
    run,
    summarise,
    trace,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rotting(Environment):
    """Each pull halves an arm's mean. The context walks at random, from a random start."""

    def problem(self, learners):
        return Problem(learners, classifiers=3, context_types=1, unbounded_contexts=True)

    def init(self, params, key):
        first = jax.random.uniform(key, (4,), minval=1, maxval=2)
        return {"means": first[:3], "place": first[3:]}

    def draw(self, params, t, key, state):
        return Item(state["place"], reward=state["means"], mean_reward=state["means"])

    def update(self, params, state, t, item, choice, key):
        step = jnp.where(jax.random.bernoulli(key), 1.0, -1.0)
        means = state["means"].at[choice.classifier].multiply(0.5)
        return {"means": means, "place": item.context + step}

    def measure(self, params, slot):
        return {f"arm_{k}": slot.env_state["means"][k] for k in range(3)}


@pytest.mark.parametrize(
    ("feed", "engine"), [("independent", "fused"), ("shared", "scan"), ("round_robin", "fused")]
)
def test_an_environments_state_follows_the_choices(feed, engine):
    rows = trace(Uniform(), Rotting(feed=feed), seed=4, horizon=24, learners=2, engine=engine)
    rows = rows[rows["present"]]
    streams = [rows] if feed == "round_robin" else [own for _, own in rows.groupby("learner")]
    for own in streams:
        means = rows.filter(like="arm_").values[0].copy()  # all begin with the seed's instance
        for row in own.itertuples():
            assert row.reward == pytest.approx(means[row.choice], abs=1e-9)
            assert row.regret == pytest.approx(means.max() - means[row.choice], abs=1e-6)
            means[row.choice] /= 2
        np.testing.assert_allclose(own["context_1"].diff().abs()[1:], 1, atol=1e-5)
    walks = {tuple(own["context_1"]) for own in streams}
    assert len(walks) == (2 if feed == "independent" else 1)


def test_a_jitted_update_counts_too():
    jitted = rotting(update=jax.jit(Rotting.update, static_argnums=0))
    rows = trace(Uniform(), jitted, horizon=5, engine="scan")
    assert rows["context_1"].diff().abs()[1:].round(3).eq(1).all()


def test_instances_vary_by_seed_and_not_by_policy_or_batch_and_the_bands_count_them():
    found = run([Uniform(), UCB1()], Rotting(), seeds=500, horizon=1, curves=["arm_0"])
    first = found["arm_0"].values
    np.testing.assert_array_equal(first[0], first[1])
    assert summarise(found)["arm_0_se"][0] == pytest.approx((1 / 12 / 500) ** 0.5, rel=0.1)
    low, high = band(found, "arm_0")
    assert low[0, -1] < 1.5 < high[0, -1]
    late = run(Uniform(), Rotting(), seeds=3, first_seed=497, horizon=1)
    np.testing.assert_array_equal(late["arm_0"][0], first[0, 497:])


class Keyed(Learner):
    """It keeps a key and a random arm, and sums a draw from each key that a receipt brings."""

    def start(self, params, problem, key):
        return jax.random.randint(key, (), 0, problem.classifiers), key, 0.0

    def choose(self, params, state, observation, key):
        return Choice(state[0]), (key, jax.random.uniform(key))

    def learn(self, params, state, receipt, feedback):
        arm, own, strayed = state
        gap = jnp.abs(jax.random.uniform(receipt[0]) - receipt[1])
        return arm, own, strayed + jnp.where(feedback.labelled, 1 + gap, 0)

    def measure(self, params, slot):
        return {
            "arm_per_item": slot.policy_state[0],
            "luck": jax.random.uniform(slot.policy_state[1]),
        }

    def summary(self, params, state):
        return {"arms": state[0], "labels": state[2]}


@pytest.mark.parametrize("engine", [pytest.param("scan", marks=pytest.mark.slow), "fused"])
def test_keys_begin_a_policy_stay_in_its_state_and_travel_in_receipts(engine):
    found = run(Keyed(), Tent(delay=4), seeds=400, horizon=30, learners=2, engine=engine).squeeze()
    assert (found["labels"] == 26).all()
    arms = found["arms"].values
    assert np.abs(np.bincount(arms.astype(int).ravel()) - 100).max() < 40
    assert (arms[:, 0] == arms[:, 1]).mean() < 0.2
    np.testing.assert_allclose(found["arm_per_item"], arms.mean(axis=1))
    assert found["luck"].mean() == pytest.approx(15, abs=1.3)


def test_live_gives_a_key_as_a_run_does_and_saves_it(tmp_path):
    arm = trace(Keyed(), Tent(), seed=9, horizon=1, engine="scan")["choice"].item()
    live, later = (Live(Keyed(), 8, 3, seed=9) for _ in range(2))
    ticket = live.select([0.1, 0.2, 0.3])
    live.save(tmp_path / "state")
    later.load(tmp_path / "state")
    later.update(ticket, True)
    assert (ticket.classifier, later.state[2].item()) == (arm, 1)


def measuring(values):
    return type("Measuring", (Tent,), {"measure": lambda self, params, slot: values(slot)})()


def test_an_own_metric_equals_the_built_in_one_that_it_restates():
    def values(slot):
        accuracy = slot.item.accuracy
        gap = accuracy.max() - accuracy[slot.choice.classifier]
        return {"gap": gap, "wrong_share": 1 - slot.reward}

    found = run(UCB1(), measuring(values), seeds=16, horizon=300, learners=2, curves=["gap"])
    for part in ("", "_mean", "_se"):
        np.testing.assert_allclose(found[f"gap{part}"], found[f"regret_full{part}"], atol=1e-4)
        np.testing.assert_allclose(found[f"wrong_share{part}"], found[f"error{part}"], atol=1e-12)
    assert found["gap_curves"].shape == (1, 16, found.sizes["checkpoint"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda slot: {"regret": slot.t}, "measure has the key 'regret'"),
        (lambda slot: {"gap_mean": slot.t}, "measure has the key 'gap_mean'"),
        (lambda slot: {"a/b": slot.t}, "letters, digits and _"),
        (lambda slot: {"all": slot.item.accuracy}, "one number for 'all'"),
        (lambda slot: slot.t, "must return a dict"),
        (lambda slot: {"odd": jnp.log(slot.t - 2.0)}, "measure was nan with seed"),
    ],
)
def test_a_wrong_metric_is_named(values, message):
    with pytest.raises(InputError, match=message):
        run(Uniform(), measuring(values), seeds=2, horizon=5)


def rotting(**methods):
    return type("Mine", (Rotting,), methods)()


class Frozen(Environment):
    def problem(self, learners):
        return Problem(learners, 2, 1)

    def draw(self, params, t, key):
        rng = np.random.default_rng(0)
        return Item(jnp.float32(rng.random(1)), jnp.asarray(rng.random(2) < 0.5))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (rotting(draw=lambda s, p, t, key: None), "draw(self, params, t, key, state)"),
        (rotting(update=lambda s, p, state, choice: state), "update(self, params, state, t, item"),
        (
            rotting(update=lambda s, p, state, t, item, choice, key: state | {"place": t}),
            "the environment's state['place'] is",
        ),
        (Frozen(), "every seed meets the same items"),
    ],
)
def test_check_names_an_environments_mistake(env, message):
    assert message in " ".join(check(env))


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "engine"), [(ACAP(), "scan"), (ACAPW(), "fused")])
def test_a_trace_adds_up_to_its_seeds_curves(policy, engine):
    env = Tent(tau=300, delay=2, missing=0.1, feed="round_robin")
    same = {"horizon": 700, "learners": 2, "costs": Costs(peer=0.05), "engine": engine}
    batch = run(policy, env, seeds=20, **same).squeeze("point").sel(seed=17, curve_seed=17)
    rows = trace(policy, env, seed=17, **same)
    curve = rows.groupby("slot")["regret"].sum().cumsum() / 2
    np.testing.assert_array_equal(curve[batch["slot"].values], batch["regret_curves"])
    seen = rows[rows["present"]]
    assert len(rows) == 2 * len(seen) == 1400
    assert 1 - seen["correct"].mean() == pytest.approx(batch["error"].item())
    assert (seen["reward"] - seen["cost"]).mean() == pytest.approx(batch["reward"].item())
    for phase, share in seen["phase"].value_counts(normalize=True).items():
        assert share == pytest.approx(batch[f"{phase}_share"].item())
    assert (seen["main_context"] == 1).sum() / 2 == batch["main_context_1"]
    part = trace(policy, env, seed=17, slots=range(500, 600), **same)
    pd.testing.assert_frame_equal(part, rows[998:1198].reset_index(drop=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slots": range(5)}, "range of slots from 1"),
        ({"slots": range(1, 200), "horizon": 100}, "past horizon=100"),
        ({"horizon": 10**9}, "holds at most"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_a_trace_refuses_what_it_cannot_give(arguments, message):
    with pytest.raises(InputError, match=message):
        trace(UCB1(), Tent(), **arguments)


DEBUGGED = """
import sys
from test_replica_state import *

class Printing(Keyed):
    def choose(self, params, state, observation, key):
        assert float(observation.context[0]) < 100 and int(state[0]) < 3
        return super().choose(params, state, observation, key)

trace(Printing(), Rotting(delay=2), seed=3, horizon=6, learners=2).to_pickle(sys.argv[1])
"""


@pytest.mark.slow
def test_without_jit_a_policy_sees_plain_values_and_the_trace_is_the_same(tmp_path):
    variables = os.environ | {"JAX_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", DEBUGGED, tmp_path / "rows"]
    subprocess.run(command, env=variables, cwd=Path(__file__).parent, check=True)
    compiled = trace(Keyed(), Rotting(delay=2), seed=3, horizon=6, learners=2, engine="scan")
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "rows"), compiled, rtol=1e-6)
