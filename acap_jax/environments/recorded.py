"""Streams that are replayed in their order: a user's file, and the paper's four data sets."""

import dataclasses
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import jax
import numpy as np
from jax import Array

from acap_jax.core import digests
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Item, Pool, Problem
from acap_jax.core.settings import (
    FLAG,
    MAX_HORIZON,
    NAMES,
    SLOTS,
    TEXT,
    derived,
    one_of,
    structural,
    whole,
)

if TYPE_CHECKING:
    from acap_jax.streams.recording import Recording


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recorded(Environment):
    offers: ClassVar[frozenset[str]] = frozenset({"predictions", "features", "label", "pool"})

    feed: str = structural("shared", one_of("shared", "round_robin"))
    content: str = derived("")
    """The digest of its file. What was read is cached under this, and never under a date."""

    def read_content(self) -> str:
        return ""

    def fitted(self, horizon: int | None) -> Self:
        return dataclasses.replace(self, content=self.read_content())

    @abstractmethod
    def recording(self) -> "Recording":
        """Imports its readers itself, since pandas is slow to import."""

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
        return np.asarray(self.params().context)

    def draw(self, params: Item, t: Array, key: Array) -> Item:
        return jax.tree.map(
            lambda rows: jax.lax.dynamic_index_in_dim(rows, t - 1, keepdims=False), params
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FromFile(Recorded):
    path: str | Path | None = structural(None, TEXT)
    header: bool | None = structural(None, FLAG)
    label: str | None = structural(None, TEXT)
    context_columns: tuple[str, ...] | None = structural(None, NAMES)
    ignore_columns: tuple[str, ...] | None = structural(None, NAMES)

    def fitted(self, horizon: int | None) -> Self:
        if self.path is None:
            raise InputError(f"env={self.name} needs a CSV or ARFF file: set env.path")
        path = Path(self.path).expanduser()
        if not path.is_file():
            raise InputError(
                f"env.path: there is no file {path}; give the path of a CSV or ARFF file"
            )
        return Recorded.fitted(dataclasses.replace(self, path=path), horizon)

    def read_content(self) -> str:
        return digests.of_file(Path(str(self.path)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class File(FromFile):
    """Early rows train a logistic classifier per block, and later rows are the stream."""

    name: ClassVar[str] = "file"

    positive: str | None = structural(None, TEXT)
    classifiers: int = structural(8, whole(1, 1024))
    training_rows: int | None = structural(None, whole(2, MAX_HORIZON))
    boosting_rows: int | None = structural(None, whole(0, MAX_HORIZON))
    test_rows: int | None = structural(None, SLOTS)

    def recording(self) -> "Recording":
        from acap_jax.streams.recording import Recipe, record_file

        path, recipe = (
            Path(str(self.path)),
            Recipe(*(getattr(self, name) for name in Recipe._fields)),
        )
        return record_file(path, self.header, recipe, self.content or self.read_content())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Published(Recorded):
    """A data set of the paper's section VII, from `data_dir` or through scikit-learn."""

    data_dir: str | Path = structural("data", TEXT)

    @property
    def folder(self) -> Path:
        return Path(self.data_dir).expanduser().absolute()

    def read_content(self) -> str:
        from acap_jax.streams.published import file_of

        return digests.of_file(file) if (file := file_of(self.name, self.folder)) else "download"

    def recording(self) -> "Recording":
        from acap_jax.streams.published import record_published

        return record_published(self.name, self.folder, self.content or self.read_content())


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
