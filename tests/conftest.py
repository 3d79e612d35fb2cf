import os
import sys

import jax
import pytest
from helpers import shared_folder

from acap_jax import load_results
from acap_jax.cli import job
from acap_jax.cli.main import main
from acap_jax.engines import devices
from acap_jax.engines.fused import targets


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for the session's workers, so that no program is compiled twice."""
    folder = tmp_path_factory.getbasetemp()
    os.environ["ACAP_CACHE_DIR"] = str(
        folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    )
    job.keep_compilations()


@pytest.fixture(scope="session")
def shared():
    return shared_folder()


HAS_GPU = devices.on_gpu()


@pytest.fixture(scope="session", autouse=True)
def the_cpu():
    """Only tests with the marker use a GPU, whose compiler would make the others take hours."""
    with pytest.MonkeyPatch.context() as patch:
        if HAS_GPU:
            patch.setattr(jax, "default_backend", lambda: backend[0])
            patch.setenv("JAX_PLATFORMS", "cpu")
            jax.config.update("jax_default_device", jax.devices("cpu")[0])
        backend = ["cpu"]
        yield backend


@pytest.fixture(autouse=True)
def the_gpu_if_marked(request, the_cpu, monkeypatch):
    if request.node.get_closest_marker("gpu"):
        if not HAS_GPU:
            pytest.skip("JAX sees no GPU")
        monkeypatch.delenv("JAX_PLATFORMS")
        the_cpu[0] = "gpu"
    yield
    the_cpu[0] = "cpu"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    return getattr(targets, request.param)()


@pytest.fixture
def acap(tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")

    def command(line):
        monkeypatch.setattr(sys, "argv", ["acap", *line.split(), "hydra.run.dir=out"])
        main()
        return load_results(tmp_path / "out")

    return command
