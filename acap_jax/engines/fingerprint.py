"""A name for what traced code computes, with its constants and without its functions' names."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr

from acap_jax.core.digests import digest
from acap_jax.engines.fused.steps import Name, Routine, flatten, is_key

CALLBACKS = ("pure_callback", "io_callback", "buffer_callback")
OPAQUE = "opaque-"
"""Starts the fingerprint of a program that calls Python, which no other program can match."""


def of_routines(routines: Iterable[Routine], *names: Any) -> str:
    """`names` are what their results are called."""
    parts = [part for routine in routines for part in _described(routine)]
    return OPAQUE + uuid.uuid4().hex if any(p in CALLBACKS for p in parts) else digest(parts, names)


def _described(routine: Routine) -> Iterator[Any]:
    numbers = {name: number for number, name in enumerate(routine.inputs)}

    def operand(name: Name) -> Any:
        if name.constant is None:
            return numbers[name]
        if is_key(name.aval):
            return digest(str(name.aval.dtype), np.asarray(jax.random.key_data(name.constant)))
        return digest(np.asarray(name.constant, name.aval.dtype))

    def types(names: list[Name]) -> list[Any]:
        return [(str(name.aval.dtype), name.aval.shape) for name in names]

    yield types(routine.inputs)
    for step in routine.steps:
        if step.outputs:  # the others only print
            yield from (step.primitive, list(map(operand, step.inputs)), types(step.outputs))
            yield from _described_value(sorted(step.params.items()))
            numbers |= {name: len(numbers) + n for n, name in enumerate(step.outputs)}
    yield list(map(operand, routine.outputs))


def _described_value(value: Any) -> Iterator[Any]:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        yield from _described(flatten(value))
    elif isinstance(value, list | tuple):
        yield len(value)
        for entry in value:
            yield from _described_value(entry)
    else:
        yield value if isinstance(value, str) else [value]
