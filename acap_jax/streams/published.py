"""The paper's real data sets, R1 to R4, checked for their rows and their order."""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError, MissingData
from acap_jax.streams.columns import typed
from acap_jax.streams.reading import read_table
from acap_jax.streams.recording import Recipe, Recording, record


class Source(NamedTuple):
    file: str
    origin: str
    rows: int
    ones: str
    """A pattern for the labels, in lower case, that count as 1."""
    blocks: tuple[int, int, int]
    """The rows that train each classifier, the boosting rows and the test rows."""
    fingerprint: str
    """Of the labels that are used, in their order."""
    fetcher: str | None = None
    options: Any = None


LARGE = 5000, 20_000, 20_000
SOURCES = {
    "r1": Source(
        "kddcup.data_10_percent.gz",
        "UCI data set 130",
        494_021,
        r"(?!normal\.$).*",
        LARGE,
        "b111deaf0062822f",
        "fetch_kddcup99",
        {"percent10": True, "shuffle": False},
    ),
    "r2": Source(
        "elecNormNew.arff.gz",
        "MOA's electricity data",
        45_312,
        "up",
        (2000, 8000, 21_000),
        "95fed7ac463056aa",
        "fetch_openml",
        {"data_id": 151},
    ),
    "r3": Source(
        "covtype.csv.xz",
        "UCI data set 31",
        581_012,
        r"1(\.0)?",
        LARGE,
        "f21128c28ad6763d",
        "fetch_covtype",
        {"shuffle": False},
    ),
    "r4": Source(
        "pakdd2009.csv.gz",
        "data/PAKDD/Modeling_Data.csv of github.com/luishpmendes/DDD",
        50_000,
        r"1(\.0)?",
        (2000, 8000, 26_000),
        "9f5f7874e8fb88ce",
    ),
}


def file_of(name: str, data_dir: Path) -> Path | None:
    compressed = data_dir / SOURCES[name].file
    return next((file for file in (compressed, compressed.with_suffix("")) if file.is_file()), None)


@functools.cache
def record_published(name: str, data_dir: Path, content: str) -> Recording:
    source, file = SOURCES[name], file_of(name, data_dir)
    training, boosting, test = source.blocks
    used = 8 * training + boosting + test
    remedy = (
        f"put {source.file} ({source.origin}; compressed or not) in {data_dir}, or set data_dir"
    )
    table = read_table(file, most_lines=used + 1000) if file else _fetch(name, remedy, used)
    table = table.iloc[:used].copy()
    label = table.columns[-1]
    ones = table[label].astype(str).str.lower().str.fullmatch(source.ones).to_numpy(bool)
    if fingerprint(ones) != source.fingerprint:
        raise (InputError if file else MissingData)(
            f"env={name}: {file or 'the download'} does not have the published rows in their "
            f"order: {remedy}"
        )
    table[label] = ones.astype(float)
    recipe = Recipe(label, training_rows=training, boosting_rows=boosting, test_rows=test)
    return record(table, recipe, (name, content))


def fingerprint(ones: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(ones).tobytes()).hexdigest()[:16]


def _fetch(name: str, remedy: str, used: int) -> pd.DataFrame:
    source = SOURCES[name]
    if source.fetcher is None:
        raise MissingData(f"env={name} cannot be downloaded: {remedy}")
    try:
        from sklearn import datasets

        fetched = getattr(datasets, source.fetcher)(as_frame=True, **source.options)
    except ImportError:
        raise MissingData(f"env={name}: install scikit-learn to download it, or {remedy}") from None
    except (OSError, ValueError) as error:
        raise MissingData(f"env={name} could not be downloaded ({error}): {remedy}") from None
    frame = pd.concat([fetched.data, fetched.target], axis=1)
    if len(frame) != source.rows:
        raise MissingData(
            f"env={name}: the download has {len(frame):,} rows, not {source.rows:,}: {remedy}"
        )

    def column(values: pd.Series) -> pd.Series:
        if values.dtype == object:
            values = values.map(lambda value: value.decode() if isinstance(value, bytes) else value)
        return typed(values.infer_objects(), nominal=isinstance(values.dtype, pd.CategoricalDtype))

    return pd.DataFrame({str(key): column(frame[key].iloc[:used]) for key in frame})
