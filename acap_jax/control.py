"""Control flow for authors of policies."""

from acap_jax.core.learners import each_learner
from acap_jax.core.loops import when

__all__ = ["each_learner", "when"]
