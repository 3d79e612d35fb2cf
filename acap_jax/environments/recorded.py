"""Streams of fixed rows: a user's file, and the paper's four data sets."""

import dataclasses
import functools
import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from acap_jax.core import digests, logistic
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Item, LabelContext, Pool, Problem
from acap_jax.core.randomness import shuffled
from acap_jax.core.settings import (
    FLAG,
    MAX_HORIZON,
    NAMES,
    POSITIVE,
    SLOTS,
    TEXT,
    derived,
    one_of,
    structural,
    whole,
)
from acap_jax.environments.frames import PATH_OR_FRAME, NamedFrame

if TYPE_CHECKING:
    from acap_jax.streams.recording import Recording

ARMS = one_of("classifiers", "classes")

log = logging.getLogger("acap_jax")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recorded(Environment):
    offers: ClassVar[frozenset[str]] = frozenset({"predictions", "features", "label", "pool"})

    feed: str = structural("shared", one_of("shared", "round_robin"))
    shuffle: bool = structural(False, FLAG)
    content: str = derived("")
    """The digest of its file. What was read is cached under this, and never under a date."""
    live_label: LabelContext | None = derived(None)
    """Set where the latest label to have come is not always that of the row above."""

    def read_content(self) -> str:
        return ""

    @property
    def title(self) -> str:
        """What it is called in notices."""
        return self.name

    def fitted(self, horizon: int | None) -> Self:
        read = dataclasses.replace(self, content=self.read_content())
        if self.delay or self.missing or self.shuffle or self.feed == "round_robin":
            return dataclasses.replace(read, live_label=read.recording().label_context)
        return dataclasses.replace(read, live_label=None)

    @classmethod
    def prepare(cls, environments: Sequence["Recorded"]) -> None:
        """Says what was read, once for each stream."""
        for recording, env in {env.recording(): env for env in dict.fromkeys(environments)}.items():
            log.info("\n  ".join([env.title, *recording.account.facts]))
            for notice in recording.account.notices:
                log.warning("note on %s: %s", env.title, notice)

    @abstractmethod
    def recording(self) -> "Recording":
        """Imports its readers itself, since pandas is slow to import."""

    def describe(self) -> str:
        """What was read, as a run says before it simulates."""
        facts, notices = self.recording().account
        return "\n  ".join([self.title, *facts, *(f"note: {notice}" for notice in notices)])

    def params(self) -> Item:
        return self.recording().items

    def pool(self) -> Pool:
        return self.recording().pool

    def problem(self, learners: int) -> Problem:
        items = self.params()
        features = 0 if items.features is None else items.features.shape[1]
        return Problem(
            learners,
            items.correct.shape[1],
            items.context.shape[1],
            features,
            self.recording().classes,
        )

    def recorded_contexts(self) -> np.ndarray:
        rows = self.recording()
        return rows.shuffled_contexts if self.shuffle else np.asarray(rows.items.context)

    def label_context(self) -> LabelContext | None:
        return self.live_label

    def draw(self, params: Item, t: Array, key: Array) -> Item:
        row = shuffled(key, t - 1, len(params.context)) if self.shuffle else t - 1
        item: Item = jax.tree.map(
            lambda rows: jax.lax.dynamic_index_in_dim(rows, row, keepdims=False), params
        )
        if shown := self.live_label:  # the label of the row above may not have come
            return item._replace(context=shown.put(item.context, jnp.int32(shown.first)))
        return item


@dataclasses.dataclass(frozen=True, kw_only=True)
class FromFile(Recorded):
    """From Python, `path` may be a DataFrame."""

    path: Any = structural(None, PATH_OR_FRAME)
    header: bool | None = structural(None, FLAG)
    encoding: str = structural("utf-8", TEXT)
    label: str | None = structural(None, TEXT)
    classes: tuple[str, ...] | None = structural(None, NAMES)
    context_columns: tuple[str, ...] | None = structural(None, NAMES)
    ignore_columns: tuple[str, ...] | None = structural(None, NAMES)

    @property
    def title(self) -> str:
        return Path(self.path).name

    @property
    def source(self) -> NamedFrame | Path:
        if self.path is None:
            raise InputError(f"env={self.name} needs a CSV or ARFF file: set env.path")
        return self.path if isinstance(self.path, NamedFrame) else Path(self.path).expanduser()

    def read_content(self) -> str:
        if isinstance(source := self.source, NamedFrame):
            return str(source)
        if not source.is_file():
            raise InputError(
                f"env.path: there is no file {source}; give the path of a CSV or ARFF file"
            )
        return digests.of_file(source)

    def recorded_by(self, record: Callable[..., "Recording"], recipe: Any) -> "Recording":
        """`record` takes the table, the recipe and what tells this table from any other."""
        content = self.content or self.read_content()
        return _recorded(record, recipe, self.source, self.header, self.encoding, content)

    def settings_of(self, kind: Any) -> Any:
        """A named tuple of that kind, filled with the settings of the same names."""
        return kind(*(getattr(self, name) for name in kind._fields))


@functools.lru_cache(maxsize=8)
def _recorded(
    record: Callable[..., "Recording"],
    recipe: Any,
    source: NamedFrame | Path,
    header: bool | None,
    encoding: str,
    content: str,
) -> "Recording":
    from acap_jax.streams.reading import naming, read_table
    from acap_jax.streams.table import Table

    with naming(source):
        table = (
            Table.of_frame(source.frame)
            if isinstance(source, NamedFrame)
            else read_table(source, header, encoding)
        )
        return record(table, recipe, (content, header, encoding))


@dataclasses.dataclass(frozen=True, kw_only=True)
class File(FromFile):
    """Early rows train a logistic classifier per block, and later rows are the stream.

    With `arms="classes"` nothing is trained: each arm is a class, and the features are contexts.
    """

    name: ClassVar[str] = "file"

    positive: str | None = structural(None, TEXT)
    arms: str = structural("classifiers", ARMS)
    classifiers: int = structural(8, whole(1, 1024))
    ridge: float = structural(1.0, POSITIVE)
    training_rows: int | None = structural(None, whole(2, MAX_HORIZON))
    boosting_rows: int | None = structural(None, whole(0, MAX_HORIZON))
    test_rows: int | None = structural(None, SLOTS)
    split_seed: int | None = structural(None, whole(0, 2**31 - 1))

    def recording(self) -> "Recording":
        from acap_jax.streams.recording import Recipe, record

        recipe = self.settings_of(Recipe)
        if self.arms == "classes" and self.shuffle:  # such sets often come sorted by class
            recipe = recipe._replace(split_seed=self.split_seed or 0)
        return self.recorded_by(record, recipe)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Published(Recorded):
    """A data set of the paper's section VII, from `data_dir` or through scikit-learn."""

    data_dir: str | Path = structural("data", TEXT)
    arms: str = structural("classifiers", ARMS)
    ridge: float = structural(logistic.RIDGE, POSITIVE)

    @property
    def title(self) -> str:
        return self.name + f" with ridge {self.ridge:g}" * (self.ridge != logistic.RIDGE)

    @property
    def folder(self) -> Path:
        return Path(self.data_dir).expanduser().absolute()

    def read_content(self) -> str:
        from acap_jax.streams.published import file_of

        return digests.of_file(file) if (file := file_of(self.name, self.folder)) else "download"

    def recording(self) -> "Recording":
        from acap_jax.streams.published import record_published

        content = self.content or self.read_content()
        return record_published(self.name, self.folder, content, self.arms, self.ridge)


class R1(Published):
    """KDD Cup 1999 network intrusions: attack or normal."""

    name = "r1"


class R2(Published):
    """New South Wales electricity prices: up or down."""

    name = "r2"


class R3(Published):
    """Forest cover types: the first or another."""

    name = "r3"


class R4(Published):
    """PAKDD 2009 credit risk: bad or good."""

    name = "r4"
