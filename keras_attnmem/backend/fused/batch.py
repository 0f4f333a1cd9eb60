"""The arrays of a batch, and the threads that share it. Each takes a few rows through the whole
sequence, so that they never wait for each other."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from keras_attnmem import checks
from keras_attnmem.backend.fused import sequence
from keras_attnmem.backend.fused.matrices import Array, aligned, zeros
from keras_attnmem.backend.fused.sequence import Gradients, Record, Weights
from keras_attnmem.backend.fused.sizes import GRU, Sizes

MAX_ROWS = 8
"""How many rows go together: enough to share the reading of the weights."""


class State(NamedTuple):
    """The state of a cell, or its gradient, each part `[batch, n]`."""

    hidden: Array
    reads: Array
    cells: Array
    weightings: Array
    matrices: Array


def forward(
    sizes: Sizes,
    weights: Weights,
    projected: Array,
    mask: Array,
    start: State,
    for_gradient: bool,
    threads: int,
) -> tuple[Record, State]:
    """Runs over the inputs' share of the gates, `[steps, batch, gates]`, to the last state."""
    steps, batch, _ = projected.shape
    _check_shape("mask", mask.T, (batch, steps))
    for part in start:
        _check_shape("initial_state", part, (batch, part.shape[1]))
    interval, weights = _interval(steps), _aligned(weights)
    kept = steps if for_gradient else 1
    interface_shape = (kept, batch, len(weights.interface_bias))

    def from_start(first: Array, count: int) -> Array:
        array = _empty(count, *first.shape)
        array[0] = first
        return array

    record = Record(
        hidden=from_start(start.hidden, steps + 1),
        reads=from_start(start.reads, steps + 1),
        cells=from_start(start.cells, kept + 1),
        weightings=from_start(start.weightings, kept + 1),
        gates=_empty(kept, *projected.shape[1:]),
        interface=_empty(*interface_shape),
        activated=_empty(*interface_shape),
        slopes=_empty(*interface_shape),
        checkpoints=_empty(-(-steps // interval) if for_gradient else 0, *start.matrices.shape),
    )
    matrices = _copy(start.matrices)

    def run(first: int, last: int) -> None:
        sequence.forward(sizes, weights, projected, mask, record, matrices, interval, first, last)

    _share(run, batch, threads)
    ends = (x[steps % len(x)].copy() for x in record[:4])
    return record, State._make([*ends, matrices])


def backward(
    sizes: Sizes,
    weights: Weights,
    mask: Array,
    record: Record,
    d_hidden: Array,
    d_reads: Array,
    d_end: State,
    threads: int,
) -> Gradients:
    """The gradients of all that `forward` took, from those of all that it gave."""
    (steps, batch), weights = mask.shape, _aligned(weights)
    recorded = (*record[:2], *(x[0] for x in record[:4]))
    shapes = [*(x.shape for x in recorded), record.checkpoints.shape[1:]]
    for given, shape in zip((d_hidden, d_reads, *d_end), shapes, strict=True):
        _check_shape("output_gradients", given, shape)
    d_from_input = _zeros(*record.gates.shape)
    d = Gradients(
        hidden=_copy(d_hidden),
        reads=_copy(d_reads),
        cells=_copy(d_end.cells),
        weightings=_copy(d_end.weightings),
        matrices=_copy(d_end.matrices),
        from_input=d_from_input,
        from_state=_zeros(*record.gates.shape) if sizes.controller == GRU else d_from_input,
        interface=_zeros(*record.interface.shape),
        norm=_zeros(batch, *weights.norm.shape),
        spare=_empty(*d_end.weightings.shape),
    )
    d.hidden[-1] += d_end.hidden
    d.reads[-1] += d_end.reads

    def run(first: int, last: int) -> None:
        history = _empty(_interval(steps) + 1, last - first, d.matrices.shape[1])
        sequence.backward(sizes, weights, mask, record, d, history, first, last)

    _share(run, batch, threads)
    return d


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    """Compiled code checks no index, and a graph may leave sizes open until it runs."""
    if array.shape != shape:
        raise checks.refuse(name, f"of shape {shape}, to fit the sequences", array.shape)


def _interval(steps: int) -> int:
    """The steps between checkpoints that need least memory."""
    return max(math.isqrt(steps), 1)


def _share(run: Callable[[int, int], None], batch: int, threads: int) -> None:
    """Calls `run(first, last)` for all the rows, on `threads` threads or, for 0, on every core."""
    threads = threads or numba.config.NUMBA_DEFAULT_NUM_THREADS
    groups = min(batch, threads * math.ceil(batch / threads / MAX_ROWS))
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


def _aligned(weights: Weights) -> Weights:
    kernels = "reads_kernel", "recurrent_kernel", "interface_kernel"
    return weights._replace(**{name: _copy(getattr(weights, name)) for name in kernels})


def _empty(*shape: int) -> Array:
    return aligned(math.prod(shape)).reshape(shape)


def _zeros(*shape: int) -> Array:
    return zeros(1, math.prod(shape)).reshape(shape)


def _copy(array: Array) -> Array:
    result = _empty(*array.shape)
    result[:] = array
    return result
