"""The entry point: Hydra's command line, with errors of one line."""

import atexit
import contextlib
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from acap_jax.core.errors import InputError, suggestion

PACKAGE = Path(__file__).parent.parent
# A wheel has the configs inside the package; a checkout has them beside it.
ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent


class SweepsFolder(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("acap_jax", f"file://{ROOT / 'sweeps'}")


def lenient(override: str) -> str:
    """Let Hydra accept a key that this policy or environment lacks, since another may have it."""
    return re.sub(r"^(?=(policy|env)\.\w+=)", "++", override)


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, HydraException, OmegaConfBaseException, YAMLError, OSError) as error:
        print(f"error: {_message(error)}", file=sys.stderr)
        _exit(2)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        _exit(130)


def _exit(status: int) -> None:
    # Python's own ending would wait for a thread that is in XLA's compiler, or crash under it.
    if threads := sys.modules.get("acap_jax.core.threads"):
        atexit.register(threads.exit_if_any_run, status)
    sys.exit(status)


def _message(error: Exception) -> str:
    text = re.split(r"Config search path|See https", str(error))[0]
    if unknown := re.match(r"Could not override '([\w.]+)'", text):
        defaults = OmegaConf.load(ROOT / "conf" / "config.yaml")
        keys = [str(key) for key in defaults if key != "defaults"] + ["policy", "env"]
        keys += [f"{section}.{key}" for section in ("costs", "plot") for key in defaults[section]]  # type: ignore[index]
        return f"there is no setting {unknown[1]}; {suggestion(unknown[1], keys)}"
    if override := getattr(error, "override", None):
        return (
            f"cannot read {override.lstrip('+')}: write key=value, with inner quotes around odd "
            "characters, as in \"env.path='a (1).csv'\""
        )
    if "Ambiguous value" in text:
        return (
            f"{text.splitlines()[0].replace('++', '')}: add -m to sweep, or write a list as [a,b]"
        )
    return " ".join(text.split())


def _task_of(command: list[str]) -> Callable[[DictConfig], float | None]:
    """A launcher sends this to its jobs, whose own command line is the launcher's."""
    shown: set[str] = set()

    def task(config: DictConfig) -> float | None:
        _show_notices(shown)
        # Hydra would add its own lines to an error that reached it.
        with one_line_errors():
            from acap_jax.cli.job import run_job

            return run_job(config, command)

    return task


def _show_notices(shown: set[str]) -> None:
    """Each of the package's notices once, and the best trial that Optuna found."""

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in shown
        shown.add(record.getMessage())
        return new

    handler = logging.StreamHandler()
    handler.addFilter(is_new)
    for log in map(logging.getLogger, ("acap_jax", "hydra_plugins.hydra_optuna_sweeper")):
        log.setLevel(logging.INFO)
        log.handlers = [handler]


def main() -> None:
    gc.set_threshold(1_000_000)  # imports and tracing make many objects, and little garbage
    atexit.register(gc.freeze)  # nor need they be swept at the end
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would have printed
    as_module = Path(sys.argv[0]).name == "__main__.py"
    command = [*(["python", "-m", "acap_jax"] if as_module else ["acap"]), *sys.argv[1:]]
    sys.argv[1:] = map(lenient, sys.argv[1:])
    Plugins.instance().register(SweepsFolder)
    with one_line_errors():
        hydra.main(str(ROOT / "conf"), "config", version_base="1.3")(_task_of(command))()
