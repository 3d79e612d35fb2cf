"""The statements of a kernel, and the memory that they reach."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from acap_jax.engines.fused.bounds import Bounds
from acap_jax.engines.fused.unrolling import Origin

WRITES = ("store", "increase")
CONTROL = ("loop", "branch", "leave")


@dataclasses.dataclass(eq=False)
class Buffer:
    size: int
    shared: bool = False
    """One read-only copy for all replicas, in place of a copy each."""
    contents: np.ndarray | None = None
    version: int = 0


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """A statement, and the value that it defines if it has a kind."""

    op: str
    kind: str
    args: tuple["Node", ...] = ()
    detail: Any = None
    """A constant's value, the `Access` of a load or store, or the `Block` of a loop or branch."""
    origin: Origin = ()
    bounds: Bounds | None = None

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    def equals(self, value: int) -> bool:
        return self.is_constant and bool(self.detail == value)

    def with_inner(self) -> Iterator["Node"]:
        """Itself, and all the statements of its loop or branch."""
        yield self
        for node in self.detail.nodes if isinstance(self.detail, Block) else ():
            yield from node.with_inner()


@dataclasses.dataclass(frozen=True)
class Access:
    """The word at `offset` past the address in the node's first argument."""

    buffer: Buffer
    offset: int
    version: int


@dataclasses.dataclass(eq=False)
class Block:
    mask: Node
    nodes: list[Node] = dataclasses.field(default_factory=list)
    known: dict[Any, Any] = dataclasses.field(default_factory=dict)
