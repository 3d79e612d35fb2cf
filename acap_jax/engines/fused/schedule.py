"""The order of a block's statements.

Rules work on whole arrays, one operation after another, so all elements of an unrolled array would
be alive at once and overflow the registers. So wide steps are computed when they are needed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from acap_jax.engines.fused.nodes import CONTROL, WRITES, Buffer, Node
from acap_jax.engines.fused.scalars import ALL

WIDE = 40
"""A step with more floats than this waits. Narrower ones gain more by running side by side."""


def when_needed(nodes: list[Node]) -> Iterator[Node]:
    """Writes and control flow keep their order, and no load passes a write that could change it."""
    floats = Counter(node.origin for node in nodes if node.kind == "f")
    waiting: dict[Node, None] = {}
    loads: dict[Buffer, dict[Node, dict[int, list[Node]]]] = defaultdict(dict)

    def after_operands(wanted: list[Node]) -> Iterator[Node]:
        path = wanted[::-1]
        while path:
            if path[-1] not in waiting:
                path.pop()
            elif missing := [arg for arg in path[-1].args if arg in waiting]:
                path += missing[::-1]
            else:
                del waiting[path[-1]]
                yield path.pop()

    for node in nodes:
        waiting[node] = None
        if node.op == "load":
            by_offset = loads[node.detail.buffer].setdefault(node.args[0], defaultdict(list))
            by_offset[node.detail.offset].append(node)
        elif node.op in WRITES:
            endangered = []
            for base, by_offset in loads[node.detail.buffer].items():
                for offset in [node.detail.offset] if base is node.args[0] else list(by_offset):
                    endangered += by_offset.pop(offset, [])
            yield from after_operands([*endangered, node])
        elif node.op in CONTROL:
            yield from after_operands(list(waiting))
        is_pure = node.op in ALL or node.op == "load"
        if not (is_pure and node.kind == "f" and floats[node.origin] > WIDE):
            yield from after_operands([node])
    yield from after_operands(list(waiting))
