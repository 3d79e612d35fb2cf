"""What makes two runs the same: a point's settings, its data's content and its traced program.

Source files would be the wrong witness. They miss helper modules, closures and files that are
read while tracing, and they change when a plot's label does.
"""

from typing import Any

import jax
import numpy as np

from acap_jax.core.digests import Origin, digest, origin
from acap_jax.engines.fingerprint import OPAQUE
from acap_jax.experiment.plan import Point

LARGE = 1024
NOT_THE_WORK = ("seeds", "first_seed", "engine", "env.path", "env.data_dir")
"""A file is known by its content, wherever it lies."""


class Fingerprints:
    """It remembers large arrays, such as a stream that many points share."""

    def __init__(self) -> None:
        self._large: dict[int, tuple[Any, str]] = {}

    def of_work(self, point: Point, program: str) -> str:
        """Whatever its seeds are, and whatever else is in the sweep."""
        parts = point.policy, point.env, point.costs, point.run
        settings = [
            item for part in parts for item in part.as_dict().items() if item[0] not in NOT_THE_WORK
        ]
        names = point.policy.name, point.env.name
        work = digest(names, settings, self.of_arrays(point.params), program)
        return OPAQUE + work if program.startswith(OPAQUE) else work

    def of_arrays(self, tree: Any) -> list[Origin]:
        return [origin(leaf) or Origin(self._content(leaf), "") for leaf in jax.tree.leaves(tree)]

    def _content(self, leaf: Any) -> str:
        if np.size(leaf) < LARGE:
            return np.asarray(leaf).tobytes().hex()
        if id(leaf) not in self._large:
            self._large[id(leaf)] = leaf, digest(np.asarray(leaf))
        return self._large[id(leaf)][1]
