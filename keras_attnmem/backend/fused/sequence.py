"""The loop over time, forward and backward, for the rows `first` to `last` of a batch.

The weightings of a memory are recorded at every step, but its matrices only at checkpoints. Going
backward, the matrices between two checkpoints are made again by repeating the writes.
"""

from typing import NamedTuple

import numpy as np

from keras_attnmem.backend.fused import controllers, dnc, ntm
from keras_attnmem.backend.fused.activations import activate, layer_norm, layer_norm_gradient
from keras_attnmem.backend.fused.compiling import (
    by_memory,
    entry_point,
    equation,
    flush_denormals,
    inlined,
)
from keras_attnmem.backend.fused.matrices import (
    ONE,
    Array,
    add,
    add_product,
    add_product_transposed,
    copy,
    zeros,
)
from keras_attnmem.backend.fused.sizes import GRU, LSTM, Sizes
from keras_attnmem.constants import MAX_STATE_GRADIENT

LIMIT = np.float32(MAX_STATE_GRADIENT)

split_interface = by_memory(dnc.split_interface, ntm.split_interface)
split_state = by_memory(dnc.split_state, ntm.split_state)
step = by_memory(dnc.step, ntm.step)
write = by_memory(dnc.write, ntm.write)
step_gradient = by_memory(dnc.step_gradient, ntm.step_gradient)


class Weights(NamedTuple):
    """Those of the cell's weights that a step uses."""

    reads_kernel: Array  # [reads, gates]
    recurrent_kernel: Array  # [units, gates], with no rows in a feed-forward controller
    recurrent_bias: Array  # [gates]
    interface_kernel: Array  # [units, interface]
    interface_bias: Array  # [interface]
    norm: Array  # [2, interface]: γ and β
    activations: Array  # [interface], integers


class Record(NamedTuple):
    """What the forward loop leaves, each `[steps, batch, n]`. A state has the start as well.

    If no gradient is wanted, only `hidden` and `reads` have room for every step.
    """

    hidden: Array
    reads: Array
    cells: Array  # an LSTM's c, or what a GRU resets
    weightings: Array
    gates: Array
    interface: Array
    activated: Array  # the interface, normalised and through its activations
    slopes: Array
    checkpoints: Array  # of the matrices


class Gradients(NamedTuple):
    """Those of a `Record`, and of the last state, which become those of the first."""

    hidden: Array
    reads: Array
    cells: Array  # [batch, n]
    weightings: Array  # [batch, n]
    matrices: Array  # [batch, n]
    from_input: Array
    from_state: Array  # the same array, but for a GRU
    interface: Array
    norm: Array  # [batch, 2, interface]
    spare: Array  # room for a second `weightings`


@entry_point
def forward(
    sizes: Sizes,
    weights: Weights,
    projected: Array,
    mask: Array,
    record: Record,
    matrices: Array,
    interval: int,
    first: int,
    last: int,
) -> None:
    """Fills `record`, and takes `matrices` `[batch, n]` to their end. Where `mask` `[steps, batch]`
    is False the state stays as it is."""
    flush_denormals()
    hidden, reads, cells, weightings, gates, interface, activated, slopes, checkpoints = record
    from_state = zeros(last - first, gates.shape[2])
    for t in range(len(mask)):
        now, before, after = t % len(gates), t % len(cells), (t + 1) % len(cells)
        for b in range(first, last):
            copy(gates[now, b], projected[t, b])
            copy(from_state[b - first], weights.recurrent_bias)
            copy(interface[now, b], weights.interface_bias)
            if len(checkpoints) and t % interval == 0:
                copy(checkpoints[t // interval, b], matrices[b])
        add_product(gates[now][first:last], reads[t][first:last], weights.reads_kernel)
        add_product(from_state, hidden[t][first:last], weights.recurrent_kernel)

        for b in range(first, last):
            x, u, h, c = gates[now, b], from_state[b - first], hidden[t + 1, b], cells[after, b]
            if not mask[t, b]:
                copy(h, hidden[t, b])
                copy(c, cells[before, b])
            elif sizes.controller == LSTM:
                controllers.lstm(x, u, cells[before, b], h, c)
            elif sizes.controller == GRU:
                controllers.gru(x, u, hidden[t, b], h, c)
            else:
                controllers.feedforward(x, h)
        add_product(interface[now][first:last], hidden[t + 1][first:last], weights.interface_kernel)

        for b in range(first, last):
            old, new = weightings[before, b], weightings[after, b]
            if mask[t, b]:
                vector = interface[now, b]
                if sizes.use_layer_norm:
                    vector = layer_norm(vector, weights.norm)
                activate(activated[now, b], slopes[now, b], vector, weights.activations)
                new.fill(0)
                reads[t + 1, b].fill(0)
                _step(sizes, activated[now, b], old, new, matrices[b], reads[t + 1, b])
            else:
                copy(new, old)
                copy(reads[t + 1, b], reads[t, b])


@entry_point
def backward(
    sizes: Sizes,
    weights: Weights,
    mask: Array,
    record: Record,
    d: Gradients,
    history: Array,
    first: int,
    last: int,
) -> None:
    """Fills `d`. `history` is room for the matrices of these rows from one checkpoint to the next:
    `[interval + 1, rows, n]`."""
    flush_denormals()
    interval = len(history) - 1
    for t in range(len(mask) - 1, -1, -1):
        since = t % interval
        for b in range(first, last):
            if since == interval - 1 or t == len(mask) - 1:
                copy(history[0, b - first], record.checkpoints[t // interval, b])
                for k in range(since + 1):
                    matrices, then = history[k + 1, b - first], t - since + k
                    copy(matrices, history[k, b - first])
                    if mask[then, b]:
                        _repeat_write(sizes, record, then, b, matrices)
            if mask[t, b]:
                before, after = history[since, b - first], history[since + 1, b - first]
                _memory_gradient(sizes, weights, record, d, t, b, before, after)
            else:
                add(d.reads[t, b], d.reads[t + 1, b], ONE)
        d_hidden, d_interface = d.hidden[t + 1][first:last], d.interface[t][first:last]
        add_product_transposed(d_hidden, d_interface, weights.interface_kernel)

        for b in range(first, last):
            if mask[t, b]:
                _controller_gradient(sizes, record, d, t, b)
            else:
                add(d.hidden[t, b], d.hidden[t + 1, b], ONE)
        d_x, d_u = d.from_input[t][first:last], d.from_state[t][first:last]
        add_product_transposed(d.reads[t][first:last], d_x, weights.reads_kernel)
        add_product_transposed(d.hidden[t][first:last], d_u, weights.recurrent_kernel)

        for b in range(first, last):
            memory = d.matrices[b, : sizes.word_size * sizes.memory_size]
            for part in (d.hidden[t, b], d.reads[t, b], d.cells[b], d.weightings[b], memory):
                _clip(part)


@inlined
def _step(
    sizes: Sizes, values: Array, old: Array, new: Array, matrices: Array, reads: Array
) -> None:
    reads = reads.reshape(sizes.num_reads, sizes.word_size)
    states = split_state(sizes, old, matrices), split_state(sizes, new, matrices)
    step(sizes, split_interface(sizes, values), states[0], states[1], reads)


@inlined
def _repeat_write(sizes: Sizes, record: Record, t: int, b: int, matrices: Array) -> None:
    values = record.activated[t, b]
    old, new = record.weightings[t, b], record.weightings[t + 1, b]
    states = split_state(sizes, old, matrices), split_state(sizes, new, matrices)
    write(sizes, split_interface(sizes, values), states[0], states[1])


@inlined
def _memory_gradient(
    sizes: Sizes,
    weights: Weights,
    record: Record,
    d: Gradients,
    t: int,
    b: int,
    before: Array,
    after: Array,
) -> None:
    values, slopes = record.activated[t, b], record.slopes[t, b]
    old, new = record.weightings[t, b], record.weightings[t + 1, b]
    d_old, d_new, d_interface = d.weightings[b], d.spare[b], d.interface[t, b]
    copy(d_new, d_old)
    d_old.fill(0)
    d_reads = d.reads[t + 1, b].reshape(sizes.num_reads, sizes.word_size)
    step_gradient(
        sizes,
        split_interface(sizes, values),
        split_state(sizes, old, before),
        split_state(sizes, new, after),
        d_reads,
        split_interface(sizes, d_interface),
        split_state(sizes, d_old, d.matrices[b]),
        split_state(sizes, d_new, d.matrices[b]),
    )
    for i in range(len(slopes)):
        d_interface[i] *= slopes[i]
    if sizes.use_layer_norm:
        layer_norm_gradient(d_interface, record.interface[t, b], weights.norm, d.norm[b])


@inlined
def _controller_gradient(sizes: Sizes, record: Record, d: Gradients, t: int, b: int) -> None:
    d_h, d_x, gates = d.hidden[t + 1, b], d.from_input[t, b], record.gates[t, b]
    c, new_c = record.cells[t, b], record.cells[t + 1, b]
    if sizes.controller == LSTM:
        controllers.lstm_gradient(d_h, d.cells[b], gates, c, new_c, d_x)
    elif sizes.controller == GRU:
        h, d_u = record.hidden[t, b], d.from_state[t, b]
        controllers.gru_gradient(d_h, gates, new_c, h, d.hidden[t, b], d_x, d_u)
    else:
        controllers.feedforward_gradient(d_h, record.hidden[t + 1, b], d_x)


@equation
def _clip(vector: Array) -> None:
    for i in range(len(vector)):
        x = LIMIT if vector[i] > LIMIT else vector[i]
        vector[i] = -LIMIT if x < -LIMIT else x
