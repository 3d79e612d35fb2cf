"""Everything that `acap_jax` exports lists its arguments, and can be found by completion."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import acap_jax
from acap_jax import Stream

PUBLIC = {name: getattr(acap_jax, name) for name in acap_jax.__all__}
PUBLIC = {name: thing for name, thing in PUBLIC.items() if not inspect.ismodule(thing)}
CALLABLES = PUBLIC | {
    "Stream.of_models": Stream.of_models,
    "Stream.of_predictions": Stream.of_predictions,
}
SECTION = re.compile(r"^(?:Args|Attributes):\n((?:    .*\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^    ([*\w]+(?:, [*\w]+)*): \S", re.MULTILINE)


def docstring(thing):
    """Its own, which a class does not inherit."""
    return inspect.cleandoc(thing.__doc__ or "")


def listed(thing):
    entries = ENTRY.findall("".join(SECTION.findall(docstring(thing))))
    return {name.lstrip("*") for entry in entries for name in entry.split(", ")}


def arguments(thing):
    if dataclasses.is_dataclass(thing):
        return {
            field.name for field in dataclasses.fields(thing) if "derived" not in field.metadata
        }
    if inspect.isclass(thing) and issubclass(thing, Exception) and "__init__" not in vars(thing):
        return set()
    return set(inspect.signature(thing).parameters)


def referred(kind):
    """The inherited settings that it names, together with a public class that lists them."""
    quoted = set(re.findall(r"`(\w+)`", docstring(kind)))
    elsewhere = {name for other in quoted & PUBLIC.keys() for name in listed(PUBLIC[other])}
    return (quoted & elsewhere) - inspect.get_annotations(kind).keys()


@pytest.mark.parametrize("name", CALLABLES)
def test_it_lists_its_arguments(name):
    thing = CALLABLES[name]
    assert docstring(thing)
    # A dataclass or named tuple without a docstring is given its signature as one.
    assert not docstring(thing).startswith(f"{name}(")
    explained = listed(thing) | (referred(thing) if inspect.isclass(thing) else set())
    assert arguments(thing) - explained == set()


@pytest.mark.parametrize("name", [name for name, own in PUBLIC.items() if hasattr(own, "names")])
def test_it_lists_no_setting_that_it_lacks(name):
    kind = PUBLIC[name]
    assert {entry for entry in listed(kind) if not hasattr(kind, entry)} == set()


def test_completion_offers_every_public_name():
    assert {"ACAP", "Tent", "run"} <= PUBLIC.keys() <= set(dir(acap_jax))
    assert {"control", "theory"} <= set(dir(acap_jax))
    assert list(inspect.signature(acap_jax.ACAP).parameters) == acap_jax.ACAP.names()


def test_the_api_page_has_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert set(acap_jax.__all__) - set(re.findall(r"`(\w+)", page)) == set()
