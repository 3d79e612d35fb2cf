"""Compiling a kernel's source, keeping the result on disk, and launching it."""

import ctypes
import functools
import os
import platform
import re
import shlex
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from acap_jax.core import digests, storage
from acap_jax.core.machine import cache_folder
from acap_jax.engines.devices import CUDA_EXTRA, HOST, Device, Unavailable, gpus
from acap_jax.engines.fused.source import Layout, Source

SHORT = ("ceilf", "floorf", "rintf", "sqrtf", "to_signed")
"""Functions of a few instructions. Inlining the others would only slow the compiler."""

CUDA_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=true", "-w")
"""So that a GPU rounds as a CPU does."""

Launch = Callable[[Any, Any], None]
"""Runs the kernel on memory [groups, words] and on the shared words."""


class Target(ABC):
    header: str
    suffix: str
    layout: Layout
    devices: Sequence[Device]
    identity: str
    """The compiler, its options and the hardware: whatever a binary depends on."""

    def text(self, source: Source) -> str:
        """One self-contained file."""
        called = sorted(set(re.findall(r"LANEWISE\(\w+, (\w+)", source.text)))
        definitions = (
            f"DEFINE_LANEWISE({'INLINE' if name in SHORT else 'OUTLINE'}, {name})"
            for name in called
        )
        generated = {"body.h": source.text, "functions.h": "\n".join(definitions)}

        def included(name: str) -> str:
            return (
                generated[name] if name in generated else (Path(__file__).parent / name).read_text()
            )

        sizes = f"#define LANES {self.layout.lanes}\n#define GROUP_WORDS {source.group_words}LL\n"
        return sizes + re.sub(
            r'#include "(.*)"', lambda match: included(match[1]), included(self.header)
        )

    def folder(self, text: str) -> Path:
        """For all that is kept of one kernel."""
        return cache_folder() / "kernels" / digests.digest(self.identity, text)

    def cached(self, text: str) -> Path | None:
        """A binary is named after its content, since loading a damaged one kills the process."""
        binaries = self.folder(text).glob(f"*{self.suffix}")
        return next((file for file in binaries if file.stem == digests.of_file(file)), None)

    def binary(self, text: str) -> Path:
        """Concurrent runs may both compile, but each sees only a whole file."""
        try:
            if found := self.cached(text):
                return found
            (folder := self.folder(text)).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                self.compile(text, built := Path(scratch, "kernel"))
                storage.flush(built)
                return built.replace(folder / f"{digests.of_file(built)}{self.suffix}")
        except OSError as error:
            raise Unavailable(f"kernels cannot be kept ({error}): set ACAP_CACHE_DIR") from None

    @abstractmethod
    def compile(self, text: str, path: Path) -> None: ...

    @abstractmethod
    def load(self, path: Path) -> Launch: ...


class Cpu(Target):
    header, suffix, devices = "cpu.h", ".so", (HOST,)

    def __init__(self, compiler: str, architecture: str | None = None) -> None:
        on_x86 = platform.machine().lower() in ("x86_64", "amd64")
        native = "-march=native -mprefer-vector-width=512" if on_x86 else "-mcpu=native"
        options = (
            f"{architecture or native} -std=c++17 -O2 -shared -fPIC -w -fwrapv -fopenmp-simd "
            "-fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -x c++"
        )
        self._command = shlex.split(f"{compiler} {options}")
        macros = self._run("", "-dM", "-E")
        if "__clang__" not in macros:  # GCC's -O2 takes longer, and the kernel runs no faster
            self._command += ["-O1", "-ftree-loop-vectorize", "-fipa-ra"]
            self._command += ["--param=max-combine-insns=2", "-fira-region=one"]
        self.layout = Layout(
            16 if "__AVX512F__" in macros else 8 if "__AVX2__" in macros else 4, rows=True
        )
        self.identity = repr([self._command, sorted(macros.splitlines())])

    def _run(self, text: str, *options: str) -> str:
        remedy = "install g++ 12 or later, or clang++, or set CXX"
        try:
            # In a session of its own, or Ctrl-C would reach it and look like its failure.
            done = subprocess.run(
                [*self._command, "-", *options],
                input=text,
                capture_output=True,
                text=True,
                start_new_session=True,
            )
        except OSError:
            raise Unavailable(f"there is no C++ compiler {self._command[0]}: {remedy}") from None
        if done.returncode in (-signal.SIGINT, -signal.SIGTERM):  # as a scheduler ends a job
            raise KeyboardInterrupt
        if done.returncode:
            reason = next(
                (line for line in done.stderr.splitlines() if "error" in line), "no message"
            )
            raise Unavailable(f"{self._command[0]} failed ({reason}): {remedy}")
        return done.stdout

    def compile(self, text: str, path: Path) -> None:
        self._run(text, "-o", str(path))

    def library(self, path: Path) -> ctypes.CDLL:
        """Calls through it release the GIL."""
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise Unavailable(
                f"a kernel does not load ({error}): delete it, or set ACAP_CACHE_DIR"
            ) from None

    def load(self, path: Path) -> Launch:
        kernel = self.library(path).kernel
        kernel.argtypes, kernel.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int], None
        return lambda memory, shared: kernel(memory.ctypes.data, shared.ctypes.data, len(memory))


class Cuda(Target):
    header, suffix = "cuda.h", ".cubin"
    layout = Layout(lanes=32, rows=False)

    def __init__(self) -> None:
        first, *_ = found = gpus()
        # One binary serves them all, and their replicas round alike.
        self.devices = [gpu for gpu in found if gpu.name == first.name]
        try:
            from cuda.bindings import nvrtc

            self._capability = first.xp.cuda.Device(first.number).compute_capability
            versions = nvrtc.nvrtcVersion(), first.xp.cuda.runtime.driverGetVersion()
        except (ImportError, RuntimeError) as error:
            raise Unavailable(f"NVRTC does not work here ({error}): {CUDA_EXTRA}") from None
        self.identity = repr([first.name, versions, CUDA_OPTIONS])

    def compile(self, text: str, path: Path) -> None:
        path.write_bytes(cubin(text, self._capability))

    def load(self, path: Path) -> Launch:
        @functools.cache
        def on_device(_number: int) -> Any:
            return self.devices[0].xp.RawModule(path=str(path)).get_function("kernel")

        def launch(memory: Any, shared: Any) -> None:
            on_device(memory.device.id)((len(memory),), (self.layout.lanes,), (memory, shared))

        return launch


def cubin(text: str, capability: str) -> bytes:
    from cuda.bindings import nvrtc

    options = [o.encode() for o in (f"--gpu-architecture=sm_{capability}", *CUDA_OPTIONS)]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            nvrtc.nvrtcGetProgramLog(
                program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            )
            raise Unavailable(f"NVRTC failed: {' '.join(log.decode().split())[:300]}")
        nvrtc.nvrtcGetCUBIN(program, binary := bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
        return bytes(binary)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


_cpu = functools.cache(Cpu)
cuda = functools.cache(Cuda)


def cpu() -> Cpu:
    return _cpu(os.environ.get("CXX", "c++"))
