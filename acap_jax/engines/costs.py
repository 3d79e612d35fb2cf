"""How long an engine would take, from the size of the traced program.

The CPU's constants are fitted to the built-in policies on a Zen 5 core, and `benchmarks/auto.py`
shows how well they choose. The GPU's come from prototypes on an H100.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr

from acap_jax.engines.fused.steps import Routine, Step, flatten
from acap_jax.engines.fused.unrolling import UNROLLED
from acap_jax.engines.program import Program
from acap_jax.engines.protocol import Engine

MOVES = ("broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "concatenate", "iota")
DRAWS = ("random_bits", "random_split", "random_fold_in")
PHILOX_STEPS = 80
"""For a block of four words."""


class Load(NamedTuple):
    """The replicas of a group that run to one horizon."""

    replicas: int
    horizon: int


class Size(NamedTuple):
    """Of one slot."""

    steps: float = 0
    statements: float = 0
    """In a kernel, where small arrays are unrolled."""
    work: float = 0
    """The elements that are computed."""


@functools.lru_cache(maxsize=64)
def size_of(program: Program) -> Size:
    return _size(program.routines[1])


def _size(routine: Routine) -> Size:
    return Size(*map(sum, zip(Size(), *map(_step_size, routine.steps), strict=True)))


def _step_size(step: Step) -> Size:
    inner = [
        _size(flatten(value))
        for value in jax.tree.leaves(step.params)
        if isinstance(value, Jaxpr | ClosedJaxpr)
    ]
    if step.primitive in ("scan", "cond", "while"):
        steps, statements, work = map(sum, zip(*inner, strict=True))
        # Most loops of unknown length do rare work on large state.
        work = statements if step.primitive == "while" else work * step.params.get("length", 1)
        return Size(steps + 10, statements, work)
    if step.primitive in MOVES:
        return Size(steps=1)
    sizes = [math.prod(name.aval.shape) for name in step.inputs]
    elements = max((math.prod(name.aval.shape) for name in step.outputs), default=0)
    if step.primitive.startswith("scatter"):
        elements = 4 * sizes[2]
    elif step.primitive == "dynamic_update_slice":
        elements = sizes[1]
    elif step.primitive.startswith(("reduce", "arg", "dot")):
        elements = max(elements, *sizes)
    if step.primitive in DRAWS:
        blocks = math.ceil(elements / 4) if step.primitive == DRAWS[0] else elements
        return Size(PHILOX_STEPS, PHILOX_STEPS * min(blocks, UNROLLED), PHILOX_STEPS * blocks)
    return Size(1, elements if elements <= UNROLLED else 8, elements)


class Way(NamedTuple):
    """An engine on a kind of device."""

    engine: str
    on_gpu: bool

    def compile_seconds(self, size: Size) -> float:
        if self.engine == "scan":
            return 2.9e-3 * size.steps * (4 if self.on_gpu else 1)
        return 2.5e-4 * size.statements**1.12 * (0.55 if self.on_gpu else 1)

    def slot_seconds(self, size: Size, replicas: float) -> float:
        """Of a batch on one processor."""
        if self.engine == "scan":
            step, element = (2e-8, 4e-13) if self.on_gpu else (2.5e-9, 1.4e-10)
            return step * size.steps + element * size.work * replicas
        if self.on_gpu:  # one thread sets the pace, until there are too many to run at once
            return 8e-10 * size.work * max(1, replicas / 9000)
        return 2e-11 * size.work * max(16, replicas)

    def run_seconds(self, size: Size, loads: Sequence[Load], processors: int) -> float:
        start = 0.5 * self.on_gpu
        return start + sum(
            load.horizon * self.slot_seconds(size, load.replicas / processors) for load in loads
        )


def slot_seconds(engine: Engine, replicas: int) -> float:
    return Way(engine.name, engine.on_gpu).slot_seconds(size_of(engine.program), replicas)
