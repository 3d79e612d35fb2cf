"""A JAX function of one replica, compiled for many."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from acap_jax.core.protocol import PyTree
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.lowering import Frame, UnsupportedStep, write_back
from acap_jax.engines.fused.rules import RULES
from acap_jax.engines.fused.source import Source
from acap_jax.engines.fused.steps import flatten
from acap_jax.engines.fused.targets import Launch, Target
from acap_jax.engines.fused.tensors import Memory, kind_of

MOST_GROUP_WORDS = 2**31 - 1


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
        jaxpr, (_, results) = jax.make_jaxpr(function, return_shape=True)(shared, own, state)
        code, self.target = Code(), target

        def allocate(tree: PyTree, is_shared: bool) -> PyTree:
            def memory(leaf: Any) -> Memory:
                kind = kind_of(jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True))
                return Memory(code, leaf.shape, kind, code.allocate(leaf.size, is_shared))

            return jax.tree.map(memory, tree)

        try:
            self.shared, self.own = allocate(shared, True), allocate(own, False)
            self.state, self.results = allocate(state, False), allocate(results, False)
        except Unsupported as reason:
            raise UnsupportedStep(f"state or parameters {reason}: use 32-bit numbers") from None
        inputs = jax.tree.leaves([self.shared, self.own, self.state])
        homes = jax.tree.leaves([self.state, self.results])
        frame = Frame(code, RULES, [memory.buffer for memory in jax.tree.leaves(self.state)])
        write_back(homes, frame.run(flatten(jaxpr), inputs))
        self.source = Source(code, [memory.buffer for memory in inputs + homes], target.layout)
        if max(self.source.group_words, self.source.shared_words) > MOST_GROUP_WORDS:
            raise UnsupportedStep("arrays this large, which its 32-bit indices cannot reach")

    @property
    def replica_bytes(self) -> int:
        return 4 * self.source.group_words // self.target.layout.lanes

    @functools.cached_property
    def text(self) -> str:
        return self.target.text(self.source)

    @functools.cached_property
    def launch(self) -> Launch:
        return self.target.load(self.target.binary(self.text))
