"""Against values from scalar simulators that were written apart from this package."""

import numpy as np
import pytest

from acap_jax import ACAP, ACAPW, UCB1, Costs, Tent, run

FOUR = {"learners": 4}
ROWS = {
    "acap": (ACAP(), Tent(), {}, {"error": (0.15705, 0.00018)}),
    "W1": (
        ACAP(A=50, p=1.5, z=0.3, scale=0.05),
        Tent(),
        {},
        {"error": (0.17419, 0.00013), "regret": (1198.8, 0.35)},
    ),
    "ucb1": (UCB1(), Tent(), {}, {"error": (0.22169, 0.00014)}),
    "shared": (ACAP(), Tent(feed="shared"), FOUR, {"error": (0.15613, 0.00025)}),
    "round robin": (ACAP(), Tent(feed="round_robin"), FOUR, {"error": (0.17370, 0.00007)}),
    "independent": (
        ACAP(),
        Tent(),
        FOUR,
        {
            "error": (0.15196, 0.00014),
            "regret": (754.6, 2.7),
            # These are known to four places, with no standard error: allow one in the last.
            "explore_own_share": (0.0070, 0.00005 / 2),
            "train_share": (0.0007, 0.00005 / 2),
            "explore_peer_share": (0.0142, 0.00005 / 2),
        },
    ),
    "costs": (
        ACAP(),
        Tent(),
        FOUR | {"costs": Costs(classifier=0.02, peer=0.1)},
        {"error": (0.19546, 0.00014), "regret": (891.8, 1.6), "regret_full": (935, 1.6)},
    ),
    "drift": (ACAP(), Tent(tau=20000), {}, {"error": (0.18023, 0.00012)}),
    "drift, window": (ACAPW(half_window=2000), Tent(tau=20000), {}, {"error": (0.18278, 0.00010)}),
    "drift, window, shared": (
        ACAPW(half_window=2000),
        Tent(tau=20000, feed="shared"),
        FOUR,
        {"error": (0.17431, 0.00017)},
    ),
}


SLOW = {"shared", "round robin", "drift, window", "drift, window, shared"}


@pytest.mark.parametrize(
    "row", [pytest.param(row, marks=[pytest.mark.slow] * (row in SLOW)) for row in ROWS]
)
def test_tent(row):
    policy, env, settings, expected = ROWS[row]
    results = run(policy, env, seeds=128 // (2 if settings else 1), **settings).isel(
        point=0, checkpoint=-1
    )
    for metric, (value, se) in expected.items():
        combined = np.hypot(se, results[f"{metric}_se"].item())
        assert results[f"{metric}_mean"].item() == pytest.approx(value, abs=4 * combined), metric
