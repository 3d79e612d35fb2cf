"""What the two theorems' studies share: a verdict on total and on exploit regret, and its table."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from acap_jax.analysis.exponents import Estimate, Verdict, estimate_exponent, judge
from acap_jax.analysis.summary import write_csv

COLOURS = {"consistent": "#1b7837", "violated": "#b2182b", "inconclusive": "0.45"}
LEAST_EXPLOIT_SHARE = 0.5


def setting(point: xr.Dataset, *keys: str, default: float = math.nan) -> float:
    """The first of these settings that the point has."""
    values = (float(point[key]) for key in keys if key in point.coords)
    return next((value for value in values if not math.isnan(value)), default)


def alpha_of(point: xr.Dataset) -> float:
    """`decoy` is flat where its contexts fall, which any alpha allows."""
    return setting(point, "env.alpha", "policy.alpha", default=1.0)


def assess(
    x: np.ndarray,
    total: np.ndarray,
    exploit: np.ndarray,
    exploit_share: np.ndarray,
    period: float,
    theory: float,
    no_learning: float,
    confidence: float,
) -> dict[str, Any]:
    """The columns of one row of verdicts.csv. The curves are [seed, x], and the share is [x]."""
    overall = estimate_exponent(x, total, period, True, confidence)
    # As if every slot exploited, or a rising share of them would look like faster growth. Lemma 6
    # bounds this part with no logarithm.
    exploiting = estimate_exponent(
        x, exploit / np.maximum(exploit_share, 1e-12), period, False, confidence
    )
    verdicts = {
        "total": judge(overall, theory, no_learning),
        "exploit": judge(exploiting, theory, no_learning),
    }
    share = (
        exploit_share[-1] if overall.problem else np.interp(overall.windows_from, x, exploit_share)
    )
    if share < LEAST_EXPLOIT_SHARE:
        where = x[-1] if overall.problem else overall.windows_from
        why = f"still exploring: {1 - share:.0%} of slots explore or train at {where:.2g}"
        verdicts = dict.fromkeys(verdicts, Verdict("inconclusive", why))
        exploiting = Estimate()
    worst = next(
        kind
        for kind in ("violated", "inconclusive", "consistent")
        if kind in (v.verdict for v in verdicts.values())
    )
    reasons = [f"{part}: {v.reason}" for part, v in verdicts.items() if v.verdict == worst]
    if worst == "consistent":
        reasons[-1] += f", as far as {x[-1]:.2g}"
    return {
        "exponent": overall.exponent,
        "exponent_low": overall.low,
        "exponent_high": overall.high,
        "theory": theory,
        "verdict": worst,
        "reason": verdicts["total"].reason if share < LEAST_EXPLOIT_SHARE else "; ".join(reasons),
        "total_verdict": verdicts["total"].verdict,
        "exploit_verdict": verdicts["exploit"].verdict,
        "exploit_exponent": exploiting.exponent,
        "exploit_exponent_low": exploiting.low,
        "exploit_exponent_high": exploiting.high,
        "whole_range_exponent": overall.whole_range,
    }


def publish(rows: list[dict[str, Any]], labels: Sequence[str], folder: Path) -> str:
    write_csv(pd.DataFrame(rows), folder / "verdicts.csv")
    width = max(map(len, labels))
    return "\n".join(
        f"{label:{width}}  {row['verdict']:12}  {row['reason']}"
        for label, row in zip(labels, rows, strict=True)
    )


def draw_intervals(panel: Axes, rows: list[dict[str, Any]], labels: Sequence[str]) -> None:
    for y, row in enumerate(rows):
        for prefix, part, offset, marker in (
            ("", "total", -0.15, "o"),
            ("exploit_", "exploit", 0.15, "s"),
        ):
            colour, name = COLOURS[row[f"{part}_verdict"]], f"{prefix}exponent"
            panel.plot([row[f"{name}_low"], row[f"{name}_high"]], [y + offset] * 2, color=colour)
            panel.plot(row[name], y + offset, marker, color=colour, markersize=4)
        panel.plot([row["theory"]] * 2, [y - 0.4, y + 0.4], color="black", linewidth=1)
        panel.text(
            1.01,
            y,
            row["verdict"],
            color=COLOURS[row["verdict"]],
            va="center",
            transform=panel.get_yaxis_transform(),
        )
    panel.set_yticks(range(len(rows)), labels, fontsize=8)
    panel.set_ylim(len(rows) - 0.5, -0.5)
    panel.set_xlabel(
        "Exponent. Circle: all slots, log factor removed. Square: exploit slots. Bar: the theorem."
    )
