"""The memory of one batch of a kernel, on its device."""

from typing import Any

import jax
import numpy as np

from acap_jax.core.protocol import PyTree
from acap_jax.engines.devices import Device
from acap_jax.engines.fused.kernel import Kernel
from acap_jax.engines.fused.scalars import DTYPES
from acap_jax.engines.fused.tensors import Memory


class Workspace:
    """Arrays that pass in and out have the replica as their last axis."""

    def __init__(self, kernel: Kernel, replicas: int, device: Device | None = None) -> None:
        self._kernel, self._replicas, source = kernel, replicas, kernel.source
        self.device, self._lanes = device or kernel.target.devices[0], kernel.target.layout.lanes
        self._groups = -(-replicas // self._lanes)
        self._memory = self.device.array((self._groups, source.group_words), np.int32, zeroed=True)
        self._shared = self.device.array((source.shared_words,), np.int32, zeroed=True)
        for buffer, place in source.places.items():
            if buffer.contents is not None:
                words = self._words(buffer.contents.ravel())
                self._shared[place.start : place.start + buffer.size] = words

    def _words(self, values: np.ndarray) -> Any:
        words = values.astype(np.int32) if values.dtype == bool else values.view(np.int32)
        return self.device.xp.asarray(words)

    def _view(self, memory: Memory) -> Any:
        """[word, group, lane]"""
        start, stride = self._kernel.source.places[memory.buffer]
        if stride == 1:
            region = self._memory[:, start : start + memory.size * self._lanes]
            return region.reshape(self._groups, memory.size, self._lanes).transpose(1, 0, 2)
        region = self._memory[:, start : start + stride * self._lanes]
        rows = region.reshape(self._groups, self._lanes, stride)
        return rows[:, :, : memory.size].transpose(2, 0, 1)

    def write(self, memories: PyTree, values: PyTree) -> None:
        # Spare lanes repeat a replica, so that their loops end too.
        replica_of_lane = np.minimum(np.arange(self._groups * self._lanes), self._replicas - 1)
        for memory, value in zip(jax.tree.leaves(memories), jax.tree.leaves(values), strict=True):
            value = np.asarray(value, DTYPES[memory.kind])
            if memory.buffer.shared:
                start = self._kernel.source.places[memory.buffer].start
                self._shared[start : start + memory.size] = self._words(value.ravel())
            else:
                by_lane = value.reshape(memory.size, self._replicas).take(replica_of_lane, axis=1)
                shape = memory.size, self._groups, self._lanes
                self._view(memory)[...] = self._words(by_lane.reshape(shape))

    def read(self, memories: PyTree, replicas: np.ndarray | None = None) -> PyTree:
        """Of all the replicas or of some, as arrays on the device."""

        def array(memory: Memory) -> Any:
            view = self._view(memory)
            if replicas is not None:
                words = view[:, *map(self.device.xp.asarray, divmod(replicas, self._lanes))]
            else:
                words = view.copy().reshape(memory.size, self._groups * self._lanes)
                words = words[:, : self._replicas]
            words = words.reshape(*memory.shape, words.shape[-1])
            return words != 0 if memory.kind == "b" else words.view(DTYPES[memory.kind])

        return jax.tree.map(array, memories)

    def read_into(self, memory: Memory, into: np.ndarray) -> None:
        """On the host, into a contiguous array."""
        view = self._view(memory)
        if self._replicas % self._lanes:
            into[...] = self.read(memory).reshape(into.shape)
        else:
            lanes = f"V{4 * self._lanes}"  # as one item, since NumPy is slow on rows this short
            into.reshape(view.shape).view(lanes)[...] = view.view(lanes)

    def launch(self) -> None:
        self._kernel.launch(self._memory, self._shared)
