"""The look that all figures share."""

import functools
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogFormatter

from acap_jax.core.storage import replacing

LITERAL: Any = {"text.parse_math": False}  # a user's $ stays a $
STYLE: Any = LITERAL | {
    "font.size": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 3.4,  # room for a dash on each side of the marker
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
# Journals refuse the default Type 3 fonts, and a sweep's curves draw faster in parts.
SAVING: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "agg.path.chunksize": 2000}
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7"),
    *("#e69f00", "#56b4e9", "#7b3294", "#8c564b", "#7f7f7f"),
)
"""The first seven are Okabe and Ito's, which colour-blind readers can tell apart."""
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2, 2), (8, 1.5), (3, 1, 1, 1, 1, 1))
MARKERS = "os^DvXP*<>d"
"""There are 7 dashes and 11 markers, so 77 curves differ without their colours."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(draw)
    def with_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(STYLE):
            return draw(*args, **kwargs)

    return with_style


def line_style(number: int, variant: int = 0) -> dict[str, Any]:
    """Variants, such as the settings of one policy, share a colour and a dash."""
    colour, dashes = COLOURS[number % len(COLOURS)], DASHES[number % len(DASHES)]
    return {
        "color": colour,
        "linestyle": (0, dashes) if dashes else "-",
        "linewidth": 1.1,
        "marker": MARKERS[(number + variant) % len(MARKERS)],
        "markersize": 3.6,
        "markeredgewidth": 0.7,
        "markerfacecolor": "white" if variant % 2 else colour,
    }


def curve_style(
    number: int, across: np.ndarray, variant: int = 0, marks: int = 6
) -> dict[str, Any]:
    """With a few markers, staggered so that curves which coincide all show.

    `across` is each value's place along the axis. Matplotlib's own spacing by distance fails on a
    curve with nothing to show, such as a regret of zero on log axes.
    """
    known = np.flatnonzero(np.isfinite(across))
    shares = (np.arange(marks) + (0.382 * (number + 1) + 0.29 * variant) % 1) / marks
    wanted = across[known[0]] + shares * np.ptp(across[known])
    nearest = known[np.abs(across[known] - wanted[:, None]).argmin(axis=1)]
    return line_style(number, variant) | {"markevery": np.unique(nearest).tolist()}


def literal(label: str) -> str:
    """A legend leaves out labels that start with an underscore."""
    return f" {label}" if label.startswith("_") else label


def width_of(text: str, size: float) -> float:
    """In inches, at a font size in points."""
    font = FontProperties(size=size)
    lines = text.splitlines() or [""]
    return max(text_to_path.get_text_width_height_descent(s, font, False)[0] for s in lines) / 72


def broken(text: str, letters: int) -> list[str]:
    """Into lines. A word is cut only if it is longer than a whole line."""
    lines = textwrap.wrap(text, letters, break_long_words=False, break_on_hyphens=False)
    return [part for line in lines for part in textwrap.wrap(line, letters)] or [""]


@functools.lru_cache(maxsize=256)
def wrapped(text: str, inches: float, size: float) -> str:
    if "\n" in text:
        return "\n".join(wrapped(line, inches, size) for line in text.splitlines())
    letters = max(4, int(1.04 * len(text) * inches / max(width_of(text, size), 0.01)))
    while width_of(lines := "\n".join(broken(text, letters)), size) > inches and letters > 4:
        letters -= 1 + letters // 40
    return lines


def short_number(value: float, _position: float | None = None) -> str:
    """20k for 20,000."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.9g}{suffix}"
    return f"{value:g}"


class PlainLogFormatter(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return short_number(x) if super().__call__(x, pos) else ""


def log_axes(*panels: Axes) -> None:
    """With plain numbers at the ticks, since the style turns maths off."""
    for panel in panels:
        panel.set_xscale("log")
        panel.set_yscale("log", nonpositive="mask")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(short_number)
            axis.set_minor_formatter(PlainLogFormatter(minor_thresholds=(1, 0.4)))


class PaperFigure(Figure):
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(SAVING):
            super().savefig(*args, **kwargs)


def new_figure(width: float, height: float, dpi: int = 150) -> Figure:
    return PaperFigure((width, height), dpi=dpi, layout="constrained")


def laid_out(figure: Figure) -> Figure:
    """For good. Otherwise each saving draws the figure twice, to lay it out first."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        laid_out(figure).savefig(partial, format=path.suffix[1:])
