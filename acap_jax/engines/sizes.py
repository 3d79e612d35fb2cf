"""How large traced code is."""

import math
from typing import NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr

from acap_jax.engines.fused.draws import UNROLLED_DRAWS
from acap_jax.engines.fused.steps import Routine, Step, flatten
from acap_jax.engines.fused.unrolling import UNROLLED

MOVES = ("broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "concatenate", "iota")
DRAWS = ("random_bits", "random_split", "random_fold_in")
PHILOX_STEPS = 80
"""For a block of four words."""
WORK_FOR_AN_ELEMENT = {"random_gamma": 2500, "sort": 30, "top_k": 10, "cholesky": 10, "lu": 20}


class Size(NamedTuple):
    steps: float = 0
    statements: float = 0
    """In a kernel, where small arrays are unrolled."""
    work: float = 0
    """The elements that are computed."""


def size_of(routine: Routine) -> Size:
    return Size(*map(sum, zip(Size(), *map(_of_step, routine.steps), strict=True)))


def _of_step(step: Step) -> Size:
    inner = [
        size_of(flatten(value))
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
    elif step.primitive.startswith(("reduce", "arg", "dot", "top_k")):
        elements = max(elements, *sizes)
    if step.primitive in DRAWS:
        blocks = math.ceil(elements / 4) if step.primitive == DRAWS[0] else elements
        is_looped = step.primitive == DRAWS[0] and elements > UNROLLED_DRAWS
        written = 2 if is_looped else min(blocks, UNROLLED)
        return Size(PHILOX_STEPS, PHILOX_STEPS * written, PHILOX_STEPS * blocks)
    work = elements * WORK_FOR_AN_ELEMENT.get(step.primitive, 1)
    return Size(1, elements if elements <= UNROLLED else 8, work)
