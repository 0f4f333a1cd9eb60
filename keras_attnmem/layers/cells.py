"""Driving any Keras cell from a loop of our own, with its state as a flat list."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem.backend.keras_compat import is_stock_cell
from keras_attnmem.backend.loop import product
from keras_attnmem.ops import Tensor, Tensors, recurrence

CellStep = Callable[[Tensor, Tensors, bool], tuple[Tensor, Tensors]]


def is_cell(layer: Any) -> bool:
    """Whether `layer` can go inside `keras.layers.RNN`."""
    is_sequence_layer = isinstance(layer, keras.layers.RNN)
    return isinstance(layer, keras.Layer) and hasattr(layer, "state_size") and not is_sequence_layer


def state_sizes(cell: keras.Layer) -> list[int]:
    """The width of each tensor in the flat state."""
    return keras.tree.flatten(cell.state_size)


def output_size(cell: keras.Layer) -> int:
    """The width of the cell's output."""
    return getattr(cell, "output_size", None) or state_sizes(cell)[0]


def step_cell(
    cell: keras.Layer, inputs: Tensor, state: Tensors, training: bool
) -> tuple[Tensor, Tensors]:
    """One step. Dropout draws a new mask each time."""
    if keras.tree.is_nested(cell.state_size):
        state = keras.tree.pack_sequence_as(list(cell.state_size), state)
    output, state = cell(inputs, state, training=training)
    # Keras's cells cache their dropout masks and count on their own RNN to clear them.
    for part in getattr(cell, "cells", [cell]):
        if hasattr(part, "reset_dropout_mask"):
            part.reset_dropout_mask()
            part.reset_recurrent_dropout_mask()
    return output, keras.tree.flatten(state)


class StockCell:
    """A `GRUCell` or `LSTMCell` with its default options, taken apart for the length of a call,
    so that a loop can treat its products as it likes. `multiply` takes them."""

    def __init__(
        self, cell: keras.Layer, multiply: Callable[[Tensor, Tensor], Tensor] = product
    ) -> None:
        self._multiply = multiply
        weights = cell.kernel, cell.recurrent_kernel, cell.bias
        self._dtype = cell.compute_dtype
        self.kernel, self.recurrent_kernel, bias = (ops.cast(w, self._dtype) for w in weights)
        self._is_gru = isinstance(cell, keras.layers.GRUCell)
        self._biases = ops.unstack(bias) if self._is_gru else [bias]

    def project(self, inputs: Tensor) -> Tensor:
        """The inputs' share of the gates."""
        return ops.add(self._multiply(ops.cast(inputs, self._dtype), self.kernel), self._biases[0])

    def advance(self, projected: Tensor, state: Tensors) -> Tensors:
        """The next state, whose first tensor is the output."""
        state = [ops.cast(x, self._dtype) for x in state]
        from_state = self._multiply(state[0], self.recurrent_kernel)
        if self._is_gru:
            return recurrence.gru(projected, ops.add(from_state, self._biases[1]), state)
        return recurrence.lstm(projected, from_state, state)


def bind(cell: keras.Layer) -> tuple[CellStep, Tensors]:
    """`cell`'s step for the length of a call, and the kernels that it passes to `product`."""
    if not is_stock_cell(cell):
        return functools.partial(step_cell, cell), []
    stock = StockCell(cell)

    def step(inputs: Tensor, state: Tensors, _: bool) -> tuple[Tensor, Tensors]:
        state = stock.advance(stock.project(inputs), state)
        return state[0], state

    return step, [stock.kernel, stock.recurrent_kernel]


def where_rows(rows: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """`new` in the rows where `rows` `[batch]` is True, and `old` in the others."""
    return ops.where(ops.reshape(rows, (-1, *[1] * (len(new.shape) - 1))), new, old)


def last_step(sequences: Tensor, default: Tensor) -> Tensor:
    """`sequences[:, -1]`, or `default` if there are no steps."""
    default = ops.cast(default, ops.dtype(sequences))
    return ops.concatenate([default[:, None], sequences[:, -1:]], axis=1)[:, -1]
