"""The fused engine's side of the driver's protocol."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from acap_jax.core import machine
from acap_jax.core.protocol import PyTree
from acap_jax.engines.devices import Device
from acap_jax.engines.fused.kernel import Kernel
from acap_jax.engines.fused.targets import Target
from acap_jax.engines.fused.tensors import Memory
from acap_jax.engines.fused.workspace import Workspace
from acap_jax.engines.program import SPANS, Chunk, Program, Replica
from acap_jax.engines.protocol import Capacity

CPU_BATCH, CPU_BATCH_BYTES = 752, 2**24
"""Enough to spread a batch's fixed cost, and little enough to stay in the processor's cache.
With a power of two, the counters' rows would compete for the same lines of it."""
GPU_WAVE = 16_384
"""Past about this many replicas, the rows in use no longer fit a GPU's L2 cache."""
MOST_IDLE_LANES = 1 / 8
"""The share of a GPU's lanes that may idle, so that no warp holds two seeds."""


@dataclasses.dataclass(frozen=True, eq=False)
class FusedEngine:
    name: ClassVar[str] = "fused"

    program: Program
    kernel: Kernel

    @classmethod
    def of(cls, program: Program, target: Target) -> "FusedEngine":
        def advance(shared: Any, replica: Replica, state: PyTree) -> Any:
            return program.advance(shared[0], shared[1], replica, state)

        shared, replica = (program.table, Chunk.of([0])), Replica(np.int32(0), np.int32(0))
        return cls(program, Kernel(advance, shared, replica, program.state, target))

    @property
    def devices(self) -> Sequence[Device]:
        return self.kernel.target.devices

    @property
    def hardware(self) -> str:
        return self.devices[0].name

    @property
    def on_gpu(self) -> bool:
        return self.devices[0].is_gpu

    def capacity(self) -> Capacity:
        lanes, count = self.kernel.target.layout.lanes, len(self.devices)
        memory = min(device.memory() for device in self.devices)
        each = self.kernel.replica_bytes + 4 * SPANS * self.program.counters.width
        if self.on_gpu:
            # Each worker has a stream, so one batch's copies overlap the other's launches.
            each = round(each / (1 - MOST_IDLE_LANES))
            return Capacity(count, 2 * count, memory, each, GPU_WAVE, lanes, points_abreast=lanes)
        most = max(lanes, min(CPU_BATCH, CPU_BATCH_BYTES // each))
        return Capacity(machine.cores(), machine.cores(), memory, each, most, lanes)

    def needs_compiling(self, size: int) -> bool:
        return self.kernel.target.cached(self.kernel.text) is None

    def compile(self, size: int) -> None:
        _ = self.kernel.launch

    def start(
        self, replicas: Replica, size: int, worker: int, state: Sequence[np.ndarray] | None
    ) -> "FusedSession":
        kernel, (points, seeds) = self.kernel, replicas.seed.shape
        order = Order(points, seeds, points, by_seed=not kernel.target.layout.rows)
        whole_warps = -(-points // kernel.target.layout.lanes) * kernel.target.layout.lanes
        if order.by_seed and points >= (1 - MOST_IDLE_LANES) * whole_warps:
            order = dataclasses.replace(order, places=whole_warps)
        workspace = Workspace(
            kernel, order.places * seeds, self.devices[worker % len(self.devices)]
        )
        workspace.write(kernel.shared[0], self.program.table)
        workspace.write(kernel.own, jax.tree.map(order.in_lanes, replicas))
        if state is not None:
            workspace.write(kernel.state, [order.in_lanes(leaf) for leaf in state])
        return FusedSession(kernel, workspace, order)


@dataclasses.dataclass(frozen=True)
class Order:
    """How a batch's grid lies along the lanes.

    Settings of one seed meet the same cubes, so side by side in a warp their loads coalesce.
    """

    points: int
    seeds: int
    places: int
    """For points. Those past the last point repeat it."""
    by_seed: bool

    def in_lanes(self, grid: np.ndarray) -> np.ndarray:
        grid = grid.take(np.minimum(np.arange(self.places), self.points - 1), axis=-2)
        ordered = grid.swapaxes(-1, -2) if self.by_seed else grid
        return ordered.reshape(*grid.shape[:-2], self.places * self.seeds)

    def in_grid(self, lanes: Any) -> Any:
        if not self.by_seed:
            return lanes.reshape(*lanes.shape[:-1], self.points, self.seeds)
        grid = lanes.reshape(*lanes.shape[:-1], self.seeds, self.places)
        return grid.swapaxes(-1, -2)[..., : self.points, :]


@dataclasses.dataclass(frozen=True)
class FusedSession:
    kernel: Kernel
    workspace: Workspace
    order: Order

    def advance(self, chunk: Chunk, counters: Any) -> None:
        self.workspace.write(self.kernel.shared[1], chunk)
        self.workspace.launch()
        whole = self.kernel.results.counters
        used = Memory(whole.code, counters.shape[:2], whole.kind, whole.buffer)
        if self.order.by_seed:
            counters[...] = self.order.in_grid(self.workspace.read(used))
        else:
            self.workspace.read_into(used, counters)

    def summary(self) -> dict[str, np.ndarray]:
        return dict(self._on_host(self.kernel.results.summary, None))

    def state(self, seeds: int | None = None) -> PyTree:
        return self._on_host(self.kernel.state, seeds)

    def _on_host(self, memories: PyTree, seeds: int | None) -> PyTree:
        order, workspace = self.order, self.workspace
        if seeds is None:
            arrays = jax.tree.map(order.in_grid, workspace.read(memories))
        else:
            lanes = order.in_grid(np.arange(order.places * order.seeds))[:, :seeds]
            arrays = jax.tree.map(
                lambda flat: flat.reshape(*flat.shape[:-1], *lanes.shape),
                workspace.read(memories, lanes.ravel()),
            )
        return jax.tree.map(workspace.device.to_host, arrays)
