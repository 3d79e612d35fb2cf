"""The columns that classifiers may learn from, coded by what the early rows show."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError, readable_size
from acap_jax.streams.columns import as_numbers, is_text

MAX_FEATURES = 1000
MAX_CELLS = 500_000_000
SAMPLE_ROWS, FEWEST_TO_JUDGE = 10_000, 20
DATE_OR_TIME = r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}"
DATE_OR_TIME += r"|\d{1,2}:\d\d|[A-Za-z]{3,9} \d{1,2},? \d{4}"
ID_NAME = re.compile(r"(?i:^id$|[ _.]id$|^id[ _.]|^index$|^timestamp$)|[a-z]I[dD]$")
LARGEST = 1e30
"""Coded features are clipped to this size, so that float32 holds them."""
UNIX_TIME = 1e9
"""Unix time passed this value in 2001."""


def marks_rows(early: pd.Series) -> bool:
    """Whether a column only names, counts or dates its rows."""
    sample = early.dropna()
    is_unique = len(sample) > FEWEST_TO_JUDGE and sample.nunique() > 0.9 * len(sample)
    if is_text(early):
        return not early.cat.ordered and (is_unique or are_dates(sample))
    return _is_counter(sample.to_numpy()) or (is_unique and bool(ID_NAME.search(str(early.name))))


def are_dates(column: pd.Series) -> bool:
    words = column.iloc[:SAMPLE_ROWS].dropna().unique()
    return len(words) > 0 and all(re.match(DATE_OR_TIME, word) for word in words)


def _is_counter(values: np.ndarray) -> bool:
    """Whether values only rise or only fall: as Unix time, or mostly by whole or even steps."""
    steps = np.diff(values)
    if len(values) <= FEWEST_TO_JUDGE or (steps > 0).any() == (steps < 0).any():
        return False
    is_regular = (steps % 1 == 0).all() or np.allclose(steps, steps[0], rtol=0.05, atol=0)
    return bool((is_regular and np.mean(steps != 0) > 0.5) or values.min() >= UNIX_TIME)


def coded(columns: Sequence[pd.Series], training_rows: int) -> np.ndarray:
    """Numbers standardised and text one-hot coded, both by the training rows alone."""
    seen = {
        column.name: np.setdiff1d(column.cat.codes.iloc[:training_rows].unique(), [-1])
        for column in columns
        if is_text(column)
    }
    for name, values in seen.items():
        if len(values) > max(20, min(MAX_FEATURES, training_rows // 2)):
            raise InputError(
                f"column {name!r} has {len(values):,} different texts in {training_rows:,} "
                f"training rows, too many to learn from: leave it out with "
                f"env.ignore_columns=[{name}]"
            )
    rows, width = len(columns[0]), len(columns) + sum(len(own) - 1 for own in seen.values())
    if width > MAX_FEATURES or width * rows > MAX_CELLS:
        raise InputError(
            f"the file gives {width:,} features, {readable_size(8 * width * rows)} in all; the "
            f"limits are {MAX_FEATURES:,} and {readable_size(8 * MAX_CELLS)}: drop some with "
            "env.ignore_columns"
        )
    parts = [
        as_numbers(column)[:, None] == seen[column.name]
        if is_text(column)
        else _standardised(column, training_rows)
        for column in columns
    ]
    return np.column_stack(parts).astype(float, copy=False)


def _standardised(column: pd.Series, training_rows: int) -> np.ndarray:
    training = column.iloc[:training_rows]
    spread = training.std(ddof=0) if training.min() < training.max() else np.inf
    return np.asarray(((column - training.mean()) / spread).fillna(0)).clip(-LARGEST, LARGEST)
