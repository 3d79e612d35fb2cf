"""The analysis that a sweep file names with `study`.

Each reads only the Dataset, writes its figure and tables, and returns text for the terminal.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import xarray as xr

from acap_jax.analysis.studies import cooperation, dimension, figure8, tables, theorem1, theorem2

STUDIES: dict[str, Callable[[xr.Dataset, Path], str]] = {
    "theorem1": theorem1.report,
    "theorem2": theorem2.report,
    "cooperation": cooperation.report,
    "dimension": dimension.report,
    "table2": partial(tables.report, "table2"),
    "table3": partial(tables.report, "table3"),
    "figure8": figure8.report,
}
