"""The arrays that Python gives a kernel, and the threads that share them."""

import collections
import functools
import itertools
import math
import os
import queue
import threading
from collections.abc import Callable

import numba
import numpy as np

from keras_attnmem import checks
from keras_attnmem.backend.fused.matrices import Array, aligned, zeros

Jobs = queue.SimpleQueue[Callable[[], None]]
"""The queue of a team of workers."""
_idle: dict[tuple[int, int], list[Jobs]] = collections.defaultdict(list)
"""Teams that no call is using, by process, since a fork has no threads, and by size. They are kept
because a new thread can take a millisecond to get a core."""


def check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    """Compiled code checks no index, and a graph may leave sizes open until it runs."""
    if array.shape != shape:
        raise checks.refuse(name, f"of shape {shape}, to fit the sequences", array.shape)


def share(run: Callable[[int, int], None], batch: int, threads: int, max_rows: int) -> None:
    """Calls `run(first, last)` for all the rows, at most `max_rows` at a time, on `threads`
    threads or, for 0, on every core."""
    threads = threads or numba.config.NUMBA_DEFAULT_NUM_THREADS
    groups = min(batch, threads * math.ceil(batch / threads / max(max_rows, 1)))
    bounds = np.linspace(0, batch, groups + 1).round().astype(int).tolist()
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def work(first: int, last: int) -> None:
        try:
            run(first, last)
        except Exception as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    idle = _idle[os.getpid(), threads]
    try:
        jobs = idle.pop()
    except IndexError:
        jobs = _start_workers(threads)
    for first, last in itertools.pairwise(bounds):
        jobs.put(functools.partial(work, first, last))
    errors = [error for _ in range(groups) if (error := outcomes.get())]
    idle.append(jobs)
    if errors:
        raise errors[0]


def _start_workers(threads: int) -> Jobs:
    """An executor would refuse work from a thread that outlives the main one."""
    jobs: Jobs = queue.SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for _ in range(threads):
        threading.Thread(target=serve, name="keras_attnmem kernel", daemon=True).start()
    return jobs


def empty(*shape: int) -> Array:
    """A new array that starts on a cache line."""
    return aligned(math.prod(shape)).reshape(shape)


def zeroed(*shape: int) -> Array:
    """The same, of zeros."""
    return zeros(1, math.prod(shape)).reshape(shape)


def copied(array: Array) -> Array:
    """The same, as a copy."""
    result = empty(*array.shape)
    result[:] = array
    return result
