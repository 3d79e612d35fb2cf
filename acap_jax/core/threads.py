"""Work in threads, so that the main thread is always free to take Ctrl-C."""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import psutil

from acap_jax.core.precision import single_precision

Item = TypeVar("Item")
Result = TypeVar("Result")
NAME = "acap_jax worker"


def in_threads(
    work: Callable[[Item, int], Result],
    items: Sequence[Item],
    threads: int,
    stopping: threading.Event | None = None,
    patience: float = 0.0,
) -> list[Result]:
    """`work(item, the thread's number)` for each item.

    At Ctrl-C or an error, `stopping` is set and the threads get `patience` seconds to end. Then
    they are left behind, because a compilation cannot be interrupted.
    """
    stop = stopping or threading.Event()
    waiting, results = enumerate(items), dict[int, Any]()
    ends: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def serve(number: int) -> None:
        try:
            with single_precision():
                for place, item in waiting:
                    if not stop.is_set():
                        results[place] = work(item, number)
            ends.put(None)
        except BaseException as error:
            ends.put(error)

    pool = [
        threading.Thread(target=serve, args=(number,), name=NAME, daemon=True)
        for number in range(min(threads, len(items)))
    ]
    try:
        for thread in pool:
            thread.start()
        for _ in pool:
            if error := _next(ends):
                raise error
    except BaseException:
        stop.set()
        deadline = time.monotonic() + patience
        for thread in filter(threading.Thread.is_alive, pool):
            thread.join(max(0, deadline - time.monotonic()))
        raise
    return [results[place] for place in range(len(items))]


def _next(ends: "queue.SimpleQueue[BaseException | None]") -> BaseException | None:
    # A signal that lands on another thread does not wake this one.
    while True:
        try:
            return ends.get(timeout=0.1)
        except queue.Empty:
            continue


def exit_if_any_run(status: int) -> None:
    """End the process at once, with the compilers that its threads have started."""
    if any(thread.name == NAME for thread in threading.enumerate()):
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.terminate()
        sys.stdout.flush()
        os._exit(status)
