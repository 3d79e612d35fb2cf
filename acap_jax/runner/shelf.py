"""Room for the curves that are kept, laid out as the results hold them.

Touching new memory is most of what a short replica costs. So a curve goes straight to its last
place, and the memory of its batch serves the next one.
"""

from collections.abc import Mapping, Sequence

import numpy as np

Shape = tuple[int, int]
"""The seeds of a point whose curves are kept, and its checkpoints."""


class Shelf:
    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        """`shapes` has the keys of the tasks, in their order."""
        self._shapes, self._rows = shapes, {key: row for row, key in enumerate(shapes)}
        self._is_even = len(set(shapes.values())) == 1
        self._arrays: dict[tuple[str, str | None], np.ndarray] = {}

    def room(self, key: str, metric: str) -> np.ndarray:
        """[seed, checkpoint] Points of one shape lie side by side."""
        owner, rows = (None, len(self._rows)) if self._is_even else (key, 1)
        if (metric, owner) not in self._arrays:
            self._arrays.setdefault((metric, owner), np.empty((rows, *self._shapes[key])))
        return self._arrays[metric, owner][self._rows[key] % rows]

    def placed(self, key: str, metric: str, start: int, curves: np.ndarray) -> np.ndarray:
        """The same curves, [checkpoint, seed], on the shelf if all of them are kept."""
        room = self.room(key, metric)[start : start + curves.shape[1]].T
        if room.shape != curves.shape:
            return curves
        room[...] = curves
        return room


def stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    """As one array of floats, with no copy if they are all the rows of one already."""
    first, whole = rows[0], rows[0].base
    if isinstance(whole, np.ndarray) and whole.shape == (len(rows), *first.shape):
        pairs = zip(rows, whole, strict=True)
        if all(row.__array_interface__ == own.__array_interface__ for row, own in pairs):
            return np.ascontiguousarray(whole, float)
    return np.ascontiguousarray(first[None] if len(rows) == 1 else rows, float)
