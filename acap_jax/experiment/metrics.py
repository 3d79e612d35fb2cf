"""What users read, from the integer totals."""

import numpy as np

from acap_jax.core.protocol import Phase
from acap_jax.experiment.counters import STEPS_IN_ONE

PHASES = [phase.name.lower() for phase in Phase]


def from_totals(totals: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each counter has its own axes first; the metrics keep the other two, checkpoint and seed."""
    items, learners = totals["items"], len(totals["items"])
    all_items = items.sum(axis=0)
    # Under round robin, some learners have had no item in the first slots.
    error = (totals["errors"] / np.maximum(items, 1)).sum(axis=0) / np.count_nonzero(items, axis=0)
    metrics = {}
    if "regret" in totals:
        metrics["regret"] = totals["regret"].sum(axis=0) / (STEPS_IN_ONE * learners)
        metrics["regret_full"] = totals["regret_full"] / (STEPS_IN_ONE * learners)
    metrics["error"] = error
    if "classifier_errors" in totals:
        metrics["excess_error"] = error - totals["classifier_errors"].min(axis=0) / all_items
    if "calls" in totals:
        metrics["classifier_calls"] = totals["calls"] / all_items
    if "cost" in totals:
        metrics["reward"] = 1 - error - totals["cost"] / (STEPS_IN_ONE * all_items)
        metrics["peer_calls"] = totals["peer_calls"] / learners
    for phase, regret in zip(PHASES, totals.get("phase_regrets", ()), strict=False):
        metrics[f"regret_{phase}"] = regret / (STEPS_IN_ONE * learners)
    for number, slots in enumerate(totals.get("main_contexts", ()), 1):
        metrics[f"main_context_{number}"] = slots / learners
    for phase, slots in zip(PHASES, totals["phases"], strict=True):
        metrics[f"{phase}_share"] = slots / all_items
    return metrics


def per_learner(totals: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Final values [learner, seed]."""
    items = totals["items"][:, -1]
    finals = {"error_per_learner": totals["errors"][:, -1] / np.where(items > 0, items, np.nan)}
    if "regret" in totals:
        finals["regret_per_learner"] = totals["regret"][:, -1] / STEPS_IN_ONE
    return finals
