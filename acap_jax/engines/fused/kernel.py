"""A JAX function of one replica, compiled for many, and the memory that it runs in."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from acap_jax.core.protocol import PyTree
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.lowering import Frame, UnsupportedStep, write_back
from acap_jax.engines.fused.rules import RULES
from acap_jax.engines.fused.scalars import DTYPES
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

    @property
    def path(self) -> Path:
        return self.target.path(self.source)

    @functools.cached_property
    def launch(self) -> Launch:
        return self.target.load(self.target.binary(self.source))


class Workspace:
    """The memory of one batch. Arrays that pass in and out have the replica as their last axis."""

    def __init__(self, kernel: Kernel, order: Sequence[int] | np.ndarray) -> None:
        """`order` lists the replicas in the order in which they take the lanes."""
        self._kernel, self._replicas = kernel, (replicas := len(order))
        self._xp, self._lanes = kernel.target.xp, kernel.target.layout.lanes
        self._groups, source = -(-replicas // self._lanes), kernel.source
        # Spare lanes repeat a replica, so that their loops end too.
        self._replica_of_lane = np.pad(order, (0, self._groups * self._lanes - replicas), "edge")
        in_order = np.array_equal(order, np.arange(replicas))
        self._lane_of_replica = slice(replicas) if in_order else self._xp.asarray(np.argsort(order))
        self._memory = self._aligned(self._groups * source.group_words).reshape(self._groups, -1)
        self._shared = self._aligned(source.shared_words)
        for buffer, place in source.places.items():
            if buffer.contents is not None:
                self._shared[place.start :][: buffer.size] = self._words(buffer.contents).ravel()

    def _aligned(self, words: int) -> Any:
        padded = self._xp.zeros(words + 16, np.int32)
        # CUDA aligns its allocations, and NumPy does not.
        skipped = -padded.ctypes.data % 64 // 4 if self._xp is np else 0
        return padded[skipped : skipped + words]

    def _words(self, values: np.ndarray) -> Any:
        return self._xp.asarray(
            values.astype(np.int32) if values.dtype == bool else values.view(np.int32)
        )

    def _view(self, memory: Memory) -> Any:
        """[word, group, lane]"""
        start, stride = self._kernel.source.places[memory.buffer]
        if stride == 1:
            region = self._memory[:, start : start + memory.size * self._lanes]
            return region.reshape(self._groups, memory.size, self._lanes).transpose(1, 0, 2)
        region = self._memory[:, start : start + stride * self._lanes]
        return region.reshape(self._groups, self._lanes, stride)[:, :, : memory.size].transpose(
            2, 0, 1
        )

    def write(self, memories: PyTree, values: PyTree) -> None:
        for memory, value in zip(jax.tree.leaves(memories), jax.tree.leaves(values), strict=True):
            value = np.asarray(value, DTYPES[memory.kind])
            if memory.buffer.shared:
                start = self._kernel.source.places[memory.buffer].start
                self._shared[start : start + memory.size] = self._words(value.ravel())
            else:
                by_lane = value.reshape(memory.size, self._replicas)[:, self._replica_of_lane]
                self._view(memory)[...] = self._words(
                    by_lane.reshape(memory.size, self._groups, self._lanes)
                )

    def read(self, memories: PyTree, replicas: Sequence[int] | None = None) -> PyTree:
        def array(memory: Memory) -> np.ndarray:
            view, lanes = self._view(memory), self._lane_of_replica
            if replicas is None:
                words = view.copy().reshape(memory.size, self._groups * self._lanes)[:, lanes]
            else:
                chosen = self._xp.arange(self._replicas)[lanes][self._xp.asarray(replicas)]
                words = view[:, chosen // self._lanes, chosen % self._lanes]
            words = self._kernel.target.to_host(words).reshape(*memory.shape, words.shape[1])
            return words != 0 if memory.kind == "b" else words.view(DTYPES[memory.kind])

        return jax.tree.map(array, memories)

    def launch(self) -> None:
        self._kernel.launch(self._memory, self._shared)
