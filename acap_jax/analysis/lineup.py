"""Who is compared with whom: the problems of some results, and the policies that meet on each."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from acap_jax.analysis.naming import NAMES, is_dropped, setting_text, swept_keys
from acap_jax.core.errors import InputError
from acap_jax.results.options import headline, higher_is_better

NOT_THE_PROBLEM = ("env.data_dir", "env.path", "env.encoding", "env.classes", "env.split_seed")
"""Fingerprints tell by their content whether two runs had the same data."""
FORMERLY = {"env.shuffle": "False", "env.arms": "classifiers", "env.ridge": 0.001}
"""What results had that were stored before these could be set."""
ITEM_TOLERANCE = 1e-5
SEED_KEYS = ("seeds", "first_seed")
"""A label has these only where nothing else tells two points apart."""

Words = tuple[str, ...]
"""A name in parts, such as ("acap", "z=0.1")."""


class Lineup:
    """A family is the points that compete to stand for one policy: its settings, in any problem."""

    def __init__(self, results: xr.Dataset) -> None:
        if not results.sizes["point"]:
            raise InputError("these results hold no point: select at least one")
        self.results, self.dropped = results, is_dropped(results)
        self._columns = {
            str(key): variable.values
            for key, variable in results.coords.variables.items()
            if variable.dims == ("point",)
        }
        self._codes = functools.cache(lambda key: _numbered(self._columns[key]))
        self.problem = self._problem_numbers()
        self.problems = [np.flatnonzero(self.problem == n) for n in range(self.problem.max() + 1)]
        swept = [key for key in swept_keys(results) if key in self._columns and key not in NAMES]
        self._problem_keys = [key for key in swept if _is_of_the_problem(key)]
        self._setting_keys = [key for key in swept if not _is_of_the_problem(key)]
        self._name_keys = self._keys_that_name()
        self.family = self._groups(["policy", *self._name_keys])
        if self._alike(self._name_keys).max() + 1 == len(self.family):
            self._setting_keys = [key for key in self._setting_keys if key not in SEED_KEYS]
        self._tuned = functools.cache(self._keys_tuned_in)

    def name(self, point: int) -> Words:
        """Of its family."""
        return self._words(point, self._name_keys)

    def label(self, point: int) -> Words:
        """Its family's name, and the settings that set it apart from others on one problem."""
        return self.name(point) + self._words(point, self._tuned(self.family[point]))

    @functools.cached_property
    def titles(self) -> list[Words]:
        has_own_case = "case" in self._columns and "case" not in self._name_keys
        envs = self._codes("env")
        # Among several environments, a setting that follows from the environment says nothing.
        keys = [key for key in self._problem_keys if not envs.any() or self._varies(key, envs)]
        keys = ["case"] * has_own_case + ["env", *keys]
        titles = [self._words(points[0], keys) for points in self.problems]
        if len(set(titles)) < len(titles):  # the same settings on different data
            return [(f"problem {number}", *title) for number, title in enumerate(titles, 1)]
        return titles

    def metric(self, problem: int) -> str:
        """The headline among the metrics that all its points have."""
        points, variables = self.problems[problem], self.results.variables
        points = points[self._columns["seeds"][points] > 0]
        ends = {
            name: variables[f"{name}_mean"].values[points, -1]
            for name in ("regret", "error")
            if f"{name}_mean" in variables
        }
        return headline([name for name, values in ends.items() if not np.isnan(values).any()])

    def leaders(self, problem: int, points: np.ndarray, otherwise: str) -> np.ndarray:
        """Each family's point with the best mean among these. One that a race dropped is never."""
        metric = self.metric(problem)
        metric = metric if f"{metric}_mean" in self.results else otherwise
        points = points[~self.dropped[points]]
        mean = self.results.variables[f"{metric}_mean"].values[points, -1]
        ranked = points[np.argsort(-mean if higher_is_better(metric) else mean, kind="stable")]
        return ranked[np.unique(self.family[ranked], return_index=True)[1]]

    def _words(self, point: int, keys: Sequence[str]) -> Words:
        return tuple(filter(None, (setting_text(key, self._columns[key][point]) for key in keys)))

    def _groups(self, keys: Sequence[str], within: Any = 0) -> np.ndarray:
        """[point] Numbers in the order of appearance, equal where all the keys agree."""
        groups = np.zeros(self.results.sizes["point"], int) + within
        for key in keys:
            groups = _numbered(groups * len(groups) + self._codes(key))
        return groups

    def _varies(self, key: str, within: np.ndarray) -> bool:
        return key in self._columns and bool(self._groups([key], within).max() > within.max())

    def _keys_that_name(self) -> list[str]:
        keys = ["policy"]
        if self._varies("case", self.problem):
            keys = ["case", "policy"] if self._varies("policy", self._codes("case")) else ["case"]
        # Runs that agree in every setting differ in their code, and are no settings of one policy.
        return ["run"] * self._varies("run", self._alike(keys)) + keys

    def _alike(self, names: Sequence[str]) -> np.ndarray:
        settings = [key for key in self._setting_keys if key not in SEED_KEYS]
        return self._groups([*names, *settings], self.problem)

    def _keys_tuned_in(self, family: int) -> list[str]:
        points = np.flatnonzero(self.family == family)
        _, first, rivals = np.unique(self.problem[points], return_index=True, return_inverse=True)
        return [
            key
            for key in self._setting_keys
            if (self._codes(key)[points] != self._codes(key)[points[first[rivals]]]).any()
        ]

    def _problem_numbers(self) -> np.ndarray:
        """Points are comparable only with the same items, horizon, learners and costs."""
        keys = [k for k in self._columns if _is_of_the_problem(k) and k not in NOT_THE_PROBLEM]
        marks = [key for key in self._columns if key.endswith("_fingerprint")]
        groups = self._groups([*keys, *marks])
        numbers: list[int] = []
        known: dict[str, list[dict[str, Any]]] = {}
        for first in np.unique(groups, return_index=True)[1]:
            point = {"toolchain_fingerprint": self.results.attrs.get("toolchain", "")}
            point |= {key: self._columns[key][first] for key in (*keys, *marks, "recorded")}
            if "env_items" in self.results:
                point["items"] = self.results.variables["env_items"].values[first]
            settings = [
                FORMERLY.get(key) if pd.isna(point[key]) or point[key] == "" else str(point[key])
                for key in keys
            ]
            rivals = known.setdefault(repr(list(map(str, settings))), [])
            same = next((own for own in rivals if _have_the_same_items(own, point)), None)
            if same is None:
                rivals.append(same := point | {"number": len(numbers)})
            numbers.append(same["number"])
        return _numbered(np.array(numbers))[groups]


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])


def _is_of_the_problem(key: str) -> bool:
    return key in ("env", "horizon", "learners") or key.startswith(("env.", "costs."))


def _have_the_same_items(one: dict[str, Any], other: dict[str, Any]) -> bool:
    def agree(key: str) -> bool:
        return bool(one[f"{key}_fingerprint"] == other[f"{key}_fingerprint"])

    if not (one["toolchain_fingerprint"] and other["toolchain_fingerprint"]):  # format 1
        return agree("env")
    # A last bit may flip one item's outcome.
    items = one.get("items", 0), other.get("items", 0)
    if (~np.isclose(*items, ITEM_TOLERANCE, ITEM_TOLERANCE)).sum() > 1:
        return False
    same_data = agree("env") or agree("env_input")
    if agree("toolchain"):
        return same_data and agree("env_code")
    # Other versions trace other code, and other processors round parameters otherwise.
    return same_data or not one["recorded"]
