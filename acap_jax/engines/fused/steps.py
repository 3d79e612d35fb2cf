"""A jaxpr as a flat list of steps: calls are inlined, and unused results are dropped."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
}


@dataclasses.dataclass(eq=False)
class Name:
    aval: Any
    constant: Any = None


@dataclasses.dataclass(eq=False)
class Step:
    primitive: str
    inputs: list[Name]
    outputs: list[Name]
    params: dict[str, Any]
    tracebacks: tuple[Any, ...]
    """The equation's own, then those of the calls around it."""
    has_effects: bool = False

    @property
    def source_line(self) -> str | None:
        libraries = str(Path(jax.__file__).parent), str(Path(__file__).parent)
        # JAX's own functions are traced once and reused, so their tracebacks may be another's.
        for traceback in filter(None, self.tracebacks):
            for frame in traceback.frames:
                if not frame.file_name.startswith((*libraries, "<")):
                    return f"{frame.file_name}:{frame.line_num}"
                if "trace_to_jaxpr" in frame.function_name:
                    break
        return None


@dataclasses.dataclass
class Routine:
    inputs: list[Name]
    steps: list[Step]
    outputs: list[Name]


def is_key(aval: Any) -> bool:
    return bool(jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key))


def flatten(jaxpr: Any) -> Routine:
    inputs = [Name(var.aval) for var in getattr(jaxpr, "jaxpr", jaxpr).invars]
    steps: list[Step] = []
    outputs = _inline(jaxpr, inputs, steps, ())
    _multiply_by_masks(steps)
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if step.has_effects or needed.intersection(step.outputs):
            kept.append(step)
            needed.update(step.inputs)
    return Routine(inputs, kept[::-1], outputs)


def _inline(
    closed: Any, inputs: Sequence[Name], steps: list[Step], callers: tuple[Any, ...]
) -> list[Name]:
    jaxpr = getattr(closed, "jaxpr", closed)
    names = dict(zip(jaxpr.invars, inputs, strict=True))
    for var, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
        names[var] = Name(var.aval, value)

    def name(atom: Any) -> Name:
        return Name(atom.aval, atom.val) if isinstance(atom, Literal) else names[atom]

    for equation in jaxpr.eqns:
        primitive, operands = equation.primitive.name, [name(atom) for atom in equation.invars]
        tracebacks = (equation.source_info.traceback, *callers)
        if primitive in CALLS:
            results = _inline(equation.params[CALLS[primitive]], operands, steps, tracebacks)
        elif primitive == "call_hi_primitive":  # since JAX 0.12, functions such as searchsorted
            results = _inline(_expanded(equation), operands, steps, tracebacks)
        else:
            results = [Name(var.aval) for var in equation.outvars]
            params = {name: _plain(value) for name, value in equation.params.items()}
            effects = bool(equation.effects)
            steps.append(Step(primitive, operands, results, params, tracebacks, effects))
        names.update(zip(equation.outvars, results, strict=True))
    return [name(atom) for atom in jaxpr.outvars]


def _plain(param: Any) -> Any:
    """JAX keeps NumPy's integers where the user gave them, and rules tell numbers by their type."""
    if isinstance(param, tuple | list):
        parts = map(_plain, param)
        if type(param) in (tuple, list):
            return tuple(parts)
        return param._make(parts) if hasattr(param, "_make") else param
    is_numpy = isinstance(param, np.integer | np.ndarray) and param.dtype.kind in "iu"
    return _plain(param.tolist()) if is_numpy else param


def _multiply_by_masks(steps: list[Step]) -> None:
    """XLA makes `x * mask` a select, unless the mask is broadcast. So inf x False is 0, not NaN."""
    masks: dict[Name, Name] = {}
    for step in steps:
        if step.primitive == "convert_element_type":
            (x,), (result,) = step.inputs, step.outputs
            if x.aval.dtype == bool or (x in masks and x.aval.dtype == result.aval.dtype):
                masks[result] = masks.get(x, x)
        elif step.primitive == "mul" and (result := step.outputs[0]).aval.dtype == np.float32:
            for x, other in (step.inputs, step.inputs[::-1]):
                if other in masks and other.aval.shape == result.aval.shape:
                    step.primitive, step.inputs = "mul_by_mask", [x, masks[other]]
                    if np.array_equal(x.constant, 1):
                        masks[result] = masks[other]
                    break


def _expanded(equation: Any) -> Any:
    function = equation.params["_prim"]
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
    return jax.make_jaxpr(
        lambda *flat: function.expand(*jax.tree.unflatten(function.in_tree, flat))
    )(*shapes)
