"""Columns as contexts in [0, 1]."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import LabelContext
from acap_jax.streams.columns import as_numbers, is_text
from acap_jax.streams.features import are_dates
from acap_jax.streams.labels import Labels
from acap_jax.streams.table import Table

PREVIOUS_LABEL = "previous_label"

Scale = Callable[[pd.Series], np.ndarray]


def named(table: Table, names: Sequence[str] | None, label: str) -> list[str | None]:
    """The columns that `env.context_columns` names, with None for the previous label."""
    columns = [
        None
        if name == PREVIOUS_LABEL and name not in table.names
        else table.named(name, "env.context_columns")
        for name in names or ()
    ]
    if label in columns:
        raise InputError(f"env.context_columns: {label!r} is the label; use {PREVIOUS_LABEL}")
    return list(dict.fromkeys(columns))


def varies(early: pd.Series) -> bool:
    values = as_numbers(early.dropna())
    return len(values) > 0 and bool(values.min() < values.max())


def passed_over(names: Sequence[str]) -> list[str]:
    notice = f"no default contexts, since they run out of their early range: {', '.join(names)}"
    return [notice] * bool(names)


def runs_away(early: pd.Series) -> bool:
    """Whether a column leaves its range, as a clock does.

    It does if most of the later half of these rows is outside the range of the earlier half.
    """
    values = as_numbers(early.dropna())
    before, after = values[: len(values) // 2], values[len(values) // 2 :]
    if len(before) < 10:
        return False
    inside = (
        np.isin(after, before)
        if is_text(early)
        else (before.min() <= after) & (after <= before.max())
    )
    return bool(inside.mean() < 0.5)


def stacked(
    table: Table, names: Sequence[str | None], labels: Labels, stream: slice, scale: Scale
) -> tuple[np.ndarray, LabelContext | None]:
    """The contexts [slots, D], and which of them is the previous label, if one is.

    That context is filled in here as if every label came at once and in the file's order.
    """
    first = int(labels.codes[stream.start - 1]) if stream.start else 0
    shown, columns = None, list[np.ndarray]()
    for name in names:
        if name is None:
            shown = LabelContext(len(columns), first, max(1, labels.known - 1))
            columns.append(shown.value(np.concatenate([[first], labels.codes[stream][:-1]])))
        else:
            columns.append(scale(table[name].iloc[: stream.stop]))
    return np.column_stack(columns).astype(np.float32), shown


def ranked_after(early_rows: int) -> Scale:
    """A scale that gives each row after the early ones its rank among the early ones."""

    def scale(column: pd.Series) -> np.ndarray:
        values = _in_order(column, early_rows)
        return _ranks(values[early_rows:], values[:early_rows])

    return scale


def ranked_as_they_come(early_rows: int) -> Scale:
    """A scale that ranks every row among the early ones.

    An early row is ranked only among those up to itself, since no row may look ahead.
    """

    def scale(column: pd.Series) -> np.ndarray:
        values = _in_order(column, early_rows)
        so_far = pd.Series(values[:early_rows]).expanding()
        early = ((so_far.rank() - 0.5) / so_far.count()).fillna(0.5)
        return np.append(early, _ranks(values[early_rows:], values[:early_rows]))

    return scale


def between_extremes(early_rows: int) -> Scale:
    """The scale of the paper's data sets: from the least to the greatest value of all the rows.

    Missing text is lowest.
    """

    def scale(column: pd.Series) -> np.ndarray:
        values = pd.Series(pd.factorize(column, sort=True)[0]) if is_text(column) else column
        scaled = (values - values.min()) / (values.max() - values.min())
        return np.asarray(scaled.fillna(0))[early_rows:]

    return scale


def _in_order(column: pd.Series, early_rows: int) -> np.ndarray:
    """A column as numbers: text in its declared or sorted order, and dates in the file's order."""
    if is_text(column) and not column.cat.ordered and are_dates(column.iloc[:early_rows]):
        return np.where(column.isna(), np.nan, pd.factorize(column)[0])
    return as_numbers(column)


def _ranks(values: np.ndarray, early: np.ndarray) -> np.ndarray:
    """The share of the early values below each, ties counting half. A missing value is at 1/2."""
    early = np.sort(early[~np.isnan(early)])
    distinct, places = np.unique(values, return_inverse=True)  # sorted keys are found far quicker
    twice = np.searchsorted(early, distinct) + np.searchsorted(early, distinct, "right")
    has_rank = ~np.isnan(distinct) & (len(early) > 0)
    return np.where(has_rank, twice / max(1, 2 * len(early)), 0.5)[places]
