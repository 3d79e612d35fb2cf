"""The rule for mixed sweeps: a key that one policy or environment lacks collapses for it."""

from collections.abc import Iterable

from acap_jax.core.errors import InputError, suggestion
from acap_jax.core.protocol import Environment, Policy
from acap_jax.experiment.plan import Costs, Run
from acap_jax.results.options import ResultOptions

MAX_POINTS = 1_000_000


def refuse_large(points: float) -> None:
    """Before the grid is expanded."""
    if points > MAX_POINTS:
        raise InputError(
            f"the sweep has {points:,.0f} points, and the limit is {MAX_POINTS:,}: split it"
        )


def keys_of(policy: type[Policy], env: type[Environment]) -> list[str]:
    return [part.section + name for part in (policy, env, Costs, Run) for name in part.names()]


def check_keys(used: Iterable[str], known: Iterable[str]) -> None:
    """A key that no point has is a mistake."""
    known = list(known)
    for key in used:
        if key in (*ResultOptions.names(), "race"):
            raise InputError(f"{key} holds for a whole sweep: give it one value, outside the grid")
        if key not in known:
            section = key.rpartition(".")[0]
            alike = [other for other in known if other.rpartition(".")[0] == section]
            remedy = suggestion(key, alike or known) if alike or not section else "remove it"
            raise InputError(f"nothing in this run has the setting {key}; {remedy}")
