"""The analysis that a sweep file names with `study`.

Each reads only the Dataset, writes its figure and tables, and returns text for the terminal.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from acap_jax.analysis.studies import (
    alpha,
    arrivals,
    bias,
    cooperation,
    corollary1,
    dimension,
    figure8,
    growth,
    rates,
    tables,
    theorem1,
    theorem2,
)
from acap_jax.analysis.studies.bounds import Claim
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
    """Where a name has bars in it, any of its keys will do."""
    metrics: Sequence[str] = ()
    curves: Sequence[str] = ()
    cases: Sequence[str] = ()
    """If any are named, each point is in one of them."""
    told_apart_by: Sequence[str] = ()
    """If any are named, no two points agree on all of them."""
    predicted: Callable[[xr.Dataset], Iterable[int]] = lambda _: ()
    """The points for which a run stores what `floors.with_predictions` finds."""

    def unmet(self, points: Sequence[Outline], curves: Collection[str]) -> Iterator[str]:
        for settings, metrics in points:
            pair = f"{settings['policy']} on {settings['env']}"
            Claim.of(settings)
            if self.cases and settings.get("case") not in self.cases:
                yield f"a sweep file whose cases are among {', '.join(self.cases)}"
            for key in self.settings:
                if all(settings.get(own) is None for own in key.split("|")):
                    yield f"the setting {key.replace('|', ' or ')}, which {pair} lacks"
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
    return Study(
        partial(tables.report, name), settings=["case"], metrics=["error"], told_apart_by=cells
    )


STUDIES = {
    "claim": Study(partial(growth.report, "claim"), curves=REGRET_CURVES, predicted=growth.judged),
    "theorem1": Study(theorem1.report, curves=REGRET_CURVES, predicted=growth.judged),
    "theorem2": Study(
        theorem2.report,
        settings=["|".join(theorem2.TAU)],
        curves=REGRET_CURVES,
        predicted=theorem2.judged,
    ),
    "bias": Study(
        bias.report, settings=["policy.learn_from"], metrics=["regret"], predicted=bias.longest
    ),
    "corollary1": Study(
        corollary1.report, curves=[*REGRET_CURVES, "regret_full"], predicted=growth.judged
    ),
    "rates": Study(rates.report, curves=REGRET_CURVES, predicted=rates.judged),
    "arrivals": Study(
        arrivals.report,
        settings=["env.classifiers"],
        metrics=["regret", "error"],
        cases=list(arrivals.KEYS),
    ),
    "alpha": Study(alpha.report, settings=alpha.NEEDS, metrics=["regret"]),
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
