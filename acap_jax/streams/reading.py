"""A file as a table: its format, its compression and its encoding."""

import bz2
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from acap_jax.core.errors import InputError, one_line, readable_size
from acap_jax.streams import arff, delimited
from acap_jax.streams.table import Table

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_CHARACTERS = 1_000_000_000
TABLES = (".csv", ".tsv", ".arff", ".data", ".parquet")
NOT_READ = {
    "an Excel workbook": (".xlsx", ".xlsm", ".xlsb", ".xls"),
    "an OpenDocument spreadsheet": (".ods",),
    "in LIBSVM's sparse format": (".libsvm", ".svm", ".svmlight"),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "a NumPy array": (".npy", ".npz"),
    "a MATLAB file": (".mat",),
    "an HDF5 file": (".h5", ".hdf5"),
    "a Feather file": (".feather", ".arrow"),
    "a pickle": (".pkl", ".pickle"),
    "an archive": (".tar", ".tgz", ".7z", ".rar", ".zst"),
}


def read_table(
    path: Path, header: bool | None = None, encoding: str = "utf-8", most_lines: int | None = None
) -> Table:
    try:
        with contextlib.ExitStack() as stack:
            name, file = path, stack.enter_context(path.open("rb"))
            if path.suffix.lower() == ".zip":
                archive = stack.enter_context(ZipFile(file))
                name = Path(member := _only_table(archive))
                file = stack.enter_context(archive.open(member))  # type: ignore[arg-type]
            if opener := OPENERS.get(name.suffix.lower()):
                name, file = name.with_suffix(""), stack.enter_context(opener(file))
            _refuse_other_formats(name.suffix.lower())
            if name.suffix.lower() in (".parquet", ".pq"):
                return _parquet(file)
            lines = _text(file, encoding, most_lines).split("\n")
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, BadZipFile) as error:
        raise InputError(
            f"cannot read it ({error}): check env.path, and that the file is whole"
        ) from None
    try:
        return arff.read(lines) if arff.is_arff(lines) else delimited.read(lines, header)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(str(error).strip()) from None


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None


def _only_table(archive: ZipFile) -> str:
    """The name of the one table in a zip. Folders, and the files that macOS adds, do not count."""
    files = [
        entry.filename
        for entry in archive.infolist()
        if not entry.is_dir() and not Path(entry.filename).name.startswith(".")
    ]
    tables = [name for name in files if Path(name).suffix.lower() in TABLES] or files
    if len(tables) != 1:
        raise InputError(
            f"a zip must hold one table, and this holds {', '.join(tables[:5]) or 'nothing'}: "
            "unpack it, and give the table's path"
        )
    return tables[0]


def _refuse_other_formats(suffix: str) -> None:
    for kind, suffixes in NOT_READ.items():
        if suffix in suffixes:
            raise InputError(
                f"this is {kind} ({suffix}), which is not read: save the table as CSV, or give a "
                "DataFrame from Python"
            )


def _parquet(file: Any) -> Table:
    try:
        frame = pd.read_parquet(file)
    except ImportError:
        raise InputError("pandas needs pyarrow to read Parquet: pip install pyarrow") from None
    except ValueError as error:
        raise InputError(f"cannot read it as Parquet ({one_line(error)}): save it again") from None
    return Table.of_frame(frame)


def _text(file: Any, encoding: str, most_lines: int | None) -> str:
    try:
        with io.TextIOWrapper(file, encoding) as lines:
            text = (
                "".join(itertools.islice(lines, most_lines))
                if most_lines
                else lines.read(MAX_CHARACTERS + 1)
            )
    except LookupError:
        raise InputError(f"env.encoding={encoding} is unknown: try utf-8 or cp1252") from None
    except UnicodeError:
        raise InputError(
            f"this is not {encoding.upper()} text: save it as UTF-8, or name its encoding, such as "
            "env.encoding=cp1252 (Excel on Windows) or env.encoding=utf-16"
        ) from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it holds over {readable_size(MAX_CHARACTERS)} of text: keep fewer rows")
    return text.removeprefix("\ufeff")
