"""The schemes of Table II against peers, and against plain transcriptions."""

import math

import jax
import numpy as np
import pytest
from helpers import fitted, history
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from acap_jax import (
    DDD,
    S2,
    Adaboost,
    Blum,
    Majority,
    OnlineAdaboost,
    TrackExpert,
    Wang,
    WeightedMajority,
)
from acap_jax.core.randomness import DrawsFor, slot_key


def played(policy, horizon=1500):
    point = fitted(policy, S2(), horizon=horizon)
    state, items, _, choice, _ = history(point)
    return (
        state,
        jax.tree.map(lambda field: field[:, 0], items),
        choice.label[:, 0],
        point.env.pool(),
    )


def voted(weights, predictions):
    return int(np.dot(weights, 2 * np.asarray(predictions) - 1) >= -1e-6 * np.abs(weights).max())


@pytest.mark.parametrize(
    ("policy", "if_wrong", "if_right"),
    [(Majority(), 1, 1), (WeightedMajority(), 0.5, 1), (Blum(), 0.5, 1.5), (TrackExpert(), 0.5, 1)],
)
def test_votes_of_the_fixed_pool(policy, if_wrong, if_right):
    _, items, labels, _ = played(policy)
    weights, tracks = np.ones(8), policy.name == "track_expert"
    for predictions, truth, label in zip(items.predictions, items.label, labels, strict=True):
        assert label == voted(weights, predictions)
        if label != truth or tracks:
            weights *= np.where(predictions == truth, if_right, if_wrong)
        if tracks:
            weights = 0.99 * weights + 0.01 * (weights.sum() - weights) / 7
        weights /= weights.sum()


def test_weights_agree_with_river():
    base, ensemble, optim = (
        pytest.importorskip(f"river.{x}") for x in ("base", "ensemble", "optim")
    )

    class Expert(base.Regressor):
        def __init__(self, number):
            self.number = number

        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return x[self.number]

    state, items, _, _ = played(TrackExpert(share=0), horizon=150)
    peer = ensemble.EWARegressor(
        [Expert(n) for n in range(8)], optim.losses.Absolute(), learning_rate=math.log(2)
    )
    for predictions, label in zip(items.predictions.tolist(), items.label.tolist(), strict=True):
        peer.learn_one(dict(enumerate(predictions)), label)
    np.testing.assert_allclose(state[0], peer.weights, rtol=1e-4)


def boosted(importance, wrong):
    error = np.clip(importance[wrong].sum() / importance.sum(), 1e-4, 1 - 1e-4)
    importance = np.where(wrong, importance / error, importance / (1 - error))
    return importance / importance.mean(), math.log((1 - error) / error) / 2


def test_adaboost():
    _, items, labels, pool = played(Adaboost())
    wrong, importance, votes = ~pool.boosting_correct, np.ones(20_000), np.zeros(8)
    for _ in range(50):
        best = np.argmin(importance @ wrong)
        importance, weight = boosted(importance, wrong[:, best])
        votes[best] += weight
    assert labels.tolist() == [voted(votes, predictions) for predictions in items.predictions]


def peer_fit(x, y, importance=None):
    model = LogisticRegression(C=1000, tol=1e-10, solver="newton-cholesky").fit(
        x[:, :-1], y, importance
    )
    return np.append(model.coef_, model.intercept_)


def fan(members, x, y):
    importance, votes = np.ones(len(y)), []
    for member in members[1:]:
        importance, weight = boosted(importance, (x @ member > 0) != y)
        votes.append(weight)
    newest = peer_fit(x, y, importance)
    return np.vstack([members[1:], newest]), [*votes, boosted(importance, (x @ newest > 0) != y)[1]]


def wang(members, x, y):
    held_out = np.empty(len(y))
    for fold in (0, 1):
        held_out[fold::2] = expit(x[fold::2] @ peer_fit(x[1 - fold :: 2], y[1 - fold :: 2]))
    errors = np.array([np.mean((y - p) ** 2) for p in [*expit(members @ x.T), held_out]])
    guessing = sum(share * (1 - share) ** 2 for share in (y.mean(), 1 - y.mean()))
    kept = np.argsort(errors)[:8]
    return np.vstack([members, peer_fit(x, y)])[kept], np.maximum(0, guessing - errors[kept])


@pytest.mark.parametrize(
    ("policy", "renew"), [(OnlineAdaboost(block=300), fan), (Wang(block=300), wang)]
)
def test_ensembles_that_retrain_on_blocks(policy, renew):
    state, items, labels, pool = played(policy)
    x, members, votes, expected = (
        np.column_stack([items.features, np.ones(1500)]),
        pool.weights,
        np.ones(8),
        [],
    )
    for block in np.split(np.arange(1500), 5):
        opinions = (
            np.sign(x[block] @ members.T) if renew is fan else expit(x[block] @ members.T) - 0.5
        )
        expected.extend(opinions @ votes >= -1e-6)
        members, votes = renew(members, x[block], items.label[block])
    assert np.mean(labels != expected) < 0.003
    np.testing.assert_allclose(state.ensemble.votes, votes, atol=0.03)
    assert not np.isin(state.ensemble.members[:, 0], pool.weights[:, 0].astype(np.float32)).all()


class Bagging:
    def __init__(self, weights):
        self.weights, self.squares = weights.copy(), np.zeros_like(weights)

    def predict(self, x):
        return voted(np.ones(8), self.weights @ x > 0)

    def learn(self, x, y, copies):
        gradient = np.outer(copies * (y - expit(self.weights @ x)), x)
        self.squares += gradient**2
        self.weights += 0.5 * gradient / np.sqrt(self.squares + 0.01)


def test_ddd():
    horizon = 4000
    _, items, labels, pool = played(DDD(drift_level=0.98), horizon)
    draws = np.array(
        jax.vmap(lambda t: jax.random.uniform(slot_key(0, DrawsFor.POLICY, t), (4, 8)))(
            np.arange(1, horizon + 1)
        )
    )
    copies = stats.poisson.ppf(draws, np.array([[1], [0.1], [1], [1]])).clip(0)
    bags = {"new low": Bagging(pool.weights), "new high": Bagging(pool.weights)}
    record, gaps, gap, peak, drifts, expected = [], [], 0, 0, 0, []
    for x, y, own_copies in zip(
        np.column_stack([items.features, np.ones(horizon)]), items.label, copies, strict=True
    ):
        said = {name: bag.predict(x) for name, bag in bags.items()}
        voters = [name for name in bags if name != "new high"]
        standing = [sum(right[name] for right in record) if record else 1 for name in voters]
        expected.append(
            voted(standing, [said[name] for name in voters]) if len(voters) > 1 else said["new low"]
        )
        record.append({name: label == y for name, label in said.items()})
        accuracy = (
            {name: sum(right[name] for right in record) / len(record) for name in voters}
            if len(voters) > 1
            else {}
        )
        gap, drifted = gap + 1, False
        if said["new low"] != y:
            gaps, gap = [*gaps, gap], 0
            if len(gaps) >= 30:
                peak = max(peak, reach := np.mean(gaps) + 2 * np.std(gaps))
                drifted = reach < 0.98 * peak
        if drifted:
            kept = (
                "old high"
                if accuracy and accuracy["old high"] >= accuracy["new low"]
                else "new low"
            )
            empty = {name: Bagging(0 * pool.weights) for name in ("new low", "new high")}
            bags = empty | {"old low": bags[kept], "old high": bags["new high"]}
            record, gaps, gap, peak, drifts = [], [], 0, 0, drifts + 1
        elif accuracy:
            spread = {name: math.sqrt(a * (1 - a) / len(record)) for name, a in accuracy.items()}
            if accuracy["new low"] > max(accuracy["old low"], accuracy["old high"]):
                bags = {name: bags[name] for name in ("new low", "new high")}
            elif all(
                accuracy["old high"] - spread["old high"] > accuracy[n] + spread[n]
                for n in ("new low", "old low")
            ):
                bags = {"new low": bags["old high"], "new high": bags["new high"]}
        for bag, times in zip(bags.values(), own_copies, strict=False):
            bag.learn(x, y, times)
    assert drifts >= 2
    assert labels.tolist() == expected
