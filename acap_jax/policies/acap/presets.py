"""Policies with the parameters that the theorems prescribe."""

import dataclasses
from typing import Any, ClassVar

from acap_jax import theory
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Policy, Problem, PyTree, Traffic
from acap_jax.core.settings import (
    AT_LEAST_ONE,
    INSIDE_ZERO_TO_ONE,
    NOT_NEGATIVE,
    POSITIVE,
    SLOTS,
    parameter,
)
from acap_jax.policies.acap.adaptive import ACAP, DCZA, Adaptive
from acap_jax.policies.acap.window import ACAPW


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prescribed(Adaptive):
    """The base of the presets: p and z follow from alpha, unless they are set."""

    time_is_a_dimension: ClassVar[bool] = False

    alpha: float = parameter(1.0, POSITIVE)
    p: float = parameter(None, POSITIVE)
    z: float = parameter(None, INSIDE_ZERO_TO_ONE)
    scale: float = parameter(1.0, NOT_NEGATIVE)

    def prescribed(self, problem: Problem) -> dict[str, Any]:
        dimensions = len(self.groups(problem)[0]) + self.time_is_a_dimension
        return {
            "p": theory.split_exponent(self.alpha, dimensions),
            "z": theory.control_exponent(self.alpha, dimensions),
        }

    def fitted(self, problem: Problem, traffic: Traffic) -> Policy:
        unset = {k: v for k, v in self.prescribed(problem).items() if getattr(self, k) is None}
        return Adaptive.fitted(dataclasses.replace(self, **unset), problem, traffic)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ACAPTheorem1(Prescribed, ACAP):
    """ACAP with the settings of Theorem 1, whose bound is T^0.781 ln T at alpha = 1.

    It also takes `A`, `max_depth`, `tuple_size`, `learn_from`, `combine`, `inherit` and `audit`, as
    `ACAP` does.

    Args:
        alpha: the similarity exponent that the policy assumes; above 0. From Python, it does not
            follow the environment's.
        p: the split exponent. None means (3 alpha + sqrt(9 alpha^2 + 8 alpha N)) / 2, where N is
            `tuple_size`.
        z: the exploration exponent. None means 2 alpha over that formula's p, even if `p` is set.
        scale: multiplies the control functions. The theorem's 1 explores for millions of slots.
    """

    name: ClassVar[str] = "acap_theorem1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DCZATheorem(Prescribed, DCZA):
    """DCZA with the settings that its bound in section VI takes.

    It also takes `types`, as `DCZA` does, and `A`, `max_depth`, `learn_from`, `combine`, `inherit`
    and `audit`, as `ACAP` does.

    Args:
        alpha: the similarity exponent that the policy assumes; above 0. From Python, it does not
            follow the environment's.
        p: the split exponent. None means (3 alpha + sqrt(9 alpha^2 + 8 alpha D)) / 2, for D types.
        z: the exploration exponent. None means 2 alpha over that formula's p, even if `p` is set.
        scale: multiplies the control functions. The bound's 1 explores for millions of slots.
    """

    name: ClassVar[str] = "dcza_theorem"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ACAPWTheorem2(Prescribed, ACAPW):
    """ACAP-W with the settings of Theorem 2. Either `tau` or `half_window` must be set.

    It also takes `A`, `max_depth`, `tuple_size`, `learn_from`, `combine`, `inherit` and `audit`, as
    `ACAP` does.

    Args:
        alpha: the similarity exponent that the policy assumes; above 0.
        tau: the stability of the concept that the policy assumes, in slots; 1 or more. From Python,
            neither this nor `alpha` follows the environment's.
        half_window: in slots. None means floor(tau^((3 alpha + 1) / (3 alpha + 2))).
        p: the split exponent. None means (3 alpha + sqrt(9 alpha^2 + 8 alpha (N + 1))) / 2, where N
            is `tuple_size`.
        z: the exploration exponent. None means 2 alpha over that formula's p, even if `p` is set.
        scale: multiplies the control functions. The theorem's 1 explores for millions of slots.
    """

    name: ClassVar[str] = "acap_w_theorem2"
    time_is_a_dimension: ClassVar[bool] = True

    tau: float | None = parameter(None, AT_LEAST_ONE)
    half_window: int = parameter(None, SLOTS)

    def params(self) -> PyTree:
        return {name: value for name, value in super().params().items() if name != "tau"}

    def prescribed(self, problem: Problem) -> dict[str, Any]:
        if self.tau is None and self.half_window is None:
            raise InputError(
                f"{self.name} takes its half window from tau: set env.tau or policy.tau"
            )
        half_window = self.tau and theory.half_window(self.alpha, self.tau)
        return super().prescribed(problem) | {"half_window": half_window}
