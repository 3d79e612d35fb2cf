"""Real numbers as integer counters, whose sums are exact in any order and never drift.

A counter named "regret/20" counts regret in units of 2^-20. An amount within [-2, 2] takes that one
counter. Any other takes three, as digits, which resolve 6e-11 and reach twice `LARGEST`.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

STEP_PLACE, DIGIT_PLACES = 20, (-10, 12, 34)
STEPS_IN_ONE = 2**STEP_PLACE
LARGEST = np.float32(1e9)
"""Of a reward or a user's metric."""


def in_steps(name: str, amount: Array, counts: Array) -> dict[str, Array]:
    steps = jnp.round(amount * STEPS_IN_ONE).astype(np.int32)
    return {f"{name}/{STEP_PLACE}": jnp.where(counts, steps, 0)}


def in_digits(name: str, amount: Array, counts: Array) -> dict[str, Array]:
    """No digit is larger than 2 in steps. Each subtraction is exact."""
    digits = {}
    for place in DIGIT_PLACES:
        digit = jnp.round(amount * 2.0**place)
        amount -= digit * 2.0**-place
        digits[f"{name}/{place}"] = jnp.where(counts, digit.astype(np.int32), 0)
    return digits


def in_units(totals: dict[str, Any]) -> dict[str, Any]:
    """Each amount as a float under its plain name, beside the counts."""
    plain: dict[str, Any] = {}
    for counter, total in totals.items():
        name, _, place = counter.partition("/")
        value = total / 2.0 ** int(place) if place else total
        plain[name] = plain[name] + value if name in plain else value
    return plain


def differences(
    found: dict[str, np.ndarray], wanted: dict[str, np.ndarray], items: int
) -> dict[str, np.ndarray]:
    """Counts must be equal. An amount may be off by a step, or by last bits, in each item."""
    ours, right = in_units(found), in_units(wanted)
    large = [name for name in right if f"{name}/{DIGIT_PLACES[0]}" in wanted]
    # A regret is a difference of rewards, and so is no more exact than they are.
    largest = max((np.abs(right[name]).max() for name in large), default=0)

    def allowed(name: str) -> Any:
        if name in large:
            return 1e-3 * np.abs(right[name]).max() + 1e-6 * largest + items / 2 ** DIGIT_PLACES[-1]
        return 0 if name in wanted else items / STEPS_IN_ONE

    return {name: np.abs(ours[name] - right[name]) > allowed(name) for name in right}
