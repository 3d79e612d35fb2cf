"""A job of another Hydra sweeper, such as `basic` or `optuna`, which starts one for each trial."""

from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from acap_jax.core.errors import InputError
from acap_jax.results.options import headline, higher_is_better
from acap_jax.runner.simulation import Simulation


class Trial(NamedTuple):
    number: int
    sweep_folder: Path
    groups: list[str]
    """The whole sweep's overrides of `policy` and `env`."""
    direction: Any
    """In which the sweeper optimises, or None if it does not."""

    @classmethod
    def of(cls, config: DictConfig, command: list[str]) -> "Trial | None":
        hydra: Any = HydraConfig.get()
        if hydra.mode != RunMode.MULTIRUN or "sweep" in config:
            return None
        sweeper: Any = OmegaConf.to_container(hydra.sweeper, enum_to_str=True)
        words = [f"{key}={values}" for key, values in (sweeper.get("params") or {}).items()]
        groups = [word for word in words + command if word.startswith(("policy=", "env="))]
        folder = Path(hydra.runtime.cwd, hydra.sweep.dir)
        return cls(hydra.job.num, folder, groups, sweeper.get("direction"))

    def check_objective(self, simulation: Simulation) -> None:
        if self.direction is None or not simulation.groups:
            return
        if (points := len(simulation.tasks)) > 1:
            raise InputError(
                f"this sweeper needs one number from each trial, and a trial has {points:,} points "
                "here: leave out the sweep file's cases and grid, or use race=true and no sweeper"
            )
        metric = headline(simulation.metric_names)
        wanted = "maximize" if higher_is_better(metric) else "minimize"
        if self.direction not in (wanted, [wanted]):
            raise InputError(f"the objective is {metric}: set hydra.sweeper.direction={wanted}")
