"""Control flow for authors of policies."""

from acap_jax.core.loops import when

__all__ = ["when"]
