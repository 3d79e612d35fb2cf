"""What an engine offers. A batch is a grid of replicas, [point, seed]: the last two axes here."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from acap_jax.core.protocol import PyTree
from acap_jax.engines.devices import Device
from acap_jax.engines.program import Chunk, Program, Replica


class Capacity(NamedTuple):
    """What an engine's batches should look like."""

    processors: int
    """Its cores or GPUs."""
    workers: int
    """How many batches to run at once."""
    memory: int
    """The bytes that those batches have between them on one device."""
    replica_bytes: int
    most_replicas: int
    """In a batch, for speed; memory may allow fewer."""
    lanes: int = 1
    """Replicas run in groups of this many, so a smaller batch saves neither time nor memory."""
    points_abreast: int = 1
    """A group of lanes runs fastest on this many points of one seed."""


class Session(Protocol):
    """A batch on a device."""

    def advance(self, chunk: Chunk, counters: Any) -> None:
        """Fills `counters`, contiguous int32 on the device: [span, width, point, seed]."""

    def summary(self) -> dict[str, np.ndarray]:
        """After the last chunk."""

    def state(self, seeds: int | None = None) -> PyTree:
        """On the host: of all the seeds, or of the first few."""


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def program(self) -> Program: ...

    @property
    def hardware(self) -> str:
        """What it runs on, for people."""

    @property
    def on_gpu(self) -> bool: ...

    @property
    def devices(self) -> Sequence[Device]:
        """Where its counters lie. The workers take these in turn."""

    def capacity(self) -> Capacity: ...

    def needs_compiling(self, size: int) -> bool: ...

    def compile(self, size: int) -> object:
        """For batches of up to `size` replicas."""

    def start(
        self, replicas: Replica, size: int, worker: int, state: Sequence[np.ndarray] | None
    ) -> Session:
        """From the start, or from the leaves of a state. The worker's device must be active."""
