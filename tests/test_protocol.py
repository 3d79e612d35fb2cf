"""The contract that every policy keeps, and the uses that the protocol must allow."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import fitted, history, write_stream

import acap_jax
from acap_jax import ACAP, ACAPW, UCB1, File, InputError, Tent, run
from acap_jax.core.protocol import Choice, Feedback, Observation, Policy
from acap_jax.core.randomness import DrawsFor, slot_key


def one_slot(point, state, t, present=True):
    model, params, t = point.structure, point.params, jnp.int32(t)
    items = model.source.items(params.env, np.int32(0), None, t)
    observation = Observation(t, jnp.full(point.run.learners, present), items.context, params.cost)
    return model.policy.select(params.policy, state, observation, slot_key(0, DrawsFor.POLICY, t))


def news(learners, arrived, labelled):
    return Feedback(
        jnp.full(learners, arrived), jnp.full(learners, labelled), jnp.ones(learners, bool)
    )


@pytest.mark.parametrize("name", ["ACAP", "ACAPW", "UCB1", "Uniform"])
def test_state_keeps_its_types_and_ignores_absent_items(name):
    point = fitted(getattr(acap_jax, name)(), Tent(), learners=3, horizon=50)
    policy, params = point.structure.policy, point.params

    @jax.jit
    def idle_slot(state):
        return policy.update(
            params.policy, state, one_slot(point, state, 1, False)[1], news(3, False, False)
        )

    state = point.structure.init(params, 0).policy
    with jax.numpy_dtype_promotion("strict"):
        after = idle_slot(state)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), state, after)


def late_label(policy, delay):
    """The state when slot 1's label comes after `delay` more items, whose labels never do."""
    point = fitted(policy, Tent(context_types=1), horizon=100)
    update = jax.jit(
        lambda *arguments: point.structure.policy.update(point.params.policy, *arguments)
    )
    select = jax.jit(lambda state, t: one_slot(point, state, t)[1])
    state, receipts = point.structure.init(point.params, 0).policy, []
    for t in range(1, delay + 2):
        receipts.append(select(state, t))
        state = update(state, receipts[-1], news(1, True, False))
    return update(state, receipts[0], news(1, False, True))


def test_a_late_label_is_credited_to_its_cube_though_that_has_split():
    state = late_label(ACAP(), delay=5)
    assert state.count[0, 1].sum() == state.count.sum() == 1
    assert state.mean[0, 1].max() == 1
    assert state.partition.arrivals.sum() == 6


@pytest.mark.parametrize(("delay", "credited"), [(6, 1), (7, 0)])
def test_a_late_label_is_dropped_once_its_window_has_gone(delay, credited):
    state = late_label(ACAPW(half_window=4), delay)
    assert (state.acting.count.sum(), state.listening.count.sum()) == (credited, 0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vote(Policy):
    name: ClassVar[str] = "vote"
    needs: ClassVar[frozenset[str]] = frozenset({"predictions"})

    def init(self, params, problem):
        return None

    def select(self, params, state, observation, key):
        return Choice(label=(observation.predictions.sum(axis=1) >= 4).astype(np.int32)), None

    def update(self, params, state, receipt, feedback):
        return None


def test_a_policy_can_give_a_label(tmp_path):
    env = File(path=write_stream(tmp_path / "stream.csv"))
    stream = env.params()
    wrong = (stream.predictions.sum(axis=1) >= 4) != stream.label
    results = run(Vote(), env, seeds=1).squeeze()
    assert results["error"] == pytest.approx(wrong.mean())
    assert results["excess_error"] == pytest.approx(
        wrong.mean() - (~stream.correct).mean(axis=0).min()
    )


def test_needs_are_checked_against_the_environment():
    with pytest.raises(InputError, match="needs predictions, which env=tent lacks"):
        run(Vote(), Tent())


@pytest.mark.parametrize("bonus", [1, 0.25])
def test_ucb1_follows_the_textbook(bonus):
    _, items, _, choice, _ = history(fitted(UCB1(bonus=bonus), Tent(classifiers=4), horizon=1500))
    count, right = np.zeros(4), np.zeros(4)
    for t, (correct, played) in enumerate(
        zip(items.correct[:, 0], choice.classifier[:, 0], strict=True)
    ):
        assert played == (
            t if t < 4 else np.argmax(right / count + bonus * np.sqrt(2 * np.log(t) / count))
        )
        count[played] += 1
        right[played] += correct[played]
