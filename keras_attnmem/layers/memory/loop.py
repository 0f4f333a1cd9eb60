"""Running a memory cell over a sequence."""

import functools
from collections.abc import Callable
from typing import Any

from keras import ops

from keras_attnmem.backend.loop import Loop
from keras_attnmem.layers.cells import last_step, where_rows
from keras_attnmem.layers.memory.base_cell import MemoryCell
from keras_attnmem.layers.memory.flat_cell import FlatCell
from keras_attnmem.ops import Tensor, Tensors

SequenceLoop = Callable[[Any, Tensor, Tensors, Tensor | None, bool], tuple[Tensor, Tensors]]
"""`plain_loop`, or the kernel's."""


def run(
    cell: FlatCell,
    loop: SequenceLoop,
    sequences: Tensor,
    states: Tensors,
    mask: Tensor | None,
    training: bool,
) -> tuple[Tensor, Tensors]:
    """Every step's output, and the last state. A masked step repeats the output and state of
    the step before, or gives zeros if there was none."""
    cell._check_call(sequences.shape, "batch, steps, features", states)
    features, inner = loop(cell, sequences, states[1:], mask, training)
    outputs = cell._emit(features, training)
    if mask is None:
        return outputs, [last_step(outputs, states[0]), *inner]
    started = ops.cumsum(ops.cast(mask, "int32"), axis=1) > 0
    outputs = ops.where(started[:, :, None], outputs, 0.0)
    last = where_rows(ops.any(mask, axis=1), last_step(outputs, states[0]), states[0])
    return outputs, [last, *inner]


def plain_loop(
    cell: MemoryCell, sequences: Tensor, states: Tensors, mask: Tensor | None, training: bool
) -> tuple[Tensor, Tensors]:
    """Every step's [h; r], and the last state. Both states are without the last output."""
    loop, inner = Loop(functools.partial(_masked_step, cell), cell), cell._unflatten(states)
    if mask is None:
        inner, (features,) = loop(inner, [sequences], training)
    else:
        width = cell._hidden_size + cell.num_reads * cell.word_size
        blank = ops.zeros((ops.shape(sequences)[0], width), cell.dtype)
        (*inner, _), (features,) = loop([*inner, blank], [sequences, mask], training)
    return features, cell._flatten(inner)


def _masked_step(
    cell: MemoryCell, states: Tensors, inputs: Tensors, training: bool
) -> tuple[Tensors, Tensors]:
    """`cell.call` on states in their natural shapes, without its output layer. With a mask as
    second input, the last features follow the state, to be repeated."""
    own = states[: len(cell.state_size) - 1]
    controller_state, previous = cell._named(own)
    hidden, controller_state = cell._control(inputs[0], previous.reads, controller_state, training)
    access = cell._training_access.compiled if training else cell.access
    state = access(cell._interface(hidden), previous)
    features, new = cell._with_reads(hidden, state.reads), cell._listed(controller_state, state)
    if len(inputs) == 1:
        return new, [features]
    new = [where_rows(inputs[1], *pair) for pair in zip([*new, features], states, strict=True)]
    return new, new[-1:]
