"""Scalar operations, under the names of JAX's primitives and with JAX's meaning.

A value's kind is NumPy's letter for it: f, i, u (all 32-bit) or b. In a template, {T} is the
result's C++ type and {I} and {U} the integer types, each a scalar or a vector as the result is.
A template that is a bare name calls that scalar function of `prelude.h`, lane by lane.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

DTYPES: dict[str, Any] = {"f": np.float32, "i": np.int32, "u": np.uint32, "b": np.bool_}


class Operation(NamedTuple):
    templates: dict[str, str]
    """Under the kinds of operand that each serves."""
    fold: Callable[..., Any] | None = None
    """Its value on constants, for the operations that make up indices and masks."""
    kind: str | None = None
    """Of the result, if it is not that of the last operand."""
    work: int = 1
    """Roughly its time, in additions."""

    def template(self, kind: str) -> str | None:
        return next((text for kinds, text in self.templates.items() if kind in kinds), None)


def _function(template: str) -> Operation:
    return Operation({"f": template}, work=10)


def _wrapping(symbol: str, fold: Callable[..., Any]) -> Operation:
    """Signed overflow is undefined in C++, and wraps in JAX."""
    signed = f"({{I}})(({{U}}){{0}} {symbol} ({{U}}){{1}})"
    return Operation({"fu": f"{{0}} {symbol} {{1}}", "i": signed}, fold)


def _comparison(symbol: str, fold: Callable[..., Any]) -> Operation:
    # True is all ones in a vector, which would compare as -1.
    truths = f"mask_of(({{0}} & 1) {symbol} ({{1}} & 1))"
    return Operation({"fiu": f"mask_of({{0}} {symbol} {{1}})", "b": truths}, fold, "b")


def _extreme(name: str, logical: str, fold: Callable[..., Any]) -> Operation:
    def with_signed_zeros(a: Any, b: Any) -> Any:
        return (
            fold(a, b) if a != b else a if fold(*np.copysign(1, [a, b])) == np.copysign(1, a) else b
        )

    templates = {
        "iu": f"plain_{name}({{0}}, {{1}})",
        "f": f"{name}<{{U}}>({{0}}, {{1}})",
        "b": f"{{0}} {logical} {{1}}",
    }
    return Operation(templates, with_signed_zeros)


def _shift(symbol: str) -> Operation:
    within = f"({{T}})(({{U}}){{0}} {symbol} (({{U}}){{1}} & 31))"
    return Operation({"iu": f"({{U}}){{1}} < 32 ? {within} : {{T}}()"})


LIBRARY_FUNCTIONS = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil cosh erf erfc exp2 expm1 floor nextafter "
    "sinh sqrt tan"
)

OPERATIONS: dict[str, Operation] = {
    "add": _wrapping("+", operator.add),
    "sub": _wrapping("-", operator.sub),
    "mul": _wrapping("*", operator.mul),
    "neg": Operation({"fu": "-{0}", "i": "({I})-({U}){0}"}, operator.neg),
    "div": Operation({"f": "{0} / {1}", "iu": "quotient"}, work=5),
    "rem": Operation({"f": "fmodf", "iu": "leftover"}),
    "mulhi": Operation({"i": "high_word", "u": "high_word({0}, {1})"}),
    "abs": Operation({"f": "magnitude({0})", "i": "{0} < 0 ? ({I})-({U}){0} : {0}"}, abs),
    "sign": Operation({"fiu": "sign"}, np.sign),
    "max": _extreme("maximum", "|", np.maximum),
    "min": _extreme("minimum", "&", np.minimum),
    "eq": _comparison("==", operator.eq),
    "ne": _comparison("!=", operator.ne),
    "lt": _comparison("<", operator.lt),
    "le": _comparison("<=", operator.le),
    "gt": _comparison(">", operator.gt),
    "ge": _comparison(">=", operator.ge),
    "and": Operation({"iub": "{0} & {1}"}, operator.and_),
    "or": Operation({"iub": "{0} | {1}"}, operator.or_),
    "xor": Operation({"iub": "{0} ^ {1}"}, operator.xor),
    "not": Operation({"iu": "~{0}", "b": "negated({0})"}, operator.invert),
    "shift_left": _shift("<<"),
    "shift_right_logical": _shift(">>"),
    "shift_right_arithmetic": Operation(
        {"iu": "({T})(({I}){0} >> ({I})(({U}){1} < 32 ? ({U}){1} : {U}() + 31))"}
    ),
    "population_count": Operation({"iu": "set_bits"}),
    "clz": Operation({"iu": "leading_zeros"}),
    "is_finite": Operation({"f": "mask_of({0} - {0} == 0)"}, kind="b"),
    "exp": _function("exponential"),
    "log": _function("logarithm"),
    "log1p": _function("log_one_plus"),
    "logistic": _function("logistic"),
    "tanh": _function("hyperbolic_tangent"),
    "rsqrt": _function("inverse_root"),
    "pow": _function("power({0}, {1})"),
    "lgamma": _function("log_gamma({0})"),
    "sin": _function("sine({0})"),
    "cos": _function("cosine({0})"),
    **{name: _function(f"{name}f") for name in LIBRARY_FUNCTIONS.split()},
}

# These have no primitive of the same name: rules are made of them.
HELPERS: dict[str, Operation] = {
    "select": Operation({"fiub": "choose({0}, {1}, {2})"}),
    # Without the guards that `shortcuts` has found needless. Of an extreme's operands, the second
    # is no NaN and they are not zeros of opposite signs.
    "plain_max": Operation({"f": "plain_maximum({1}, {0})"}),
    "plain_min": Operation({"f": "plain_minimum({1}, {0})"}),
    "plain_shift_left": Operation({"iu": "({T})(({U}){0} << ({U}){1})"}, operator.lshift),
    "plain_shift_right": Operation({"iu": "{0} >> {1}"}, operator.rshift),
    "plain_to_i": Operation({"f": "truncated({0})"}, None, "i"),
    "ratio": Operation({"f": "ratio({0}, {1})"}, work=5),
    "erf_inv_given_log": _function("inverse_erf"),
    "round_away": Operation({"f": "roundf"}),
    "round_even": Operation({"f": "rintf"}),
    "index_div": Operation({"i": "{0} / {1}"}, operator.floordiv),
    "index_rem": Operation({"i": "{0} % {1}"}, operator.mod),
    "to_f": Operation({"iu": "to_float({0})"}, np.float32, "f"),
    "to_i": Operation({"f": "to_signed", "u": "({I}){0}"}, None, "i"),
    "to_u": Operation({"f": "to_unsigned", "i": "({U}){0}"}, None, "u"),
    **{f"bits_{kind}": Operation({"fiu": "bits<{T}>({0})"}, None, kind) for kind in "fiu"},
}
ALL = OPERATIONS | HELPERS
