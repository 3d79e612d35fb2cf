"""A table as labels, features and contexts."""

import logging
import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError, readable_size, suggestion

PREVIOUS_LABEL = "previous_label"
LABEL_NAMES = ("class", "label", "target", "truth")
MAX_FEATURES = 1000
MAX_CLASSES = 100
SAMPLE_ROWS = 10_000
DATE_OR_TIME = r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}"
DATE_OR_TIME += r"|\d{1,2}:\d\d|[A-Za-z]{3,9} \d{1,2},? \d{4}"
ID_NAME = re.compile(r"(?i:^id$|[ _.]id$|^id[ _.]|^index$|^timestamp$)|[a-z]I[dD]$")
MAX_CELLS = 500_000_000

log = logging.getLogger("acap_jax")


def column_named(table: pd.DataFrame, name: str, key: str) -> str:
    """The column's own spelling of `name`."""
    matches = [column for column in table.columns if column.casefold() == name.casefold()]
    if name not in table and len(matches) != 1:
        raise InputError(
            f"{key}: the file has no column {name!r} with values in it; "
            f"{suggestion(name, table.columns)}"
        )
    return name if name in table else matches[0]


def label_column(table: pd.DataFrame, name: str | None) -> str:
    if name is not None:
        return column_named(table, name, "env.label")
    usual = [column for column in table.columns if column.casefold() in LABEL_NAMES]
    return str(usual[0] if len(usual) == 1 else table.columns[-1])


def usable_columns(table: pd.DataFrame, label: str, ignored: Sequence[str] | None) -> list[str]:
    """All but the label, the ignored columns, and those that only name or date a row."""
    skipped = {label, *(column_named(table, name, "env.ignore_columns") for name in ignored or ())}
    marks = [name for name in table if name not in skipped and _marks_rows(table[name])]
    if marks:
        log.warning("left out as IDs or dates: %s", ", ".join(marks))
    return [name for name in table if name not in skipped and name not in marks]


def _marks_rows(column: pd.Series) -> bool:
    sample = column.iloc[:SAMPLE_ROWS].dropna()
    is_unique = len(sample) > 20 and sample.nunique() > 0.9 * len(sample)
    if _is_text(column):
        return is_unique or (len(sample) > 0 and bool(sample.str.match(DATE_OR_TIME).all()))
    is_counter = len(sample) > 20 and bool((sample.diff().iloc[1:] == 1).all()) and column.is_unique
    return is_counter or (is_unique and ID_NAME.search(str(column.name)) is not None)


def spelt(column: pd.Series) -> pd.Series:
    """One spelling, whatever the case, spaces, quotes or final dot; and 1 for 1.0."""
    return column.map({value: _spelling(value) for value in column.dropna().unique()})


def _spelling(label: object) -> str:
    text = " ".join(str(label).casefold().strip("'\" ").split()).removesuffix(".")
    return re.sub(r"^\+?(-?\d+)([.,]0*)?$", r"\1", text)


def labels(column: pd.Series, positive: str | None) -> tuple[np.ndarray, list[str]]:
    """Each row's class, and the classes in sorted order; with `positive`, 1 for it and 0 else."""
    if column.isna().any():
        raise InputError(
            f"line {column.isna().idxmax()} has no label in column {column.name!r}: fill it in, or "
            "remove the row"
        )
    words = spelt(column)
    counts, classes = words.value_counts(), sorted(words.unique())
    if positive is not None:
        if _spelling(positive) not in classes:
            raise InputError(
                f"env.positive: no label is {positive!r}; "
                f"{suggestion(_spelling(positive), classes)}"
            )
        return (words == _spelling(positive)).to_numpy(np.int32), ["others", positive]
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"column {column.name!r} has {len(classes):,} values, and a label has 2 to "
            f"{MAX_CLASSES}: name the label with env.label"
        )
    for rare in counts.index[2:]:
        alike = get_close_matches(rare, counts.index[counts > 20 * counts[rare]], cutoff=0.74)
        if (counts[rare] == 1 and len(words) > 100) or (alike and not re.search(r"\d", rare)):
            raise InputError(
                f"the label {rare!r} on line {(words == rare).idxmax()} is so rare that it may be "
                "misspelt: "
                "correct it, remove it, or set one class against the rest with env.positive"
            )
    return pd.Index(classes).get_indexer(words).astype(np.int32), classes


def features(table: pd.DataFrame, training_rows: int) -> np.ndarray:
    """Numbers standardised and text one-hot coded, both by the training rows alone."""
    training = table.iloc[:training_rows]
    categories = {name: training[name].dropna().unique() for name in table if _is_text(table[name])}
    for name, values in categories.items():
        if len(values) > max(20, min(MAX_FEATURES, training_rows // 2)):
            raise InputError(
                f"column {name!r} has {len(values):,} different texts in {training_rows:,} "
                "training rows, "
                f"too many to learn from: leave it out with env.ignore_columns=[{name}]"
            )
    width = sum(len(categories[name]) if name in categories else 1 for name in table)
    if width > MAX_FEATURES or width * len(table) > MAX_CELLS:
        raise InputError(
            f"the file gives {width:,} features, {readable_size(8 * width * len(table))} in all; "
            "the limits are "
            f"{MAX_FEATURES:,} and {readable_size(8 * MAX_CELLS)}: drop some with "
            "env.ignore_columns"
        )
    coded = []
    for name in table:
        if name in categories:
            code = pd.Index(sorted(categories[name])).get_indexer(table[name])
            coded.append(code[:, None] == np.arange(len(categories[name])))
        else:
            spread = training[name].std(ddof=0) if training[name].nunique() > 1 else np.inf
            coded.append(((table[name] - training[name].mean()) / spread).fillna(0).to_numpy())
    return np.column_stack(coded).astype(float)


def contexts(
    table: pd.DataFrame, names: Sequence[str], label: str, labels: np.ndarray, training_rows: int
) -> np.ndarray:
    def column(name: str) -> pd.Series:
        if name == PREVIOUS_LABEL and name not in table:
            return pd.Series(labels, dtype=float).shift(fill_value=0)
        if (own := column_named(table, name, "env.context_columns")) == label:
            raise InputError(f"env.context_columns: {name!r} is the label; use {PREVIOUS_LABEL}")
        return table[own]

    return np.column_stack([_context(column(name), training_rows) for name in names])


def _context(column: pd.Series, training_rows: int) -> np.ndarray:
    """Scaled to [0, 1]. Text goes by its sorted order, and dates by their order in the file."""
    if _is_text(column):
        column = pd.Series(pd.factorize(column, sort=not _marks_rows(column))[0])
    scaled = (column - column.min()) / (column.max() - column.min())
    return scaled.fillna(scaled.iloc[:training_rows].mean()).fillna(0).to_numpy(np.float32)


def _is_text(column: pd.Series) -> bool:
    return bool(column.dtype.kind != "f")
