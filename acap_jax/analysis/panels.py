"""Panels of curves, laid out for one column of a paper or drawn on a user's axes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import ScaledTranslation

from acap_jax.analysis import style
from acap_jax.analysis.style import literal, width_of, wrapped

COLUMN, FONT = 3.4, 7.0
"""In inches and points. A figure is made at the size at which it is printed."""
LINE = 1.25 * FONT / 72
HANDLE = 4.2
"""What a legend's entry takes beside its text, in font sizes."""
MOST_IN_A_COLUMN = 12
SMALL: Any = style.STYLE | {
    **dict.fromkeys(["font.size", "legend.fontsize", "xtick.labelsize", "ytick.labelsize"], FONT),
    **dict.fromkeys(["axes.labelsize", "axes.titlesize"], FONT + 0.5),
    **dict.fromkeys(["axes.linewidth", "grid.linewidth"], 0.5),
    **{f"{axis}tick.major.{key}": 2 for axis in "xy" for key in ("size", "pad")},
    "axes.labelpad": 2,
    "axes.titlepad": 3,
    "axes.titley": 1.0,  # or each drawing searches for a place
    "axes.formatter.useoffset": False,
    "legend.labelspacing": 0.25,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
}


class Curve(NamedTuple):
    label: str
    look: tuple[int, int]
    """The number and the variant of its style."""
    slots: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Panel(NamedTuple):
    title: str
    quantity: str
    is_a_rate: bool
    curves: list[Curve]
    faint: Sequence[tuple[int, np.ndarray, np.ndarray]] = ()
    """The number of a style, and the slots and means of its unnamed curves, [curve, slot]."""


def figure_of(panels: Sequence[Panel], caption: str, log: bool = False) -> Figure:
    """One column wide, or two for many panels. It grows in height to hold its text."""
    looks = sorted({(curve.look, curve.label) for panel in panels for curve in panel.curves})
    is_shared = len(panels) > 1 and len(dict(looks)) == len(looks) > 0
    columns = 1 if len(panels) == 1 else 2 if len(panels) <= MOST_IN_A_COLUMN else 4
    rows, width = math.ceil(len(panels) / columns), COLUMN * max(1, columns // 2)
    room = width / columns - 0.15
    with matplotlib.rc_context(SMALL):
        figure = style.new_figure(width, 1, dpi=300 if columns < 4 else 200)
        figure.get_layout_engine().set(w_pad=0.03, h_pad=0.05)  # type: ignore[union-attr, call-arg]
        caption = wrapped(caption, width - 0.1, FONT)
        figure.supxlabel(caption, fontsize=FONT, color="0.3")
        grid, lines = figure.add_gridspec(rows, columns), dict[Any, Any]()
        heights = np.zeros((2, rows))
        for number, panel in enumerate(panels):
            row, ax = number // columns, figure.add_subplot(grid[number])
            own = _draw(ax, panel, log, room - 0.4, ticks=5 if columns == 1 else 3)
            lines |= {curve.look: line for curve, line in zip(panel.curves, own, strict=True)}
            ax.set_ylabel(wrapped(panel.quantity, 1.6 if columns == 1 else 1.05, FONT + 0.5))
            if number % columns and panel.quantity == panels[number - 1].quantity:
                ax.set_ylabel("")
            heights[0, row] = max(heights[0, row], LINE * (ax.get_title().count("\n") + 1))
            if is_shared and number + columns < len(panels):
                ax.set_xlabel("")
            elif panel.curves and not is_shared:
                entries, height = _entries([c.label for c in panel.curves], room - 0.1)
                under = ScaledTranslation(-0.2, -0.33, figure.dpi_scale_trans)
                place = {"bbox_to_anchor": (0, 0), "bbox_transform": ax.transAxes + under}
                ax.legend(handles=own, **entries, loc="upper left", **place)
                heights[1, row] = max(heights[1, row], height + LINE)
        height = heights.sum() + rows * (2.1 if columns == 1 else 1.4)
        if is_shared:
            entries, above = _entries([label for _, label in looks], width - 0.1)
            handles = [lines[look] for look, _ in looks]
            figure.legend(handles=handles, **entries, loc="outside upper center", borderaxespad=0.5)
            height += above + LINE
        figure.set_figheight(height + LINE * (caption.count("\n") + 1))
    return figure


def draw_on(axes: Sequence[Axes], panels: Sequence[Panel], log: bool = False) -> Figure:
    """In the user's own fonts. Curves that are there already keep their styles to themselves."""
    figure: Any = axes[0].figure.figure  # past a subfigure
    with matplotlib.rc_context(style.LITERAL):
        for ax, panel in zip(axes, panels, strict=False):
            taken = len(ax.get_legend_handles_labels()[0])
            curves = [own._replace(look=(own.look[0] + taken, own.look[1])) for own in panel.curves]
            faint = [(number + taken, slots, means) for number, slots, means in panel.faint]
            shifted = panel._replace(curves=curves, faint=faint)
            _draw(ax, shifted, log, ax.bbox.width / figure.dpi, "auto")
            ax.set_ylabel(panel.quantity)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        for ax, panel in zip(axes, panels, strict=False):
            # A rate's first swings leave the axes by their left edge.
            _legend_inside(ax, "upper right" if panel.is_a_rate else "upper left")
    return figure


def _legend_inside(ax: Axes, corner: Any) -> None:
    """The top of the axes is raised until it clears the curves. One too tall goes below."""
    size = FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size_in_points()
    room = 0.92 * ax.bbox.width / ax.figure.dpi - (HANDLE + 0.7) * size / 72
    lines, labels = ax.get_legend_handles_labels()
    labels = [literal(wrapped(label.strip(), room, size)) for label in labels]
    options: Any = {"frameon": False, "handlelength": 3.4, "labelspacing": 0.25, "borderpad": 0.1}
    legend = ax.legend(lines, labels, loc=corner, **options)
    box = legend.get_window_extent().transformed(ax.transAxes.inverted()).padded(0.03)
    if box.y0 < 0.35:
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
        ax.legend(lines, labels, **place, **options)
        return
    legend.set_in_layout(False)
    ax.get_ylim()  # it applies the pending autoscaling
    to_axes, highest = ax.transData + ax.transAxes.inverted(), 0.0
    bands = [path.vertices for band in ax.collections for path in band.get_paths()]
    for vertices in (*(line.get_xydata() for line in ax.lines), *bands):
        x, y = to_axes.transform(vertices).T
        is_under = (box.x0 <= x) & (x <= box.x1) & np.isfinite(y)
        is_under[1:] |= is_under[:-1] & np.isfinite(y[1:])  # the stretch that leaves it
        highest = max(highest, y[is_under].max(initial=0))
    if highest > box.y0:
        ax.set_ylim(top=to_axes.inverted().transform((0, highest / box.y0))[1], auto=None)


def _draw(ax: Axes, panel: Panel, log: bool, room: float, ticks: Any) -> list[Any]:
    """Returns the named lines."""
    lines, marks = [], 3 if room < 2 else 5
    for label, (number, variant), slots, mean, low, high in panel.curves:
        look = style.curve_style(number, np.log(slots) if log else slots, variant, marks)
        lines += ax.plot(slots, mean, label=literal(label), **look)
        ax.fill_between(slots, low, high, color=look["color"], alpha=0.2, linewidth=0)
    for number, *arrays in panel.faint:
        # One line with gaps draws far faster than many.
        x, y = (np.hstack([own, np.full((len(own), 1), np.nan)]).ravel() for own in arrays)
        tint = 0.78 + 0.22 * np.array(to_rgb(style.line_style(number)["color"]))
        ax.plot(x, y, color=tint, linewidth=0.35, zorder=0.5, rasterized=len(x) > 20_000)
    size = FontProperties(size=matplotlib.rcParams["axes.titlesize"]).get_size_in_points()
    ax.set(title=wrapped(panel.title, room, size), xlabel="Slot")
    if log:
        style.log_axes(ax)
        return lines
    if panel.is_a_rate:
        _skip_first_slots(ax, panel)
    ax.locator_params(axis="x", nbins=ticks)
    ax.locator_params(axis="y", nbins=5)
    ax.xaxis.set_major_formatter(style.short_number)
    if np.abs(ax.dataLim.intervaly).max() >= 1e4:
        ax.yaxis.set_major_formatter(style.short_number)
    return lines


def _entries(labels: list[str], room: float) -> tuple[dict[str, Any], float]:
    """A legend's arguments, with as many columns as fit in so many inches, and its height."""
    handle = HANDLE * FONT / 72
    labels = [literal(wrapped(label, room - handle, FONT)) for label in labels]
    widths = np.array([handle + width_of(label, FONT) + 0.1 for label in labels])
    lines = np.array([1 + label.count("\n") for label in labels])

    def fits(columns: int) -> bool:
        return sum(own.max() for own in np.array_split(widths, columns)) <= room + 0.1

    columns = max(filter(fits, range(1, len(labels) + 1)), default=1)
    tallest = max(own.sum() for own in np.array_split(lines, columns))
    return {"labels": labels, "ncols": columns}, 1.05 * LINE * tallest


def _skip_first_slots(ax: Axes, panel: Panel) -> None:
    """A rate swings widely in the first slots, which would flatten all the rest."""
    shown = [(curve.slots, values) for curve in panel.curves for values in curve[3:]]
    shown += [(slots, means) for _, slots, means in panel.faint]
    later = np.concatenate([values[slots >= slots[..., -1:] / 100] for slots, values in shown])
    later = later[np.isfinite(later)]
    if len(later) and (margin := 0.08 * np.ptp(later)):
        bottom, top = later.min() - margin, later.max() + margin
        if not ax.get_autoscaley_on():  # an earlier call's curves stay in view
            bottom, top = min(bottom, ax.get_ylim()[0]), max(top, ax.get_ylim()[1])
        ax.set_ylim(bottom, top)
