"""A table of recorded predictions as a stream. Every row is a slot."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Item
from acap_jax.streams import coding
from acap_jax.streams.columns import typed
from acap_jax.streams.reading import naming_the_file, read_table
from acap_jax.streams.recording import Recording

Names = Sequence[str] | None
log = logging.getLogger("acap_jax")


@functools.lru_cache(maxsize=8)
def record_file(
    path: Path,
    header: bool | None,
    label: str | None,
    predictions: Names,
    contexts: Names,
    ignored: Names,
    _content: str,
) -> Recording:
    table = read_table(path, header)
    with naming_the_file(path):
        label = coding.label_column(table, label)
        others = coding.usable_columns(table, label, ignored)
        named = [
            coding.column_named(table, name, "env.context_columns")
            for name in contexts or ()
            if name != coding.PREVIOUS_LABEL
        ]
        if predictions:
            predictions = [
                coding.column_named(table, name, "env.prediction_columns") for name in predictions
            ]
        else:
            classes = set(coding.spelt(table[label]).dropna())
            predictions = [
                name
                for name in others
                if name not in named and coding.spelt(table[name]).isin(classes).mean() > 0.5
            ]
            if contexts is None and (
                set(others) == set(predictions) or classes <= {"0", "1", "2", "3", "-1"}
            ):
                raise InputError(
                    "with these labels, a column could be a context or a classifier's predictions: "
                    "name env.prediction_columns or env.context_columns"
                )
        contexts = (
            contexts
            or [name for name in others if name not in predictions]
            or [coding.PREVIOUS_LABEL]
        )
        log.info(
            "%s: predictions are %s; contexts are %s",
            path,
            ", ".join(predictions),
            ", ".join(contexts),
        )
        return _record(table, label, predictions, contexts)


def record_arrays(predictions: Any, labels: Any, contexts: Any) -> Recording:
    parts = {"predictions": predictions, "labels": labels, "contexts": contexts}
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
        name: [f"{name}[{n}]" for n in range(frame.shape[1])] for name, frame in frames.items()
    }
    table = pd.concat(
        [frame.set_axis(names[name], axis=1) for name, frame in frames.items()], axis=1
    )
    for name in names["contexts"]:
        table[name] = typed(table[name].infer_objects(), nominal=False)
    return _record(table, "labels[0]", names["predictions"], names["contexts"])


def _record(
    table: pd.DataFrame, label: str, predictions: Sequence[str], contexts: Sequence[str]
) -> Recording:
    if not predictions or label in predictions:
        raise InputError(
            "name the classifiers' columns, and not the label, in env.prediction_columns"
        )
    labels, classes = coding.labels(table[label], None)
    columns = []
    for name in predictions:
        codes = pd.Index(classes).get_indexer(coding.spelt(table[name]))
        if (codes < 0).any():
            line = table.index[np.argmin(codes)]
            raise InputError(
                f"line {line}, column {name!r}: the prediction {str(table[name][line])!r} is none "
                "of the "
                f"labels ({', '.join(classes[:10])}): spell it as they are"
            )
        columns.append(codes.astype(np.int32))
    predicted = np.column_stack(columns)
    fields: dict[str, Any] = {
        "context": coding.contexts(table, contexts, label, labels, len(table)),
        "correct": predicted == labels[:, None],
        "predictions": predicted,
        "label": labels,
    }
    return Recording(Item(**fields), None, len(classes))
