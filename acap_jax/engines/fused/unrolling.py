"""Which steps get real loops, judged by the code that they turn out to need.

Unrolled code runs quickest, but a compiler spends about a millisecond on each statement. So all
small arrays are unrolled at first, and what costs too much is lowered again with a lower limit.
"""

from collections import Counter

Origin = tuple[int, ...]
"""A step's number in its routine, after those of the loops and branches around it."""

UNROLLED = 256
"""The most elements that a step ever handles without a real loop."""
ALWAYS_UNROLLED = 16
STEP_COST = 2000
KERNEL_COST = 15_000
"""In statements. Past it, the costliest of the loops' and branches' bodies get a lower limit."""
SCATTERED_COST = 7
"""What a load or store adds where each lane has an address of its own."""


class Limits:
    def __init__(self) -> None:
        self._of_steps: dict[Origin, int] = {}
        self._of_routines: dict[Origin, int] = {}

    def around(self, step: Origin) -> int:
        """The limit of the step's routine."""
        return self._of_routines.get(step[:-1], UNROLLED)

    def of_step(self, step: Origin) -> int:
        return min(self._of_steps.get(step, UNROLLED), self.around(step))

    def tighten(self, costs: Counter[Origin]) -> bool:
        """Lower the limits of whatever costs too much, and say whether there was any."""
        before, routines = (dict(self._of_steps), dict(self._of_routines)), Counter[Origin]()
        for step, cost in costs.items():
            if cost > STEP_COST and self.of_step(step) > ALWAYS_UNROLLED:
                self._of_steps[step] = self.of_step(step) // 4
            else:
                routines[step[:-1]] += cost
        excess = routines.total() - KERNEL_COST
        for routine, cost in routines.most_common():
            limit = self._of_routines.get(routine, UNROLLED)
            if excess > 0 and limit > ALWAYS_UNROLLED and cost > KERNEL_COST / 20:
                self._of_routines[routine] = max(limit // 4, ALWAYS_UNROLLED)
                excess -= cost // 2
        return before != (self._of_steps, self._of_routines)
