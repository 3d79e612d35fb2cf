"""A stand-in for CuPy on two GPUs, for rehearsals. Nothing that it times is a GPU's time.

It is stricter than CuPy. It refuses an operation that mixes host and device arrays or two devices,
and one that reads what another stream may still be writing. It counts the bytes that cross, and
runs out of memory as a GPU would. It has only functions and methods that CuPy 14 has.
"""

import collections
import copy
import functools
import hashlib
import operator
import os
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cuda_on_cpu import for_cpu

NAME = "a CPU standing in for a GPU"
DEVICES, MEMORY = 2, 2**34
FUNCTIONS = "argsort ascontiguousarray empty maximum min minimum moveaxis sqrt stack where zeros"
METHODS = "astype copy max mean min reshape sum swapaxes transpose view"
OPERATORS = "add sub mul truediv pow matmul"

nan = np.nan
counts = collections.Counter()
"""Bytes "to host" and "to device", and "calls"."""
taken = collections.Counter()
"""Bytes, by device."""
_lock = threading.RLock()


class Stream:
    def __init__(self, non_blocking=False):
        self.device, self.non_blocking, self.syncs = _here.device, non_blocking, 0

    def __enter__(self):
        if self.device != _here.device:
            raise RuntimeError("a stream is used on another device than its own")
        _here.streams[self.device].append(self)
        return self

    def __exit__(self, *_):
        _here.streams[self.device].pop()

    def synchronize(self):
        self.syncs += 1


class Here(threading.local):
    def __init__(self):
        self.device, self.streams = 0, collections.defaultdict(list)


_here = Here()
_default_streams = collections.defaultdict(Stream)


def _stream():
    return (_here.streams[_here.device] or [_default_streams[_here.device]])[-1]


class Device:
    compute_capability = "90"

    def __init__(self, number=None):
        self.id = _here.device if number is None else number
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice")

    def __enter__(self):
        self._before, _here.device = _here.device, self.id

    def __exit__(self, *_):
        _here.device = self._before

    @property
    def mem_info(self):
        return MEMORY - taken[self.id], MEMORY


class Allocation:
    def __init__(self, size):
        self.device = _here.device
        with _lock:
            if taken[self.device] + size > MEMORY:
                raise MemoryError(f"out of memory on device {self.device}, for {size:,} bytes")
            taken[self.device] += size
        weakref.finalize(self, _free, self.device, size)
        self.written()

    def written(self):
        self._writer = _stream(), _stream().syncs

    def check_ready(self):
        stream, syncs = self._writer
        if stream is not _stream() and stream.syncs == syncs:
            raise RuntimeError("an array is read while another stream may still be writing it")


def _free(device, size):
    with _lock:
        taken[device] -= size


class Tape:
    """Records what each call returns, and plays it back at no cost, to time the host alone.

    The calls must come in the same order, so from one thread.
    """

    recorded = playing = None

    @staticmethod
    def shell(result):
        if not isinstance(result, ndarray):
            return result
        shell = copy.copy(result)
        shell._values = shell._allocation = None
        return shell


def _counted(function):
    @functools.wraps(function)
    def counted(*args, **kwargs):
        if Tape.playing:
            result = next(Tape.playing)
            return result.copy() if isinstance(result, np.ndarray) else result
        counts["calls"] += 1
        result = function(*args, **kwargs)
        if Tape.recorded is not None:
            Tape.recorded.append(Tape.shell(result))
        return result

    return counted


def _bare(value, operands):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array is used on the device: copy it with asarray")
    if isinstance(value, list | tuple):
        return type(value)(_bare(entry, operands) for entry in value)
    if not isinstance(value, ndarray):
        return value
    operands.append(value)
    return value._values


def _on_device(function, writes=False):
    @_counted
    def call(*args, **kwargs):
        operands = []
        result = function(*_bare(args, operands), **kwargs)
        is_view = isinstance(result, np.ndarray) and not writes and operands
        if is_view and _owner(result) is _owner(operands[0]._values):
            return ndarray(result, operands[0]._allocation)
        for operand in operands:
            if operand.device.id != _here.device:
                raise ValueError(f"an array of device {operand.device.id} is used on another")
            operand._allocation.check_ready()
        if writes:
            operands[0]._allocation.written()
            return operands[0]
        return ndarray(np.asarray(result))

    return call


def _owner(values):
    return values.base if isinstance(values.base, np.ndarray) else values


def _sort(values, axis):
    if not values.flags.c_contiguous:
        raise NotImplementedError("CuPy sorts only contiguous arrays in place")
    values.sort(axis)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values, allocation=None):
        self._values, self._allocation = values, allocation or Allocation(values.nbytes)
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim
        self.device = Device(self._allocation.device)

    def __array__(self, *_, **__):
        raise TypeError("a device array is used on the host: copy it with asnumpy")

    __bool__ = __float__ = __index__ = __iter__ = __array__

    def __len__(self):
        return self.shape[0]

    T = property(_on_device(np.transpose))
    sort = _on_device(_sort, writes=True)
    __setitem__ = _on_device(operator.setitem, writes=True)


for _name in METHODS.split():
    setattr(ndarray, _name, _on_device(getattr(np.ndarray, _name)))
for _name in [*OPERATORS.split(), "getitem", "gt", "ne", "neg", "abs"]:
    setattr(ndarray, f"__{_name}__", _on_device(getattr(operator, _name)))
for _name in OPERATORS.split():
    _swapped = functools.partial(lambda do, a, b: do(b, a), getattr(operator, _name))
    setattr(ndarray, f"__r{_name}__", _on_device(_swapped))
    setattr(ndarray, f"__i{_name}__", _on_device(getattr(operator, f"i{_name}"), writes=True))
globals().update({name: _on_device(getattr(np, name)) for name in FUNCTIONS.split()})


@_counted
def asarray(array):
    if not isinstance(array, ndarray):
        counts["to device"] += (values := np.array(array, order="C")).nbytes
        return ndarray(values)
    if array.device.id == _here.device:
        return array
    array._allocation.check_ready()
    return ndarray(array._values.copy())


@_counted
def asnumpy(array):
    array._allocation.check_ready()
    _stream().synchronize()
    with _lock:
        counts["to host"] += array._values.nbytes
    return np.array(array._values, order="C")


@_counted
def from_dlpack(array):
    (device,) = array.devices()
    if device.local_hardware_id != _here.device:
        raise ValueError(f"an array of {device} is used on device {_here.device}")
    return ndarray(np.array(array))


def with_a_cpu_twin(cubin):
    """Each cubin gets a library for the CPU, from the same source, for `RawModule` to find."""

    def both(text, capability):
        binary = cubin(text, capability)
        _twin(binary).parent.mkdir(parents=True, exist_ok=True)
        scratch = _twin(binary).with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        _compiler().compile(for_cpu(text), scratch)
        scratch.replace(_twin(binary))
        return binary

    return both


def _compiler():
    from acap_jax.engines.fused import targets

    return targets.cpu()


def _twin(binary):
    from acap_jax.core.machine import cache_folder

    return cache_folder() / "rehearsal" / f"{hashlib.sha256(binary).hexdigest()}.so"


class RawModule:
    def __init__(self, *, path):
        self._run, self._device = _compiler().load(_twin(Path(path).read_bytes())), _here.device

    def get_function(self, name):
        def launch(grid, block, arguments):
            memory, shared = arguments
            if (name, grid, block, self._device) != (
                "kernel",
                memory.shape[:1],
                (32,),
                _here.device,
            ):
                raise RuntimeError("CUDA_ERROR_INVALID_VALUE")
            _on_device(self._run, writes=True)(memory, shared)

        return launch


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=_stream,
    runtime=SimpleNamespace(
        driverGetVersion=lambda: 13000, getDeviceProperties=lambda _: {"name": NAME.encode()}
    ),
)
