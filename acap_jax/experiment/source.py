"""An environment, which is written for one learner, as the source of all learners' items."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.learners import each_learner
from acap_jax.core.protocol import Choice, Environment, Item, PyTree, defines
from acap_jax.core.randomness import DrawsFor, slot_key


class Source(NamedTuple):
    """Its state has a first axis of copies. They begin alike, and each follows its own learner."""

    env: Environment
    learners: int

    @property
    def _copies(self) -> int:
        """One will do where learners take turns, or share items that no choice can change."""
        follows_choices = self.env.feed == "shared" and defines(self.env, "update")
        return self.learners if self.env.feed == "independent" or follows_choices else 1

    def _each_copy(
        self, function: Callable[..., Any], seed: Array, use: DrawsFor, t: Any, *rows: Any
    ) -> Any:
        def one(copy: Array, *row: Any) -> Any:
            stream = copy if self.env.feed == "independent" else jnp.zeros_like(copy)
            return function(stream, slot_key(seed, use, t, stream), *row)

        return each_learner(one, jnp.arange(self._copies, dtype=np.int32), *rows)

    def for_all(self, copies: PyTree) -> PyTree:
        """With a row for each learner."""
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.learners, *x.shape[1:])), copies)

    def params_of(self, params: PyTree, learner: Any) -> PyTree:
        stream = learner if self.env.feed == "independent" else jnp.zeros_like(learner)
        return self.env.params_for(params, stream, self.learners)

    def init(self, params: PyTree, seed: Array) -> PyTree:
        def init(stream: Array, _: Array) -> PyTree:
            key = slot_key(seed, DrawsFor.ENVIRONMENT_STATE, 0)
            return self.env.init(self.params_of(params, stream), key)

        if not defines(self.env, "init"):
            return None
        return self._each_copy(init, seed, DrawsFor.ENVIRONMENT_STATE, 0)

    def present(self, t: Array) -> Array:
        """[M] Who really has an item."""
        if self.env.feed != "round_robin":
            return jnp.ones(self.learners, bool)
        return jnp.arange(self.learners, dtype=np.int32) == self._turn(t)

    def _turn(self, t: Array) -> Array:
        return lax.rem(t - 1, np.int32(self.learners))

    def draw(self, params: PyTree, t: Array, key: Array, state: PyTree) -> Item:
        return self.env.draw(params, t, key, *[state] * defines(self.env, "init"))

    def first_item(self, params: PyTree) -> Any:
        """As `draw` gave it, for checks."""
        own, key = self.params_of(params, jnp.int32(0)), slot_key(0, DrawsFor.ENVIRONMENT, 1)
        state = jax.tree.map(lambda x: x[0], self.init(params, jnp.int32(0)))
        return self.draw(own, jnp.int32(1), key, state)

    def items(self, params: PyTree, seed: Array, state: PyTree, t: Array) -> Item:
        def draw(stream: Array, key: Array, state: PyTree) -> Item:
            return self.draw(self.params_of(params, stream), t, key, state)

        items: Item = self.for_all(self._each_copy(draw, seed, DrawsFor.ENVIRONMENT, t, state))
        if items.one_context_accuracy is None:
            return items._replace(one_context_accuracy=items.accuracy)
        return items

    def label_luck(self, seed: Array, t: Array) -> Array:
        """[M] A label is lost if this falls below `missing`."""
        luck = self._each_copy(lambda _, key: jax.random.uniform(key), seed, DrawsFor.LABELS, t)
        return jnp.broadcast_to(luck, self.learners)

    def update(
        self, params: PyTree, seed: Array, state: PyTree, t: Array, items: Item, choice: Choice
    ) -> PyTree:
        def update(stream: Array, key: Array, state: PyTree, item: Item, choice: Choice) -> PyTree:
            return self.env.update(self.params_of(params, stream), state, t, item, choice, key)

        if not defines(self.env, "update"):
            return state
        if self.env.feed == "round_robin":
            items, choice = jax.tree.map(lambda x: x[self._turn(t)][None], (items, choice))
        return self._each_copy(update, seed, DrawsFor.ENVIRONMENT_STATE, t, state, items, choice)
