"""From a JAX function to a kernel's source, or to the reason why it can have none."""

from collections.abc import Callable
from typing import Any

import jax

from acap_jax.core.protocol import PyTree
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.lowering import Frame, UnsupportedStep, described, write_back
from acap_jax.engines.fused.rules import RULES
from acap_jax.engines.fused.source import Layout, Source
from acap_jax.engines.fused.steps import Routine, flatten
from acap_jax.engines.fused.tensors import Memory, kind_of
from acap_jax.engines.fused.unrolling import Limits

MOST_GROUP_WORDS = 2**31 - 1


def translate(
    function: Callable[..., Any], shared: PyTree, own: PyTree, state: PyTree, layout: Layout
) -> tuple[Source, list[PyTree]]:
    """The source, and the memory of `shared`, `own`, `state` and the results."""
    with jax.enable_x64(False):
        jaxpr, (_, results) = jax.make_jaxpr(function, return_shape=True)(shared, own, state)
        try:
            routine, limits = flatten(jaxpr), Limits()
            while True:
                source, memories = _lowered(routine, [shared, own, state, results], limits, layout)
                if not limits.tighten(source.costs):
                    break
            _ = source.text  # here, where an error leaves the user `scan`
        except UnsupportedStep:
            raise
        except Exception as reason:
            raise UnsupportedStep(f"a value {described(reason)}") from reason
    if max(source.group_words, source.shared_words) > MOST_GROUP_WORDS:
        raise UnsupportedStep("arrays this large, which its 32-bit indices cannot reach")
    return source, memories


def _lowered(
    routine: Routine, examples: list[PyTree], limits: Limits, layout: Layout
) -> tuple[Source, list[PyTree]]:
    code = Code()
    memories = [_allocated(code, tree, is_shared=n == 0) for n, tree in enumerate(examples)]
    inputs, homes = jax.tree.leaves(memories[:3]), jax.tree.leaves(memories[2:])
    frame = Frame(code, RULES, limits, [memory.buffer for memory in jax.tree.leaves(memories[2])])
    write_back(homes, frame.run(routine, inputs))
    return Source(code, [memory.buffer for memory in inputs + homes], layout), memories


def _allocated(code: Code, tree: PyTree, is_shared: bool) -> PyTree:
    def memory(leaf: Any) -> Memory:
        kind = kind_of(jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True))
        return Memory(code, leaf.shape, kind, code.allocate(leaf.size, is_shared))

    try:
        return jax.tree.map(memory, tree)
    except Unsupported as reason:
        raise UnsupportedStep(f"state or parameters {reason}: use 32-bit numbers") from None
