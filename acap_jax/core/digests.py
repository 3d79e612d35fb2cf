"""Short names for content."""

import functools
import hashlib
import json
import re
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PACKAGE = Path(__file__).parents[1]
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Origin(NamedTuple):
    inputs: str
    method: str
    """Of the package's code that works the array out, which no trace shows."""


_origins: dict[int, Origin] = {}


def digest(*parts: Any) -> str:
    """The same in every process."""
    return hashlib.sha256(json.dumps(parts, default=_as_text).encode()).hexdigest()[:24]


def _as_text(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    return ADDRESS.sub("", repr(value))


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


@functools.cache
def of_source(*patterns: str) -> str:
    """Of the package's files that match."""
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    return digest(*map(of_file, files))


def mark_derived(arrays: Iterable[np.ndarray], inputs: Any, method: str) -> None:
    """Have these arrays known by their inputs, since their last bits vary with the processor.

    An array that is computed from them is another array, and is known by its content.
    """
    for number, array in enumerate(arrays):
        array.flags.writeable = False
        _origins[id(array)] = Origin(digest(inputs, number), method)
        weakref.finalize(array, _origins.pop, id(array), None)


def origin(array: Any) -> Origin | None:
    return _origins.get(id(array))
