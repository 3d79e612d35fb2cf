"""Streams of a user's own classifiers: their recorded predictions, or the fitted models."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from acap_jax.core.errors import InputError
from acap_jax.core.settings import NAMES, derived, structural
from acap_jax.environments.recorded import FromFile, Recorded

if TYPE_CHECKING:
    from acap_jax.streams.recording import Recording

OFFERS = frozenset({"predictions", "label"})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predictions(FromFile):
    """A file of your own classifiers' recorded predictions, in which every row is a slot.

    The file has a label, contexts, and a column of predictions for each classifier. A context is a
    column's rank among the first 1,000 rows. An empty prediction counts as wrong.

    It also takes `path`, `header`, `encoding`, `label`, `classes`, `ignore_columns`, `shuffle` and
    `feed`, as `File` does, and `delay` and `missing`, as every `Environment` does.

    Args:
        prediction_columns: the columns that hold predictions. None means those whose values are
            mostly labels. With labels such as 0 and 1, either this or `context_columns` must be
            set.
        context_columns: the columns to use as contexts, among which "previous_label" may stand.
            None means all the other columns, apart from IDs, dates and those that leave their early
            range, as a clock does.
    """

    name: ClassVar[str] = "predictions"
    offers: ClassVar[frozenset[str]] = OFFERS

    prediction_columns: tuple[str, ...] | None = structural(None, NAMES)

    def recording(self) -> "Recording":
        from acap_jax.streams.predictions import Columns, record

        return self.recorded_by(record, self.settings_of(Columns))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stream(Recorded):
    """Your own classifiers' answers on rows in memory, in which every row is a slot.

    Make one with `Stream.of_models` or `Stream.of_predictions`. Those also take `shuffle` and
    `feed`, as `File` does, and `delay` and `missing`, as every `Environment` does.
    """

    name: ClassVar[str] = "stream"
    offers: ClassVar[frozenset[str]] = OFFERS

    rows: Any = derived(None)

    @classmethod
    def of_predictions(
        cls, predictions: Any, labels: Any, contexts: Any, *, classes: Any = None, **settings: Any
    ) -> "Stream":
        """Make a stream from predictions that you have already computed.

        Args:
            predictions: [rows, K] each classifier's prediction, as an array or a DataFrame. A
                missing one counts as wrong.
            labels: [rows] the true labels, of any type, with up to 100 classes.
            contexts: [rows, D] on any scale. Each column becomes its rank among the first 1,000
                rows, which lies in [0, 1].
            classes: all the classes, in order. It is needed if a classifier predicts a class that
                no row has. None means those of `labels`.
            **settings: `shuffle`, `feed`, `delay` and `missing`.
        """
        from acap_jax.streams.predictions import record_arrays

        names = None if classes is None else tuple(map(str, classes))
        return cls(rows=record_arrays(predictions, labels, contexts, names), **settings)

    @classmethod
    def of_models(
        cls, models: Sequence[Any], features: Any, labels: Any, contexts: Any, **settings: Any
    ) -> "Stream":
        """Make a stream from fitted models. Each predicts all the rows once, here.

        Args:
            models: objects with scikit-learn's `predict`, fitted on other rows than these.
            features: [rows, N] whatever their `predict` takes.
            labels: [rows] the true labels, of any type, with up to 100 classes.
            contexts: [rows, D] on any scale. Each column becomes its rank among the first 1,000
                rows, which lies in [0, 1].
            **settings: `classes`, as in `of_predictions`; `shuffle`, `feed`, `delay` and `missing`.
        """
        predictions = np.column_stack(
            [np.asarray(model.predict(features), object) for model in models]
        )
        return cls.of_predictions(predictions, labels, contexts, **settings)

    def recording(self) -> "Recording":
        if self.rows is None:
            raise InputError("make a Stream with Stream.of_predictions or Stream.of_models")
        recording: Recording = self.rows
        return recording
