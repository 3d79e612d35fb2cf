"""Each policy's best setting on each problem, as a figure and a table for a paper."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from acap_jax.analysis.comparison import Entry
from acap_jax.analysis.latex import escaped
from acap_jax.analysis.lineup import Lineup
from acap_jax.analysis.naming import caveat, is_raced
from acap_jax.analysis.panels import Panel, figure_of
from acap_jax.analysis.plots import Quantity, caption, span
from acap_jax.analysis.report.runs import kept_curves
from acap_jax.analysis.style import broken
from acap_jax.analysis.subsets import with_statistics
from acap_jax.results.intervals import FEWEST_SEEDS
from acap_jax.results.options import higher_is_better

PANELS_ON_A_PAGE, MOST_PAGES = 8, 6
LETTERS_IN_A_COLUMN, LETTERS_IN_A_CELL = 58, 20
"""Of the table, in its small type. A column of a paper holds the first."""
FRESH = "Tuned policies are scored on seeds that did not choose their setting."
SEARCHED = "The search that proposed the settings saw these seeds, which may flatter them."


class Winner(NamedTuple):
    entry: Entry
    """With only the seeds that score it."""
    row: dict[str, Any]
    """Of winners.csv."""


def pages(lineup: Lineup, winners: Sequence[Sequence[Winner]], band: str) -> Iterator[Figure]:
    """`winners` has a list for each problem."""
    problems = [problem for problem, own in enumerate(winners) if own]
    shown = problems[: PANELS_ON_A_PAGE * MOST_PAGES]
    for start in range(0, len(shown), PANELS_ON_A_PAGE):
        own = {problem: winners[problem] for problem in shown[start : start + PANELS_ON_A_PAGE]}
        yield _page(lineup, own, band)


def _page(lineup: Lineup, winners: dict[int, Sequence[Winner]], band: str) -> Figure:
    entries = [winner.entry for own in winners.values() for winner in own]
    points = np.array([entry.point for entry in entries])
    results, flattered = lineup.results.isel(point=points), []
    metrics = [lineup.metric(problem) for problem in lineup.problem[points]]
    for place, (entry, metric) in enumerate(zip(entries, metrics, strict=True)):
        if len(entry.values) < results["seeds"].values[place]:
            kept = kept_curves(results, place, metric, entry.values.index)
            if len(kept) >= min(len(entry.values), FEWEST_SEEDS):
                results = with_statistics(results, metric, {place: kept})
            else:
                flattered.append(", ".join(lineup.name(entry.point)))
    for metric in set(metrics):  # one kind for all, so that the caption holds
        band = Quantity.of(results, metric, band, np.array(metrics) == metric).band
    panels = []
    for problem in winners:
        places = np.flatnonzero(lineup.problem[points] == problem)
        quantity = Quantity.of(results, lineup.metric(problem), band, places)
        names = [", ".join(lineup.name(point)) for point in points[places]]
        curves = quantity.curves(places, names, [(n, 0) for n in lineup.family[points[places]]])
        title = ", ".join(lineup.titles[problem])
        panels.append(Panel(title, quantity.name, quantity.is_a_rate, curves))
    note = _tuning(lineup, list(winners.values()))
    if flattered:
        note = (
            f"The curves of {'; '.join(dict.fromkeys(flattered))} include the seeds that chose "
            "the setting, which flatters them: too few seeds' curves were kept."
        )
    return figure_of(panels, f"{caption(results, band)} {note}")


def _tuning(lineup: Lineup, winners: Sequence[Sequence[Winner]]) -> str:
    if lineup.results.attrs["searched"]:
        return SEARCHED
    tried = (winner.row["settings tried"] for own in winners for winner in own)
    return FRESH * (is_raced(lineup.results) or max(tried, default=0) > 1)


def table(lineup: Lineup, winners: Sequence[Sequence[Winner]]) -> str:
    """A tabular that needs no package. Problems that do not fit across go on in further blocks."""
    names = {
        family: broken(", ".join(lineup.name(point)), 24)
        for family, point in zip(*np.unique(lineup.family, return_index=True), strict=True)
    }
    metrics = [lineup.metric(problem) for problem in range(len(winners))]
    heads = [
        broken(", ".join((*title, metric) if len(set(metrics)) > 1 else title), LETTERS_IN_A_CELL)
        for title, metric in zip(lineup.titles, metrics, strict=True)
    ]
    texts = [_number(winner.row) for own in winners for winner in own]
    first = max(map(len, itertools.chain(["Policy"], *names.values())))
    each = 2 + max(len(text.replace(r"\pm", "+")) for text in itertools.chain(texts, *heads))
    across = min(len(winners), max(1, (LETTERS_IN_A_COLUMN - first) // each))
    across = math.ceil(len(winners) / math.ceil(len(winners) / across))

    lines = []
    for start in range(0, len(winners), across):
        block = range(len(winners))[start : start + across]
        columns = [_cells(winners[problem], metrics[problem]) for problem in block]
        rows = [["Policy", *(_stacked(heads[problem], is_a_head=True) for problem in block)]]
        rows += [
            [_stacked(name, is_a_head=False), *(column.get(family, "--") for column in columns)]
            for family, name in names.items()
            if any(family in column for column in columns)
        ]
        head, *body = (" & ".join(row) + r" \\" for row in rows)
        lines += [r"\hline\noalign{\smallskip}", head, r"\hline\noalign{\smallskip}", *body]
    width = 0.5 * np.clip(first + across * each - 4, 40, LETTERS_IN_A_COLUMN - 4)
    note = escaped(_note(lineup, winners, metrics))
    return "\n".join(
        [
            r"% \input this inside a table environment. winners.csv has each winner's setting.",
            r"{\footnotesize\setlength{\tabcolsep}{4pt}%",
            rf"\begin{{tabular}}{{@{{}}l{'r' * across}@{{}}}}",
            *lines,
            r"\hline\noalign{\smallskip}",
            rf"\multicolumn{{{across + 1}}}{{@{{}}p{{{width:g}em}}@{{}}}}{{{note}}} \\",
            r"\end{tabular}}",
            "",
        ]
    )


def _cells(winners: Sequence[Winner], metric: str) -> dict[int, str]:
    means = [winner.row["mean"] for winner in winners]
    best = (max if higher_is_better(metric) else min)(means, default=None)
    return {
        entry.family: rf"$\mathbf{{{_number(row)}}}$"
        if row["mean"] == best
        else f"${_number(row)}$"
        for entry, row in winners
    }


def _number(row: dict[str, Any]) -> str:
    """The interval's half-width has two digits, and the mean ends at the same place."""
    mean, margin = row["mean"], row["high"] - row["mean"]
    if not margin > 1e-9 * abs(mean):
        return np.format_float_positional(mean + 0.0, 4, fractional=False, trim="-")
    places = 1 - int(f"{margin:.1e}".partition("e")[2])
    return r" \pm ".join(f"{round(own, places) + 0.0:.{max(places, 0)}f}" for own in (mean, margin))


def _stacked(lines: list[str], is_a_head: bool) -> str:
    if len(lines) == 1:
        return escaped(lines[0])
    start, end = ("[b]{@{}r@{}}", r" \\ ") if is_a_head else ("[t]{@{}l@{}}", r" \\ ~~")
    return rf"\begin{{tabular}}{start}{end.join(map(escaped, lines))}\end{{tabular}}"


def _note(lineup: Lineup, winners: Sequence[Sequence[Winner]], metrics: list[str]) -> str:
    seeds = np.array([winner.row["seeds"] for own in winners for winner in own])
    what = " or ".join(
        f"{metric} ({'higher' if higher_is_better(metric) else 'lower'} is better)"
        for metric in dict.fromkeys(metrics)
    )
    level = f"{100 * lineup.results.attrs['confidence']:g}% confidence interval"
    over = f"with its {level}, from {span(seeds)} seeds. {caveat(lineup.results)}"
    text = f"Mean {what} at the horizon, {over if seeds.max() > 1 else 'from one seed.'}"
    return f"{text} Bold: the best mean. {_tuning(lineup, winners)}".strip()
