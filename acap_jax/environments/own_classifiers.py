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
    """A file with a label, contexts, and a column of predictions for each classifier."""

    name: ClassVar[str] = "predictions"
    offers: ClassVar[frozenset[str]] = OFFERS

    prediction_columns: tuple[str, ...] | None = structural(None, NAMES)

    def recording(self) -> "Recording":
        from acap_jax.streams.predictions import Columns, record

        return self.recorded_by(record, self.settings_of(Columns))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stream(Recorded):
    """Rows in memory. Labels may be of any type; contexts are ranked into [0, 1] for you."""

    name: ClassVar[str] = "stream"
    offers: ClassVar[frozenset[str]] = OFFERS

    rows: Any = derived(None)

    @classmethod
    def of_predictions(
        cls, predictions: Any, labels: Any, contexts: Any, *, classes: Any = None, **settings: Any
    ) -> "Stream":
        """`predictions` is [rows, K], and `contexts` [rows, D]: arrays or DataFrames."""
        from acap_jax.streams.predictions import record_arrays

        names = None if classes is None else tuple(map(str, classes))
        return cls(rows=record_arrays(predictions, labels, contexts, names), **settings)

    @classmethod
    def of_models(
        cls, models: Sequence[Any], features: Any, labels: Any, contexts: Any, **settings: Any
    ) -> "Stream":
        """Each model has scikit-learn's `predict`, and was fitted on other rows than these."""
        predictions = np.column_stack(
            [np.asarray(model.predict(features), object) for model in models]
        )
        return cls.of_predictions(predictions, labels, contexts, **settings)

    def recording(self) -> "Recording":
        if self.rows is None:
            raise InputError("make a Stream with Stream.of_predictions or Stream.of_models")
        recording: Recording = self.rows
        return recording
