"""Which bound a point is judged against: its policy's own, or the one that the user claims."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr

from acap_jax import theory
from acap_jax.analysis.exponents import SMOOTH
from acap_jax.core.settings import Settings, number, one_of, structural


@dataclasses.dataclass(frozen=True, kw_only=True)
class Claim(Settings):
    """Whatever is set replaces that part of the policy's own bound."""

    section: ClassVar[str] = "claim."

    exponent: float | None = structural(None, number("from -1 to below 1", lambda g: -1 <= g < 1))
    period: float | None = structural(None, number("a number, 1.5 or more", lambda p: p >= 1.5))
    metric: str | None = structural(None, one_of("regret", "regret_full"))
    across: str | None = structural(None, one_of("slots", "horizons"))

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{name: settings.get(cls.section + name) for name in cls.names()})


RIVALS = ("abse", "zooming")
CLAIM_KEYS = [Claim.section + name for name in Claim.names()]


class Bound(NamedTuple):
    name: str
    exponent: float
    period: float = SMOOTH
    metric: str = "regret"
    across: str = "slots"
    """Or "horizons", where a policy is tuned to its horizon and promises nothing before it."""
    has_lemmas: bool = False
    """Whether Lemma 2 makes its exploration fade, and Lemma 6 bounds the rest with no logarithm."""


def column(results: xr.Dataset, key: str) -> np.ndarray:
    """A numeric setting of each point, or NaN."""
    return results[key].values.astype(float) if key in results else results["seeds"].values * np.nan


def setting(point: xr.Dataset, *keys: str, default: float = math.nan) -> float:
    """The first of these settings that the point has."""
    values = (given(point, key) for key in keys)
    return next((float(value) for value in values if isinstance(value, int | float)), default)


def given(point: xr.Dataset, key: str) -> Any:
    """A setting of any type, or None."""
    value = point[key].item() if key in point else None
    return None if value == "" or value != value else value


def alpha_of(point: xr.Dataset) -> float:
    """`decoy` is flat where its contexts fall, which any alpha allows."""
    return setting(point, "env.alpha", "policy.alpha", default=1.0)


def similarity_of(point: xr.Dataset) -> float:
    """Definition 1's alpha. Only a constant has one above 1, however smooth `tent` is."""
    return min(1.0, setting(point, "env.alpha", default=1.0))


def dimensions_of(point: xr.Dataset) -> float:
    """How many types the policy partitions jointly. It is NaN if the results do not tell."""
    if (types := given(point, "policy.types")) is not None:
        return len(np.unique(json.loads(str(types))))
    return setting(point, "policy.tuple_size", "env_context_types", "env.context_types")


def has_phases(point: xr.Dataset) -> bool:
    """ACAP, DCZA, CLUP and what is built on them."""
    return all(given(point, f"policy.{key}") is not None for key in ("z", "learn_from", "combine"))


def regret_bound(point: xr.Dataset) -> Bound:
    return _with_claim(_own_bound(point), point)


def _own_bound(point: xr.Dataset) -> Bound:
    name, alpha = point["policy"].item(), similarity_of(point)
    if not (has_phases(point) or name in RIVALS):
        return Bound("Theorem 1's", theory.regret_exponent(alpha))
    D = dimensions_of(point)
    assumed, p, z = (setting(point, f"policy.{key}") for key in ("alpha", "p", "z"))
    if name in RIVALS:
        exponent = theory.minimax_exponent(min(alpha, assumed), D)
        period = theory.staircase_period(2 * assumed, D)
        return Bound(f"{name}'s", exponent, period, "regret_full", "horizons")
    if math.isnan(p):
        exponent = theory.clup_regret_exponent_at(alpha, assumed, z, D)
        bound = Bound("CLUP's", exponent, 10, "regret_full", "horizons")
    else:
        exponent = theory.regret_exponent_at(alpha, p, z, D)
        bound = Bound("Theorem 1's", exponent, theory.staircase_period(p, D))
        if given(point, "policy.tuple_size") is None:
            bound = bound._replace(name="DCZA's", metric="regret_full")
    restarts = given(point, "policy.half_window") is not None
    return bound._replace(has_lemmas=_is_the_papers(point) and exponent < 1 and not restarts)


def _is_the_papers(point: xr.Dataset) -> bool:
    """A user's subclass has a name of its own, and may explore for ever."""
    return has_phases(point) and point["policy"].item().startswith(("acap", "dcza", "clup"))


def drift_bound(point: xr.Dataset) -> Bound:
    """On the average regret, as a power of tau."""
    assumed = setting(point, "policy.alpha", default=alpha_of(point))
    D = setting(point, "policy.tuple_size", default=1)
    p = setting(point, "policy.p", default=theory.split_exponent(assumed, 2))
    period = theory.staircase_period(p, D) ** (1 / theory.half_window_exponent(assumed))
    exponent = theory.drift_exponent(min(assumed, similarity_of(point)), D)
    period = period if has_phases(point) else SMOOTH
    own = Bound("Theorem 2's", exponent, period, has_lemmas=_is_the_papers(point))
    return _with_claim(own, point)._replace(metric="regret")


def _with_claim(bound: Bound, point: xr.Dataset) -> Bound:
    claimed = {key.removeprefix(Claim.section): given(point, key) for key in CLAIM_KEYS}
    changes = {name: value for name, value in claimed.items() if value is not None}
    return bound._replace(**changes, name="the claimed" if "exponent" in changes else bound.name)
