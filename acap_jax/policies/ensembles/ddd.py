"""DDD, Diversity for Dealing with Drifts, after Minku and Yao (2012)."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core.protocol import Choice, Feedback, Observation, Problem, PyTree
from acap_jax.core.settings import INSIDE_ZERO_TO_ONE, POSITIVE, ZERO_TO_ONE, parameter
from acap_jax.policies.ensembles.retraining import Retraining
from acap_jax.policies.ensembles.voting import vote

NEW_LOW, NEW_HIGH, OLD_LOW, OLD_HIGH = range(4)
"""The ensembles, by age and diversity."""
FEWEST_ERRORS = 30
MOST_COPIES = 9


class Detector(NamedTuple):
    """EDDM (Baena-Garcia et al., 2006): errors that come closer together mean a drift."""

    errors: Array
    gap: Array
    mean: Array
    squares: Array
    peak: Array


class State(NamedTuple):
    members: Array  # [4, K, N + 1, 2] weights, and AdaGrad's summed squared gradients
    right: Array  # [4] since the last drift
    items: Array  # [] since the last drift
    after_drift: Array  # []
    detector: Detector


class Receipt(NamedTuple):
    inputs: Array  # [N + 1]
    labels: Array  # [4]
    draws: Array  # [4, K]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DDD(Retraining):
    """Diversity for Dealing with Drifts: our reading of Minku and Yao (2012).

    Two ensembles of logistic classifiers start from the pool and learn by online bagging, one at a
    low diversity and one at a high diversity. The low-diversity ensemble predicts, and the drift
    detector EDDM watches its errors. At a drift, the two become the old pair, and a new pair starts
    empty. The old pair and the new low-diversity ensemble then vote by their accuracy since the
    drift, until one clearly leads. The policy needs features, two classes and one learner.

    Args:
        diversity: the mean of the Poisson number of times that a member of the high-diversity
            ensemble learns each item, in [0, 1]. Lower is more diverse; the other ensembles have 1.
        drift_level: EDDM reports a drift when the mean gap between errors, plus two standard
            deviations, falls below this share of its peak. It is strictly between 0 and 1.
        old_weight: multiplies the vote of the old low-diversity ensemble; above 0.
        step: the step size of AdaGrad, by which the members learn; above 0.
    """

    name: ClassVar[str] = "ddd"

    diversity: float = parameter(0.1, ZERO_TO_ONE)
    drift_level: float = parameter(0.9, INSIDE_ZERO_TO_ONE)
    old_weight: float = parameter(1.0, POSITIVE)
    step: float = parameter(0.5, POSITIVE)

    def init(self, params: PyTree, problem: Problem) -> State:
        pool = jnp.stack([params["pool"], jnp.zeros_like(params["pool"])], axis=-1)
        detector = Detector(*jnp.zeros(5, np.float32))
        return State(
            jnp.stack([pool] * 4),
            jnp.zeros(4, np.int32),
            jnp.zeros((), np.int32),
            jnp.zeros((), bool),
            detector,
        )

    def select(
        self, params: PyTree, state: State, observation: Observation, key: Array
    ) -> tuple[Choice, Receipt]:
        assert observation.features is not None
        inputs, size = jnp.append(observation.features[0], np.float32(1)), state.members.shape[1]
        predictions = ((state.members[..., 0] * inputs).sum(axis=-1) > 0).astype(np.int32)
        labels = vote(jnp.ones(size, np.float32), predictions)
        standing = jnp.where(state.items > 0, state.right, 1).astype(np.float32)
        weights = standing * jnp.array([1, 0, params["old_weight"], 1], np.float32)
        label = jnp.where(state.after_drift, vote(weights, labels), labels[NEW_LOW])
        calls = jnp.where(state.after_drift, 3 * size, size).astype(np.int32)
        draws = jax.random.uniform(key, (4, size), np.float32)
        return Choice(label=label[None], calls=calls[None]), Receipt(inputs, labels, draws)

    def update(self, params: PyTree, state: State, receipt: Receipt, feedback: Feedback) -> Any:
        assert feedback.label is not None
        is_right = receipt.labels == feedback.label[0]
        new = state._replace(right=state.right + is_right.astype(np.int32), items=state.items + 1)
        detector, drifted = _watch(state.detector, ~is_right[NEW_LOW], params["drift_level"])
        new = _either(drifted, _start_anew(new), _settle(new._replace(detector=detector)))
        rate = jnp.array([1, params["diversity"], 1, 1], np.float32)[:, None]
        members = _learn(
            new.members,
            receipt.inputs,
            feedback.label[0],
            _poisson(receipt.draws, rate),
            params["step"],
        )
        return _either(feedback.labelled[0], new._replace(members=members), state)


def _either(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def _watch(detector: Detector, is_error: Array, level: Array) -> tuple[Detector, Array]:
    errors, gap = detector.errors + 1, detector.gap + 1
    mean = detector.mean + (gap - detector.mean) / errors
    squares = detector.squares + (gap - mean) * (gap - detector.mean)
    reach, is_ready = mean + 2 * jnp.sqrt(squares / errors), errors >= FEWEST_ERRORS
    peak = jnp.where(is_ready, jnp.maximum(detector.peak, reach), 0)
    after_error = Detector(errors, 0 * gap, mean, squares, peak)
    return _either(is_error, after_error, detector._replace(gap=gap)), is_error & (
        reach < level * peak
    )


def _start_anew(state: State) -> State:
    members, empty = state.members, jnp.zeros_like(state.members[0])
    old_high_leads = state.after_drift & (state.right[OLD_HIGH] >= state.right[NEW_LOW])
    old_low = jnp.where(old_high_leads, members[OLD_HIGH], members[NEW_LOW])
    cleared = jax.tree.map(jnp.zeros_like, state)
    return State(
        jnp.stack([empty, empty, old_low, members[NEW_HIGH]]),
        cleared.right,
        cleared.items,
        jnp.ones((), bool),
        cleared.detector,
    )


def _settle(state: State) -> State:
    """Go back to one ensemble if the new one leads, or if the old diverse one clearly does."""
    items = state.items.astype(np.float32)
    # XLA may find 189 / 189 to be just below 1, and the square root would magnify that.
    accuracy = jnp.where(state.right == state.items, 1, state.right.astype(np.float32) / items)
    deviation = jnp.sqrt(accuracy * (1 - accuracy) / items)
    high = accuracy + deviation
    new_leads = state.right[NEW_LOW] > jnp.maximum(state.right[OLD_LOW], state.right[OLD_HIGH])
    old_leads = accuracy[OLD_HIGH] - deviation[OLD_HIGH] > jnp.maximum(high[NEW_LOW], high[OLD_LOW])
    promoted = jnp.where(
        state.after_drift & old_leads, state.members[OLD_HIGH], state.members[NEW_LOW]
    )
    return state._replace(
        members=state.members.at[NEW_LOW].set(promoted),
        after_drift=state.after_drift & ~new_leads & ~old_leads,
    )


def _poisson(uniform: Array, rate: Array) -> Array:
    terms = jnp.stack([rate**k / math.factorial(k) for k in range(MOST_COPIES)], axis=-1)
    return jnp.sum(
        uniform[..., None] >= jnp.exp(-rate)[..., None] * terms.cumsum(-1), -1, np.float32
    )


def _learn(members: Array, inputs: Array, label: Array, copies: Array, step: Array) -> Array:
    weights, squares = members[..., 0], members[..., 1]
    surprise = label.astype(np.float32) - jax.nn.sigmoid((weights * inputs).sum(axis=-1))
    gradient = (copies * surprise)[..., None] * inputs
    squares += gradient**2
    return jnp.stack([weights + step * gradient / jnp.sqrt(squares + 0.01), squares], axis=-1)
