"""The reference engine: `jax.vmap` over replicas, compiled by XLA."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from acap_jax.core.protocol import PyTree
from acap_jax.engines import hardware
from acap_jax.engines.program import SPANS, Chunk, Program, Replica, Report

CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # A serial schedule: spreading one slot's tiny kernels over threads is slower than one core.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
GPU_STRIDE = 8
"""On a GPU each pass of a loop waits for the host, so a pass does several slots."""


class ScanEngine:
    name = "scan"
    fewest_replicas = batch_step = 1

    def __init__(self, program: Program) -> None:
        on_gpu, self._devices = hardware.on_gpu(), jax.local_devices()
        self.device, self.memory = hardware.description(), hardware.device_memory()
        self.processors = (
            len(self._devices) if on_gpu else max(hardware.cores(), len(self._devices))
        )
        # On a GPU, a second worker lets the host's sums overlap the next launch.
        self.workers = (2 if on_gpu else 1) * self.processors
        self.batch_limit = 32_768 if on_gpu else 128
        # XLA may hold the state three times: as input, as the loop's carry, and in a branch. Each
        # replica also gets a copy of its point's parameters.
        self.replica_bytes = (
            3 * program.state_bytes + program.swept_bytes + 8 * SPANS * program.width
        )
        self.program, self.width = program, program.width
        advance = functools.partial(program.advance, stride=GPU_STRIDE if on_gpu else 1)
        self._advance = jax.jit(
            jax.vmap(advance, in_axes=(None, None, 0, 0), out_axes=(0, -1)),
            donate_argnums=3,
            compiler_options=None if on_gpu else CPU_OPTIONS,
        )
        self._tables: dict[Any, PyTree] = {}
        self._compiled: dict[tuple[Any, int], Any] = {}
        self._compiling = threading.Lock()

    def start(
        self, replicas: Replica, worker: int, state: Sequence[np.ndarray] | None
    ) -> "ScanSession":
        device, size = self._devices[worker % len(self._devices)], len(replicas.seed)
        leaves, structure = jax.tree.flatten(self.program.state)
        if state is None:
            leaves = [np.zeros((size, *leaf.shape), leaf.dtype) for leaf in leaves]
        else:
            leaves = [np.moveaxis(leaf, -1, 0).copy() for leaf in state]
        replicas, first = jax.device_put((replicas, jax.tree.unflatten(structure, leaves)), device)
        with self._compiling:
            if device not in self._tables:
                self._tables[device] = jax.device_put(self.program.table, device)
            if (device, size) not in self._compiled:
                lowered = self._advance.lower(
                    self._tables[device], Chunk.example(), replicas, first
                )
                self._compiled[device, size] = lowered.compile()
        return ScanSession(
            functools.partial(self._compiled[device, size], self._tables[device]), replicas, first
        )


class ScanSession:
    def __init__(self, advance: Any, replicas: Replica, state: PyTree) -> None:
        self._advance, self._replicas, self._state = advance, replicas, state

    def advance(self, chunk: Chunk) -> Report:
        self._state, report = self._advance(chunk, self._replicas, self._state)
        return Report(*jax.device_get(report))

    def state(self, replicas: Sequence[int] | None = None) -> PyTree:
        chosen = slice(None) if replicas is None else list(replicas)
        return jax.tree.map(
            lambda leaf: np.moveaxis(np.asarray(leaf)[chosen].copy(), 0, -1), self._state
        )
