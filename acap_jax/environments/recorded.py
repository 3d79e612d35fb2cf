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
    """The base of every stream of fixed rows. `File` lists the settings."""

    offers: ClassVar[frozenset[str]] = frozenset({"predictions", "features", "label", "pool"})

    feed: str = structural("shared", one_of("shared", "round_robin"))
    shuffle: bool = structural(False, FLAG)
    content: str = derived("")
    """The digest of its file. What was read is cached under this, and never under a date."""
    live_label: LabelContext | None = derived(None)
    """The previous-label context, if the latest label to have come may not be the row above's."""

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
        """Log what was read, once for each stream."""
        for recording, env in {env.recording(): env for env in dict.fromkeys(environments)}.items():
            log.info("\n  ".join([env.title, *recording.account.facts]))
            for notice in recording.account.notices:
                log.warning("note on %s: %s", env.title, notice)

    @abstractmethod
    def recording(self) -> "Recording":
        """Read the rows. Subclasses import their readers here, since pandas is slow to import."""

    def describe(self) -> str:
        """Return the account of what was read, which a run also prints before it simulates."""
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
    """The base of `File` and `Predictions`, which read a user's file or DataFrame."""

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
        """Read the table, and return `record(table, recipe, identity)`, from a cache if it can."""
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
    """Your own table as a stream, with classifiers that are trained on its early rows.

    From the first row, the table is cut into a training block for each logistic classifier, a
    boosting block, which `Adaboost` learns its weights on, and the test block, which is the stream.
    `describe()` says what was read.

    It also takes `delay` and `missing`, as every `Environment` does.

    Args:
        path: a CSV, ARFF or Parquet file, which may be compressed, or a pandas DataFrame.
        header: whether the first row names the columns. None judges that from the first rows.
        encoding: the file's text encoding, which is never guessed.
        label: the label's column. None means the one column that is named class, label, target or
            truth, or else the last.
        classes: all the classes, in order. None means those that the file declares, or else its
            labels in sorted order.
        positive: a class to set against all the others, which makes the problem binary.
        context_columns: the columns to use as contexts, among which "previous_label" may stand.
            None means the first two features that vary and keep to their early range, and the
            previous label. With `arms="classes"`, it means all such features.
        ignore_columns: columns to leave out, which are then not parsed.
        arms: "classifiers", or "classes", with which arm k always predicts class k and nothing is
            trained.
        classifiers: K, the number of classifiers to train, from 1 to 1,024.
        ridge: the classifiers minimise summed log loss + ridge |w|^2 / 2. It is above 0.
        training_rows: the rows for each classifier. None shares 35% of the table among them. With
            `arms="classes"`, these are all the rows before the stream, and None means a fifth of
            the table, up to 1,000.
        boosting_rows: the rows of the boosting block. None means 18% of the table.
        test_rows: the rows of the stream. None means 46% of the table, or with `arms="classes"` all
            the rest.
        split_seed: a seed with which all the rows are mixed once, before they are cut into blocks.
            None keeps the file's order, except that `arms="classes"` with `shuffle` takes it as 0.
        shuffle: whether each seed meets the stream's rows in an order of its own.
        feed: "shared" gives all learners the same row, and "round_robin" gives each row to one
            learner, in turn.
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class R1(Published):
    """The paper's R1: KDD Cup 1999 network connections, each an attack or normal.

    The stream has 20,000 rows and eight logistic classifiers. As in R2 to R4, the contexts are the
    first two features and the previous label.

    It also takes `shuffle` and `feed`, as `File` does, and `delay` and `missing`, as every
    `Environment` does.

    Args:
        data_dir: the folder that holds the data set's file, here kddcup.data_10_percent.gz. If the
            file is absent, scikit-learn downloads the data.
        arms: "classifiers", or "classes", with which the two arms always predict 0 and 1.
        ridge: the classifiers minimise summed log loss + ridge |w|^2 / 2. It is above 0.
    """

    name = "r1"


@dataclasses.dataclass(frozen=True, kw_only=True)
class R2(Published):
    """The paper's R2: New South Wales electricity prices, each up or down.

    The stream has 21,000 rows, from elecNormNew.arff.gz. It takes `data_dir`, `arms` and `ridge`,
    as `R1` does; `shuffle` and `feed`, as `File` does; and `delay` and `missing`, as every
    `Environment` does.
    """

    name = "r2"


@dataclasses.dataclass(frozen=True, kw_only=True)
class R3(Published):
    """The paper's R3: patches of forest, each of the first cover type or of another.

    The stream has 20,000 rows, from covtype.csv.xz. It takes `data_dir`, `arms` and `ridge`, as
    `R1` does; `shuffle` and `feed`, as `File` does; and `delay` and `missing`, as every
    `Environment` does.
    """

    name = "r3"


@dataclasses.dataclass(frozen=True, kw_only=True)
class R4(Published):
    """The paper's R4: PAKDD 2009 credit applicants, each a bad or a good risk.

    The stream has 26,000 rows, from pakdd2009.csv.gz, which cannot be downloaded for you. It takes
    `data_dir`, `arms` and `ridge`, as `R1` does; `shuffle` and `feed`, as `File` does; and `delay`
    and `missing`, as every `Environment` does.
    """

    name = "r4"
