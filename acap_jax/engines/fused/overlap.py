"""An order of statements in which a CPU has other work while it waits for a result.

A slot is mostly long chains, such as the rounds of a random draw. A processor looks only a little
way ahead for independent work, so the chains are interleaved here, by simulating one that looks
further. A GPU's compiler does this itself.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator

from acap_jax.engines.fused.nodes import WRITES, Buffer, Node
from acap_jax.engines.fused.scalars import ALL

LOOKAHEAD = 400
"""In statements. More would keep too many values alive."""
INSTRUCTIONS_IN_A_CYCLE = 2.5
COSTS = {
    **dict.fromkeys(["read", "assign", "variable", "bits_f", "bits_i", "bits_u"], (0, 0)),
    **dict.fromkeys(["eq", "ne", "lt", "le", "gt", "ge"], (5, 2)),
    **dict.fromkeys(["mul", "to_f", "plain_to_i"], (4, 1)),
    **dict.fromkeys(["max", "min"], (4, 3)),
    **dict.fromkeys(["div", "ratio", "to_i", "mulhi"], (11, 6)),
    **dict.fromkeys(["exp", "log"], (80, 30)),
    "load": (40, 6),
    "increase": (10, 40),
    "branch": (4, 8),
}
"""Roughly the cycles until a result, and the instructions. The rest take 2 and 1."""


def overlapped(nodes: list[Node]) -> Iterator[Node]:
    """Nothing moves past a loop, or past the way out of one."""
    for is_fence, part in itertools.groupby(nodes, lambda node: node.op in ("loop", "leave")):
        together = list(part)
        yield from together if is_fence else _as_they_could_start(together)


def _prerequisites(nodes: list[Node]) -> Iterator[set[int]]:
    """All that has an effect keeps its order, and no load passes a write to its buffer."""
    places = {node: place for place, node in enumerate(nodes)}
    effect: set[int] = set()
    written: dict[Buffer, set[int]] = defaultdict(set)
    read: dict[Buffer, set[int]] = defaultdict(set)
    for place, node in enumerate(nodes):
        before = set()
        if node.op not in ALL and node.op != "load":
            before, effect = effect, {place}
        for part in node.with_inner():
            before |= {places[arg] for arg in part.args if arg in places}
            if part.op == "load":
                before |= written[part.detail.buffer]
                read[part.detail.buffer].add(place)
            elif part.op in WRITES:
                before |= read.pop(part.detail.buffer, set())
                written[part.detail.buffer] = {place}
        yield before - {place}


def _as_they_could_start(nodes: list[Node]) -> Iterator[Node]:
    lacking, users = list(_prerequisites(nodes)), defaultdict(list)
    for place, needed in enumerate(lacking):
        for earlier in needed:
            users[earlier].append(place)
    start, is_done = [0.0] * len(nodes), [False] * (len(nodes) + 1)
    free = [place for place, needed in enumerate(lacking) if not needed]
    clock, oldest = 0.0, 0
    while free:
        # The first that can start now, or else the one that can start soonest.
        passed = [heapq.heappop(free)]
        while start[passed[-1]] > clock and free and free[0] < oldest + LOOKAHEAD:
            passed.append(heapq.heappop(free))
        passed.remove(place := min(passed, key=start.__getitem__))
        for other in passed:
            heapq.heappush(free, other)
        yield nodes[place]
        cycles, instructions = COSTS.get(nodes[place].op, (2, 1))
        clock, is_done[place] = max(clock, start[place]), True
        for user in users[place]:
            start[user] = max(start[user], clock + cycles)
            lacking[user].remove(place)
            if not lacking[user]:
                heapq.heappush(free, user)
        clock += instructions / INSTRUCTIONS_IN_A_CYCLE
        oldest = is_done.index(False, oldest)
