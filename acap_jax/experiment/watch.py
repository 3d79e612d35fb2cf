"""A replica under watch: for values that would corrupt the metrics, and for NaN in its state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from acap_jax.core.names import Phase
from acap_jax.core.protocol import Choice, Item, Problem, PyTree
from acap_jax.core.randomness import with_keys
from acap_jax.core.settings import Settings
from acap_jax.experiment import amounts
from acap_jax.experiment.counters import Counters, count, longest_span
from acap_jax.experiment.slot import Carried, Params, Played, Structure

WORST, HAS_NAN = "worst_values", "nan_in_state"
"""Keys that are added to the summary."""


def is_built_in(part: Settings) -> bool:
    return type(part).__module__.startswith("acap_jax.")


class Limit(NamedTuple):
    highest: Any
    is_signed: bool = False
    """If not, the lowest is 0."""
    remedy: str = ""


def _limits(problem: Problem) -> dict[str, Limit]:
    unit, real = Limit(np.float32(1)), Limit(amounts.LARGEST, True, "; use larger units")
    remedy = "; scale it, or give the Problem unbounded_contexts=True"
    anything = Limit(np.finfo(np.float32).max, is_signed=True)
    return {
        "Item.context": anything if problem.unbounded_contexts else unit._replace(remedy=remedy),
        **dict.fromkeys(("Item.accuracy", "Item.one_context_accuracy"), unit),
        **dict.fromkeys(("Item.reward", "Item.mean_reward", "a value of measure"), real),
        "Choice.classifier": Limit(np.int32(problem.classifiers - 1)),
        "Choice.phase": Limit(np.int32(max(Phase))),
        "Choice.main_context": Limit(np.int32(problem.context_types - 1)),
        "Choice.calls": Limit(np.int32(amounts.STEPS_IN_ONE)),
    }


class State(NamedTuple):
    replica: Carried
    worst: Array | None
    """For each field, the bits of a value that was out of range, or 0."""


class Watched(NamedTuple):
    """The model that engines run. Only what a user's own code gives is checked for range."""

    structure: Structure

    @property
    def longest_span(self) -> int:
        return longest_span(self.structure.problem.learners)

    def differences(self, found: Any, wanted: Any, slots: int) -> dict[str, np.ndarray]:
        return amounts.differences(found, wanted, slots * self.structure.problem.learners)

    def init(self, params: Params, seed: Array) -> State:
        is_trusted = is_built_in(self.structure.policy) and is_built_in(self.structure.env)
        fields = len(_limits(self.structure.problem))
        return State(
            self.structure.init(params, seed), None if is_trusted else jnp.zeros(fields, np.uint32)
        )

    def policy_state(self, state: State) -> PyTree:
        return state.replica.policy

    def play(self, params: Params, seed: Array, state: State, t: Array) -> tuple[State, Played]:
        replica, played = self.structure.play(params, seed, state.replica, t)
        if state.worst is None:
            return State(replica, None), played
        return State(replica, jnp.maximum(state.worst, self._highest_bits(played))), played

    def slot(self, params: Params, seed: Array, state: State, t: Array) -> tuple[State, Counters]:
        state, played = self.play(params, seed, state, t)
        return state, count(self.structure.problem, played)

    def _highest_bits(self, played: Played) -> Array:
        policy, env, problem, _ = self.structure
        choice, present = played.choice, played.observation.present
        parts: list[Item | Choice] = [played.items] * (not is_built_in(env))
        parts += [choice] * (not is_built_in(policy))
        given = {f"{type(p).__name__}.{name}": x for p in parts for name, x in p._asdict().items()}
        if played.measured:
            given["a value of measure"] = jnp.stack([*played.measured.values()], axis=1)

        def highest(name: str, limit: Limit) -> Any:
            if (values := given.get(name)) is None or not values.size:
                return np.uint32(0)
            values = jnp.abs(values) if limit.is_signed else values
            counted = present.reshape(-1, *[1] * (values.ndim - 1)) & (values != 0)  # nor is -0.0
            if name == "Choice.main_context" and choice.phase is not None:
                counted &= choice.phase == Phase.EXPLOIT
            # As bits, NaN and negative numbers are above every limit.
            bits = jnp.where(counted, lax.bitcast_convert_type(values, np.uint32), 0).max()
            # A value in range leaves no trace, or its last bit would set the engines' states apart.
            return jnp.where(bits > limit.highest.view(np.uint32), bits, 0)

        return jnp.stack([highest(*field) for field in _limits(problem).items()])

    def summary(self, params: Params, state: State) -> dict[str, Array]:
        learnt = with_keys(self.policy_state(state))
        summary = dict(self.structure.policy.summary(params.policy, learnt))
        if (outgrown := self.structure.policy.is_outgrown(params.policy, learnt)) is not None:
            summary["outgrown"] = outgrown
        floats = [x for x in jax.tree.leaves(learnt) if jnp.issubdtype(x.dtype, jnp.floating)]
        if floats:
            summary[HAS_NAN] = jnp.stack([jnp.isnan(leaf).any() for leaf in floats]).any()
        return summary if state.worst is None else summary | {WORST: state.worst}

    def fault(self, worst: np.ndarray, seeds: range) -> str | None:
        """From the summary's `WORST`, [field, seed]."""
        for (name, limit), bits in zip(_limits(self.structure.problem).items(), worst, strict=True):
            if (wrong := np.flatnonzero(bits)).size:
                value, top = bits[wrong[0]].view(limit.highest.dtype), f"{limit.highest:.7g}"
                found = f"{name} was {value!s} with seed {seeds[wrong[0]]}, and must"
                if not np.isfinite(value):
                    return f"{found} be finite"
                lowest = f"-{top}" if limit.is_signed else 0
                return f"{found} lie in [{lowest}, {top}]{limit.remedy}"
        return None
