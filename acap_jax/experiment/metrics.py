"""What users read, from the integer totals.

`xp` is the totals' array library. Each counter has its own axes first, and the last two axes are
the point and the seed. Sums over learners go in their order, so that every library rounds alike.
"""

from typing import Any

from acap_jax.core.names import PER_ITEM, PHASES
from acap_jax.experiment.amounts import in_units
from acap_jax.experiment.counters import OWN


def _added(rows: Any) -> Any:
    return sum((rows[n] for n in range(1, len(rows))), rows[0])


def from_totals(xp: Any, totals: dict[str, Any]) -> dict[str, Any]:
    totals = in_units(totals)
    items = totals["items"][..., :1, :1]  # who has an item depends on the slot alone
    learners, all_items = len(items), _added(items)
    metrics = {}
    if "regret" in totals:
        metrics["regret"] = _added(totals["regret"]) / learners
        metrics["regret_full"] = totals["regret_full"] / learners
    if "errors" in totals:
        # Under round robin, some learners have had no item in the first slots.
        error = _added(totals["errors"] / xp.maximum(items, 1)) / _added(xp.minimum(items, 1))
        metrics["error"] = error
    if "classifier_errors" in totals:
        metrics["excess_error"] = error - xp.min(totals["classifier_errors"], axis=0) / all_items
    if "calls" in totals:
        metrics["classifier_calls"] = totals["calls"] / all_items
    if "cost" in totals:
        paid = totals["rewards"] / all_items if "rewards" in totals else 1 - error
        metrics["reward"] = paid - totals["cost"] / all_items
        metrics["peer_calls"] = totals["peer_calls"] / learners
    for number, phase in enumerate(PHASES if "phase_regrets" in totals else ()):
        metrics[f"regret_{phase}"] = totals["phase_regrets"][number] / learners
    for number in range(len(totals.get("main_contexts", ()))):
        metrics[f"main_context_{number + 1}"] = totals["main_contexts"][number] / learners
    for number, phase in enumerate(PHASES):
        metrics[f"{phase}_share"] = totals["phases"][number] / all_items
    for name in (name for name in totals if name.startswith(OWN)):
        over = all_items if name.endswith(PER_ITEM) else learners
        metrics[name.removeprefix(OWN)] = totals[name] / over
    return metrics


def per_learner(xp: Any, totals: dict[str, Any]) -> dict[str, Any]:
    totals, finals = in_units(totals), {}
    if "errors" in totals:
        items = totals["items"]
        finals["error_per_learner"] = totals["errors"] / xp.where(items > 0, items, xp.nan)
    if "regret" in totals:
        finals["regret_per_learner"] = totals["regret"]
    return finals
