"""A JAX function of one replica, compiled for many."""

import functools
from collections.abc import Callable
from typing import Any

from acap_jax.core.protocol import PyTree
from acap_jax.engines.fused.targets import Launch, Target
from acap_jax.engines.fused.translation import translate


class Kernel:
    """`function(shared, own, state) -> (state, results)`, where only `shared` has no replica axis.

    The arguments are examples for one replica. The state stays in place between launches.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        shared: PyTree,
        own: PyTree,
        state: PyTree,
        target: Target,
    ) -> None:
        self.target = target
        self.source, memories = translate(function, shared, own, state, target.layout)
        self.shared, self.own, self.state, self.results = memories

    @property
    def replica_bytes(self) -> int:
        return 4 * self.source.group_words // self.target.layout.lanes

    @functools.cached_property
    def text(self) -> str:
        return self.target.text(self.source)

    @functools.cached_property
    def launch(self) -> Launch:
        return self.target.load(self.target.binary(self.text))
