"""The fused engine's side of the driver's protocol."""

from collections.abc import Sequence

import numpy as np

from acap_jax.core.protocol import PyTree
from acap_jax.engines import hardware
from acap_jax.engines.fused.kernel import Kernel, Workspace
from acap_jax.engines.fused.targets import Cuda, Target
from acap_jax.engines.program import SPANS, Chunk, Program, Replica, Report

GPU_WAVE = 16_384
"""Past about this many replicas, the rows in use no longer fit a GPU's L2 cache."""


class FusedEngine:
    name = "fused"

    def __init__(self, program: Program, target: Target) -> None:
        self.kernel = Kernel(
            lambda shared, replica, state: program.advance(shared[0], shared[1], replica, state),
            (program.table, Chunk.example()),
            Replica(np.int32(0), np.int32(0)),
            program.state,
            target,
        )
        on_gpu = isinstance(target, Cuda)
        self.device, self.memory, self.processors = (
            target.device,
            target.memory(),
            target.processors(),
        )
        # On a GPU, more workers let the host's sums overlap the next launch.
        self.workers = self.processors * (min(4, hardware.cores()) if on_gpu else 1)
        self.batch_limit = GPU_WAVE if on_gpu else 256
        self.batch_step = self.fewest_replicas = target.layout.lanes
        self.replica_bytes = self.kernel.replica_bytes + 4 * SPANS * program.width
        self._table, self.width = program.table, program.width

    def start(
        self, replicas: Replica, worker: int, state: Sequence[np.ndarray] | None
    ) -> "FusedSession":
        kernel = self.kernel
        kernel.target.use(worker)
        # Settings of one seed meet the same cubes, so in an interleaved warp their loads coalesce.
        by_seed = np.argsort(replicas.seed, kind="stable")
        workspace = Workspace(kernel, range(len(by_seed)) if kernel.target.layout.rows else by_seed)
        workspace.write((kernel.shared[0], kernel.own), (self._table, replicas))
        if state is not None:
            workspace.write(kernel.state, state)
        return FusedSession(kernel, workspace)


class FusedSession:
    def __init__(self, kernel: Kernel, workspace: Workspace) -> None:
        self._kernel, self._workspace = kernel, workspace

    def advance(self, chunk: Chunk) -> Report:
        self._workspace.write(self._kernel.shared[1], chunk)
        self._workspace.launch()
        return Report(*self._workspace.read(self._kernel.results))

    def state(self, replicas: Sequence[int] | None = None) -> PyTree:
        return self._workspace.read(self._kernel.state, replicas)
