"""The arrays of a batch, and the threads that share it. Each takes a few rows through the whole
sequence, so that they never wait for each other."""

import math
from typing import NamedTuple

from keras_attnmem.backend.fused import sequence
from keras_attnmem.backend.fused.matrices import Array
from keras_attnmem.backend.fused.sequence import Gradients, Record, Weights
from keras_attnmem.backend.fused.sizes import GRU, Sizes
from keras_attnmem.backend.fused.threads import check_shape, copied, empty, share, zeroed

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
    check_shape("mask", mask.T, (batch, steps))
    for part in start:
        check_shape("initial_state", part, (batch, part.shape[1]))
    interval, weights = _interval(steps), _aligned(weights)
    kept = steps if for_gradient else 1
    interface_shape = (kept, batch, len(weights.interface_bias))

    def from_start(first: Array, count: int) -> Array:
        array = empty(count, *first.shape)
        array[0] = first
        return array

    record = Record(
        hidden=from_start(start.hidden, steps + 1),
        reads=from_start(start.reads, steps + 1),
        cells=from_start(start.cells, kept + 1),
        weightings=from_start(start.weightings, kept + 1),
        gates=empty(kept, *projected.shape[1:]),
        interface=empty(*interface_shape),
        activated=empty(*interface_shape),
        slopes=empty(*interface_shape),
        checkpoints=empty(-(-steps // interval) if for_gradient else 0, *start.matrices.shape),
    )
    matrices = copied(start.matrices)

    def run(first: int, last: int) -> None:
        sequence.forward(sizes, weights, projected, mask, record, matrices, interval, first, last)

    share(run, batch, threads, MAX_ROWS)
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
        check_shape("output_gradients", given, shape)
    d_from_input = zeroed(*record.gates.shape)
    d = Gradients(
        hidden=copied(d_hidden),
        reads=copied(d_reads),
        cells=copied(d_end.cells),
        weightings=copied(d_end.weightings),
        matrices=copied(d_end.matrices),
        from_input=d_from_input,
        from_state=zeroed(*record.gates.shape) if sizes.controller == GRU else d_from_input,
        interface=zeroed(*record.interface.shape),
        norm=zeroed(batch, *weights.norm.shape),
        spare=empty(*d_end.weightings.shape),
    )
    d.hidden[-1] += d_end.hidden
    d.reads[-1] += d_end.reads

    def run(first: int, last: int) -> None:
        history = empty(_interval(steps) + 1, last - first, d.matrices.shape[1])
        sequence.backward(sizes, weights, mask, record, d, history, first, last)

    share(run, batch, threads, MAX_ROWS)
    return d


def _interval(steps: int) -> int:
    """The steps between checkpoints that need least memory."""
    return max(math.isqrt(steps), 1)


def _aligned(weights: Weights) -> Weights:
    kernels = "reads_kernel", "recurrent_kernel", "interface_kernel"
    return weights._replace(**{name: copied(getattr(weights, name)) for name in kernels})
