"""The names of phases and metrics, which the simulation gives and the analysis reads."""

import re
from enum import IntEnum


class Phase(IntEnum):
    EXPLORE_OWN = 0
    TRAIN = 1
    EXPLORE_PEER = 2
    EXPLOIT = 3


PHASES = [phase.name.lower() for phase in Phase]
BUILT_IN_METRIC = re.compile(
    r"regret|regret_full|error|excess_error|classifier_calls|reward|peer_calls|main_context_\d+|"
    + "|".join(f"regret_{phase}|{phase}_share" for phase in PHASES)
)
PER_ITEM = ("_share", "_per_item")
"""A user's metric whose name ends so is a mean over the items, and any other is a sum."""
