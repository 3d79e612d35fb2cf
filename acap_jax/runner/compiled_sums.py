"""A batch's sums over seeds in one pass on a CPU, where NumPy would take a dozen.

The metrics' C++ is generated, by running their Python definition on symbols.
"""

import ctypes
import dataclasses
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from acap_jax.engines.devices import Unavailable
from acap_jax.engines.fused import targets
from acap_jax.engines.program import Layout
from acap_jax.experiment import metrics

SOURCE = """
typedef long long whole;
static inline whole least(whole a, whole b) { return a < b ? a : b; }
static inline whole most(whole a, whole b) { return a > b ? a : b; }

extern "C" void sum_batch(const GAIN* gains, whole* totals, double* sums, double* finals,
                          double* curves, whole rows, whole points, whole seeds) {
  const whole replicas = points * seeds;
  for (whole point = 0; point < points; point++) for (whole row = 0; row < rows; row++) {
    whole* total = totals + point * seeds;
    for (whole counter = 0; counter < WIDTH; counter++) {
      const GAIN* gain = gains + (row * WIDTH + counter) * replicas + point * seeds;
      _Pragma("omp simd")
      for (whole s = 0; s < seeds; s++) total[counter * replicas + s] += gain[s];
    }
    auto describe = [=](whole metric, whole curve, auto value) {
      // The next row's gains come from memory while this row's metrics are worked out.
      for (whole counter = metric; counter < WIDTH && row + 1 < rows; counter += METRICS) {
        const GAIN* next = gains + ((row + 1) * WIDTH + counter) * replicas + point * seeds;
        for (whole s = 0; s < seeds; s += 64 / sizeof(GAIN)) __builtin_prefetch(next + s, 0, 2);
      }
      double first = value(0), sum = 0, squares = 0;
      double* kept = curve >= 0 ? curves + ((curve * points + point) * rows + row) * seeds : 0;
      double* last = finals + (metric * points + point) * seeds;
      // Values that nobody wants all go to one place, which stays in the cache.
      double* values = kept ? kept : row == rows - 1 ? last : finals + point * seeds;
      _Pragma("omp simd reduction(+ : sum, squares)") for (whole s = 0; s < seeds; s++) {
        double offset = (values[s] = value(s)) - first;
        sum += offset, squares += offset * offset;
      }
      if (kept && row == rows - 1) __builtin_memcpy(last, kept, seeds * sizeof(double));
      double* own = sums + (metric * rows + row) * points + point;
      const whole part = METRICS * rows * points;
      own[0] = first, own[part] = sum, own[2 * part] = squares;
    };
    DESCRIBE
  }
}
"""


def _writes(template: str) -> Callable[..., Any]:
    return lambda *operands: Symbol(template.format(*operands))


@dataclasses.dataclass(frozen=True)
class Symbol:
    text: str

    def __str__(self) -> str:
        return self.text

    __add__, __sub__, __rsub__ = _writes("({} + {})"), _writes("({} - {})"), _writes("({1} - {0})")
    __rmul__, __truediv__ = _writes("({1} * {0})"), _writes("((double){} / (double){})")


_minimum = np.frompyfunc(_writes("least({}, {})"), 2, 1)
SYMBOLS = SimpleNamespace(
    minimum=_minimum, maximum=np.frompyfunc(_writes("most({}, {})"), 2, 1), min=_minimum.reduce
)
"""The part of an array library that the metrics use."""


@functools.cache
def compiled(counters: Layout, chosen: tuple[str, ...], dtype: Any) -> Callable[..., Any] | None:
    """What `statistics.sums_of` does, or None without a compiler."""
    totals = np.array([[[Symbol(f"total[{n} * replicas + s]")]] for n in range(counters.width)])
    formulas = metrics.from_totals(SYMBOLS, counters.named(totals))
    calls = (
        f"describe({n}, {chosen.index(name) if name in chosen else -1}, "
        f"[=](whole s) {{ return {formula.item()}; }});"
        for n, (name, formula) in enumerate(formulas.items())
    )
    macros = {"GAIN": "int" if dtype == np.int32 else "whole", "WIDTH": counters.width}
    macros |= {"METRICS": len(formulas), "DESCRIBE": " ".join(calls)}
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items()) + SOURCE
    try:
        sum_batch = targets.cpu().library(targets.cpu().binary(text)).sum_batch
    except Unavailable:
        return None
    sum_batch.argtypes, sum_batch.restype = [ctypes.c_void_p] * 5 + [ctypes.c_longlong] * 3, None

    def sums_of(gains: np.ndarray) -> tuple[Any, ...]:
        rows, _, points, seeds = gains.shape
        results = (
            np.zeros(gains.shape[1:], np.int64),
            np.empty((3, len(formulas), rows, points)),
            np.empty((len(formulas), points, seeds)),
            np.empty((len(chosen), points, rows, seeds)),
        )
        sum_batch(*(array.ctypes.data for array in (gains, *results)), rows, points, seeds)
        return results

    return sums_of
