"""The analysis that a sweep file names with `study`.

Each reads only the Dataset, writes its figure and tables, and returns text for the terminal.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from acap_jax.analysis.studies import cooperation, dimension, figure8, tables, theorem1, theorem2
from acap_jax.core.errors import InputError

REGRET_CURVES = ("regret", "regret_exploit")


class Outline(NamedTuple):
    """What is known of a point before it is run."""

    settings: Mapping[str, Any]
    metrics: Collection[str]


class Study(NamedTuple):
    """All its points need the same things."""

    report: Callable[[xr.Dataset, Path], str]
    settings: Sequence[str] = ()
    metrics: Sequence[str] = ()
    curves: Sequence[str] = ()
    cases: Sequence[str] = ()
    """If any are named, each point is in one of them."""
    told_apart_by: Sequence[str] = ()
    """If any are named, no two points agree on all of them."""

    def unmet(self, points: Sequence[Outline], curves: Collection[str]) -> Iterator[str]:
        for settings, metrics in points:
            pair = f"{settings['policy']} on {settings['env']}"
            if self.cases and settings.get("case") not in self.cases:
                yield f"a sweep file whose cases are among {', '.join(self.cases)}"
            for key in self.settings:
                if settings.get(key) is None:
                    yield f"the setting {key}, which {pair} lacks"
            for name in (*self.metrics, *self.curves):
                if name not in metrics:
                    yield f"the metric {name}, which {pair} lacks"
        if not set(self.curves) <= set(curves):
            yield f"curves=[{','.join(self.curves)}]"
        marks = {tuple(settings.get(key) for key in self.told_apart_by) for settings, _ in points}
        if self.told_apart_by and len(marks) < len(points):
            yield f"points that differ in {', '.join(self.told_apart_by)} and in nothing else"


def _table(name: str) -> Study:
    cells = "case", "env", "env.domain", "env.pool_seed", *tables.TUNABLE
    return Study(partial(tables.report, name), settings=["case"], told_apart_by=cells)


STUDIES = {
    "theorem1": Study(theorem1.report, curves=REGRET_CURVES),
    "theorem2": Study(theorem2.report, settings=["env.tau"], curves=REGRET_CURVES),
    "cooperation": Study(
        cooperation.report,
        settings=["env.classifiers"],
        metrics=["regret", "peer_calls"],
        cases=[*cooperation.CASES, "cost"],
    ),
    "dimension": Study(dimension.report, settings=[dimension.TYPES], metrics=["regret"]),
    "table2": _table("table2"),
    "table3": _table("table3"),
    "figure8": Study(figure8.report, settings=["env.pool_seed"], metrics=["main_context_3"]),
}


def check_needs(name: str, points: Sequence[Outline], curves: Collection[str] | None) -> None:
    if need := next(STUDIES[name].unmet(points, curves or ()), None):
        raise InputError(f"study={name} needs {need}: start from its sweep file, acap -cn {name}")
