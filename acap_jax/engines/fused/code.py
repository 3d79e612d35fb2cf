"""A kernel under construction: nested blocks of scalar statements for one replica.

Replicas may run in lockstep, as the lanes of a vector. So a block is entered if any lane needs
it, and has a mask of the lanes whose writes to memory count.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from acap_jax.engines.fused import bounds
from acap_jax.engines.fused.nodes import Access, Block, Buffer, Node
from acap_jax.engines.fused.scalars import ALL, DTYPES
from acap_jax.engines.fused.shortcuts import shortcut
from acap_jax.engines.fused.unrolling import UNROLLED, Origin

COMMUTING = ("add", "mul", "and", "or", "xor", "max", "min", "eq", "ne")


class Unsupported(Exception):
    """The function has something that cannot be put in a kernel."""


Address = tuple[Node, int]


class Code:
    def __init__(self) -> None:
        self._constants: dict[tuple[str, bytes], Node] = {}
        self.buffers: list[Buffer] = []
        self.blocks = [Block(self.constant(True, "b"))]
        self.origin: Origin = ()
        """The step that new statements are charged to."""
        self.unrolled = UNROLLED
        """The most elements that this step may handle without a real loop."""

    @property
    def block(self) -> Block:
        return self.blocks[-1]

    def constant(self, value: Any, kind: str = "i") -> Node:
        value = DTYPES[kind](value)
        if (key := (kind, value.tobytes())) not in self._constants:
            self._constants[key] = Node(
                "constant", kind, (), value, bounds=bounds.of_values(value, kind)
            )
        return self._constants[key]

    def recall(self, key: Any) -> Any:
        for block in reversed(self.blocks):
            if key in block.known:
                return block.known[key]
        return None

    def emit(self, op: str, kind: str, *args: Node, detail: Any = None) -> Node:
        known = bounds.WHOLE.get(kind)
        if op in ALL:
            known = bounds.of_operation(op, kind, [arg.bounds for arg in args])
        self.block.nodes.append(node := Node(op, kind, args, detail, self.origin, known))
        return node

    def _once(self, op: str, kind: str, *args: Node, detail: Any = None) -> Node:
        if (node := self.recall(key := (op, kind, args, detail))) is None:
            node = self.block.known[key] = self.emit(op, kind, *args, detail=detail)
        return node

    def apply(self, op: str, *operands: Node | float) -> Node:
        """A plain number takes the kind of the last operand that is a node."""
        kind = next((x.kind for x in reversed(operands) if isinstance(x, Node)), "i")
        args = [x if isinstance(x, Node) else self.constant(x, kind) for x in operands]
        operation = ALL[op]
        if operation.template(kind) is None:
            raise Unsupported(f"on {np.dtype(DTYPES[kind])}")
        if operation.fold and all(arg.is_constant for arg in args):
            with np.errstate(all="ignore"):
                return self.constant(
                    operation.fold(*(a.detail for a in args)), operation.kind or kind
                )
        if op in COMMUTING and args[0].is_constant:
            args.reverse()
        simpler = shortcut(op, kind, args)
        if isinstance(simpler, tuple):
            return self.apply(*simpler)
        if isinstance(simpler, bool):
            return self.constant(simpler, "b")
        return simpler or self._once(op, operation.kind or kind, *args)

    def convert(self, value: Node, kind: str) -> Node:
        if value.kind == kind:
            return value
        if kind == "b":
            return self.apply("ne", value, 0)
        if value.kind == "b":
            return self.apply("select", value, self.constant(1, kind), self.constant(0, kind))
        if value.is_constant and value.kind != "f":
            return self.constant(value.detail.astype(DTYPES[kind]), kind)
        return self.apply(f"to_{kind}", value)

    def variable(self, initial: Node) -> Node:
        return self.emit("variable", initial.kind, initial)

    def read(self, variable: Node) -> Node:
        return self.emit("read", variable.kind, variable)

    def assign(self, variable: Node, value: Node, where: Node | None = None) -> None:
        """`where` is the condition of the enclosing branch or loop."""
        self.emit("assign", "", variable, value, where or self.constant(True, "b"))

    def allocate(
        self, size: int, shared: bool = False, contents: np.ndarray | None = None
    ) -> Buffer:
        self.buffers.append(buffer := Buffer(size, shared, contents))
        return buffer

    def load(self, buffer: Buffer, address: Address, kind: str) -> Node:
        access = Access(buffer, address[1], buffer.version)
        if kind == "b":
            return self.convert(self._once("load", "i", address[0], detail=access), "b")
        return self._once("load", kind, address[0], detail=access)

    def store(
        self,
        buffer: Buffer,
        address: Address,
        value: Node,
        where: Node | None = None,
        op: str = "store",
    ) -> None:
        """`op` may also be "increase", which adds integers."""
        assert not buffer.shared
        mask = self.block.mask if where is None else self.apply("and", self.block.mask, where)
        value = self.convert(value, "i") if value.kind == "b" else value
        buffer.version += 1
        self.emit(op, "", address[0], value, mask, detail=Access(buffer, address[1], 0))

    @contextlib.contextmanager
    def inside(self, blocks: Sequence[Block]) -> Iterator[None]:
        """Add statements to the end of the last of these nested blocks."""
        outer, self.blocks = self.blocks, list(blocks)
        try:
            yield
        finally:
            self.blocks = outer

    @contextlib.contextmanager
    def charging(self, origin: Origin, unrolled: int) -> Iterator[None]:
        outer, self.origin, self.unrolled = (self.origin, self.unrolled), origin, unrolled
        try:
            yield
        finally:
            self.origin, self.unrolled = outer

    def opened(self, condition: Node | None = None) -> list[Block]:
        """The path to a new block. It takes its place only when it is closed, so what it needs
        can still be added to the blocks around it."""
        mask = self.block.mask
        return [
            *self.blocks,
            Block(mask if condition is None else self.apply("and", mask, condition)),
        ]

    def close_branch(self, blocks: Sequence[Block]) -> None:
        self.emit("branch", "", blocks[-1].mask, detail=blocks[-1])

    @contextlib.contextmanager
    def loop(self) -> Iterator[None]:
        """Endless, but for `leave_unless`."""
        for buffer in self.buffers:
            buffer.version += not buffer.shared  # an earlier pass may have written to it
        with self.inside(blocks := self.opened()):
            yield
        self.emit("loop", "", detail=blocks[-1])

    def leave_unless(self, going: Node) -> None:
        self.block.mask = self.apply("and", self.block.mask, going)
        self.emit("leave", "", self.block.mask)

    @contextlib.contextmanager
    def counting(self, length: int) -> Iterator[Node]:
        """A real loop over range(length)."""
        counter = self.variable(self.constant(0))
        with self.loop():
            index = self.read(counter)
            self.emit("leave", "", self.apply("lt", index, length))
            index.bounds = bounds.Bounds(0, max(0, length - 1))  # for all that follows
            yield index
            self.assign(counter, self.apply("add", index, 1))
