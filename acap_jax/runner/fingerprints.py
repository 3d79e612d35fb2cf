"""Short names for content, so that stored work is reused only for exactly the same work."""

import functools
import hashlib
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

from acap_jax.experiment.plan import Point

LARGE = 1024


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def _code(kind: type) -> str:
    """The package's source, and that of a user's class and its bases."""
    files = {getattr(sys.modules.get(base.__module__), "__file__", None) for base in kind.__mro__}
    own = sorted(
        Path(file)
        for file in files
        if file and not file.startswith(str(Path(__file__).parents[1]) + "/")
    )
    return digest(
        _package(),
        kind.__qualname__,
        [file.read_bytes() for file in own if file.is_file() and file.stem != "abc"],
    )


@functools.cache
def _package() -> str:
    files = sorted(
        file for file in Path(__file__).parents[1].rglob("*") if file.suffix in (".py", ".h")
    )
    return digest(jax.__version__, [hashlib.sha256(file.read_bytes()).digest() for file in files])


class Fingerprints:
    """It remembers large arrays, such as a stream that many points share."""

    def __init__(self) -> None:
        self._large: dict[int, tuple[Any, bytes]] = {}

    def of_data(self, point: Point) -> str:
        return digest(self._arrays(point.params.env))

    def of_work(self, point: Point) -> str:
        code = _code(type(point.policy)), _code(type(point.env))
        return digest(point.coordinates(), self._arrays(point.params), code)

    def _arrays(self, tree: Any) -> list[bytes]:
        return [self._array(leaf) for leaf in jax.tree.leaves(tree)]

    def _array(self, leaf: Any) -> bytes:
        if np.size(leaf) < LARGE:
            return np.asarray(leaf).tobytes()
        if id(leaf) not in self._large:
            self._large[id(leaf)] = leaf, hashlib.sha256(np.asarray(leaf).tobytes()).digest()
        return self._large[id(leaf)][1]
