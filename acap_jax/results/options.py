"""What a run keeps of its replicas."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from acap_jax.core.errors import InputError, suggestion
from acap_jax.core.settings import (
    INSIDE_ZERO_TO_ONE,
    NAMES,
    NOT_NEGATIVE,
    Settings,
    structural,
    whole,
)

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResultOptions(Settings):
    """What is stored. These hold for a whole sweep."""

    checkpoints: int = structural(128, whole(1, 100_000))
    confidence: float = structural(0.95, INSIDE_ZERO_TO_ONE)
    curves: Sequence[str] | None = structural(None, NAMES)
    curve_megabytes: float = structural(64.0, NOT_NEGATIVE)

    def check_curves(self, metrics: list[str]) -> None:
        for name in self.curves or ():
            if name not in metrics:
                raise InputError(
                    f"curves: this run has no metric {name!r}; {suggestion(name, metrics)}"
                )

    def chosen(self, metrics: list[str]) -> tuple[str, ...]:
        """Those of a point's metrics that get quantiles and a simultaneous band."""
        wanted = (headline(metrics), *(self.curves or ()))
        return tuple(name for name in metrics if name in wanted)

    def kept(self, metrics: Sequence[str]) -> list[str]:
        """Those whose curves are stored."""
        return [name for name in metrics if name in (self.curves or [headline(metrics)])]


def headline(names: Sequence[str]) -> str:
    """Real-valued rewards have no error rate, so without their means the reward itself leads."""
    return next((name for name in ("regret", "error") if name in names), "reward")


def higher_is_better(metric: str) -> bool:
    return metric == "reward"


@functools.lru_cache(maxsize=1024)
def saved_slots(horizon: int, checkpoints: int) -> tuple[int, ...]:
    """At most `checkpoints` slots: half evenly spaced, and half evenly in the logarithm."""
    even = np.linspace(0, horizon, (checkpoints + 1) // 2 + 1)[1:]
    logarithmic = np.geomspace(1, horizon, checkpoints // 2 + 1)[:-1]
    slots = np.maximum(1, np.rint(np.concatenate([even, logarithmic])))
    return tuple(sorted(set(slots.astype(int).tolist())))
