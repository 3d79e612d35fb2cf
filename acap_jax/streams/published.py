"""The paper's real data sets, R1 to R4, checked for their rows and their order."""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError, MissingData
from acap_jax.streams import contexts
from acap_jax.streams.labels import Labels
from acap_jax.streams.reading import naming, read_table
from acap_jax.streams.recording import Blocks, Recipe, Recording, train
from acap_jax.streams.table import Table


class Source(NamedTuple):
    file: str
    origin: str
    rows: int
    ones: str
    """A pattern for the labels, in lower case, that count as 1."""
    classes: tuple[str, str]
    blocks: tuple[int, int, int]
    """The rows that train each classifier, the boosting rows and the test rows."""
    fingerprint: str
    """A digest of the labels that are used, in their order."""
    fetcher: str | None = None
    options: Any = None


CLASSIFIERS = 8
LARGE = 5000, 20_000, 20_000
SOURCES = {
    "r1": Source(
        "kddcup.data_10_percent.gz",
        "UCI data set 130",
        494_021,
        r"(?!normal\.$).*",
        ("normal", "attack"),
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
        ("DOWN", "UP"),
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
        ("other types", "type 1"),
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
        ("good", "bad"),
        (2000, 8000, 26_000),
        "9f5f7874e8fb88ce",
    ),
}


def file_of(name: str, data_dir: Path) -> Path | None:
    compressed = data_dir / SOURCES[name].file
    return next((file for file in (compressed, compressed.with_suffix("")) if file.is_file()), None)


@functools.cache
def record_published(name: str, data_dir: Path, content: str, arms: str, ridge: float) -> Recording:
    """The contexts are the paper's: the first two features and the previous label."""
    table, labels = _checked_rows(name, data_dir, content)
    training, boosting, _ = SOURCES[name].blocks
    stream, inputs = slice(CLASSIFIERS * training + boosting, len(table)), table.names[:-1]
    blocks = Blocks(CLASSIFIERS * (arms == "classifiers"), CLASSIFIERS * training, stream)
    scale, recipe = contexts.between_extremes(stream.start), Recipe(arms=arms, ridge=ridge)
    return train(table, inputs, labels, [*inputs[:2], None], scale, blocks, recipe, (name, content))


@functools.lru_cache(maxsize=4)
def _checked_rows(name: str, data_dir: Path, _content: str) -> tuple[Table, Labels]:
    source, file = SOURCES[name], file_of(name, data_dir)
    training, boosting, test = source.blocks
    used = CLASSIFIERS * training + boosting + test
    remedy = (
        f"put {source.file} ({source.origin}; compressed or not) in {data_dir}, or set data_dir"
    )
    if file:
        with naming(file):
            whole = read_table(file, most_lines=used + 1000)
    else:
        whole = Table.of_frame(_fetch(name, remedy))
    table = Table(whole.cells.iloc[:used], whole.declared)
    column = table[table.names[-1]]
    ones = column.astype(str).str.lower().str.fullmatch(source.ones).to_numpy(bool)
    if fingerprint(ones) != source.fingerprint:
        raise (InputError if file else MissingData)(
            f"env={name}: {file or 'the download'} does not have the published rows in their "
            f"order: {remedy}"
        )
    return table, Labels(column, ones.astype(np.int32), list(source.classes), 2, True, [])


def fingerprint(ones: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(ones).tobytes()).hexdigest()[:16]


def _fetch(name: str, remedy: str) -> pd.DataFrame:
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
    return frame
