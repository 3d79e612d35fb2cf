"""The values that a statement can have.

JAX's meaning needs guards: indices are clamped, shifts checked, conversions saturated, and NaN is
passed on. Most of them can never act, and bounds show which.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

SMALLEST_NORMAL, LARGEST = 2.0**-126, float(np.finfo(np.float32).max)


class Bounds(NamedTuple):
    """A float that has bounds is finite."""

    low: Any
    high: Any
    negative_zero: bool = False
    """Whether it may be -0, which a maximum must tell from 0."""

    def within(self, low: float, high: float) -> bool:
        return bool(low <= self.low and self.high <= high)


WHOLE = {"i": Bounds(-(2**31), 2**31 - 1), "u": Bounds(0, 2**32 - 1)}

MONOTONE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    **dict.fromkeys(["max", "plain_max"], max),
    **dict.fromkeys(["min", "plain_min"], min),
    **dict.fromkeys(["to_f", "to_i", "plain_to_i", "to_u"], math.trunc),
    "ceil": math.ceil,
    "floor": math.floor,
    "round_even": round,
    "plain_shift_left": operator.lshift,
    "plain_shift_right": operator.rshift,
    "ratio": operator.truediv,
    "index_div": operator.floordiv,
}
"""In each operand, so their extremes are at the corners."""


def of_values(values: Any, kind: str) -> Bounds | None:
    values = np.asarray(values)
    if kind == "b" or not values.size:
        return None
    negative_zero = kind == "f" and bool(np.signbit(values[values == 0]).any())
    return _in_kind([values.min().item(), values.max().item()], kind, negative_zero)


def of_operation(op: str, kind: str, operands: Sequence[Any]) -> Bounds | None:
    """Each operand is its `Bounds`, or None."""
    operands = operands[1:] if op == "select" else operands
    if kind == "b" or None in operands:
        return WHOLE.get(kind)
    values = _extremes(op, operands)
    if kind != "f" or not values:
        return _in_kind(values, kind, False)
    negative_zero = any(x.negative_zero for x in operands)
    if op in ("mul", "neg"):
        negative_zero |= op == "neg" or any(x.low < 0 for x in operands)
    if op not in ("to_f", "ratio", "select", "max", "min", "plain_max", "plain_min"):
        # A small negative result is rounded or flushed to it.
        negative_zero |= min(values) < 0 or operands[0].low < 0
    return _in_kind(values, kind, negative_zero)


def _extremes(op: str, operands: Sequence[Bounds]) -> list[Any]:
    """Values that enclose the result, or none if nothing is known."""
    first, last, is_whole = operands[0], operands[-1], isinstance(operands[0].low, int)
    naturals = [x.high for x in operands if is_whole and x.low >= 0]
    if op in MONOTONE:
        return [MONOTONE[op](*corner) for corner in itertools.product(*(x[:2] for x in operands))]
    if op == "select":
        return [*first[:2], *last[:2]]
    if op == "abs":
        return [max(0, first.low, -first.high), max(-first.low, first.high)]
    if op == "and" and naturals:
        return [0, min(naturals)]
    if len(naturals) < len(operands):
        return []
    if op in ("or", "xor"):
        all_ones = (1 << max(naturals).bit_length()) - 1
        return [max(first.low, last.low) * (op == "or"), min(all_ones, sum(naturals))]
    if op == "bits_f":
        return np.array(first[:2], np.uint32).view(np.float32).tolist() * (first.high < 0x7F800000)
    return [0, last.high - 1] if op == "index_rem" else []


def _in_kind(values: list[Any], kind: str, negative_zero: bool) -> Bounds | None:
    if kind != "f":
        found = Bounds(int(min(values)), int(max(values))) if values else WHOLE[kind]
        return found if found.within(*WHOLE[kind][:2]) else WHOLE[kind]  # or it may wrap
    if not values or not all(abs(value) <= LARGEST for value in values):
        return None
    low, high = float(np.float32(min(values))), float(np.float32(max(values)))
    # Numbers below the smallest normal one may count as 0.
    negative_zero |= -SMALLEST_NORMAL < high < 0 or -SMALLEST_NORMAL < low < 0
    low = 0.0 if 0 < low < SMALLEST_NORMAL else low
    high = 0.0 if -SMALLEST_NORMAL < high < 0 else high
    return Bounds(low, high, negative_zero and low <= 0 <= high)
