"""A table cut into training, boosting and test blocks, as in section VII of the paper."""

import dataclasses
import functools
import itertools
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from acap_jax.core import digests, logistic
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Item, Pool
from acap_jax.streams import coding
from acap_jax.streams.reading import naming_the_file, read_table

R2_ROWS, R2_TRAINING, R2_BOOSTING, R2_TEST = 45_312, 16_000, 8_000, 21_000

log = logging.getLogger("acap_jax")


class Recipe(NamedTuple):
    """The settings of `env=file` that say how a table becomes a stream."""

    label: str | None = None
    positive: str | None = None
    context_columns: tuple[str, ...] | None = None
    ignore_columns: tuple[str, ...] | None = None
    classifiers: int = 8
    training_rows: int | None = None
    boosting_rows: int | None = None
    test_rows: int | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    items: Item
    """Each field has a leading axis of slots."""
    pool: Any
    classes: int


@functools.lru_cache(maxsize=8)
def record_file(path: Path, header: bool | None, recipe: Recipe, content: str) -> Recording:
    """`content` is the file's digest, so that a changed file is read again."""
    table = read_table(path, header)
    with naming_the_file(path):
        return record(table, recipe, (content, header))


def record(table: pd.DataFrame, recipe: Recipe, source: object) -> Recording:
    """`source` tells this table from any other."""
    block, test = _blocks(recipe, len(table))
    training_rows = block * recipe.classifiers
    label = coding.label_column(table, recipe.label)
    inputs = table[coding.usable_columns(table, label, recipe.ignore_columns)]
    if inputs.columns.empty:
        raise InputError("there is no column besides the label: the classifiers need one")
    labels, classes = coding.labels(table[label], recipe.positive)
    features = coding.features(inputs.iloc[: test.stop], training_rows)
    varying = (name for name in inputs if inputs[name].nunique() > 1)
    names = recipe.context_columns or (*itertools.islice(varying, 2), coding.PREVIOUS_LABEL)
    contexts = coding.contexts(
        table.iloc[: test.stop], names, label, labels[: test.stop], training_rows
    )
    log.info("label: %s; contexts: %s", label, ", ".join(names))
    blocks = features[:training_rows].reshape(recipe.classifiers, block, -1)
    targets = labels[:training_rows].reshape(recipe.classifiers, block)
    if len(classes) == 2:
        weights = logistic.train_pool(blocks, targets)
        predictions = (logistic.margins(weights, features) > 0).astype(np.int32)
    else:  # each class against the rest
        by_class = [logistic.train_pool(blocks, targets == code) for code in range(len(classes))]
        weights = np.stack(by_class, axis=1)
        predictions = np.column_stack(
            [logistic.margins(own, features).argmax(axis=1) for own in weights]
        ).astype(np.int32)
    correct, boosting = predictions == labels[: test.stop, None], slice(training_rows, test.start)
    fields: dict[str, Any] = {
        "context": contexts[test],
        "correct": correct[test],
        "predictions": predictions[test],
        "features": features[test].astype(np.float32),
        "label": labels[test],
    }
    pool = Pool(weights.astype(np.float32), correct[boosting], int(labels[test.start - 1]))
    method = digests.of_source("core/logistic.py", "streams/*.py")
    digests.mark_derived([pool.weights, *fields.values()], (source, recipe), method)
    return Recording(Item(**fields), pool, len(classes))


def _blocks(recipe: Recipe, rows: int) -> tuple[int, slice]:
    """The rows that train each classifier, and the test rows."""
    block = recipe.training_rows or rows * R2_TRAINING // (R2_ROWS * recipe.classifiers)
    boosting = (
        rows * R2_BOOSTING // R2_ROWS if recipe.boosting_rows is None else recipe.boosting_rows
    )
    start = block * recipe.classifiers + boosting
    end = start + (recipe.test_rows or max(1, min(rows - start, rows * R2_TEST // R2_ROWS)))
    if block < 2:
        raise InputError(
            f"{rows} rows are too few to train {recipe.classifiers} classifiers: lower "
            "env.classifiers"
        )
    if end > rows:
        raise InputError(
            f"the blocks take {end:,} rows, and there are {rows:,}: lower env.training_rows, "
            "env.boosting_rows or env.test_rows"
        )
    return block, slice(start, end)
