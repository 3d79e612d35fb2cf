"""The bandit baselines against peers and their definitions, and ACAP on a live stream."""

import jax
import numpy as np
import pytest
from helpers import fitted, history
from scipy import stats

from acap_jax import (
    ACAP,
    ACAPW,
    UCB1,
    BinnedUCB,
    InputError,
    LinUCB,
    Live,
    SlidingUCB,
    Tent,
    Thompson,
    run,
)
from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.policies.bandits.thompson import beta


def played(policy, horizon=600):
    _, items, _, choice, _ = history(
        fitted(policy, Tent(classifiers=3, context_types=2), horizon=horizon)
    )
    arms = choice.classifier[:, 0]
    return (
        items.context[:, 0].astype(float),
        arms,
        items.correct[np.arange(horizon), 0, arms].astype(int),
    )


@pytest.mark.parametrize(
    ("policy", "theirs"),
    [
        (UCB1(), {"alpha": 1}),
        (LinUCB(), {"alpha": 1, "l2_lambda": 1}),
    ],
)
def test_against_mabwiser(policy, theirs):
    contexts, arms, rewards = played(policy)
    x = np.column_stack([contexts, np.ones(len(arms))])

    def given(rows):
        return {"contexts": x[rows]} if policy.name == "linucb" else {}

    # MABWiser scores an arm that it has not seen as 0, so it starts once all have been played.
    start = max(np.argmax(arms == arm) for arm in range(3)) + 1
    mab = pytest.importorskip("mabwiser.mab")
    peer = mab.MAB([0, 1, 2], getattr(mab.LearningPolicy, type(policy).__name__)(**theirs))
    peer.fit(arms[:start], rewards[:start], **given(slice(start)))
    for t in range(start, len(arms)):
        now = slice(t, t + 1)
        assert peer.predict(**given(now)) == arms[t]
        peer.partial_fit(arms[now], rewards[now], **given(now))


def ucb1_choice(arms, rewards):
    count, right = (np.bincount(arms, weights, 3) for weights in (None, rewards))
    if 0 in count:
        return np.argmin(count)
    index = right / count + np.sqrt(2 * np.log(len(arms)) / count)
    return np.argmax(index >= index.max() - 1e-6)


def test_ucb_on_a_window():
    _, arms, rewards = played(SlidingUCB(window=40))
    assert arms.tolist() == [
        ucb1_choice(arms[max(0, t - 40) : t], rewards[max(0, t - 40) : t]) for t in range(600)
    ]


def test_ucb_on_bins():
    contexts, arms, rewards = played(BinnedUCB(bins=3))
    cell = np.ceil(3 * contexts) @ [1, 3]
    assert arms.tolist() == [
        ucb1_choice(arms[:t][cell[:t] == cell[t]], rewards[:t][cell[:t] == cell[t]])
        for t in range(600)
    ]


@pytest.mark.parametrize(("a", "b"), [(1, 1), (2, 7), (300, 40), (2e8, 5e7)])
def test_beta_draws(a, b):
    draws = beta(
        slot_key(0, DrawsFor.POLICY, 1),
        np.full(20_000, a, np.float32),
        np.full(20_000, b, np.float32),
    )
    assert stats.kstest(np.array(draws, float), stats.beta(a, b).cdf).pvalue > 0.001


def test_thompson_against_a_numpy_simulation():
    rng, seeds = np.random.default_rng(0), np.arange(1000)
    tallies, regret = np.ones((1000, 3, 2)), np.zeros(1000)
    for _ in range(500):
        accuracy = 0.9 - 0.4 * np.abs(rng.random((1000, 1)) - [0, 0.5, 1])
        arm = rng.beta(tallies[..., 1], tallies[..., 0]).argmax(axis=1)
        tallies[seeds, arm, (rng.random(1000) < accuracy[seeds, arm]).astype(int)] += 1
        regret += accuracy.max(axis=1) - accuracy[seeds, arm]
    found = run(Thompson(), Tent(classifiers=3), seeds=1000, horizon=500)
    assert stats.ttest_ind(found["regret"][0], regret).pvalue > 0.001


@pytest.mark.parametrize("policy", [ACAP(inherit=5), ACAPW(half_window=90)])
def test_live_makes_the_simulations_choices_across_a_save(policy, tmp_path):
    _, items, _, choice, _ = history(fitted(policy, Tent(), horizon=400), seed=5)
    live = Live(policy, classifiers=8, context_types=3, seed=5)
    for t in range(400):
        ticket = live.select(items.context[t, 0])
        assert ticket.classifier == choice.classifier[t, 0]
        if t == 200:
            live.save(tmp_path / "state")
            live = Live(policy, classifiers=8, context_types=3, seed=5)
            live.load(tmp_path / "state")
        live.update(ticket, items.correct[t, 0, ticket.classifier])


def test_live_with_late_labels_and_bad_input(tmp_path):
    live = Live(ACAP(), classifiers=4, context_types=1, learners=2)
    tickets = [live.select([1.0], learner=n % 2) for n in range(30)]
    for ticket in tickets[::-1]:
        live.update(ticket, None if ticket.number > 2 else True)
    assert jax.device_get(live.state.partition.arrivals).sum() == 30
    assert live.state.count[0, 1].sum() == 2
    with pytest.raises(InputError, match="updated once"):
        live.update(tickets[0], True)
    with pytest.raises(InputError, match=r"in \[0, 1\]"):
        live.select([np.nan])
    live.save(tmp_path / "state")
    with pytest.raises(InputError, match="other settings"):
        Live(ACAP(z=0.2), classifiers=4, context_types=1, learners=2).load(tmp_path / "state")


@pytest.mark.parametrize("policy", [ACAP(), LinUCB(), Thompson()], ids=lambda policy: policy.name)
def test_live_chooses_alike_under_x64(policy):
    def choices():
        live, chosen = Live(policy, classifiers=3, context_types=1, horizon=99), []
        for x in np.linspace(0, 1, 40):
            chosen.append(ticket := live.select([x]))
            live.update(ticket, ticket.classifier == int(3 * x))
        return chosen

    with jax.enable_x64(True):
        found = choices()
    assert found == choices()
