"""CSV and its kin: which lines are data, and their cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError
from acap_jax.streams.columns import MISSING, is_number
from acap_jax.streams.table import NO_ROWS, Table, refuse_repeated

SEPARATORS = "\t;|, "
"""In order of precedence: a file with semicolons may have a decimal comma in every row."""
SAMPLE_LINES = 200
LIBSVM_ROW = re.compile(r"[-+\d.,eE]+(\s+\w+:[-+\d.eE]+)+\s*(#.*)?")


def read(lines: list[str], header: bool | None) -> Table:
    sample = content(lines, "#")
    if sample and all(LIBSVM_ROW.fullmatch(line.strip()) for line in sample[:5]):
        raise InputError("this is LIBSVM's sparse format, which is not read: save it as CSV")
    separator, width = _separator(sample)
    # Some tools end every row with a separator of another kind.
    for stray in set(";|,") - {separator}:
        if all(line.rstrip().endswith(stray) for line in sample[len(sample) // 2 :]):
            lines = [line.rstrip().rstrip(stray) for line in lines]
    names, first_line = _layout(lines, separator, width, header)
    cells = parse(lines, names, first_line, {"delimiter": separator}, na_values=MISSING)
    return Table(cells.dropna(axis=1, how="all"))


def content(lines: list[str], comment: str) -> list[str]:
    """The first lines that are neither blank nor comments."""
    found = (line for line in lines if line.strip() and not line.lstrip().startswith(comment))
    return list(itertools.islice(found, SAMPLE_LINES))


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return (([cell.strip() for cell in row], reader.line_num) for row in reader)


def _separator(sample: list[str]) -> tuple[str, int]:
    for separator in SEPARATORS:
        rows = [row for row, _ in _rows(sample, separator)]
        for width, agreeing in Counter(map(len, rows)).most_common(1):
            if width > 1 and 2 * agreeing > len(sample) and any(any(row[1:]) for row in rows):
                return separator, width
    raise InputError("found no columns: separate them with commas, semicolons or tabs")


def _layout(
    lines: list[str], separator: str, width: int, header: bool | None
) -> tuple[list[str], int]:
    """The columns' names, and the first line of data. A column with an empty name is not data."""
    # Titles have too few cells, or a single one with text in it.
    rows = (
        (row, line)
        for row, line in _rows(lines, separator)
        if sum(map(bool, row)) > 1 and not lines[line - 1].lstrip().startswith("# ")
    )
    sample = list(itertools.islice(rows, SAMPLE_LINES))
    while sample and len(sample[0][0]) < width - 1 and not is_number(sample[0][0][0]):
        del sample[0]
    if len(sample) < 2:
        raise InputError(NO_ROWS)
    (top, top_line), body = sample[0], [row for row, _ in sample[1:]]
    commented = header is not False and _commented_names(lines[: top_line - 1], separator, width)
    if commented and not _is_header(top, body):
        return commented, top_line
    if not (_is_header(top, body) if header is None else header):
        return [f"column_{n}" for n in range(1, width + 1)], top_line
    while len(top) > width and not top[-1]:
        top = top[:-1]
    if len(top) == width - 1:
        # R leaves its row names without a header cell; other tools end rows with a separator.
        top = ["", *top] if any(row[-1] for row in body) else [*top, ""]
    names = [name or f"column_{n}" for n, name in enumerate(top, 1)]
    if top[0] in ("", "Unnamed: 0") and len({row[0] for row in body}) == len(body):
        names[0] = ""
    return names, top_line + 1


def _commented_names(above: list[str], separator: str, width: int) -> list[str] | None:
    """NumPy writes its header as the last comment above the rows, and not always in their style."""
    last = next((line.strip() for line in reversed(above) if line.strip()), "")
    if not last.startswith("# "):
        return None
    splits = (next(_rows([last[2:]], own))[0] for own in (separator, ","))
    return next((names for names in splits if len(names) == width and all(names)), None)


def _is_header(top: list[str], body: list[list[str]]) -> bool:
    if len(top) > 2 and top[1:] in (
        [str(n + first) for n in range(len(top) - 1)] for first in (0, 1)
    ):
        raise InputError(
            "the first row may be column numbers or data: set env.header=true or false"
        )
    while len(top) > len(body[0]) and not top[-1]:
        top = top[:-1]
    columns = list(zip(*body, strict=False))[-len(top) :]
    pairs = [
        (name, column)
        for name, column in zip(top, columns, strict=False)
        if name not in (*MISSING, "None")
    ]
    over_numbers = [name for name, column in pairs if any(map(is_number, column))]
    if over_numbers:
        return not all(map(is_number, over_numbers))
    return not any(name in column for name, column in pairs)


def parse(
    lines: list[str], names: list[str], first_line: int, dialect: dict[str, Any], **options: Any
) -> pd.DataFrame:
    """The cells, indexed by their line numbers and without empty rows. `options` go to pandas."""
    refuse_repeated(names)
    body = lines[first_line - 1 :]
    text = "\n".join([*body, ""])
    if text.isspace() or not text:
        raise InputError(NO_ROWS)
    line_numbers = _line_numbers(body, text, len(names), first_line, dialect)
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        names=range(len(names)),
        usecols=range(len(names)),
        index_col=False,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        **dialect,
        **options,
    )
    cells.index, cells.columns = pd.Index(line_numbers, name="line"), pd.Index(names)
    return cells.drop(columns="", errors="ignore").dropna(how="all")


def _line_numbers(
    body: list[str], text: str, width: int, first_line: int, dialect: dict[str, Any]
) -> np.ndarray:
    """The line number of each row. It also refuses short rows, which pandas pads in silence."""
    separator, marks = dialect["delimiter"], (dialect.get("quotechar", '"'), "\\")
    is_plain = separator != " " and not any(mark in text for mark in marks)
    if is_plain and {line.count(separator) for line in body if line} == {width - 1}:
        return np.arange(first_line, first_line + len(body))
    reader, numbers = csv.reader(body, skipinitialspace=True, **dialect), []
    for row in reader:
        numbers.append(first_line - 1 + reader.line_num)
        if len(row) != width and (
            any(row[width:]) or (len(row) < width and any(map(str.strip, row)))
        ):
            raise InputError(
                f"line {numbers[-1]} has {len(row)} fields where {width} are expected: "
                "complete it, remove it, or quote values that hold the separator"
            )
    return np.array(numbers, int)
