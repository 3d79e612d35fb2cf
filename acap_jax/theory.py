"""The paper's formulas, for a similarity exponent alpha.

`dimensions` counts what one partition splits jointly: 1 for ACAP, D for DCZA, and 2 for ACAP-W,
whose analysis treats time as a context.
"""

import math

BETA_2 = math.pi**2 / 6
HAIR = 1e-13
"""Keeps an exact power from rounding to the wrong whole number."""


def split_exponent(alpha: float, dimensions: float = 1) -> float:
    """The theorems' p = (3 alpha + sqrt(9 alpha^2 + 8 alpha dimensions)) / 2.

    >>> split_exponent(1, dimensions=2)
    4.0
    """
    return (3 * alpha + math.sqrt(9 * alpha**2 + 8 * alpha * dimensions)) / 2


def control_exponent(alpha: float, dimensions: float = 1) -> float:
    """The theorems' z = 2 alpha / p."""
    return 2 * alpha / split_exponent(alpha, dimensions)


def regret_exponent(alpha: float, dimensions: float = 1) -> float:
    """The exponent of T in Theorem 1's bound, or with D dimensions in DCZA's."""
    return 1 - alpha / (dimensions + split_exponent(alpha, dimensions))


def regret_exponent_at(alpha: float, p: float, z: float, dimensions: float = 1) -> float:
    """The exponent of T that the proof of Theorem 1 gives for any p and z.

    It is the larger of Lemma 2's and Lemma 6's. Lemma 3 needs z >= 2 alpha / p, so with a smaller z
    the proof holds only for the smaller alpha that meets this.

    >>> round(regret_exponent_at(1, p=4, z=1 / 8), 3)
    0.95
    """
    exploring = z + cube_exponent(p, dimensions)
    return min(1.0, max(exploring, 1 - min(alpha, p * z / 2) / (dimensions + p)))


def minimax_exponent(alpha: float, dimensions: float) -> float:
    """The exponent of T in ABSE's and zooming's bounds. No policy beats it on every problem."""
    return (alpha + dimensions) / (2 * alpha + dimensions)


def drift_exponent(alpha: float, dimensions: float = 1) -> float:
    """The exponent of tau in Theorem 2's bound on the average regret."""
    return regret_exponent(alpha, dimensions + 1) - 1


def half_window(alpha: float, tau: float) -> int:
    """Theorem 2's half window, floor(tau^((3 alpha + 1) / (3 alpha + 2)))."""
    return math.floor(tau ** half_window_exponent(alpha) * (1 + HAIR))


def half_window_exponent(alpha: float) -> float:
    return (3 * alpha + 1) / (3 * alpha + 2)


def staircase_period(p: float, dimensions: float = 1) -> float:
    """The factor in T from one level of a partition to the next, under uniform contexts."""
    return float(2 ** (dimensions + p))


def clup_slices(alpha: float, dimensions: int, horizon: int) -> int:
    return math.ceil(horizon ** (1 / (3 * alpha + dimensions)) * (1 - HAIR))


def clup_control_exponent(alpha: float, dimensions: int) -> float:
    return 2 * alpha / (3 * alpha + dimensions)


def clup_regret_exponent(alpha: float, dimensions: int) -> float:
    return (2 * alpha + dimensions) / (3 * alpha + dimensions)


def clup_regret_exponent_at(alpha: float, assumed: float, z: float, dimensions: float) -> float:
    """CLUP's exponent of T where it assumes another alpha than the true one, or takes another z.

    It is the largest of three: those of exploring, of a cube's width, and of the noise in its
    means.
    """
    slices = 1 / (3 * assumed + dimensions)
    return min(1.0, max(z + dimensions * slices, 1 - alpha * slices, 1 - z / 2))


def arms_to_learn(own: int, learners: int, most_owned: int) -> int:
    """Z = F_i + (M - 1)(F_max + 1), in which the bound is linear."""
    return own + (learners - 1) * (most_owned + 1)


def explicit_bound(
    horizon: float,
    alpha: float,
    *,
    types: int,
    learners: int,
    owned: int,
    A: float = 1,
    L: float = 0.4,
) -> float:
    """Theorem 1's bound, where every learner owns `owned` classifiers.

    The denominator is Lemma 6's, 2^(1 + p - alpha) - 1; the theorem prints twice that exponent.
    """
    p, z = split_exponent(alpha), control_exponent(alpha)
    exploring = 8 * types * arms_to_learn(owned, learners, owned)
    calls = (learners - 1) * owned * BETA_2
    B, growth = 12 / (L * 2**-alpha) + 2, 2 ** (1 + p - alpha)
    near_optimal = 2 * B * L * A * growth**2 / (growth - 1)
    return float(
        horizon ** regret_exponent(alpha) * (exploring * math.log(horizon) + near_optimal)
        + horizon ** (z / 2) * 8 * calls / z
        + horizon ** (1 / (1 + p)) * (exploring + 4 * calls)
        + 2 * (1 + types) * owned * BETA_2
    )


def level_bound(horizon: float, p: float) -> float:
    """Lemma 1's bound on the level of an active cube, which needs A >= 1."""
    return math.log2(horizon) / p + 1


def exploration_bound(horizon: float, z: float, scale: float, arms: int) -> float:
    """The slots of training and exploration that one cube can ask for: half of Lemma 2's regret."""
    return float(arms * (scale * horizon**z * math.log(horizon) + 1))


def cube_exponent(p: float, dimensions: float = 1) -> float:
    """The exponent of T in the number of cubes that one partition ever activates."""
    return dimensions / (dimensions + p)


def cube_bound(horizon: float, p: float, dimensions: float = 1) -> float:
    """A bound on the cubes that one partition ever activates.

    The proof of Theorem 1 has the constant 4. With D dimensions, its argument gives 2^(D+1).
    """
    return float(2 ** (dimensions + 1) * horizon ** cube_exponent(p, dimensions))
