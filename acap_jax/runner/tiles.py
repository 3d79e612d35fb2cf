"""Cutting work into batches, each a grid of some points by as many seeds of each."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from acap_jax.engines.protocol import Capacity


class Piece(NamedTuple):
    """Some seeds of one task."""

    key: str
    seeds: range


def cut(pieces: Sequence[Piece], capacity: Capacity, most: int) -> Iterator[list[Piece]]:
    """Grids of at most `most` replicas. A point's come one after another, so it ends early."""
    by_length = defaultdict(list)
    for piece in pieces:
        by_length[len(piece.seeds)].append(piece)
    for length, alike in by_length.items():
        whole = len(alike) // capacity.points_abreast * capacity.points_abreast
        for some in filter(None, (alike[:whole], alike[whole:])):
            points, seeds = best_shape(len(some), length, capacity, most)
            for first, start in itertools.product(
                range(0, len(some), points), range(0, length, seeds)
            ):
                row = some[first : first + points]
                yield [Piece(key, own[start : start + seeds]) for key, own in row]


def best_shape(points: int, seeds: int, capacity: Capacity, most: int) -> tuple[int, int]:
    """The grid that keeps the processors busy for the least time, in few and whole pieces."""
    lanes, abreast, processors = capacity.lanes, capacity.points_abreast, capacity.processors

    def shapes() -> Iterator[tuple[int, int]]:
        for wide in {*range(abreast, min(points, most), abreast), min(points, most)}:
            step = lanes // math.gcd(wide, lanes)
            fewest = math.ceil(seeds / (most // wide))
            for cuts in range(fewest, fewest + processors + 1):
                long = math.ceil(seeds / cuts)
                for rounded in (long, math.ceil(long / step) * step):
                    yield wide, min(rounded, seeds, most // wide)

    def cost(shape: tuple[int, int]) -> tuple[float, int, int, int]:
        cuts = math.ceil(seeds / shape[1])
        batches = math.ceil(points / shape[0]) * cuts
        replicas = math.ceil(shape[0] * shape[1] / lanes) * lanes
        idle = replicas - shape[0] * shape[1]
        # A batch has a fixed cost, and a point that is cut has to be put together again.
        rounds = math.ceil(batches / processors)
        return rounds * (replicas + most / 16) * (1 + 0.05 * (cuts > 1)), cuts, batches, idle

    return min(sorted(shapes()), key=cost)
