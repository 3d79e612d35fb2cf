"""CSV and ARFF files as tables whose index is the line number."""

import bz2
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from acap_jax.core.errors import InputError, readable_size
from acap_jax.streams.columns import MISSING, is_number, typed

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_CHARACTERS = 1_000_000_000
SEPARATORS = "\t;|, "
"""In order of precedence: a file with semicolons may have a decimal comma in every row."""
SAMPLE_LINES = 200
ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    """A column with an empty name is not data."""
    first_line: int
    dialect: dict[str, Any]
    nominal: frozenset[str] = frozenset()


def read_table(
    path: Path, header: bool | None = None, most_lines: int | None = None
) -> pd.DataFrame:
    """Each column holds floats or text, with NaN for missing values."""
    lines = _read_text(path, most_lines).split("\n")
    is_arff = any(line.lstrip().lower().startswith("@attribute") for line in _content(lines, "%"))
    with naming_the_file(path):
        layout = _arff_layout(lines) if is_arff else _csv_layout(lines, header)
        table = _parse(lines, layout)
        return pd.DataFrame({name: typed(table[name], name in layout.nominal) for name in table})


@contextlib.contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{path}: {str(error).strip()}") from None


def _read_text(path: Path, most_lines: int | None) -> str:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            text: str = (
                "".join(itertools.islice(file, most_lines))
                if most_lines
                else file.read(MAX_CHARACTERS + 1)
            )
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text: save it as UTF-8, plain or .gz, .bz2, .xz"
        ) from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(
            f"cannot read {path} ({error}): check env.path, and that the file is whole"
        ) from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{path} holds over {readable_size(MAX_CHARACTERS)} of text: keep fewer rows"
        )
    return text


def _content(lines: list[str], comment: str) -> list[str]:
    content = (line for line in lines if line.strip() and not line.lstrip().startswith(comment))
    return list(itertools.islice(content, SAMPLE_LINES))


def _arff_layout(lines: list[str]) -> Layout:
    names, nominal = [], set()
    data_lines = (n for n, line in enumerate(lines, 1) if line.strip().lower().startswith("@data"))
    if (number := next(data_lines, None)) is None:
        raise InputError("there are @attribute lines, but no @data line: add it above the rows")
    for line in lines[:number]:
        if attribute := ATTRIBUTE.match(line.strip()):
            names.append(attribute[1].strip("'\""))
            if attribute[2].startswith("{"):
                nominal.add(names[-1])
    lines[number:] = ["" if line.lstrip().startswith("%") else line for line in lines[number:]]
    rows = _content(lines[number:], "%")
    if any(row.lstrip().startswith("{") for row in rows):
        raise InputError("the rows are sparse ARFF: save them in full")
    quote = next((mark[0] for line in lines[number:] if (mark := re.search("['\"]", line))), "'")
    separator = "," if any("," in row for row in rows) else "\t"
    dialect = {"delimiter": separator, "quotechar": quote, "escapechar": "\\"}
    return Layout(names, number + 1, dialect, frozenset(nominal))


def _csv_layout(lines: list[str], header: bool | None) -> Layout:
    separator, width = _separator(_content(lines, "#"))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = (([cell.strip() for cell in row], reader.line_num) for row in reader)
    # Titles have too few cells, or a single one with text in it.
    rows = (row for row in rows if sum(map(bool, row[0])) > 1 and not row[0][0].startswith("# "))
    sample = list(itertools.islice(rows, SAMPLE_LINES))
    while sample and len(sample[0][0]) < width - 1 and not is_number(sample[0][0][0]):
        del sample[0]
    if len(sample) < 2:
        raise InputError("found no rows of data: a stream needs a row for each item")
    (top, top_line), body = sample[0], [row for row, _ in sample[1:]]
    dialect = {"delimiter": separator}
    if not (_is_header(top, body) if header is None else header):
        return Layout([f"column_{n}" for n in range(1, width + 1)], top_line, dialect)
    if len(top) == width - 1:
        # R leaves its row names without a header cell; other tools end rows with a separator.
        top = ["", *top] if any(row[-1] for row in body) else [*top, ""]
    names = [name or f"column_{n}" for n, name in enumerate(top, 1)]
    if top[0] in ("", "Unnamed: 0") and len({row[0] for row in body}) == len(body):
        names[0] = ""
    return Layout(names, top_line + 1, dialect)


def _separator(sample: list[str]) -> tuple[str, int]:
    for separator in SEPARATORS:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        for width, agreeing in Counter(map(len, rows)).most_common(1):
            if width > 1 and 2 * agreeing > len(sample):
                return separator, width
    raise InputError("found no columns: separate them with commas, semicolons or tabs")


def _is_header(top: list[str], body: list[list[str]]) -> bool:
    if len(top) > 2 and top[1:] in (
        [str(n + first) for n in range(len(top) - 1)] for first in (0, 1)
    ):
        raise InputError(
            "the first row may be column numbers or data: set env.header=true or false"
        )
    columns = list(zip(*body, strict=False))[-len(top) :]
    pairs = [
        (name, column) for name, column in zip(top, columns, strict=False) if name not in MISSING
    ]
    over_numbers = [name for name, column in pairs if any(map(is_number, column))]
    if over_numbers:
        return not all(map(is_number, over_numbers))
    return not any(name in column for name, column in pairs)


def _parse(lines: list[str], layout: Layout) -> pd.DataFrame:
    names, body = layout.names, lines[layout.first_line - 1 :]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"two columns are named {repeated[0]!r}: rename one")
    # pandas pads short rows in silence, and keeps no line numbers.
    reader = csv.reader(body, skipinitialspace=True, **layout.dialect)
    line_numbers = []
    for row in reader:
        line_numbers.append(layout.first_line - 1 + reader.line_num)
        if len(row) != len(names) and (
            any(row[len(names) :]) or (len(row) < len(names) and any(map(str.strip, row)))
        ):
            raise InputError(
                f"line {line_numbers[-1]} has {len(row)} fields where {len(names)} are expected: "
                "complete it, remove it, or quote values that hold the separator"
            )
    table = pd.read_csv(
        io.BytesIO("\n".join([*body, ""]).encode()),
        names=range(len(names)),
        usecols=range(len(names)),
        index_col=False,
        na_values=MISSING,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        dtype={n: str for n, name in enumerate(names) if name in layout.nominal},
        **layout.dialect,
    )
    table.index, table.columns = pd.Index(line_numbers), pd.Index(names)
    return table.drop(columns="", errors="ignore").dropna(how="all").dropna(axis=1, how="all")
