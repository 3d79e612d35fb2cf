"""Arrays in a kernel. Each gives the node for an index, whose parts are numbers or nodes.

Small arrays are named scalars, and work on them is unrolled. Large ones lie in memory, or stay a
function of the index until a real loop asks for their elements.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from acap_jax.engines.fused.code import Address, Code, Unsupported
from acap_jax.engines.fused.nodes import Buffer, Node
from acap_jax.engines.fused.unrolling import ALWAYS_UNROLLED

LOOP_WORK = 128
"""The most operations for which the last axes of a lazy array are unrolled in its loop."""
SELECTED = 16
"""A run-time index picks among this many scalars by selects; among more, through memory."""
LONGEST_CHAIN = 48
"""Of lazy arrays, within Python's recursion limit."""
RECOMPUTED = 32
"""A lazy element of more operations than this is stored, if it will be read more than once."""

Shape = tuple[int, ...]
Index = Sequence[int | Node]


def kind_of(dtype: Any) -> str:
    if dtype not in (np.float32, np.int32, np.uint32, np.bool_):
        raise Unsupported(f"on {dtype}")
    return str(np.dtype(dtype).kind)


def plain(index: int | Node) -> int | Node:
    return int(index.detail) if isinstance(index, Node) and index.is_constant else index


class Tensor:
    sources: frozenset[Buffer] = frozenset()
    """The buffers that its elements will be read from."""
    chain = 0
    work = 0
    """The operations that reading one element takes."""
    is_looped = False
    """Whether it stems from a real loop. Work on it then gets loops too, or the code would grow
    with the length of the first after all."""

    def __init__(self, code: Code, shape: Sequence[int], kind: str) -> None:
        self.code, self.shape, self.kind = code, tuple(shape), kind
        self.size = math.prod(shape)

    @property
    def is_small(self) -> bool:
        return self.size <= (ALWAYS_UNROLLED if self.is_looped else self.code.unrolled)

    def at(self, index: Index) -> Node:
        raise NotImplementedError

    def scalars(self) -> "Scalars":
        return Scalars.of(self.code, self.shape, self.kind, self.at)

    def copied(self) -> "Memory":
        memory = Memory(self.code, self.shape, self.kind, self.code.allocate(self.size))
        memory.fill(self)
        return memory

    def detached(self) -> "Tensor":
        """The same values, safe from later writes to `sources`."""
        return self.scalars() if self.is_small else self.copied()

    def reusable(self) -> "Tensor":
        """The same values, cheap to read again and again."""
        return self.detached() if self.work > RECOMPUTED else self


class Scalars(Tensor):
    def __init__(self, code: Code, nodes: np.ndarray, kind: str) -> None:
        super().__init__(code, nodes.shape, kind)
        self.nodes, self._blocks = nodes, code.blocks
        self._spilled: Memory | None = None

    @classmethod
    def of(
        cls, code: Code, shape: Sequence[int], kind: str, element: Callable[[Index], Node]
    ) -> "Scalars":
        nodes = np.empty(shape, object)
        for index in itertools.product(*map(range, shape)):
            nodes[index] = element(index)
        return cls(code, nodes, kind)

    def scalars(self) -> "Scalars":
        return self

    def at(self, index: Index) -> Node:
        index = tuple(plain(part) for part, _ in zip(index, self.shape, strict=True))
        dynamic = [axis for axis, part in enumerate(index) if isinstance(part, Node)]
        if not dynamic:
            return cast(Node, self.nodes[cast(Shape, index)])
        if math.prod(self.shape[axis] for axis in dynamic) > SELECTED:
            return self.in_memory().at(index)
        axis, apply = dynamic[0], self.code.apply
        node, *others = (
            self.at((*index[:axis], n, *index[axis + 1 :])) for n in range(self.shape[axis])
        )
        for position, other in enumerate(others, 1):
            node = apply("select", apply("eq", index[axis], position), other, node)
        return node

    def in_memory(self) -> "Memory":
        if self._spilled is None:
            if all(node.is_constant for node in self.nodes.flat):
                values = np.array([node.detail for node in self.nodes.flat]).reshape(self.shape)
                self._spilled = Memory.holding(self.code, values)
            else:
                with self.code.inside(self._blocks):  # once, outside the loops that read it
                    self._spilled = self.copied()
        return self._spilled


class Memory(Tensor):
    def __init__(
        self, code: Code, shape: Sequence[int], kind: str, buffer: Buffer, start: Node | int = 0
    ) -> None:
        super().__init__(code, shape, kind)
        self.buffer, self.start, self.sources = buffer, start, frozenset([buffer])

    @classmethod
    def holding(cls, code: Code, values: np.ndarray) -> "Memory":
        return cls(
            code, values.shape, kind_of(values.dtype), code.allocate(values.size, True, values)
        )

    def row(self, position: Node) -> "Memory":
        start = self.code.apply("add", *self._address([position]))
        return Memory(self.code, self.shape[1:], self.kind, self.buffer, start)

    def _address(self, index: Index) -> Address:
        base, offset = address(self.code, self.shape, index)
        return self.code.apply("add", base, self.start), offset

    def at(self, index: Index) -> Node:
        return self.code.load(self.buffer, self._address(index), self.kind)

    def put(self, index: Index, value: Node, where: Node | None = None, op: str = "store") -> None:
        self.code.store(self.buffer, self._address(index), value, where, op)

    def fill(self, source: Tensor) -> None:
        def put(index: Index, nothing: list[Node]) -> list[Node]:
            self.put(index, source.at(index))
            return nothing

        # Neighbours that are read together share their address, and one transposition of the lanes.
        unrolled = min(ALWAYS_UNROLLED, LOOP_WORK // max(1, source.work))
        fold(self.code, self.shape, put, [], self.size if isinstance(source, Scalars) else unrolled)


class Lazy(Tensor):
    def __init__(
        self,
        code: Code,
        shape: Sequence[int],
        kind: str,
        element: Callable[[Index], Node],
        inputs: Sequence[Tensor],
        work: int = 1,
    ) -> None:
        super().__init__(code, shape, kind)
        self._element = element
        self.sources = frozenset().union(*(tensor.sources for tensor in inputs))
        self.chain = 1 + max((tensor.chain for tensor in inputs), default=0)
        self.work = work + sum(tensor.work for tensor in inputs)

    def at(self, index: Index) -> Node:
        if (node := self.code.recall(key := (self, *map(plain, index)))) is None:
            node = self.code.block.known[key] = self._element(tuple(map(plain, index)))
        return node


def computed(
    code: Code,
    shape: Sequence[int],
    kind: str,
    element: Callable[[Index], Node],
    inputs: Sequence[Tensor],
    work: int = 1,
) -> Tensor:
    if math.prod(shape) <= code.unrolled:
        return Scalars.of(code, shape, kind, element)
    lazy = Lazy(code, shape, kind, element, inputs, work)
    return lazy.copied() if lazy.chain > LONGEST_CHAIN else lazy


def viewed(source: Tensor, shape: Sequence[int], source_index: Callable[[Index], Index]) -> Tensor:
    """Views of memory and of one value stay views: an index reads only what it needs."""
    make = computed if isinstance(source, Scalars) and source.size > 1 else Lazy
    return make(
        source.code, shape, source.kind, lambda index: source.at(source_index(index)), [source], 0
    )


def constant(code: Code, values: Any) -> Tensor:
    values = np.asarray(values)
    if values.size > code.unrolled:
        return Memory.holding(code, values)
    kind = kind_of(values.dtype)
    return Scalars.of(code, values.shape, kind, lambda index: code.constant(values[index], kind))


def address(code: Code, shape: Shape, index: Index) -> Address:
    """The row-major position, as a node and a number, so that neighbours share the node."""
    base, offset = code.constant(0), 0
    for axis, part in enumerate(map(plain, index)):
        stride = math.prod(shape[axis + 1 :])
        if isinstance(part, int):
            offset += part * stride
            continue
        if part.op == "add" and part.args[1].is_constant and 0 < part.args[1].detail < shape[axis]:
            part, offset = part.args[0], offset + int(part.args[1].detail) * stride
        base = code.apply("add", base, code.apply("mul", part, stride))
    return base, offset


def fold(
    code: Code,
    shape: Sequence[int],
    step: Callable[[Index, list[Node]], list[Node]],
    values: list[Node],
    unrolled: int,
    outer: Index = (),
) -> list[Node]:
    """Carry `values` over all indices in order. Only the last `unrolled` or so get no real loop."""
    if math.prod(shape) <= max(1, unrolled):
        for index in itertools.product(*map(range, shape)):
            values = step((*outer, *index), values)
        return values
    if shape[0] == 1:
        return fold(code, shape[1:], step, values, unrolled, (*outer, 0))
    variables = [code.variable(value) for value in values]
    with code.counting(shape[0]) as position:
        values = [code.read(variable) for variable in variables]
        values = fold(
            code, shape[1:], step, values, min(unrolled, ALWAYS_UNROLLED), (*outer, position)
        )
        for variable, value in zip(variables, values, strict=True):
            code.assign(variable, value)
    return [code.read(variable) for variable in variables]


def each(
    code: Code, shape: Sequence[int], action: Callable[[Index], None], unroll: bool = False
) -> None:
    def step(index: Index, nothing: list[Node]) -> list[Node]:
        action(index)
        return nothing

    fold(code, shape, step, [], code.unrolled if unroll else ALWAYS_UNROLLED)
