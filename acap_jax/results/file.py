"""The results of a run, on disk."""

from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from acap_jax.core.errors import InputError
from acap_jax.core.storage import replacing

if TYPE_CHECKING:
    pass

FORMAT_VERSION = 1
FILE_NAME = "results.nc"


def save(results: xr.Dataset, folder: Path) -> None:
    """The file appears whole or not at all."""
    # Through memory, since HDF5 does not recover from a full disk.
    with replacing(folder / FILE_NAME) as partial:
        partial.write_bytes(results.to_netcdf(engine="h5netcdf"))


def load_results(path: str | Path) -> xr.Dataset:
    """Read a run's folder, or its results.nc."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    try:
        results = xr.load_dataset(file, engine="h5netcdf")
    except OSError:
        raise InputError(
            f"{file} is missing or is no results file: give the folder of a finished run"
        ) from None
    if results.attrs.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {results.attrs.get('format_version')}, and this acap_jax "
            f"reads {FORMAT_VERSION}: upgrade acap_jax"
        )
    return results
