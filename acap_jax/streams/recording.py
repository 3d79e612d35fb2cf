"""A table cut into training, boosting and test blocks, as in section VII of the paper."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acap_jax.core import digests, logistic
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Item, LabelContext, Pool
from acap_jax.streams import account, contexts, features
from acap_jax.streams.account import Account, listed
from acap_jax.streams.labels import Labels, labels_of
from acap_jax.streams.table import Table

R2_ROWS, R2_TRAINING, R2_BOOSTING, R2_TEST = 45_312, 16_000, 8_000, 21_000
MOST_SCALING_ROWS = 1000
DEAL_THE_ROWS = "if the order of the rows means nothing, mix them with env.split_seed=0"


class Recipe(NamedTuple):
    """The settings of `env=file` that say how a table becomes a stream."""

    label: str | None = None
    classes: tuple[str, ...] | None = None
    positive: str | None = None
    context_columns: tuple[str, ...] | None = None
    ignore_columns: tuple[str, ...] | None = None
    arms: str = "classifiers"
    classifiers: int = 8
    ridge: float = 1.0
    training_rows: int | None = None
    boosting_rows: int | None = None
    test_rows: int | None = None
    split_seed: int | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    items: Item
    """Each field has a leading axis of slots."""
    pool: Any
    classes: int
    label_context: LabelContext | None
    account: Account

    @functools.cached_property
    def shuffled_contexts(self) -> np.ndarray:
        """The contexts in one random order, which stands for every seed's when tables are sized."""
        return np.random.default_rng(0).permutation(np.asarray(self.items.context))


class Blocks(NamedTuple):
    classifiers: int
    """How many are trained, which is 0 where the arms are the classes."""
    training_rows: int
    """The rows that train all the classifiers together."""
    stream: slice

    def described(self, rows: int) -> str:
        start, stop = self.stream.start, self.stream.stop
        before = (
            f"{self.classifiers} x {self.training_rows // self.classifiers:,} to train, "
            f"{start - self.training_rows:,} to boost"
            if self.classifiers
            else f"{start:,} before the stream"
        )
        unused = f", {rows - stop:,} unused" * (rows > stop)
        return f"{before}, {stop - start:,} in the stream{unused}"


def record(table: Table, recipe: Recipe, source: object) -> Recording:
    """Turn a user's table into a stream, assuming no more of it than its early rows show."""
    blocks, label = blocks_of(recipe, len(table)), table.label_column(recipe.label)
    early_rows, is_mixed = blocks.stream.start, recipe.split_seed is not None
    skipped = {label, *table.all_named(recipe.ignore_columns, "env.ignore_columns")}
    inputs = [name for name in table.names if name not in skipped]
    judged = min(features.SAMPLE_ROWS, len(table) if is_mixed else early_rows)
    marks = [name for name in inputs if features.marks_rows(table.head(name, judged))]
    notices = [f"left out as IDs or dates: {listed(marks)}"] * bool(marks)
    if not (inputs := [name for name in inputs if name not in marks]):
        raise InputError("there is no column besides the label, IDs and dates: a feature is needed")
    if is_mixed:
        order = np.random.default_rng(recipe.split_seed).permutation(len(table))
        table = Table(table.cells.iloc[order], table.declared)
    labels = labels_of(table.answers(label, bool(recipe.classes)), recipe.classes, recipe.positive)
    labels = labels.knowing(labels.codes[:early_rows])
    account.refuse_unlearnable(
        labels,
        blocks.training_rows * bool(blocks.classifiers),
        blocks.stream,
        "give the blocks more rows" if is_mixed else f"{DEAL_THE_ROWS}; or else resize the blocks",
    )
    if not (names := contexts.named(table, recipe.context_columns, label)):
        names, clocks = _default_contexts(table, inputs, early_rows, recipe.arms)
        notices += contexts.passed_over(clocks)
    shown = dict.fromkeys([*inputs, *filter(None, names)])
    copies, near = account.giveaways([table[name] for name in shown], labels.codes)
    if copies:
        raise InputError(
            f"the column {copies[0]!r} gives the label {label!r} away in every row: leave it out "
            f"with env.ignore_columns=[{','.join(copies)}], and do not name it as a context"
        )
    notices += account.near_giveaways(near)
    scale = contexts.ranked_after(early_rows)
    recording = train(table, inputs, labels, names, scale, blocks, recipe, source, notices)
    account.refuse_alike(
        np.asarray(recording.items.predictions),
        "check env.label, lower env.ridge, or raise env.classifiers",
    )
    return recording


def _default_contexts(
    table: Table, inputs: Sequence[str], early_rows: int, arms: str
) -> tuple[list[str | None], list[str]]:
    """The default context columns, and those passed over because they leave their early range."""
    chosen, clocks = list[str | None](), list[str]()
    for name in inputs:
        if len(chosen) == 2 and arms == "classifiers":
            break
        if contexts.varies(early := table[name].iloc[:early_rows]):
            (clocks if contexts.runs_away(early) else chosen).append(name)
    return chosen if chosen and arms == "classes" else [*chosen, None], clocks


def train(
    table: Table,
    inputs: Sequence[str],
    labels: Labels,
    context_names: Sequence[str | None],
    scale: contexts.Scale,
    blocks: Blocks,
    recipe: Recipe,
    source: object,
    notices: Sequence[str] = (),
) -> Recording:
    """Train the pool, and record its answers on the stream. `source` identifies the table."""
    test, training_rows = blocks.stream, blocks.training_rows
    coded = features.coded([table[name].iloc[: test.stop] for name in inputs], training_rows)
    if blocks.classifiers:
        weights = _fitted(coded[:training_rows], labels, blocks.classifiers, recipe.ridge)
    else:
        weights = _constant(len(labels.classes), coded.shape[1])
    predictions = _predictions(weights, coded[training_rows:])
    correct = predictions == labels.codes[training_rows : test.stop, None]
    boosting_rows = test.start - training_rows
    context, label_context = contexts.stacked(table, context_names, labels, test, scale)
    fields: dict[str, Any] = {
        "context": context,
        "correct": correct[boosting_rows:],
        "predictions": predictions[boosting_rows:],
        "features": coded[test].astype(np.float32),
        "label": labels.codes[test],
    }
    last_label = int(labels.codes[test.start - 1])
    pool = Pool(weights.astype(np.float32), correct[:boosting_rows], last_label)
    method = digests.of_source("core/logistic.py", "streams/*.py")
    digests.mark_derived([pool.weights, *fields.values()], (source, recipe), method)
    items, arms = Item(**fields), range(1, blocks.classifiers + 1) or None
    told = account.account_of(
        blocks.described(len(table)), items, labels, context_names, arms, notices
    )
    return Recording(items, pool, len(labels.classes), label_context, told)


def _fitted(coded: np.ndarray, labels: Labels, classifiers: int, ridge: float) -> np.ndarray:
    """The weights: [K, N + 1] for two classes, or [K, class, N + 1] of each against the rest."""
    blocks = coded.reshape(classifiers, len(coded) // classifiers, -1)
    targets = labels.codes[: len(coded)].reshape(classifiers, -1)
    if targets.max() <= 1:
        return logistic.train_pool(blocks, targets, ridge)
    by_class = [
        logistic.train_pool(blocks, targets == code, ridge) for code in range(targets.max() + 1)
    ]
    return np.stack(by_class, axis=1)


def _constant(classes: int, width: int) -> np.ndarray:
    """Classifiers with intercepts alone, of which the k-th always predicts class k."""
    weights = np.zeros((classes, classes, width + 1))
    weights[..., -1] = 2 * np.eye(classes) - 1
    return weights[:, 1] if classes == 2 else weights


def _predictions(weights: np.ndarray, coded: np.ndarray) -> np.ndarray:
    if weights.ndim == 2:
        return np.asarray(logistic.margins(weights, coded) > 0, np.int32)
    by_classifier = [logistic.margins(own, coded).argmax(axis=1) for own in weights]
    return np.column_stack(by_classifier).astype(np.int32)


def blocks_of(recipe: Recipe, rows: int) -> Blocks:
    if recipe.arms == "classes":
        classifiers, boosting, most_in_stream = 0, 0, rows
        training = recipe.training_rows or min(MOST_SCALING_ROWS, rows // 5)
        too_few = f"{rows} rows are too few: a stream needs 10"
    else:
        classifiers, boosting = recipe.classifiers, rows * R2_BOOSTING // R2_ROWS
        most_in_stream = rows * R2_TEST // R2_ROWS
        block = recipe.training_rows or rows * R2_TRAINING // (R2_ROWS * classifiers)
        training = block * classifiers
        too_few = (
            f"{rows} rows are too few to train {classifiers} classifiers: lower env.classifiers"
        )
    if training < 2 * max(1, classifiers):
        raise InputError(too_few)
    start = training + (boosting if recipe.boosting_rows is None else recipe.boosting_rows)
    end = start + (recipe.test_rows or max(1, min(rows - start, most_in_stream)))
    if end > rows:
        raise InputError(
            f"the blocks take {end:,} rows, and there are {rows:,}: lower env.training_rows, "
            "env.boosting_rows or env.test_rows"
        )
    return Blocks(classifiers, training, slice(start, end))
