"""The walk over a routine's steps, and the rule for updating a table in place."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from acap_jax.engines.fused import tensors
from acap_jax.engines.fused.code import Code, Unsupported
from acap_jax.engines.fused.nodes import Buffer
from acap_jax.engines.fused.steps import Name, Routine, Step, flatten, is_key
from acap_jax.engines.fused.tensors import Lazy, Memory, Tensor
from acap_jax.engines.fused.unrolling import ALWAYS_UNROLLED, Limits, Origin

Value = Any
"""A tensor or, for an array of random keys, a tuple with a tensor for each of a key's words."""
Rule = Callable[..., Any]
"""Takes the frame, the step's operands, and by name each of its params that is not `IMPLIED`."""

FLOW = ("scan", "while", "cond")
HINTS = (
    "accuracy indices_are_sorted out_sharding precision sharding unique_indices weak_type "
    "is_stable linear branches_platforms _split_transpose"
)
RESULT_TYPES = "dtype index_dtype new_dtype new_sizes out_dtype preferred_element_type"
IMPLIED = frozenset(f"{HINTS} {RESULT_TYPES}".split())
"""Params that change no value on a CPU, or that the type of the result already shows."""


class UnsupportedStep(Exception):
    """What a kernel cannot have, and the user's line that asked for it."""

    def __init__(self, what: str, line: str | None = None) -> None:
        super().__init__(what)
        self.line = line

    def __str__(self) -> str:
        return super().__str__() + (f" ({self.line})" if self.line else "")


def described(error: Exception) -> str:
    """To follow the name of what was being lowered."""
    if isinstance(error, Unsupported):
        return str(error)
    return f"in this form [{type(error).__name__}: {str(error).partition(chr(10))[0]}]"


class Frame:
    """One routine being lowered. It may overwrite the buffers it was given, and those it made."""

    def __init__(
        self,
        code: Code,
        rules: dict[str, Rule],
        limits: Limits,
        given: Iterable[Buffer] = (),
        origins: Iterator[Origin] | None = None,
    ) -> None:
        """Each step is charged to the next of `origins`."""
        self.code, self._rules, self._limits = code, rules, limits
        self._origins = origins or _within(code.origin)
        self._foreign = set(code.buffers) - set(given)
        self._values: dict[Name, Value] = {}
        self.step: Step

    def run(self, routine: Routine, inputs: Sequence[Value]) -> list[Value]:
        unread = Counter(name for step in routine.steps for name in set(step.inputs))
        unread.update(routine.outputs)
        self._values = {n: v for n, v in zip(routine.inputs, inputs, strict=True) if unread[n]}
        for step, origin in zip(routine.steps, self._origins, strict=False):
            # What a rule calls is part of its step, unless the user wrote it.
            is_part = origin == self.code.origin
            self.step, self._inner = step, self._origins if is_part else _within(origin)
            try:
                self._lower(step, origin, unread, is_part)
            except UnsupportedStep as error:
                error.line = error.line or step.source_line
                raise
            except Exception as reason:  # even an error of ours must leave the user `scan`
                message = f"the primitive {step.primitive} {described(reason)}".strip()
                raise UnsupportedStep(message, step.source_line) from reason
        return [self._value(name) for name in routine.outputs]

    def _lower(self, step: Step, origin: Origin, unread: Counter[Name], is_part: bool) -> None:
        known = [self._values.get(name) for name in step.inputs]
        looped = step.primitive not in FLOW and _is_looped(known)
        limit = ALWAYS_UNROLLED if looped else self._limits.of_step(origin)
        with self.code.charging(origin, limit):
            operands = [self._value(name) for name in step.inputs]
            for name in set(step.inputs):
                unread[name] -= 1
                if not unread[name]:
                    self._values.pop(name, None)
            for name, result in zip(step.outputs, self._apply(step, operands), strict=True):
                if unread[name]:
                    stays_lazy = is_part or looped or _is_looped(result)
                    self._values[name] = self._kept(result, name, unread[name], stays_lazy)
                    for tensor in jax.tree.leaves(self._values[name]):
                        tensor.is_looped |= looped

    def call(
        self, jaxpr: Any, inputs: Sequence[Value], given: Iterable[Buffer] = ()
    ) -> list[Value]:
        """Lower the body of a loop or a branch."""
        frame = Frame(self.code, self._rules, self._limits, given, self._inner)
        return frame.run(flatten(jaxpr), inputs)

    def inline(
        self, jaxpr: Any, inputs: Sequence[Value], given: Iterable[Buffer] = ()
    ) -> list[Value]:
        """Lower what the step stands for, as a part of that step."""
        origins = itertools.repeat(self.code.origin)
        return Frame(self.code, self._rules, self._limits, given, origins).run(
            flatten(jaxpr), inputs
        )

    def traced(self, function: Callable[..., Any]) -> Any:
        """The jaxpr of a function of the step's operands."""
        avals = (name.aval for name in self.step.inputs)
        return jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in avals))

    def _value(self, name: Name) -> Value:
        if name.constant is None:
            return self._values[name]
        if is_key(name.aval):
            words = np.moveaxis(np.asarray(jax.random.key_data(name.constant)), -1, 0)
            return tuple(tensors.constant(self.code, word) for word in words)
        return tensors.constant(self.code, np.asarray(name.constant, name.aval.dtype))

    def _apply(self, step: Step, operands: list[Value]) -> list[Value]:
        if step.primitive not in self._rules:
            raise Unsupported("")
        params = {name: value for name, value in step.params.items() if name not in IMPLIED}

        def results_of(operands: Sequence[Value]) -> list[Value]:
            results = self._rules[step.primitive](self, *operands, **params)
            return results if isinstance(results, list) else [results]

        keys = [operand for operand in operands if isinstance(operand, tuple)]
        if not keys or step.primitive.startswith(("random_", *FLOW)):
            return results_of(operands)
        if not is_key(step.outputs[0].aval):
            raise Unsupported("on keys")
        by_word = (
            [x[word] if isinstance(x, tuple) else x for x in operands]
            for word in range(len(keys[0]))
        )
        return list(zip(*map(results_of, by_word), strict=True))

    def _kept(self, result: Value, name: Name, readers: int, stays_lazy: bool) -> Value:
        """The result in the form in which later steps should read it."""
        if isinstance(result, tuple):
            return tuple(self._kept(word, name, readers, stays_lazy) for word in result)
        if (result.shape, result.kind) != (name.aval.shape, _kind(name.aval)):
            raise Unsupported(f"with a result of {name.aval.str_short()}")
        # Left lazy, the work that was too costly to unroll would be unrolled by its readers.
        is_held_back = self.code.unrolled < result.size <= self._limits.around(self.code.origin)
        if result.work and is_held_back and not stays_lazy:
            return result.copied()
        return result.reusable() if readers > 1 else result

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the step's first result."""
        return tuple(self.step.outputs[0].aval.shape)

    @property
    def kind(self) -> str:
        return _kind(self.step.outputs[0].aval)

    def is_spare(self, tensor: Tensor, others: Sequence[Value]) -> bool:
        """Whether nothing will read the tensor's buffer again: no later step, and no `others`."""
        if not isinstance(tensor, Memory) or tensor.buffer.shared or tensor.buffer in self._foreign:
            return False
        for name, value in self._values.items():
            # Reading a small view now is cheaper than copying the table.
            if isinstance(value, Lazy) and tensor.buffer in value.sources:
                is_worth_it = value.is_small or 2 * value.size <= tensor.size
                self._values[name] = value.detached() if is_worth_it else value
        readers = jax.tree.leaves([list(self._values.values()), others])
        return not any(tensor.buffer in reader.sources for reader in readers)

    def spare(self, operands: Sequence[Value]) -> list[Buffer]:
        """The operands' buffers that no later step will read."""
        return [x.buffer for x in jax.tree.leaves(list(operands)) if self.is_spare(x, [])]

    def writable(self, tensor: Tensor, others: Sequence[Value]) -> Memory:
        """The tensor in memory that may be overwritten: its own if that is spare, else a copy."""
        if isinstance(tensor, Memory) and self.is_spare(tensor, others):
            return tensor
        return tensor.copied()


def _is_looped(value: Value) -> bool:
    return any(x.is_looped and x.size > ALWAYS_UNROLLED for x in jax.tree.leaves(value))


def _within(origin: Origin) -> Iterator[Origin]:
    return ((*origin, number) for number in itertools.count())


def _kind(aval: Any) -> str:
    return "u" if is_key(aval) else tensors.kind_of(aval.dtype)


def in_jax(function: Callable[..., Any]) -> Rule:
    """The rule that lowers `function(*operands, **params)` in the step's place."""

    def rule(frame: Frame, *operands: Value, **params: Any) -> list[Value]:
        jitted = jax.jit(function, static_argnames=tuple(params))  # so that it is traced once
        return frame.inline(frame.traced(partial(jitted, **params)), operands)

    return rule


def write_back(homes: Sequence[Memory], results: Sequence[Tensor]) -> None:
    """Put each result in its home, all as if at once."""
    moves = [
        (home, result)
        for home, result in zip(homes, results, strict=True)
        if not (isinstance(result, Memory) and result.buffer is home.buffer)
    ]
    overwritten = {home.buffer for home, _ in moves}
    moves = [(home, x.detached() if x.sources & overwritten else x) for home, x in moves]
    for home, result in moves:
        home.fill(result)
