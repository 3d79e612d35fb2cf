"""Files that appear whole or not at all, and nested arrays on disk without pickle."""

import contextlib
import json
import math
import os
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from acap_jax.core.errors import InputError

FORMAT_VERSION = 1


class Damaged(InputError):
    """A stored file is cut short or altered."""


def flush(path: Path) -> None:
    with path.open("r+b") as file:  # Windows syncs only what is open for writing
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file to write, which then takes the path's place."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror or error}): free some space there, and try again"
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: Any) -> None:
    """A zip file of `index.json`, where each array is a reference into the bytes of `arrays`."""
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        with archive.open("arrays", "w", force_zip64=True) as arrays:
            end = 0

            def reference(array: Any) -> dict[str, Any]:
                nonlocal end
                array = np.asarray(array)
                start, end = end, end + arrays.write(array.ravel().view(np.uint8).data)
                return {"__array__": [array.dtype.str, array.shape, start]}

            index = json.dumps(
                {"format_version": FORMAT_VERSION, "content": content}, default=reference
            )
        archive.writestr("index.json", index)


def read(path: Path) -> Any:
    def resolve(entry: dict[str, Any]) -> Any:
        if "__array__" not in entry:
            return entry
        dtype, shape, start = entry["__array__"]
        return np.frombuffer(arrays, dtype, math.prod(shape), start).reshape(shape)

    try:
        with zipfile.ZipFile(path) as archive:  # it verifies checksums
            arrays = archive.read("arrays")
            index = json.loads(archive.read("index.json"), object_hook=resolve)
    except FileNotFoundError:
        raise InputError(f"there is no file {path}") from None
    except Exception as error:  # zipfile raises many kinds, by where the damage is
        raise Damaged(f"{path} is damaged ({error})") from None
    if index["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {index['format_version']}, and this acap_jax reads "
            f"{FORMAT_VERSION}: upgrade acap_jax"
        )
    return index["content"]
