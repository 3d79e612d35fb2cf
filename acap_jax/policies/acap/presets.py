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
    """p and z follow from alpha, unless they are set."""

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
    name: ClassVar[str] = "acap_theorem1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DCZATheorem(Prescribed, DCZA):
    name: ClassVar[str] = "dcza_theorem"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ACAPWTheorem2(Prescribed, ACAPW):
    """The half window follows from alpha and tau, unless it is set."""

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
