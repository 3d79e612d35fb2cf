"""The baseline that learns nothing."""

import dataclasses
from typing import ClassVar

import jax
import numpy as np
from jax import Array

from acap_jax.core.protocol import Choice, Feedback, Observation, Policy, Problem, PyTree


@dataclasses.dataclass(frozen=True, kw_only=True)
class Uniform(Policy):
    """Each learner draws one of all the classifiers, uniformly."""

    name: ClassVar[str] = "random"

    def init(self, params: PyTree, problem: Problem) -> None:
        return None

    def select(
        self, params: PyTree, state: None, observation: Observation, key: Array
    ) -> tuple[Choice, None]:
        learners, classifiers = observation.cost.shape
        draw = jax.random.uniform(key, (learners,), np.float32)
        return Choice((draw * classifiers).astype(np.int32)), None

    def update(self, params: PyTree, state: None, receipt: None, feedback: Feedback) -> None:
        return None
