"""The reference engine: `jax.vmap` over replicas, compiled by XLA."""

import dataclasses
import functools
import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from acap_jax.core import machine
from acap_jax.core.protocol import PyTree
from acap_jax.engines import devices
from acap_jax.engines.devices import HOST, Device, Unavailable
from acap_jax.engines.program import SPANS, Chunk, Program, Replica, zeros
from acap_jax.engines.protocol import Capacity

CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # A serial schedule: spreading one slot's tiny kernels over threads is slower than one core.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
ONE_THREAD = CPU_OPTIONS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
BRIEF_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
"""JAX 0.10 has an older code generator too, which compiles in half the time."""
CPU_BATCH, GPU_BATCH = 128, 32_768
CPU_BATCH_BYTES = 2**27
"""Of state. More gains no speed, and would take long to save at Ctrl-C."""
GPU_STRIDE = 8
"""On a GPU each pass of a loop waits for the host, so a pass does several slots."""

_lapack_turns = threading.Semaphore(max(1, machine.cores() - 1))
"""A call to LAPACK holds one of XLA's threads, and waits for the others to share its work. If
every thread were in such a call, none would ever end. So a program that has one keeps to a single
thread, and such programs leave one thread free."""

log = logging.getLogger("acap_jax")


@dataclasses.dataclass
class Executable:
    """An entry of this process's cache, which serves later runs of the same program too."""

    key: object
    device: Any
    size: int
    stride: int
    is_brief: bool
    compiled: Any = None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def built(self, program: Program, table: PyTree) -> Any:
        advance = functools.partial(program.advance, stride=self.stride)
        batched = jax.jit(
            jax.vmap(advance, in_axes=(None, None, 0, 0), out_axes=(0, -1)), donate_argnums=3
        )
        here = jax.tree.leaves(table)[0].sharding
        rows = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((self.size, *leaf.shape), leaf.dtype, sharding=here),
            (Replica(np.int32(0), np.int32(0)), program.state),
        )
        lowered = batched.lower(table, Chunk.of([0]), *rows)
        if self.device.platform != "cpu":
            return lowered.compile()
        calls_lapack = "@lapack_" in lowered.as_text()
        options = ONE_THREAD if calls_lapack else CPU_OPTIONS
        compiled = lowered.compile(options | (BRIEF_OPTIONS if self.is_brief else {}))

        def in_turn(*arguments: Any) -> Any:
            with _lapack_turns:
                return jax.block_until_ready(compiled(*arguments))

        return in_turn if calls_lapack else compiled


_executable = functools.lru_cache(maxsize=128)(Executable)


@dataclasses.dataclass(frozen=True, eq=False)
class ScanEngine:
    name: ClassVar[str] = "scan"

    program: Program
    jax_devices: Sequence[Any]
    devices: Sequence[Device]
    on_gpu: bool
    is_brief: bool
    """Whether it will run so little that only its compilation takes time."""
    _tables: dict[Any, PyTree] = dataclasses.field(default_factory=dict)
    """A cache of the parameters on each device."""

    @classmethod
    def of(cls, program: Program, on_gpu: bool, is_brief: bool = False) -> "ScanEngine":
        own = jax.local_devices(backend=None if on_gpu else "cpu")
        places: Sequence[Device] = [HOST] * len(own)
        if on_gpu:
            try:
                places = devices.gpus()
            except Unavailable as reason:
                log.warning("the statistics are done on the host, which is slower: %s", reason)
        return cls(program, own, places, on_gpu, is_brief)

    @property
    def hardware(self) -> str:
        lacks_cupy = self.on_gpu and not self.devices[0].is_gpu
        return str(self.jax_devices[0].device_kind if lacks_cupy else self.devices[0].name)

    def capacity(self) -> Capacity:
        program, count = self.program, len(self.jax_devices)
        # XLA may hold the state three times: as input, as the loop's carry, and in a branch. Each
        # replica also gets a copy of its point's parameters.
        each = 3 * program.state_bytes + program.swept_bytes + 8 * SPANS * program.counters.width
        if not self.on_gpu:
            cores = max(machine.cores(), count)
            most = min(CPU_BATCH, 1 + CPU_BATCH_BYTES // (1 + program.state_bytes))
            return Capacity(cores, cores, HOST.memory(), each, most)
        limits = [(own.memory_stats() or {}).get("bytes_limit") for own in self.jax_devices]
        memory = min(filter(None, limits), default=self.devices[0].memory())
        # A second worker lets one batch's statistics overlap the next one's slots.
        return Capacity(count, 2 * count, memory, each, GPU_BATCH)

    def _executable(self, size: int, worker: int) -> "Executable":
        program = self.program
        # A print is no part of a fingerprint, so code that has one is not shared.
        prints = any(trace.effects for trace in program.traces)
        shapes = [(x.shape, x.dtype) for x in jax.tree.leaves([program.table, program.state])]
        forms = jax.tree.structure([program.table, program.state])
        device = self.jax_devices[worker % len(self.jax_devices)]
        key = program if prints else program.fingerprint, tuple(shapes), forms
        stride = GPU_STRIDE if self.on_gpu and not self.is_brief else 1
        return _executable(key, device, size, stride, self.is_brief)

    def needs_compiling(self, size: int) -> bool:
        return self._executable(size, 0).compiled is None

    def compile(self, size: int, worker: int = 0) -> Callable[..., Any]:
        executable = self._executable(size, worker)
        with executable.lock:
            if executable.device not in self._tables:
                table = jax.device_put(self.program.table, executable.device)
                self._tables[executable.device] = table
            table = self._tables[executable.device]
            executable.compiled = executable.compiled or executable.built(self.program, table)
        return functools.partial(executable.compiled, table)

    def start(
        self, replicas: Replica, size: int, worker: int, state: Sequence[np.ndarray] | None
    ) -> "ScanSession":
        def rows(grid: np.ndarray) -> np.ndarray:
            """Padded with copies to the size that was compiled."""
            flat = np.moveaxis(grid.reshape(*grid.shape[:-2], replicas.seed.size), -1, 0)
            return flat[np.minimum(np.arange(size), len(flat) - 1)]

        number, shapes = worker % len(self.jax_devices), self.program.state
        device = self.jax_devices[number]
        if state is not None:
            first = jax.tree.unflatten(jax.tree.structure(shapes), map(rows, state))
        elif self.on_gpu:
            with jax.default_device(device):
                first = zeros(shapes, size)
        else:  # JAX would compile a program for each leaf
            first = jax.tree.map(lambda leaf: np.zeros((size, *leaf.shape), leaf.dtype), shapes)
        return ScanSession(
            self.compile(size, worker),
            self.devices[number],
            replicas.seed.shape,
            *jax.device_put((jax.tree.map(rows, replicas), first), device),
        )


class ScanSession:
    def __init__(
        self, advance: Any, device: Device, grid: tuple[int, int], replicas: Replica, state: PyTree
    ) -> None:
        self._advance, self._device, self._grid = advance, device, grid
        self._replicas, self._state = replicas, state

    def _gridded(self, array: Any) -> Any:
        return array[..., : self._grid[0] * self._grid[1]].reshape(*array.shape[:-1], *self._grid)

    def advance(self, chunk: Chunk, counters: Any) -> None:
        self._state, self._report = self._advance(chunk, self._replicas, self._state)
        spans = self._device.from_jax(self._report.counters)[: len(counters)]
        counters[...] = self._gridded(spans)

    def summary(self) -> dict[str, np.ndarray]:
        return {
            name: self._device.to_host(self._gridded(self._device.from_jax(values)))
            for name, values in self._report.summary.items()
        }

    def state(self, seeds: int | None = None) -> PyTree:
        def on_host(leaf: jax.Array) -> np.ndarray:
            by_replica = self._device.xp.moveaxis(self._device.from_jax(leaf), 0, -1)
            return self._device.to_host(self._gridded(by_replica)[..., :seeds])

        return jax.tree.map(on_host, self._state)
