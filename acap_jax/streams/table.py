"""Rows and named columns, whatever they were read from."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from acap_jax.core.errors import InputError, suggestion
from acap_jax.streams.columns import Declared, typed

LABEL_NAMES = ("class", "label", "target", "truth")
NO_ROWS = "found no rows of data: a stream needs a row for each item"


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Named columns, each parsed when it is first asked for. An unused one may hold anything."""

    cells: pd.DataFrame
    declared: Mapping[str, Declared] = dataclasses.field(default_factory=dict)
    _parsed: dict[str, pd.Series] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Table":
        """The table of a DataFrame. A categorical column declares its values; rows count from 0."""
        refuse_repeated(names := [str(name) for name in frame.columns])
        cells = frame.set_axis(names, axis=1).set_axis(pd.RangeIndex(len(frame), name="row"))
        cells = cells.dropna(how="all").dropna(axis=1, how="all")
        if cells.empty:
            raise InputError(NO_ROWS)
        declared = {
            str(name): tuple(map(str, dtype.categories))
            for name, dtype in cells.dtypes.items()
            if isinstance(dtype, pd.CategoricalDtype)
        }
        return cls(cells.infer_objects(), declared)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self._parsed:
            self._parsed[name] = typed(self.cells[name], self.declared.get(name))
        return self._parsed[name]

    def head(self, name: str, rows: int) -> pd.Series:
        """A column's first rows, without parsing the rest unless those alone are unclear."""
        with contextlib.suppress(InputError):
            return typed(self.cells[name].iloc[:rows], self.declared.get(name))
        return self[name].iloc[:rows]

    def answers(self, name: str, are_listed: bool) -> pd.Series:
        """Labels or predictions, which may mix numbers and words as no feature can."""
        with contextlib.suppress(InputError):
            if not are_listed:
                return self[name]
        return typed(self.cells[name], self.declared.get(name, "text"))

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def named(self, name: str, key: str) -> str:
        """The column's own spelling of the `name` that the setting `key` gave."""
        matches = [column for column in self.names if column.casefold() == name.casefold()]
        if name not in self.names and len(matches) != 1:
            raise InputError(
                f"{key}: the file has no column {name!r} with values in it; "
                f"{suggestion(name, self.names)}"
            )
        return name if name in self.names else matches[0]

    def all_named(self, names: Iterable[str] | None, key: str) -> list[str]:
        return [self.named(name, key) for name in names or ()]

    def label_column(self, name: str | None) -> str:
        if name is not None:
            return self.named(name, "env.label")
        usual = [column for column in self.names if column.casefold().lstrip("#") in LABEL_NAMES]
        return usual[0] if len(usual) == 1 else self.names[-1]


def refuse_repeated(names: Sequence[str]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"two columns are named {repeated[0]!r}: rename one")
