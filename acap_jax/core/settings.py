"""Settings as frozen dataclasses whose fields are checked, and marked as structure or parameter."""

import copy
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

from acap_jax.core.errors import InputError


class Rule(NamedTuple):
    """What a field accepts. `clean` gives the value to keep, or None to refuse it."""

    wanted: str
    clean: Callable[[Any], Any]

    def apply(self, key: str, value: Any) -> Any:
        cleaned = self.clean(value)
        if cleaned is None:
            raise InputError(f"{key} must be {self.wanted}, not {value!r}")
        return cleaned


def number(wanted: str, accepts: Callable[[float], bool]) -> Rule:
    def clean(value: Any) -> float | None:
        is_number = isinstance(value, float | int | Real) and not isinstance(value, bool)
        return float(value) if is_number and math.isfinite(value) and accepts(value) else None

    return Rule(wanted, clean)


def whole(low: int, high: int) -> Rule:
    """Whole numbers, however they are written: `horizon=1e6` reaches us as a float."""
    in_range = number("", lambda value: low <= value <= high and value == int(value))
    return Rule(
        f"a whole number from {low:,} to {high:,}",
        lambda value: None if in_range.clean(value) is None else int(value),
    )


def one_of(*options: str) -> Rule:
    return Rule(f"one of {', '.join(options)}", lambda value: value if value in options else None)


def one_or_many(rule: Rule) -> Rule:
    def clean(value: Any) -> Any:
        if isinstance(value, str) or not isinstance(value, Iterable):
            return rule.clean(value)
        values = tuple(rule.clean(entry) for entry in value)
        return values if values and None not in values else None

    return Rule(f"{rule.wanted}, or a list of them", clean)


NUMBER = number("a number", lambda value: True)
POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)
AT_LEAST_ONE = number("a number, 1 or more", lambda value: value >= 1)
ZERO_TO_ONE = number("a number in [0, 1]", lambda value: 0 <= value <= 1)
INSIDE_ZERO_TO_ONE = number("a number strictly between 0 and 1", lambda value: 0 < value < 1)
TEXT = Rule("text", lambda value: None if isinstance(value, list | tuple | dict) else str(value))
FLAG = Rule("true or false", lambda value: value if isinstance(value, bool) else None)
NAMES = Rule(
    "a name or a list of names",
    lambda value: one_or_many(TEXT).clean(value if isinstance(value, list | tuple) else [value]),
)

MAX_HORIZON = 2_000_000_000
SLOTS = whole(1, MAX_HORIZON)


def parameter(default: Any, rule: Rule = NUMBER) -> Any:
    """A field that sets no shape: any number of its values share one compilation.

    Args:
        default: its value unless one is given.
        rule: the values that it accepts. By default, any finite number.
    """
    return dataclasses.field(default=default, metadata={"rule": rule, "parameter": True})


def structural(default: Any, rule: Rule | None = None) -> Any:
    """A field that sets a shape or picks code: each of its values is compiled apart.

    Args:
        default: its value unless one is given.
        rule: the values that it accepts. By default, any that can be hashed.
    """
    return dataclasses.field(default=default, metadata={"rule": rule} if rule else {})


def derived(default: Any) -> Any:
    """Structure that the planner works out. Users neither set nor sweep it."""
    return dataclasses.field(default=default, repr=False, metadata={"derived": True})


_fields: Callable[[Any], tuple[Any, ...]] = functools.lru_cache(256)(dataclasses.fields)


class _Signature:
    """So that `help` and completion offer a class's settings, and not what is derived."""

    def __get__(self, _: object, kind: Any) -> inspect.Signature:
        hidden = {"self", *(f.name for f in dataclasses.fields(kind) if "derived" in f.metadata)}
        arguments = inspect.signature(kind.__init__).parameters.values()
        return inspect.Signature([one for one in arguments if one.name not in hidden])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    __signature__ = _Signature()

    section: ClassVar[str] = ""
    """What users write before a field's name, as in `policy.z`."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __post_init__(self) -> None:
        if "__dataclass_fields__" not in vars(type(self)) and set(
            vars(type(self)).get("__annotations__", ())
        ) - {"name", "needs", "needs_unit_contexts", "offers"}:
            raise InputError(
                "put @dataclasses.dataclass(frozen=True, kw_only=True) above class "
                f"{type(self).__name__}"
            )
        for field in _fields(type(self)):
            value = getattr(self, field.name)
            left_unset = value is None and field.default is None
            if "rule" in field.metadata and not left_unset:
                cleaned = field.metadata["rule"].apply(self.section + field.name, value)
                object.__setattr__(self, field.name, cleaned)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in _fields(cls) if "derived" not in field.metadata]

    def as_dict(self) -> dict[str, Any]:
        return {self.section + name: getattr(self, name) for name in self.names()}

    def parameter_values(self) -> dict[str, Any]:
        fields = _fields(type(self))
        return {f.name: getattr(self, f.name) for f in fields if "parameter" in f.metadata}

    def structure(self) -> Self:
        """A copy without the parameters.

        Compiled code gets only this, so it cannot bake one point's value into a whole batch.
        """
        blank = copy.copy(self)
        for name in self.parameter_values():
            object.__setattr__(blank, name, None)
        return blank
