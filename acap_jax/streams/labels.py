"""The label column as classes, and other columns as predictions of them."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from acap_jax.core.errors import InputError, suggestion
from acap_jax.streams.columns import NO_VALUE, is_text, place, refuse

MAX_CLASSES = 100
NO_PREDICTION, UNKNOWN = -1, -2
RARE = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    column: pd.Series
    codes: np.ndarray
    classes: list[str]
    known: int
    """How many of the classes were known before the stream. They are numbered first."""
    are_declared: bool
    notices: list[str]

    def knowing(self, early_codes: np.ndarray) -> "Labels":
        """Renumber the classes, with those that the early rows lack last.

        A class that first comes late then changes nothing before it.
        """
        if self.are_declared:
            return self
        is_late = ~np.isin(np.arange(len(self.classes)), early_codes)
        order = np.argsort(is_late, kind="stable")
        return dataclasses.replace(
            self,
            codes=np.argsort(order).astype(np.int32)[self.codes],
            classes=[self.classes[code] for code in order],
            known=int((~is_late).sum()),
        )


def labels_of(
    column: pd.Series, declared: Sequence[str] | None, positive: str | None = None
) -> Labels:
    """Classes are as declared, by `env.classes` or by the file, or else in sorted order."""
    if column.isna().any():
        raise InputError(
            f"{place(column, np.argmax(column.isna()))} has no label in column {column.name!r}: "
            "fill it in, or remove the row"
        )
    if declared is None and is_text(column) and column.cat.ordered:
        declared = column.cat.categories
    words, notices = _distinct(column)[1], []
    if declared is None:
        spellings = _spellings(words)
        notices += _joined(spellings)
    classes = list(dict.fromkeys(sorted(spellings) if declared is None else declared))
    if positive is None and not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"column {column.name!r} has {len(classes):,} values, and a label has 2 to "
            f"{MAX_CLASSES}: name the label with env.label"
        )
    codes = matched(column, classes)
    refuse(column, codes < 0, "is not in env.classes: add it there, or correct it")
    if positive is not None:
        if (code := _codes([positive], classes)[0]) < 0:
            raise InputError(
                f"env.positive: no label is {positive!r}; {suggestion(positive, classes)}"
            )
        codes = (codes == code).astype(np.int32)
        return Labels(column, codes, ["others", positive], 2, True, notices)
    notices += _rare(column, codes, classes)
    return Labels(column, codes, classes, len(classes), declared is not None, notices)


def matched(column: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """Each cell's class, or NO_PREDICTION, or UNKNOWN."""
    codes, words = _distinct(column)
    return np.array([*_codes(words, classes), NO_PREDICTION], np.int32)[codes]


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(column)
    return codes, list(map(str, distinct))


def _codes(words: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The class of each word. An exact name wins, and another spelling must fit one class alone."""
    exact = {name: code for code, name in enumerate(classes)}
    loose = dict.fromkeys(NO_VALUE, NO_PREDICTION) | {
        spelling: exact[names[0]] if len(names) == 1 else UNKNOWN
        for spelling, names in _spellings(classes).items()
    }
    return [exact.get(word, loose.get(_spelling(word), UNKNOWN)) for word in words]


def _spelling(word: str) -> str:
    """One spelling, whatever the case, spaces, quotes or final dot; and 1 for 1.0 and True."""
    text = " ".join(word.casefold().strip("'\" ").split()).removesuffix(".")
    return re.sub(r"^\+?(-?\d+)([.,]0*)?$", r"\1", {"true": "1", "false": "0"}.get(text, text))


def _spellings(words: Sequence[str]) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for word in words:
        spellings[_spelling(word)].append(word)
    return spellings


def _joined(spellings: dict[str, list[str]]) -> list[str]:
    """Notices of the spellings that are taken as one class.

    People type up, Up and UP for one thing, but nobody types hId for hid, so that is refused.
    """
    several = [sorted(words) for words in spellings.values() if len(words) > 1]
    remedy = "if they are different classes, list all the classes in env.classes"
    for words in several:
        usual = (w in (w.lower(), w.upper(), w.title(), w.capitalize()) for w in words)
        if not all(usual):
            raise InputError(
                f"the labels {' and '.join(map(repr, words))} may be one class or not: {remedy}; "
                "if not, spell them alike"
            )
    joined = "; ".join(" and ".join(map(repr, words)) for words in several[:5])
    return [f"these labels are taken as one class: {joined}; {remedy}"] * bool(several)


def _rare(column: pd.Series, codes: np.ndarray, classes: list[str]) -> Iterator[str]:
    counts = np.bincount(codes, minlength=len(classes))
    is_common = counts > RARE * len(codes)
    rare = np.flatnonzero((counts > 0) & ~is_common)
    common = [classes[code] for code in np.flatnonzero(is_common)]
    texts = []
    for code in rare[:5]:
        alike = get_close_matches(classes[code], common, 1, 0.74)
        texts.append(
            f"{classes[code]!r} ({counts[code]:,} in all, first on "
            f"{place(column, np.argmax(codes == code))}{''.join(f'; like {a!r}' for a in alike)})"
        )
    if texts:
        more = f" and {len(rare) - 5} more" * (len(rare) > 5)
        yield f"rare classes, in case any is misspelt: {', '.join(texts)}{more}"
