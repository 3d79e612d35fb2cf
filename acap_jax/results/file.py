"""The results of a run, on disk."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xarray as xr

from acap_jax.core.errors import InputError
from acap_jax.core.storage import Damaged, replacing

FORMAT_VERSION = 2
FILE_NAME = "results.nc"

# HDF5 ignores what follows its data, so the file ends in a checksum. That stands twice, far apart,
# so that one damaged stretch cannot take both the end of the data and every sign of a checksum.
MARK, GAP = b"acap_jax sha256:", 8192
SEAL_BYTES = len(MARK) + 32
TRAILER_BYTES = 2 * SEAL_BYTES + GAP


def save(results: xr.Dataset, folder: Path, meanwhile: Callable[[], object] = tuple) -> None:
    """The file appears whole or not at all. `meanwhile` runs while the disk is busy with it."""
    # Through memory, since HDF5 does not recover from a full disk.
    content = results.to_netcdf(engine="h5netcdf")

    def write() -> None:
        seal = MARK + hashlib.sha256(content).digest()
        with replacing(folder / FILE_NAME) as partial, partial.open("wb") as file:
            file.writelines([content, seal, bytes(GAP), seal])

    with content, ThreadPoolExecutor(1) as pool:
        written = pool.submit(write)
        meanwhile()
        written.result()


def _is_altered(path: Path) -> bool:
    """A file of format 1, or one that xarray saved again, has no checksum to go by."""
    with path.open("rb") as file:
        length = file.seek(max(0, path.stat().st_size - TRAILER_BYTES))
        trailer = file.read()
        seals = [end for end in (trailer[:SEAL_BYTES], trailer[-SEAL_BYTES:]) if MARK in end]
        checksum = hashlib.sha256()
        file.seek(0)
        while seals and (block := file.read(min(2**20, length - file.tell()))):
            checksum.update(block)
    return bool(seals) and MARK + checksum.digest() not in seals


def load_results(path: str | Path) -> xr.Dataset:
    """Read the results of a finished run, and check that the file is undamaged.

    Args:
        path: the run's folder, or the results.nc in it.

    Returns:
        The same xarray Dataset that `run` returns.
    """
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"there is no file {file}: give the folder of a finished run")
    remedy = "restore it from a copy, or remove it and run its command again"
    if _is_altered(file):  # before HDF5 sees it, which can hang on damage
        raise Damaged(f"{file} is damaged, since its checksum does not match: {remedy}")
    try:
        results = xr.load_dataset(file, engine="h5netcdf")
    except MemoryError:
        raise
    except Exception:  # HDF5 and xarray raise many kinds
        raise Damaged(f"{file} is damaged or is no results file: {remedy}") from None
    if results.attrs.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{file} has format version {results.attrs.get('format_version')}, and this acap_jax "
            f"reads 1 to {FORMAT_VERSION}: upgrade acap_jax"
        )
    return results
