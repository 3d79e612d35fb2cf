"""Whether a column holds numbers or text. Numbers never turn into categories in silence."""

import re
import unicodedata

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError

MISSING = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A"]
NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
DECORATED_NUMBER = r"[-+\u2212($€£'\s]*\d[\d.,'\s\u00a0\u202f]*[%$€£)\s-]*"
DOTTED_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"
GROUPED_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def typed(column: pd.Series, nominal: bool) -> pd.Series:
    if column.dtype.kind not in "iuf":
        column = (
            column.map({value: _plain(value) for value in column.dropna().unique()})
            .astype("str")
            .where(column.notna())
        )
        column = column.mask(column.isin(MISSING))
        if nominal:
            return column
        spellings = pd.Series(column.dropna().unique(), dtype=str)
        numeric = spellings[
            spellings.str.fullmatch(f"{NUMBER}|{DECORATED_NUMBER}")
            & ~spellings.str.match(DOTTED_DATE)
        ]
        if 2 * column.isin(numeric).sum() <= column.count():
            return column
        column = _numbers(column, spellings)
    column = column.astype(float)
    _refuse(column, np.isinf(column), "is not finite: correct it, or leave the cell empty")
    return column


def _plain(value: object) -> str:
    """One form for text that looks alike: accents, full-width characters, minus signs, spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).replace("\u2212", "-").split())


def _numbers(column: pd.Series, spellings: pd.Series) -> pd.Series:
    odd = spellings[~spellings.str.fullmatch(NUMBER)]
    _refuse(
        column,
        column.isin(odd),
        "is not a plain number: write it like 1234.5, or leave the cell empty",
    )
    with_comma = spellings[spellings.str.contains(",")]
    if (
        with_comma.str.fullmatch(GROUPED_THOUSANDS).all()
        or spellings.str.contains(".", regex=False).any()
    ):
        _refuse(
            column,
            column.isin(with_comma),
            "may have a decimal comma or a thousands comma: write it like 1234.5",
        )
    return column.str.replace(",", ".")


def _refuse(column: pd.Series, is_bad: pd.Series, reason: str) -> None:
    if is_bad.any():
        line = is_bad.idxmax()
        raise InputError(f"line {line}, column {column.name!r}: {str(column[line])!r} {reason}")
