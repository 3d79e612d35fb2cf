"""Whether a column holds numbers or text. Numbers never turn into categories in silence.

Numbers are floats, and text is categorical. The categories are ordered if the file declares them,
and sorted otherwise. A column's index has the numbers of its lines, and is named "line" or "row".
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError, suggestion

MISSING = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A"]
NO_VALUE = ("none", "na", "n/a", "nan", "null")
"""Among numbers and predictions these mean missing, in upper or lower case. Text may hold None."""
NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
DECORATED_NUMBER = r"[-+\u2212($€£'\s]*\d[\d.,'\s\u00a0\u202f]*[%$€£)\s-]*"
DOTTED_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"
GROUPED_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"

Declared = Literal["number", "text"] | tuple[str, ...]
"""What a file says that a column holds. A tuple has its values, in their order."""


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def as_numbers(column: pd.Series) -> np.ndarray:
    """Text becomes its place among the categories. What is missing is NaN."""
    if not is_text(column):
        return np.asarray(column)
    codes = np.asarray(column.cat.codes)
    return np.where(codes < 0, np.nan, codes)


def typed(cells: pd.Series, declared: Declared | None = None) -> pd.Series:
    if cells.dtype.kind in "iuf" and declared in (None, "number"):
        return _finite(cells.astype(float))
    # All that follows looks at each distinct value once.
    codes, distinct = pd.factorize(cells)
    if isinstance(declared, tuple):
        return _nominal(cells, codes, list(map(str, distinct)), declared)
    words = pd.Series([None if w in MISSING else w for w in map(_plain, distinct)], dtype=object)
    given = words[words.notna() & ~words.str.casefold().isin(NO_VALUE)]
    if declared == "number" or (declared is None and _are_numbers(given, codes)):
        numbers = _numbers(cells, codes, given).reindex(words.index)
        return _finite(_like(cells, np.append(numbers, np.nan)[codes]))
    recoded, categories = pd.factorize(words, sort=True)
    return _like(cells, pd.Categorical.from_codes(np.append(recoded, -1)[codes], categories))


def refuse(column: pd.Series, is_bad: Any, reason: str) -> None:
    """Raise an InputError that names the first bad cell, if there is one."""
    if np.any(is_bad):
        row = int(np.argmax(is_bad))
        raise InputError(
            f"{place(column, row)}, column {column.name!r}: {str(column.iloc[row])!r} {reason}"
        )


def place(column: pd.Series, row: Any) -> str:
    return f"{column.index.name} {column.index[row]}"


def _like(cells: pd.Series, values: Any) -> pd.Series:
    return pd.Series(values, cells.index, name=cells.name)


def _finite(column: pd.Series) -> pd.Series:
    refuse(column, np.isinf(column), "is not finite: correct it, or leave the cell empty")
    return column


def _plain(value: object) -> str:
    """One form for text that looks alike: accents, full-width characters, minus signs, spaces."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2212", "-").split())


def _nominal(
    cells: pd.Series, codes: np.ndarray, words: list[str], declared: Sequence[str]
) -> pd.Series:
    known = {"?": -1, "": -1} | {value: code for code, value in enumerate(declared)}
    recoded = [known.get(word, known.get(word.strip())) for word in words]
    if None in recoded:
        odd = recoded.index(None)
        refuse(cells, codes == odd, f"is not declared for it; {suggestion(words[odd], declared)}")
    values = pd.Categorical.from_codes(np.array([*recoded, -1])[codes], declared, ordered=True)
    return _like(cells, values)


def _are_numbers(words: pd.Series, codes: np.ndarray) -> bool:
    """Whether a column is meant to hold numbers.

    It is if most cells are numbers. It also is if it has three or more distinct numbers and only
    one other word, such as a mark for a missing value, however often that word comes.
    """
    numeric = words.str.fullmatch(f"{NUMBER}|{DECORATED_NUMBER}") & ~words.str.match(DOTTED_DATE)
    counts = np.bincount(codes[codes >= 0])[words.index]
    return bool(2 * counts[numeric].sum() > counts.sum() or numeric.sum() >= max(3, len(words) - 1))


def _numbers(cells: pd.Series, codes: np.ndarray, words: pd.Series) -> pd.Series:
    refuse(
        cells,
        np.isin(codes, words.index[~words.str.fullmatch(NUMBER)]),
        "is not a plain number: write it like 1234.5, leave the cell empty, or put the column in "
        "env.ignore_columns",
    )
    with_comma = words[words.str.contains(",")]
    if (
        with_comma.str.fullmatch(GROUPED_THOUSANDS).all()
        or words.str.contains(".", regex=False).any()
    ):
        refuse(
            cells,
            np.isin(codes, with_comma.index),
            "may have a decimal comma or a thousands comma: write it like 1234.5",
        )
    return words.str.replace(",", ".").astype(float)
