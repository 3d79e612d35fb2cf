"""A DataFrame where a setting expects the path of a file."""

from typing import Any

from acap_jax.core.digests import digest
from acap_jax.core.settings import TEXT, Rule


class NamedFrame(str):
    """A name made from a DataFrame's content. It carries a copy, which later edits do not reach."""

    frame: Any

    @classmethod
    def of(cls, frame: Any) -> "NamedFrame":
        import pandas as pd

        texts = {name: str for name, kind in frame.dtypes.items() if kind == "object"}
        rows = pd.util.hash_pandas_object(frame.astype(texts), index=False).to_numpy()
        kinds = [list(getattr(kind, "categories", [kind])) for kind in frame.dtypes]
        named = cls(f"DataFrame {digest(rows, list(frame.columns), kinds)}")
        named.frame = frame.copy()
        return named


def _cleaned(value: Any) -> Any:
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        return NamedFrame.of(value)
    if isinstance(value, NamedFrame):
        return value
    return None if hasattr(value, "shape") and value.shape else TEXT.clean(value)


PATH_OR_FRAME = Rule("a path or a pandas DataFrame", _cleaned)
