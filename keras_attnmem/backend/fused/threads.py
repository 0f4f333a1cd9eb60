"""The arrays that Python gives a kernel, and the threads that share them."""

import math
import threading
from collections.abc import Callable

import numba
import numpy as np

from keras_attnmem import checks
from keras_attnmem.backend.fused.matrices import Array, aligned, zeros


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
    errors: list[Exception] = []

    def work(index: int) -> None:
        try:
            for group in range(index, groups, threads):
                run(bounds[group], bounds[group + 1])
        except Exception as error:
            errors.append(error)

    # An executor would refuse work from a thread that outlives the main one.
    workers = [threading.Thread(target=work, args=[i]) for i in range(min(threads, groups))]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if errors:
        raise errors[0]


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
