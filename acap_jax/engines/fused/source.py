"""Statements as C++ text, the same for every target but for the layout of memory.

A value that is equal in all lanes, such as the clock, stays a scalar.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from acap_jax.engines.fused.code import Code
from acap_jax.engines.fused.nodes import CONTROL, WRITES, Block, Buffer, Node
from acap_jax.engines.fused.overlap import overlapped
from acap_jax.engines.fused.scalars import ALL
from acap_jax.engines.fused.schedule import when_needed
from acap_jax.engines.fused.unrolling import SCATTERED_COST, Origin

CACHE_LINE = 16
"""In words."""
LONGEST_RUN = 400
"""Of statements without a jump."""
INLINED_WORDS = 128
"""A block that reads more than this from rows calls a function for each row."""


class Layout(NamedTuple):
    lanes: int
    rows: bool
    """Whether each replica's table is contiguous. Otherwise all are interleaved across lanes."""


class Place(NamedTuple):
    start: int
    """In words, within the shared memory or that of a group of lanes."""
    stride: int
    """From one lane's copy to the next: 1 if interleaved, 0 if shared."""


def _reachable(edges: dict[object, list[object]], roots: Iterable[object]) -> set[object]:
    found, pending = set(), list(roots)
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += edges[item]
    return found


class Source:
    def __init__(self, code: Code, interface: list[Buffer], layout: Layout) -> None:
        """`interface` has the buffers that the host reads or writes."""
        self._layout = layout
        self._analyse([part for node in code.block.nodes for part in node.with_inner()], interface)
        self.places: dict[Buffer, Place] = {}
        self.group_words = self.shared_words = 0
        for buffer in code.buffers:
            if buffer in self._live:
                self._place(buffer)
        self._names: dict[Node, str] = {}
        self._block = code.block

    @functools.cached_property
    def text(self) -> str:
        """Not written for a lowering that costs too much, and is done again."""
        return "\n".join(self._lines(self._block))

    def _analyse(self, nodes: list[Node], interface: list[Buffer]) -> None:
        needs: dict[object, list[object]] = defaultdict(list)
        feeds: dict[object, list[object]] = defaultdict(list)
        for node in nodes:
            needs[node] += node.args
            for arg in node.args:
                feeds[arg].append(node.args[0] if node.op == "assign" else node)
            if node.op == "load":
                needs[node].append(node.detail.buffer)
            elif node.op in WRITES or node.op == "assign":
                needs[node.args[0] if node.op == "assign" else node.detail.buffer].append(node)
        control = [node for node in nodes if node.op in CONTROL]
        self._live = _reachable(needs, [*interface, *control])
        accesses = [n for n in nodes if n in self._live and n.op in ("load", *WRITES)]
        own_loads = (n for n in accesses if n.op == "load" and not n.detail.buffer.shared)
        self._varying = _reachable(feeds, own_loads)
        self._tables = {n.detail.buffer for n in accesses if n.args[0] in self._varying}
        self.costs: Counter[Origin] = Counter(n.origin for n in nodes if n in self._live)
        for node in accesses:
            self.costs[node.origin] += SCATTERED_COST * (node.detail.buffer in self._tables)

    def _place(self, buffer: Buffer) -> None:
        # A line to spare takes masked writes and the overrun of a row. An odd number of lines
        # keeps the lanes' tables out of each other's cache sets.
        padded = ((buffer.size // CACHE_LINE + 2) | 1) * CACHE_LINE
        if buffer.shared:
            self.places[buffer] = Place(self.shared_words, 0)
            self.shared_words += padded
        else:
            in_rows = self._layout.rows and buffer in self._tables
            self.places[buffer] = Place(self.group_words, padded if in_rows else 1)
            self.group_words += (padded if in_rows else buffer.size) * self._layout.lanes

    def _type(self, kind: str, varying: bool) -> str:
        return f"{'v' if varying else 's'}{kind}"

    def _name(self, node: Node, varying: bool = False) -> str:
        text = (
            _literal(node)
            if node.is_constant
            else self._names.setdefault(node, f"x{len(self._names)}")
        )
        return f"spread({text})" if varying and node not in self._varying else text

    def _lines(self, block: Block, passed: frozenset[Node] = frozenset()) -> Iterator[str]:
        """`passed` has the conditions that some lane met on the way here."""
        nodes = list(when_needed([node for node in block.nodes if node in self._live]))
        rows, pairs = self._rows(nodes), self._pairs(nodes)
        for place, node in enumerate(overlapped(nodes) if self._layout.rows else nodes, 1):
            if self._layout.rows and place % LONGEST_RUN == 0:
                yield "NEW_RUN"
            if isinstance(node.detail, Block):
                yield (
                    "for (;;) {"
                    if node.op == "loop"
                    else f"if (anywhere({self._name(node.args[0])})) {{"
                )
                yield from self._lines(node.detail, passed.union(node.args))
                yield "}"
            elif node.op == "leave":
                passed |= {node.args[0]}
                yield f"if (!anywhere({self._name(node.args[0])})) break;"
            elif node.op == "assign":
                variable, value, where = node.args
                name, new = self._name(variable), self._name(value, variable in self._varying)
                if where in self._varying:  # otherwise it holds, or we would not be here
                    new = f"choose({self._name(where)}, {new}, {name})"
                yield f"{name} = {new};"
            elif node.op in WRITES:
                if writes := pairs.get(node, [node]):
                    yield self._write(writes, passed)
            elif node in rows:
                yield from self._row(node, rows[node], is_inlined=len(rows) <= INLINED_WORDS)
            else:
                yield self._definition(node, self._expression(node))

    def _definition(self, node: Node, expression: str) -> str:
        return f"{self._type(node.kind, node in self._varying)} {self._name(node)} = {expression};"

    def _expression(self, node: Node) -> str:
        varying = node in self._varying
        own = self._type(node.kind, varying)
        if node.op == "load":
            return f"bits<{own}>(load{self._memory(node)}, {self._name(node.args[0])}))"
        args = [self._name(arg, varying) for arg in node.args]
        if node.op in ("variable", "read"):
            return args[0]
        if node.op == "select":
            # A choice between vectors by one flag would be a branch, which is slow to compile.
            args[0] = args[0] if node.args[0] in self._varying else f"mask_of({args[0]})"
        template = str(ALL[node.op].template(node.args[-1].kind))
        if template.isidentifier():
            return (
                f"LANEWISE({own}, {template}, {', '.join(args)})"
                if varying
                else f"{template}({', '.join(args)})"
            )
        return template.format(*args, T=own, I=self._type("i", varying), U=self._type("u", varying))

    def _memory(self, node: Node, *extra: int) -> str:
        """A call's template arguments and its pointer."""
        start, stride = self.places[node.detail.buffer]
        start += node.detail.offset * (self._layout.lanes if stride == 1 else 1)
        arguments = ", ".join(map(str, (stride, *extra)))
        return f"<{arguments}>({'shared' if stride == 0 else 'own'} + {start}"

    def _rows(self, nodes: list[Node]) -> dict[Node, list[Node]]:
        """Loads of neighbouring words, which a vector unit does as one row for each lane."""
        by_address = defaultdict(list)
        for node in nodes:
            if node.op == "load" and self._layout.rows and self._is_scattered(node):
                by_address[node.args[0], node.detail.buffer, node.detail.version].append(node)
        rows = {}
        for loads in by_address.values():
            row: list[Node] = []
            for load in sorted(loads, key=lambda node: node.detail.offset):
                if not row or load.detail.offset - row[0].detail.offset >= min(
                    self._layout.lanes, CACHE_LINE
                ):
                    row = []
                row.append(load)
                rows[load] = row
        return rows

    def _is_scattered(self, load: Node) -> bool:
        return load.args[0] in self._varying or self.places[load.detail.buffer].stride > 1

    def _row(self, node: Node, row: list[Node], is_inlined: bool) -> Iterator[str]:
        first = row[0].detail.offset
        if len(row) == 1:
            call = f"load_scattered{self._memory(node)}, {self._name(node.args[0], True)})"
            yield self._definition(node, f"bits<v{node.kind}>({call})")
        elif node not in self._names:
            width = max(4, 1 << (row[-1].detail.offset - first).bit_length())
            name = f"row_{self._name(node)}"
            index = self._name(node.args[0], True)
            function = "load_row" if is_inlined else "load_row_apart"
            yield f"auto {name} = {function}{self._memory(row[0], width)}, {index});"
            for load in row:
                yield self._definition(
                    load, f"bits<v{load.kind}>({name}.word[{load.detail.offset - first}])"
                )

    def _pairs(self, nodes: list[Node]) -> dict[Node, list[Node]]:
        """Successive writes to adjacent words, to be done together in place of the later one."""
        pairs: dict[Node, list[Node]] = {}
        accesses = [node for node in nodes if node.op in ("load", *WRITES, *CONTROL)]
        for one, two in itertools.pairwise(accesses):
            if (
                one.op == two.op == "increase"
                and one not in pairs
                and one.args[::2] == two.args[::2]
                and one.detail.buffer is two.detail.buffer
                and one.detail.offset + 1 == two.detail.offset
                and self.places[one.detail.buffer].stride > 1
            ):
                pairs |= {one: [], two: [one, two]}
        return pairs

    def _write(self, writes: list[Node], passed: frozenset[Node]) -> str:
        node = writes[0]
        index, _, mask = node.args
        values = ", ".join(f"bits<vi>({self._name(write.args[1], True)})" for write in writes)
        spare = node.detail.buffer.size - node.detail.offset
        call = node.op + self._memory(node, spare)
        where = "true" if mask in passed and mask not in self._varying else self._name(mask)
        return f"{call}, {self._name(index)}, {where}, {values});"


def _literal(node: Node) -> str:
    value = node.detail
    if node.kind == "b":
        return "true" if value else "false"
    if node.kind == "f":
        return (
            f"({float(value).hex()}f)"
            if np.isfinite(value)
            else f"bits<sf>({value.view(np.uint32)}u)"
        )
    return f"{value}u" if node.kind == "u" else f"(si){value}"
