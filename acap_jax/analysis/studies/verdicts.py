"""One verdict from a policy's total regret, its regret in exploit slots and its predicted floor."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from acap_jax.analysis.exponents import Estimate, estimate_exponent
from acap_jax.analysis.judgement import Verdict, judge
from acap_jax.analysis.naming import intervals_over
from acap_jax.analysis.studies.bounds import Bound, given, has_phases, setting
from acap_jax.analysis.summary import write_csv

COLOURS = {"violated": "#b2182b", "inconclusive": "0.45", "consistent": "#1b7837"}
"""From the worst verdict to the best."""
LEAST_EXPLOIT_SHARE = 0.5
LEAST_REACH = 1e6
"""Before this, regret that is linear by construction often still falls as fast as a bound asks."""
CLEAR_FLOOR = 1e-4


class Growth(NamedTuple):
    """Regret against the slot, the horizon or tau."""

    kind: str
    """As in `estimate_exponent`."""
    x: np.ndarray
    total: np.ndarray  # [seed, x]
    exploit: np.ndarray | None  # [seed, x] its part from exploit slots, where that is known
    exploit_share: np.ndarray  # [x]
    problem: str = ""
    """Why it cannot be judged, if it cannot."""


def assess(growth: Growth, bound: Bound, point: xr.Dataset) -> dict[str, Any]:
    """The columns of one row of verdicts.csv. `point` is the one that reaches furthest."""
    estimates = _estimates(growth, bound, point.attrs["confidence"])
    no_learning, overall = float(growth.kind != "average"), estimates["total"]
    where = growth.x[-1] if overall.problem else overall.windows_from
    share = np.interp(where, growth.x, growth.exploit_share)
    if is_exploring := share < LEAST_EXPLOIT_SHARE:
        estimates = {"total": overall}
    verdicts = {part: judge(own, bound.exponent, no_learning) for part, own in estimates.items()}
    worst = min((own.verdict for own in verdicts.values()), key=list(COLOURS).index)
    reasons = [f"{part}: {own.reason}" for part, own in verdicts.items() if own.verdict == worst]
    verdict = Verdict(worst, overall.problem or "; ".join(reasons))

    predicted = setting(point, bound.metric.replace("regret", "predicted_floor"))
    # Exploration is no violation while it lasts, and it can hide a floor in ACAP's exploit slots.
    has_settled = not bound.has_lemmas and growth.exploit_share[-1] >= LEAST_EXPLOIT_SHARE
    if is_exploring and not growth.problem and not (worst == "consistent" and has_settled):
        why = f"still exploring: {1 - share:.0%} of slots explore or train at {where:.2g}"
        verdict = verdicts["total"] = Verdict("inconclusive", why)
    elif worst == "consistent" and (doubt := _doubt(point, predicted, growth.x[-1])):
        verdict = Verdict("inconclusive", f"the curve keeps to the bound so far, but {doubt}")

    exploiting = estimates.get("exploit", Estimate())
    # Where exploration is known to fade, a floor can lie only in the exploit slots.
    lasting = exploiting if bound.has_lemmas and "exploit" in estimates else overall
    horizon = int(point["slot"][-1])
    highest = (lasting if verdicts["total"].verdict == "consistent" else overall).rate.high
    # Regret can dip below its floor for a while, so a lower rate does not rule that one out.
    ruled_out = np.maximum(np.fmax(1 / horizon, predicted), highest)
    return {
        "exponent": overall.exponent,
        "exponent_low": overall.low,
        "exponent_high": overall.high,
        "theory": bound.exponent,
        **verdict._asdict(),
        "bound": bound.name,
        "metric": bound.metric,
        "horizon": horizon,
        "floor_ruled_out": ruled_out,
        "predicted_floor": predicted,
        "measured_floor": lasting.rate.value,
        "total_verdict": verdicts["total"].verdict,
        "exploit_verdict": verdicts.get("exploit", verdicts["total"]).verdict,
        "late_exponent": overall.last_window.value,
        "exploit_exponent": exploiting.exponent,
        "exploit_exponent_low": exploiting.low,
        "exploit_exponent_high": exploiting.high,
        "exploit_late_exponent": exploiting.last_window.value,
        "whole_range_exponent": overall.whole_range,
        "intervals_over": intervals_over(point).item(),
    }


def _estimates(growth: Growth, bound: Bound, confidence: float) -> dict[str, Estimate]:
    if math.isnan(bound.exponent + bound.period):
        return {"total": Estimate(problem="the number of types was not stored: run it again")}

    def of(curves: np.ndarray, log_factor: bool, share: Any) -> Estimate:
        found = estimate_exponent(
            growth.x, curves, bound.period, log_factor, confidence, kind=growth.kind, share=share
        )
        return Estimate(problem=growth.problem, rate=found.rate) if growth.problem else found

    estimates = {"total": of(growth.total, True, 1.0)}
    if growth.exploit is not None and (bound.has_lemmas or growth.exploit_share[-1] < 1):
        estimates["exploit"] = of(growth.exploit, not bound.has_lemmas, growth.exploit_share)
    return estimates


def _doubt(point: xr.Dataset, predicted: float, reach: float) -> str:
    """What stands against a curve that looks consistent."""
    if predicted > CLEAR_FLOOR:
        return "a floor is predicted"
    is_safe = given(point, "env.context_types") == 1 or (
        (given(point, "policy.learn_from"), given(point, "policy.combine"))
        == ("explorations", "max")
    )
    if has_phases(point) and "predicted_floor" not in point and not is_safe:
        return "these results hold no predicted floor: run their command again, with this study"
    return f"that says too little before {LEAST_REACH:.0e}: run longer" * bool(reach < LEAST_REACH)


def publish(rows: list[dict[str, Any]], labels: Sequence[str], folder: Path) -> str:
    write_csv(pd.DataFrame(rows), folder / "verdicts.csv")
    lines = []
    for label, row in zip(labels, rows, strict=True):
        reach = f"tau = {row['tau']:.2g}" if "tau" in row else f"T = {row['horizon']:.2g}"
        bound = f"{row['bound']} exponent {row['theory']:.3f} for {row['metric']}"
        lines.append(f"{label}: {row['verdict']}, as far as {reach}, against {bound}")
        for text in (row["reason"], _floors(row)):
            lines += textwrap.wrap(text, 100, initial_indent="    ", subsequent_indent="      ")
    return "\n".join(lines)


def _floors(row: dict[str, Any]) -> str:
    predicted, measured, ruled_out = (
        row[key] for key in ("predicted_floor", "measured_floor", "floor_ruled_out")
    )
    parts = [
        "none predicted" if math.isnan(predicted) else f"{round(predicted, 5) + 0:.2g} predicted",
        *[f"{measured:.2g} measured"] * (not math.isnan(measured)),
    ]
    reach = "none" if math.isnan(ruled_out) else f"any above {_rounded_up(ruled_out):.2g}"
    return f"floor per slot: {', '.join(parts)}; the run rules out {reach}"


def _rounded_up(value: float) -> float:
    """To two digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / step) * step


def draw_intervals(panel: Axes, rows: list[dict[str, Any]], labels: Sequence[str]) -> None:
    for y, row in enumerate(rows):
        for prefix, part, offset, marker in (
            ("", "total", -0.15, "o"),
            ("exploit_", "exploit", 0.15, "s"),
        ):
            colour, name = COLOURS[row[f"{part}_verdict"]], f"{prefix}exponent"
            panel.plot([row[f"{name}_low"], row[f"{name}_high"]], [y + offset] * 2, color=colour)
            face = colour if row[f"{part}_verdict"] == "violated" else "white"
            panel.plot(row[name], y + offset, marker, color=colour, markersize=5, mfc=face)
            late = np.clip(row[f"{prefix}late_exponent"], row["theory"] - 1, row["theory"] + 0.5)
            panel.plot(late, y + offset, "x", color=colour, markersize=5)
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
        "Exponent. Circle: all slots, log factor removed. Square: exploit slots.\n"
        "Filled: violated. Cross: the last window alone. Bar: the bound."
    )
