import dataclasses

import jax
import jax.numpy as jnp

from acap_jax import Environment, Item, Problem, parameter, structural


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearBandit(Environment):
    """Each arm pays its weights times a Gaussian context, plus Gaussian noise."""

    arms: int = structural(5)
    dimension: int = structural(4)
    noise: float = parameter(1.0)

    def problem(self, learners):
        return Problem(learners, self.arms, self.dimension, unbounded_contexts=True)

    def init(self, params, key):  # each seed gets weights of its own
        return jax.random.normal(key, (self.arms, self.dimension)) / self.dimension**0.5

    def draw(self, params, t, key, weights):
        normals = jax.random.normal(key, (self.dimension + 1,))
        context, luck = normals[:-1], normals[-1]
        means = weights @ context
        return Item(context, reward=means + params["noise"] * luck, mean_reward=means)

    def measure(self, params, slot):
        return {"best_arm_share": slot.choice.classifier == jnp.argmax(slot.item.mean_reward)}
