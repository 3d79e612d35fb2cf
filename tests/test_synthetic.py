"""S1 to S3, and the paper's tables on them."""

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from acap_jax import S1, S2, S3
from acap_jax.core import logistic
from acap_jax.core.randomness import DrawsFor, slot_key
from acap_jax.environments import synthetic

# Per cent error on S1, S2 and S3, from simulators written apart from this package: the unit
# domain, then the signed one. Their standard errors are at most 0.16.
EXPECTED = {
    "table2": {
        "AM": [17.1, 20.0, 19.0, 10.7, 10.8, 8.7],
        "WM": [18.2, 15.3, 15.0, 12.9, 12.2, 10.6],
        "Blum": [18.4, 15.5, 15.2, 13.9, 13.0, 11.3],
        "TrackExp": [15.7, 13.9, 13.9, 13.0, 12.0, 10.6],
        "ACAP": [7.9, 10.7, 11.0, 7.9, 9.6, 8.9],
        "ACAP-W": [8.4, 9.6, 10.5, 8.2, 9.3, 9.2],
    },
    "table3": {
        "UCB1": [17.2, 15.6, 16.1, 14.8, 13.6, 12.4],
        "Adap1": [8.9, 13.2, 12.5, 12.0, 11.7, 10.0],
        "Adap2": [11.1, 17.1, 16.3, 6.7, 11.7, 10.3],
        "Adap3": [16.5, 18.7, 17.9, 14.3, 14.2, 12.4],
        "ACAP": [8.0, 10.8, 11.1, 8.1, 9.3, 9.0],
        "ACAP-W": [8.7, 10.0, 10.9, 8.7, 9.5, 9.6],
        "The paper's benchmark": [6.4, 6.7, 7.1, 2.9, 4.2, 4.5],
        "Additive": [6.2, 7.9, 9.0, 4.5, 6.0, 6.6],
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("table", ["table3", pytest.param("table2", marks=pytest.mark.exhaustive)])
def test_the_tables(acap, tmp_path, table):
    untuned = "policy.p=4 policy.scale=0.3 policy.spread=0.5" + " policy.bins=4" * (
        table == "table3"
    )
    acap(f"-m -cn {table} env=s1,s2,s3 env.pool_seed=range(16) seeds=1 {untuned}")
    found = pd.read_csv(f"out/{table}.csv").sort_values(["domain", "data"], ascending=[False, True])
    for scheme, expected in EXPECTED[table].items():
        rows = found[found["scheme"] == scheme]
        assert (np.abs(rows["error"] - expected) < 4 * np.hypot(rows["se"], 0.16)).all(), scheme
    assert (
        found.query("scheme == 'ACAP' and data == 'S1'")["paper"].tolist()
        == [{"table2": 6.9, "table3": 7.4}[table]] * 2
    )
    assert r"$\pm$" in (tmp_path / "out" / f"{table}.tex").read_text()
    assert "| ACAP-W" in (tmp_path / "out" / f"{table}.md").read_text(encoding="utf-8")


def items_at(env, slots):
    env = env.fitted(None)
    params = jax.device_put(env.params())
    draw = jax.vmap(lambda seed, t: env.draw(params, t, slot_key(seed, DrawsFor.ENVIRONMENT, t)))
    return jax.device_get(jax.jit(draw)(np.arange(len(slots)), slots))


@pytest.mark.parametrize(
    ("env", "t", "w"),
    [
        (S1(), 15_000, 1),
        (S2(), 10_000, 1),
        (S2(domain="signed"), 10_001, 0),
        (S3(domain="signed"), 6001, 0.7),
    ],
)
def test_labels_and_accuracies(env, t, w):
    items = items_at(env, np.full(200_000, t))
    s = items.features.astype(float)
    assert (
        np.mean(items.label != (s[:, 3] > np.maximum(1 / (10 * s[:, 0]), w * s[:, 1] ** 2))) < 1e-5
    )
    for low in np.arange(0, 1, 0.25):
        part = (items.context[:, 0] >= low) & (items.context[:, 0] < low + 0.25)
        np.testing.assert_allclose(
            items.correct[part].mean(axis=0), items.accuracy[part].mean(axis=0), atol=0.008
        )

    # The tabulated accuracies against a Monte Carlo integral over the other two contexts.
    params, rng, some = env.fitted(None).params(), np.random.default_rng(0), 60
    others = rng.uniform(params.lowest, 1, (20_000, 3)).astype(np.float32)
    given = jax.jit(
        lambda x, d: synthetic.accuracy(
            params.weights, params.lowest, jax.numpy.asarray(others).at[:, d].set(x[d]), w
        ).mean(0)
    )
    exact = np.array(
        [np.max([given(x, d) for d in range(3)], axis=0) for x in items.features[:some]]
    )
    assert np.abs(items.one_context_accuracy[:some] - exact).mean() < 0.002


def test_the_pool_agrees_with_scikit_learn():
    features = synthetic.training_features("signed", 3)
    assert (features[1, :, 0].min(), features[7, :, 1].min()) == pytest.approx(
        (-0.5, 0.5), abs=0.01
    )
    weights = S1(domain="signed", pool_seed=3).pool().weights
    for block, ours in zip(features, weights, strict=True):
        labels = block[:, 3] > np.maximum(1 / (10 * block[:, 0]), block[:, 1] ** 2)
        peer = LogisticRegression(C=1 / logistic.RIDGE, tol=1e-12, solver="newton-cholesky").fit(
            block, labels
        )
        np.testing.assert_allclose(ours, [*peer.coef_[0], *peer.intercept_], rtol=1e-4, atol=1e-4)
