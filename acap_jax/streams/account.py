"""What was read, in a few lines, and whether an experiment on it can mean anything."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Item
from acap_jax.streams.columns import as_numbers
from acap_jax.streams.contexts import PREVIOUS_LABEL
from acap_jax.streams.labels import MAX_CLASSES, Labels

MOST_NAMED = 12
NEARLY_ALWAYS, MOSTLY = 0.99, 0.95
FEWEST_ROWS = 20
"""On fewer rows, anything can happen by chance."""
SAMPLE_ROWS, BINS = 5000, 50


class Account(NamedTuple):
    facts: list[str]
    notices: list[str]


def listed(names: Sequence[object]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(map(str, names[:MOST_NAMED])) + f" and {more:,} more" * (more > 0)


def account_of(
    rows: str,
    items: Item,
    labels: Labels,
    contexts: Sequence[str | None],
    classifiers: Sequence[object] | None,
    notices: Sequence[str],
) -> Account:
    """Describe a stream. `classifiers` has their names, or is None where the arms are classes."""
    shares = np.bincount(np.asarray(items.label), minlength=len(labels.classes)) / len(
        items.correct
    )
    classes = [f"{name} {share:.1%}" for name, share in zip(labels.classes, shares, strict=True)]
    errors, constant = 1 - np.mean(items.correct, axis=0), 1 - shares.max()
    arms = "one for each class" if classifiers is None else listed(classifiers)
    arms = f"{len(errors)} logistic" if isinstance(classifiers, range) else arms
    facts = [
        f"rows: {rows}",
        f"label: {labels.column.name}, with {len(classes)} classes; in the stream, "
        f"{listed(classes)}",
        f"contexts: {listed([name or PREVIOUS_LABEL for name in contexts])}",
        f"classifiers: {arms}; they err {errors.min():.1%} to {errors.max():.1%}, and always "
        f"guessing {labels.classes[shares.argmax()]} errs {constant:.1%}",
    ]
    notices = [*notices, *labels.notices, *_stuck_contexts(items, contexts)]
    if classifiers is not None:
        notices += _stuck_classifiers(items, classifiers)
        if errors.min() >= constant:
            notices.append("no classifier does better than a constant guess")
    return Account(facts, notices)


def _stuck_classifiers(items: Item, names: Sequence[object]) -> Iterator[str]:
    predictions = np.asarray(items.predictions)
    shares = np.array([np.bincount(own + 1).max() for own in predictions.T]) / len(predictions)
    for low, high in ((NEARLY_ALWAYS, np.inf), (MOSTLY, NEARLY_ALWAYS)):
        if stuck := np.flatnonzero((low <= shares) & (shares < high)).tolist():
            least = np.floor(1000 * shares[stuck].min()) / 1000
            verb = "give" if len(stuck) > 1 else "gives"
            yield (
                f"{len(stuck)} of the {len(names)} classifiers {verb} one answer on "
                f"{'at least ' * bool(least < 1)}{least:.1%} of the stream: "
                f"{listed([names[k] for k in stuck])}"
            )


def _stuck_contexts(items: Item, names: Sequence[str | None]) -> Iterator[str]:
    stuck = [
        name
        for name, values in zip(names, np.asarray(items.context).T, strict=True)
        if name and (np.ptp(values) == 0 or max(np.mean(values == end) for end in (0, 1)) > 0.5)
    ]
    if stuck:
        yield (
            "these contexts tell little, being constant or at an end of their range in most of the "
            f"stream: {listed(stuck)}"
        )


def refuse_alike(predictions: np.ndarray, remedy: str) -> None:
    rows, classifiers = predictions.shape
    if classifiers > 1 and rows >= FEWEST_ROWS and (predictions == predictions[:, :1]).all():
        raise InputError(
            f"all {classifiers} classifiers give the same answer on every row of the stream, so "
            f"no choice among them matters: {remedy}"
        )


def looks_sorted(codes: np.ndarray) -> bool:
    """Whether each class comes in one run."""
    runs = 1 + np.count_nonzero(np.diff(codes))
    return len(codes) >= FEWEST_ROWS and runs == np.count_nonzero(np.bincount(codes))


def refuse_unlearnable(labels: Labels, training_rows: int, stream: slice, remedy: str) -> None:
    """Refuse labels that leave nothing to learn. `training_rows` is 0 where nothing is trained."""
    codes, faults = labels.codes[stream], []
    if training_rows:
        is_trained = np.bincount(labels.codes[:training_rows], minlength=len(labels.classes)) > 0
        if (share := np.mean(~is_trained[codes])) > 0.5:
            names = [labels.classes[code] for code in np.unique(codes) if not is_trained[code]]
            faults.append(
                f"{share:.0%} of the stream is of classes that were never trained on "
                f"({listed(names)})"
            )
        elif is_trained.sum() == 1:
            faults.append(f"every training row is of class {labels.classes[labels.codes[0]]}")
    if len(codes) >= FEWEST_ROWS and codes.min() == codes.max():
        faults.append(f"every row of the stream is of class {labels.classes[codes[0]]}")
    if looks_sorted(labels.codes):
        faults.append("the rows look sorted by class")
    if faults:
        raise InputError(f"{', and '.join(faults)}: {remedy}")


def giveaways(columns: Sequence[pd.Series], codes: np.ndarray) -> tuple[list[str], list[str]]:
    """The columns whose value always tells the label, and the others that nearly do."""
    sample = np.unique(np.linspace(0, len(codes) - 1, SAMPLE_ROWS).astype(int))
    minority = len(sample) - np.bincount(codes[sample]).max()
    copies, near = list[str](), list[str]()
    for column in columns if minority >= FEWEST_ROWS / 2 else ():
        values = np.nan_to_num(as_numbers(column), nan=np.inf)
        distinct, groups = np.unique(values[sample], return_inverse=True)
        is_discrete = len(distinct) <= min(MAX_CLASSES, len(sample) // 10)
        if not is_discrete:
            ranks = np.searchsorted(np.sort(groups), groups)
            groups = ranks * min(BINS, len(sample) // 10) // len(sample)
        if _missed(groups, codes[sample]) <= 0.1 * minority:
            is_copy = is_discrete and not _missed(pd.factorize(values)[0], codes)
            (copies if is_copy else near).append(str(column.name))
    return copies, near


def _missed(groups: np.ndarray, codes: np.ndarray) -> int:
    """How many rows are not of their group's commonest class."""
    classes = codes.max() + 1
    counts = np.bincount(groups * classes + codes, minlength=(groups.max() + 1) * classes)
    return int(len(codes) - counts.reshape(-1, classes).max(axis=1).sum())


def near_giveaways(names: Sequence[str]) -> list[str]:
    notice = (
        f"check that these are known before the label, which each nearly tells: {listed(names)}"
    )
    return [notice] * bool(names)
