"""How long an engine would take, from the size of the traced program.

The CPU's constants are fitted to the built-in policies on a Zen 5 core, and `benchmarks/auto.py`
shows how well they choose. The GPU's come from prototypes on an H100.
"""

from collections.abc import Sequence
from typing import NamedTuple

from acap_jax.engines.protocol import Engine
from acap_jax.engines.sizes import Size


class Load(NamedTuple):
    """The replicas of a group that run to one horizon."""

    replicas: int
    horizon: int


class Way(NamedTuple):
    """An engine on a kind of device."""

    engine: str
    on_gpu: bool

    def compile_seconds(self, size: Size) -> float:
        if self.engine == "scan":
            return 2.9e-3 * size.steps * (4 if self.on_gpu else 1)
        return 1.8e-4 * size.statements**1.12 * (0.55 if self.on_gpu else 1)

    def slot_seconds(self, size: Size, replicas: float) -> float:
        """Of a batch on one processor."""
        if self.engine == "scan":
            step, element = (2e-8, 4e-13) if self.on_gpu else (2.5e-9, 1.4e-10)
            return step * size.steps + element * size.work * replicas
        if self.on_gpu:  # one thread sets the pace, until there are too many to run at once
            return 8e-10 * size.work * max(1, replicas / 9000)
        return 1.7e-11 * size.work * max(16, replicas)

    def run_seconds(self, size: Size, loads: Sequence[Load], processors: int) -> float:
        start = 0.5 * self.on_gpu
        return start + sum(
            load.horizon * self.slot_seconds(size, load.replicas / processors) for load in loads
        )


def slot_seconds(engine: Engine, replicas: int) -> float:
    return Way(engine.name, engine.on_gpu).slot_seconds(engine.program.slot_size, replicas)
