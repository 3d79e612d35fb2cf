"""Weka's ARFF. What its header declares is taken as it stands."""

import re

from acap_jax.core.errors import InputError
from acap_jax.streams import delimited
from acap_jax.streams.columns import Declared
from acap_jax.streams.table import Table

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
VALUE = re.compile(rf"{QUOTED}|[^,\s](?:[^,\t]*[^,\s])?")
QUOTED_OR_COMMENT = re.compile(rf"(?<![^,\s{{])(?:{QUOTED})|%.*")
WEIGHT = re.compile(r"[,\s]\{[^{}]*\}\s*$")
KINDS: dict[str, Declared] = {"numeric": "number", "real": "number", "integer": "number"}
KINDS |= {"string": "text", "date": "text"}


def is_arff(lines: list[str]) -> bool:
    return any(ATTRIBUTE.match(line) for line in delimited.content(lines, "%"))


def read(lines: list[str]) -> Table:
    data_lines = (n for n, line in enumerate(lines, 1) if line.strip().lower().startswith("@data"))
    if (start := next(data_lines, None)) is None:
        raise InputError("there are @attribute lines, but no @data line: add it above the rows")
    columns = [
        (_unquoted(found[1]), _declared(_standard(found[2], "'"), number))
        for number, line in enumerate(lines[:start], 1)
        if (found := ATTRIBUTE.match(line))
    ]
    # pandas knows one kind of quote, so lines with the other kind are rewritten.
    sample = "".join(delimited.content(lines[start:], "%"))
    quote, other = ('"', "'") if sample.count('"') > sample.count("'") else ("'", '"')
    lines = [_standard(line, quote) if "%" in line or other in line else line for line in lines]
    for number, line in enumerate(lines[start:], start + 1):
        if "{" in line and (is_sparse := line.lstrip().startswith("{")) | bool(WEIGHT.search(line)):
            raise InputError(
                f"line {number} is {'sparse' if is_sparse else 'weighted'} ARFF, which is not "
                "read: save the rows in full, and without weights"
            )
    separator = next((mark for mark in ",\t" if mark in sample), " ")
    numeric = [kind == "number" for _, kind in columns]
    cells = delimited.parse(
        lines,
        [name for name, _ in columns],
        start + 1,
        {"delimiter": separator, "quotechar": quote, "escapechar": "\\"},
        na_values={n: ["", "?"] if own else [""] for n, own in enumerate(numeric)},
        dtype={n: object for n, own in enumerate(numeric) if not own},
    )
    return Table(cells, dict(columns))


def _declared(kind: str, line: int) -> Declared:
    if kind.startswith("{") and "}" in kind:
        values = VALUE.findall(kind[1 : kind.rindex("}")])
        return tuple(dict.fromkeys(map(_unquoted, values)))
    if (word := kind.lower().partition(" ")[0].strip()) not in KINDS:
        raise InputError(
            f"line {line}: an attribute of type {word!r} is not read: make it numeric, string, "
            "date, or a list of values in braces on one line"
        )
    return KINDS[word]


def _standard(line: str, quote: str) -> str:
    """The line without its comment, and with only one kind of quote."""

    def rewritten(found: re.Match[str]) -> str:
        if found[0].startswith("%"):
            return ""
        return (
            quote + _unquoted(found[0]).replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
        )

    return QUOTED_OR_COMMENT.sub(rewritten, line).rstrip()


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] in "'\"" else text
