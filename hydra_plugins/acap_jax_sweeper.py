"""A Hydra sweeper that hands the whole grid to each job, which runs its share in batches.

Every Hydra application on the machine imports this file, so it must not import JAX.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from hydra.errors import HydraException
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


@dataclass
class BatchedSweeperConfig:
    _target_: str = "hydra_plugins.acap_jax_sweeper.BatchedSweeper"
    params: dict[str, str] = field(default_factory=dict)
    jobs: int = 1
    """How many the launcher is given."""
    subdir: str = "."
    """What `hydra.sweep.subdir` is with this sweeper, whose jobs all share one folder."""


ConfigStore.instance().store(
    group="hydra/sweeper", name="acap_batched", node=BatchedSweeperConfig, provider="acap_jax"
)


class BatchedSweeper(Sweeper):
    def __init__(self, params: dict[str, str], jobs: int, subdir: str) -> None:
        self.overrides, self.jobs = [f"{key}={values}" for key, values in params.items()], jobs

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context, self.task, self.master = hydra_context, task_function, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Sequence[Any]:
        if self.jobs < 1:
            raise HydraException(f"hydra.sweeper.jobs must be 1 or more, not {self.jobs}")
        quoted = (
            QuotedString(text, Quote.single).with_quotes() for text in self.overrides + arguments
        )
        grid = f"++sweep=[{','.join(quoted)}]"
        if self.jobs > 1 or not self.master.hydra.launcher._target_.endswith(".BasicLauncher"):
            self._run_here(grid, "++share=check")
            assert self.launcher is not None
            try:
                shares = [[grid, f"++share=[{n},{self.jobs}]"] for n in range(self.jobs)]
                for job in self.launcher.launch(shares, initial_job_idx=0):
                    _ = job.return_value
            except Exception as error:
                raise HydraException(
                    f"a job did not finish ({str(error).strip().splitlines()[0]}); the others' "
                    "work is kept: "
                    f"run the same command with hydra.run.dir={self.master.hydra.sweep.dir}"
                ) from error
            return [self._run_here(grid, "++share=merge")]
        return [self._run_here(grid)]

    def _run_here(self, *overrides: str) -> Any:
        config = self.context.config_loader.load_sweep_config(self.master, list(overrides))
        config.hydra.job.id = config.hydra.job.num = 0
        return run_job(
            self.task, config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context
        ).return_value
