"""Zooming, ABSE and epsilon-greedy against plain transcriptions, on unbounded trees."""

import dataclasses
import math
from collections import defaultdict

import numpy as np
import pytest
from helpers import Edges, fitted, history

from acap_jax import ABSE, Costs, EpsilonGreedy, InputError, Tent, Zooming, run

HORIZON = 2500
PROBLEMS = [
    (Tent(classifiers=4, context_types=2), {}),
    pytest.param(Edges(), {}, marks=pytest.mark.slow),
    pytest.param(
        Tent(classifiers=4, context_types=1, alpha=0.5),
        {"learners": 2, "costs": Costs(peer=0.05)},
        marks=pytest.mark.slow,
    ),
]


def streams(point):
    """For each learner: its contexts, who was right, its costs, and its choices."""
    _, items, _, choice, _ = history(point)
    for learner, cost in enumerate(point.params.cost):
        yield items.context[:, learner], items.correct[:, learner], cost, choice, learner


def cell_of(x, level):
    return level, *(max(0, math.ceil(float(own) * 2**level) - 1) for own in x)


def plain_zooming(policy, contexts, correct, cost):
    samples, split = defaultdict(list), set()

    def active(arm, x):
        level = 0
        while (arm, cell_of(x, level)) in split:
            level += 1
        return arm, cell_of(x, level)

    def radius(cell):
        return policy.scale * math.sqrt(math.log(HORIZON) / (1 + len(samples[cell])))

    def variation(cell):
        return policy.L * (2.0 ** -cell[1][0]) ** policy.alpha

    for x, right in zip(contexts, correct, strict=True):
        cells = [active(arm, x) for arm in range(len(cost))]
        means = [sum(samples[c]) / len(samples[c]) if samples[c] else 1 for c in cells]
        index = means - cost + [2 * variation(cell) + radius(cell) for cell in cells]
        yield (arm := np.argmax(index >= index.max() - 1e-6)), cells[arm][1][0]
        samples[cells[arm]].append(int(right[arm]))
        if radius(cells[arm]) <= variation(cells[arm]):
            split.add(cells[arm])


def plain_abse(policy, contexts, correct, cost):
    K, D = len(cost), contexts.shape[1]
    narrowest = (K * math.log(K) / HORIZON) ** (1 / (D + 2 * policy.alpha))
    cells = {}
    for x, right in zip(contexts, correct, strict=True):
        level, live = 0, list(range(K))
        while True:
            fresh = {"live": live, "turn": 0, "round": 0, "sums": np.zeros(K), "split": False}
            cell = cells.setdefault(cell_of(x, level), fresh)
            if not cell["split"]:
                break
            level, live = level + 1, cell["live"]
        yield (arm := cell["live"][cell["turn"]]), level
        cell["sums"][arm] += right[arm]
        cell["turn"] += 1
        if cell["turn"] == len(cell["live"]):
            cell["turn"], cell["round"] = 0, (s := cell["round"] + 1)
            w, rewards = 2.0**-level, cell["sums"] / s - cost
            U = policy.scale * 2 * math.sqrt(2 * max(math.log(HORIZON * w**D / s), 1) / s)
            best = rewards[cell["live"]].max()
            cell["live"] = [k for k in cell["live"] if rewards[k] >= best - 2 * U]
            is_due = 4 * policy.L * D ** (policy.alpha / 2) * w**policy.alpha >= U
            cell["split"] = is_due and len(cell["live"]) > 1 and w > narrowest


@pytest.mark.parametrize(("env", "settings"), PROBLEMS)
@pytest.mark.parametrize(
    ("kind", "scale", "plain"), [(Zooming, 0.2, plain_zooming), (ABSE, 0.15, plain_abse)]
)
def test_slot_by_slot(kind, scale, plain, env, settings):
    policy = kind(scale=scale, L=0.4, alpha=getattr(env, "alpha", 1))
    point = fitted(policy, env, horizon=HORIZON, **settings)
    while point.policy.can_grow and point.policy.depth < 6:  # the edges are crowded
        policy = point.policy.enlarged()
        point = dataclasses.replace(point, policy=policy)
    for contexts, correct, cost, choice, learner in streams(point):
        arms, levels = np.array(list(plain(policy, contexts, correct, cost.astype(float)))).T
        np.testing.assert_array_equal(choice.classifier[:, learner], arms)
        assert levels.max() >= 2
        assert np.bincount(arms[-500:]).std() > 5  # it has learnt, and does not only take turns


def test_epsilon_greedy_explores_at_its_rate_and_is_otherwise_greedy():
    point = fitted(EpsilonGreedy(epsilon=0.2, bins=3, types=1), Tent(classifiers=4), horizon=3000)
    ((contexts, correct, _, choice, _),) = streams(point)
    arms, explores = choice.classifier[:, 0], choice.phase[:, 0] == 0
    count, right = np.zeros((2, 3, 4))
    for x, outcomes, arm, at_random in zip(contexts, correct, arms, explores, strict=True):
        cell = math.ceil(3 * x[0]) - 1
        means = np.where(count[cell] > 0, right[cell] / np.maximum(count[cell], 1), 2)
        assert at_random or means[arm] >= means.max() - 1e-6
        count[cell, arm] += 1
        right[cell, arm] += outcomes[arm]
    np.testing.assert_allclose(np.bincount(arms[explores]) / 3000, 0.05, atol=0.016)


@pytest.mark.slow
def test_zooming_that_outgrows_its_tree_is_repeated_deeper():
    """The repeated types crowd the diagonal, which the first guess at the depth does not know."""
    env = Tent(classifiers=2, context_types=2, correlation=1)
    point = fitted(Zooming(scale=0.2, L=0.4), env, horizon=HORIZON)
    ((contexts, correct, cost, _, _),) = streams(point)
    arms, levels = np.array(list(plain_zooming(point.policy, contexts, correct, cost))).T
    assert levels.max() > point.policy.depth
    found = run(Zooming(scale=0.2, L=0.4), env, seeds=1, horizon=HORIZON)
    assert found["error"].item() == pytest.approx(1 - correct[np.arange(HORIZON), arms].mean())


@pytest.mark.parametrize("kind", [Zooming, ABSE])
def test_too_many_cells_are_refused(kind):
    with pytest.raises(InputError, match=r"fewer policy\.types"):
        fitted(kind(), Tent(context_types=30))
