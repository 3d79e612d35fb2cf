import math

import pytest

from acap_jax import theory


@pytest.mark.parametrize("alpha", [0.25, 0.5, 1, 2])
@pytest.mark.parametrize("D", [1, 3])
def test_exponents_are_the_papers_closed_forms(alpha, D):
    root, drift_root = math.sqrt(9 * alpha**2 + 8 * alpha * D), math.sqrt(9 * alpha**2 + 16 * alpha)
    printed = (2 * D + alpha + root) / (2 * D + 3 * alpha + root)
    assert theory.regret_exponent(alpha, D) == pytest.approx(printed)
    assert theory.drift_exponent(alpha) == pytest.approx(-2 * alpha / (4 + 3 * alpha + drift_root))
    # Exploration, z + D / (D + p), is what the choice of p balances against it.
    p, z = theory.split_exponent(alpha, D), theory.control_exponent(alpha, D)
    assert z + D / (D + p) == pytest.approx(printed)
    balanced = theory.clup_control_exponent(alpha, D) + D / (3 * alpha + D)
    assert theory.clup_regret_exponent(alpha, D) == pytest.approx(balanced)
    clup_z = theory.clup_control_exponent(alpha, D)
    assert theory.clup_regret_exponent_at(alpha, alpha, clup_z, D) == pytest.approx(balanced)
    # No other p and z do better than the theorem's.
    assert theory.regret_exponent_at(alpha, p, z, D) == pytest.approx(printed)
    for more_p, more_z in [(1.1, 1), (0.9, 1), (1, 1.1), (1, 0.9), (1.1, 1 / 1.1), (0.9, 1 / 0.9)]:
        assert theory.regret_exponent_at(alpha, p * more_p, z * more_z, D) > printed + 1e-4


def test_exact_powers_round_the_right_way():
    assert [theory.half_window(1, tau) for tau in (32, 1e5, 1e5 - 1)] == [16, 10_000, 9_999]
    assert [theory.clup_slices(1, 2, horizon) for horizon in (10**5, 10**5 + 1)] == [10, 11]


def test_the_explicit_bound():
    # By hand, at alpha = 1: B = 62, 2^p = 11.807, Z = 5 and z = 0.56155.
    by_hand = 1e6**0.780776 * (120 * math.log(1e6) + 49.6 * 11.807**2 / 10.807)
    by_hand += 1e6**0.280776 * 16 * 1.644934 / 0.56155 + 1e6**0.219224 * (120 + 13.16) + 26.3
    bound = theory.explicit_bound(1e6, 1, types=3, learners=2, owned=2)
    assert bound == pytest.approx(by_hand, rel=1e-4)
    assert theory.explicit_bound(1e15, 1, types=3, learners=2, owned=2) > 1e15
