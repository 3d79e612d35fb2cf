"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting or a file cannot be used. The message is one line and names the remedy."""


class MissingData(InputError):
    """A public data set is not at hand. A table goes on without its column."""


def one_line(error: BaseException) -> str:
    first = next(iter(str(error).strip().splitlines()), "")
    return first if isinstance(error, InputError) else f"{type(error).__name__}: {first}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Point from a misspelt word to the nearest known one, or list them."""
    options = list(dict.fromkeys(known))
    if nearest := get_close_matches(word, options, n=1, cutoff=0.75):
        return f"did you mean {nearest[0]}?"
    return f"use one of {', '.join(options[:30])}{', ...' if len(options) > 30 else ''}"


def readable_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
