"""What the studies' figures have in common."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acap_jax.analysis import bands
from acap_jax.analysis.naming import caveat
from acap_jax.analysis.style import line_style, save_figure


def save_captioned(figure: Figure, results: xr.Dataset, path: Path, remark: str = "") -> None:
    """With a line above it that says what its intervals are over."""
    level = f"{100 * results.attrs['confidence']:g}% confidence."
    figure.suptitle(f"{remark} {level} {caveat(results)}".strip(), fontsize=8, color="0.3")
    save_figure(figure, path)


def final_values(
    panel: Axes, results: xr.Dataset, metric: str, x: np.ndarray, points: np.ndarray, **style: Any
) -> None:
    """A metric at the horizon against a setting, with confidence intervals."""
    low, high = (edge.values[points, -1] for edge in bands.edges(results, metric, "pointwise"))
    mean = results[f"{metric}_mean"].values[points, -1]
    panel.errorbar(x[points], mean, (high - low) / 2, **line_style(0) | style)


def legend_above(panel: Axes, columns: int = 1) -> None:
    """Outside the panel, where it can cover no curve."""
    panel.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0)
