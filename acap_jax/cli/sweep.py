"""From Hydra's config and overrides to points.

Composing a config is slow, so it is done once for each choice of config groups. The other axes
are written into that config, which is then resolved anew, so interpolations follow them.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from acap_jax.analysis.plots import Plot
from acap_jax.analysis.studies import STUDIES
from acap_jax.analysis.studies.bounds import CLAIM_KEYS
from acap_jax.cli import resolvers
from acap_jax.cli.main import lenient
from acap_jax.core.errors import InputError
from acap_jax.core.protocol import Environment, Policy
from acap_jax.core.settings import FLAG, NOT_NEGATIVE, Settings, one_of, structural
from acap_jax.experiment.plan import Costs, Point, Run
from acap_jax.results.options import ResultOptions
from acap_jax.runner.grid import check_keys, keys_of, refuse_large
from acap_jax.runner.resume import SAVE_EVERY

PER_JOB = re.compile(r"\$\{hydra:(job\.(num|id|override_dirname)|overrides|runtime\.choices)")
REFERENCE = re.compile(r"\$\{(?:oc\.select:)?\.*([\w.]+)[,}]")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job(Settings):
    study: str | None = structural(None, one_of(*STUDIES))
    race: bool = structural(False, FLAG)
    dry_run: bool = structural(False, FLAG)
    save_every: float = structural(SAVE_EVERY, NOT_NEGATIVE)


SHARED_KEYS = [
    "size",
    "data_dir",
    *(part.section + name for part in (Job, ResultOptions, Plot) for name in part.names()),
]


class Sweep(NamedTuple):
    points: list[Point]
    options: ResultOptions
    plot: Plot
    job: Job
    overrides: list[str]


class Axis(NamedTuple):
    overrides: list[str]
    """One for each of its values."""
    values: list[Any]
    needs_composing: bool


class Resolved(NamedTuple):
    case: str | None
    policy: type[Policy]
    env: type[Environment]
    values: dict[str, Any]
    """The config, under dotted keys."""
    variables: set[str]
    """Keys that interpolations refer to."""


def expand(config: DictConfig, other_trials: list[str]) -> Sweep:
    """`other_trials` has overrides that name the policies and environments of a sweeper's jobs."""
    raw: Any = OmegaConf.to_container(config)
    hydra: Any = OmegaConf.to_container(HydraConfig.get())
    overrides = raw.get("sweep", hydra["overrides"]["task"])
    resolvers.register()
    sizes = [o.partition("=")[2] for o in overrides if o.lstrip("+").startswith("size=")]
    size = one_of("default", "full").apply("size", sizes[-1] if sizes else raw["size"])
    if size == "full" and not raw["full_cases"]:
        raise InputError("size=full needs a sweep file with full_cases, such as -cn theorem1")
    cases = raw["full_cases" if size == "full" else "cases"]
    if "sweep" in raw or cases or raw["grid"]:
        configs = list(
            resolve(hydra["job"]["config_name"], _cases(cases, raw["grid"] or []), overrides)
        )
    else:
        configs = list(_over_values(None, config, {}))

    known = {key for c in configs for key in (*keys_of(c.policy, c.env), *c.variables)}
    typed, spare = set(_by_key(overrides)), set(SHARED_KEYS)
    if "env" in typed:  # the grid may have keys for the environments that were replaced
        spare |= {key for key in _by_key(raw["grid"] or []) if key.startswith("env.")} - typed
    used = dict.fromkeys(key for c in configs for key in c.values if key not in spare)
    if other_trials and not known.issuperset(used):
        others = resolve(hydra["job"]["config_name"], {None: []}, other_trials)
        known |= {key for c in others for key in keys_of(c.policy, c.env)}
    check_keys(used, sorted(known) + SHARED_KEYS)
    for key in SHARED_KEYS:
        if any(c.values.get(key) != configs[0].values.get(key) for c in configs):
            raise InputError(f"{key} holds for a whole sweep: give it one value")
    shared = configs[0].values
    overrides = [override.removeprefix("++") for override in overrides]
    return Sweep(
        list(map(_point, configs)),
        _build(ResultOptions, shared),
        _build(Plot, shared),
        _build(Job, shared),
        overrides,
    )


def _cases(cases: Any, grid: Any) -> dict[str | None, list[str]]:
    if not isinstance(cases or {}, dict):
        raise InputError(
            "cases must map each name to a list of overrides, as in `drift: [env.tau=1000]`"
        )
    lists = {"grid": grid} | {f"cases.{name}": own for name, own in (cases or {}).items()}
    for key, overrides in lists.items():
        if not isinstance(overrides, list) or not all(
            isinstance(o, str) and "=" in o for o in overrides
        ):
            raise InputError(
                f"{key} must be a list of key=value overrides, one on each line after a dash"
            )
    return {str(name): grid + own for name, own in cases.items()} if cases else {None: grid}


def resolve(
    config_name: str, cases: dict[str | None, list[str]], overrides: list[str]
) -> Iterator[Resolved]:
    """Every point of every case. An override replaces a case's own values for its key."""
    lists = {case: _overridden(own, overrides) for case, own in cases.items()}
    parsed = {case: _by_key(own) for case, own in lists.items() if own is not None}
    if not parsed:
        raise InputError(
            "no case of this sweep file runs on that env: choose one that a case lists"
        )
    for own in parsed.values():
        refuse_large(math.prod(map(_length, own.values())))
    for case, own in parsed.items():
        axes = {key: _axis(override) for key, override in own.items()}
        composed = [
            axis.overrides if axis.needs_composing else axis.overrides[:1] for axis in axes.values()
        ]
        written = {key: axis.values for key, axis in axes.items() if not axis.needs_composing}
        for choice in itertools.product(*composed):
            yield from _over_values(case, compose(config_name, list(choice)), written)


def _overridden(own: list[str], overrides: list[str]) -> list[str] | None:
    """A case that narrows the grid's environments keeps to its own, and is None if none is left."""
    listed, asked = ([o for o in lines if o.startswith("env=")] for lines in (own, overrides))
    if len(listed) < 2 or not asked:
        return [*own, *overrides]
    allowed, wanted = (
        [line.removeprefix("env=") for line in _axis(choice).overrides]
        for choice in _parse([listed[-1], asked[-1]])
    )
    both = [env for env in wanted if env in allowed]
    return [*own, *overrides, f"env={','.join(both)}"] if both else None


def _parse(overrides: list[str]) -> list[Override]:
    return OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(overrides)


def _by_key(overrides: list[str]) -> dict[str, Override]:
    return {
        o.key_or_group if o.package is None else f"{o.key_or_group}@{o.package}": o
        for o in _parse(list(map(lenient, overrides)))
    }


def _length(override: Override) -> float:
    """Of a range, without going through it."""
    sweep: Any = override.value()
    if override.is_range_sweep():
        if not sweep.step:
            raise InputError(f"{override.key_or_group}: a range needs a step other than 0")
        return max(1, math.ceil(round((sweep.stop - sweep.start) / sweep.step, 6)))
    return len(_axis(override).values) if override.is_sweep_override() else 1


def _axis(override: Override) -> Axis:
    key, lines = override.key_or_group, [str(override.input_line)]
    values: list[Any] = [None]
    if override.is_sweep_override():
        if not override.is_discrete_sweep():
            raise InputError(f"{key}: a sweep takes a list of values or range(), not an interval")
        lines = [f"{override.get_key_element()}={v}" for v in override.sweep_string_iterator()]
        values = [single.value() for single in _parse(lines)]
    if not lines:
        raise InputError(f"{key}: the range is empty; give at least one value")
    is_merged = any(isinstance(value, dict) for value in values)
    is_group = bool(GlobalHydra.instance().config_loader().get_group_options(key))
    return Axis(lines, values, len(lines) == 1 or is_merged or is_group)


def _over_values(
    case: str | None, config: DictConfig, axes: dict[str, list[Any]]
) -> Iterator[Resolved]:
    raw: Any = OmegaConf.to_container(config)
    policy, env = _kind(raw, "policy", Policy), _kind(raw, "env", Environment)
    fixed, own = _flat(raw), keys_of(policy, env)
    kept = [key for key in fixed if key in own or not key.startswith(("policy.", "env."))]
    axes = {key: values for key, values in axes.items() if key in kept}
    interpolated = [key for key in kept if "${" in repr(axes.get(key, fixed[key]))]
    text = repr([axes.get(key, fixed[key]) for key in interpolated])
    if per_job := PER_JOB.search(text):
        raise InputError(
            f"${{hydra:{per_job[1]}}} has no value for each point, since a sweep is one job: "
            "sweep the key itself"
        )
    variables = {key for key in REFERENCE.findall(text) if key in kept}
    variables |= {key for key in kept if key in CLAIM_KEYS}
    previous: dict[str, Any] = {}
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        if interpolated:
            for key, value in point.items():
                if key not in previous or previous[key] is not value:
                    OmegaConf.update(config, key, value)
            previous = point
        found = fixed | point | {key: _resolved(config, key) for key in interpolated}
        yield Resolved(case, policy, env, found, variables)


def _resolved(config: DictConfig, key: str) -> Any:
    value = OmegaConf.select(config, key, throw_on_missing=True)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if (
            prefix + key not in ("cases", "full_cases", "grid", "sweep", "share")
            and key != "_target_"
        ):
            flat |= (
                _flat(value, f"{prefix}{key}.")
                if isinstance(value, dict)
                else {prefix + key: value}
            )
    return flat


def _kind(config: dict[str, Any], section: str, base: type) -> Any:
    if not isinstance(config.get(section), dict) or "_target_" not in config[section]:
        raise InputError(
            f"{section} must be a config group: choose it with {section}=NAME, or in the defaults "
            "list"
        )
    target = config[section]["_target_"]
    try:
        kind = get_class(target)
    except (ImportError, ValueError):
        kind = object
    if not issubclass(kind, base):
        raise InputError(
            f"{section}._target_: {target} is not a class of {base.__name__} that can be imported"
        )
    return kind


def _build(kind: Any, values: dict[str, Any]) -> Any:
    return kind(
        **{name: values[key] for name in kind.names() if (key := kind.section + name) in values}
    )


def _point(config: Resolved) -> Point:
    own = {*keys_of(config.policy, config.env), *SHARED_KEYS}
    labels = {
        key: config.values[key] for key in sorted(config.variables - own) if key in config.values
    }
    if config.case is not None:
        labels = {"case": config.case} | labels
    parts = (_build(kind, config.values) for kind in (config.policy, config.env, Run, Costs))
    return Point(*parts, labels=labels)  # type: ignore[misc]
