"""A table of recorded predictions as a stream. Every row is a slot."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Item
from acap_jax.streams import account, contexts, features
from acap_jax.streams.account import listed
from acap_jax.streams.columns import refuse
from acap_jax.streams.labels import NO_PREDICTION, UNKNOWN, Labels, labels_of, matched
from acap_jax.streams.recording import Recording
from acap_jax.streams.table import Table

SCALING_ROWS = 1000


class Columns(NamedTuple):
    """The settings of `env=predictions` that say what each column is."""

    label: str | None = None
    classes: tuple[str, ...] | None = None
    prediction_columns: tuple[str, ...] | None = None
    context_columns: tuple[str, ...] | None = None
    ignore_columns: tuple[str, ...] | None = None


def record(table: Table, columns: Columns, _source: object = None) -> Recording:
    label = table.label_column(columns.label)
    labels = labels_of(table.answers(label, bool(columns.classes)), columns.classes)
    classifiers = table.all_named(columns.prediction_columns, "env.prediction_columns")
    names, notices = contexts.named(table, columns.context_columns, label), []
    ignored = table.all_named(columns.ignore_columns, "env.ignore_columns")
    others = [name for name in table.names if name not in {label, *classifiers, *names, *ignored}]
    if not classifiers:
        classifiers = [name for name in others if _holds_labels(table, name, labels)]
        others = [name for name in others if name not in classifiers]
        if not names and (not others or set(labels.classes) <= {"0", "1", "2", "3", "-1"}):
            raise InputError(
                "with these labels, a column could be a context or a classifier's predictions: "
                "name env.prediction_columns or env.context_columns"
            )
    if not classifiers or label in classifiers:
        raise InputError(
            "name the classifiers' columns, and not the label, in env.prediction_columns"
        )
    if not names:
        early = {name: table.head(name, SCALING_ROWS) for name in others}
        clocks = [
            n for n, own in early.items() if features.marks_rows(own) or contexts.runs_away(own)
        ]
        names = [name for name in others if name not in clocks] or [None]
        notices += contexts.passed_over(clocks)

    answers = [table.answers(name, labels.are_declared) for name in classifiers]
    early_codes = [matched(own.iloc[:SCALING_ROWS], labels.classes) for own in answers]
    labels = labels.knowing(np.append(early_codes, labels.codes[:SCALING_ROWS]))
    predicted = np.column_stack([_predicted(own, labels) for own in answers])
    account.refuse_alike(predicted, "check env.prediction_columns")
    scale = contexts.ranked_as_they_come(SCALING_ROWS)
    context, label_context = contexts.stacked(table, names, labels, slice(0, len(table)), scale)
    fields: dict[str, Any] = {
        "context": context,
        "correct": predicted == labels.codes[:, None],
        "predictions": predicted,
        "label": labels.codes,
    }
    copies, near = account.giveaways([table[name] for name in names if name], labels.codes)
    notices += account.near_giveaways(copies + near)
    if gaps := np.count_nonzero(predicted == NO_PREDICTION):
        notices.append(f"cells with no prediction count as wrong: there are {gaps:,}")
    if account.looks_sorted(labels.codes):
        notices.append(
            "the rows look sorted by class: if their order means nothing, set env.shuffle"
        )
    items, scaling_rows = Item(**fields), min(len(table), SCALING_ROWS)
    rows = f"{len(table):,} in the stream, of which the first {scaling_rows:,} scale the contexts"
    told = account.account_of(rows, items, labels, names, classifiers, notices)
    return Recording(items, None, len(labels.classes), label_context, told)


def _holds_labels(table: Table, name: str, labels: Labels) -> bool:
    codes = matched(table.cells[name].iloc[:SCALING_ROWS], labels.classes)
    return bool((codes >= 0).sum() > (codes == UNKNOWN).sum())


def _predicted(column: pd.Series, labels: Labels) -> np.ndarray:
    codes = matched(column, labels.classes)
    refuse(
        column,
        codes == UNKNOWN,
        f"is none of the labels ({listed(labels.classes)}): spell it as they are, or list it with "
        "them in env.classes",
    )
    return codes


def record_arrays(
    predictions: Any, labels: Any, context: Any, classes: tuple[str, ...] | None
) -> Recording:
    parts = {"predictions": predictions, "labels": labels, "contexts": context}
    frames = {name: pd.DataFrame(part).reset_index(drop=True) for name, part in parts.items()}
    if (
        len({len(frame) for frame in frames.values()}) > 1
        or any(frame.empty for frame in frames.values())
        or frames["labels"].shape[1] != 1
    ):
        shapes = ", ".join(f"{name} {frame.shape}" for name, frame in frames.items())
        raise InputError(
            f"give one label, and a row of predictions and of contexts, for each item: got {shapes}"
        )
    names = {
        name: tuple(f"{name}[{n}]" for n in range(frame.shape[1])) for name, frame in frames.items()
    }
    frame = pd.concat([own.set_axis(names[name], axis=1) for name, own in frames.items()], axis=1)
    columns = Columns("labels[0]", classes, names["predictions"], names["contexts"])
    return record(Table.of_frame(frame), columns)
