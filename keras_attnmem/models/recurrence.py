"""The recurrent layer of the library's own models."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import Loop
from keras_attnmem.layers.cells import StockCell, where_rows
from keras_attnmem.ops import Tensor, Tensors

CELLS = {"gru": keras.layers.GRUCell, "lstm": keras.layers.LSTMCell}


class Recurrence(keras.Layer):
    """Keras's GRU or LSTM, with every product that can be taken out of the loop taken out.

    It returns all the outputs, in the order of the inputs, and the state after the last step run.
    A masked step leaves the state alone. It uses no cuDNN op, which stock TF Serving lacks.
    """

    def __init__(self, cell: str, units: int, go_backwards: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cell, self.units, self.go_backwards = CELLS[cell](units), units, go_backwards

    def build(self, sequences_shape: checks.Shape) -> None:
        self.cell.build((None, sequences_shape[-1]))

    def call(
        self,
        sequences: Tensor,
        state: Tensors | None = None,
        is_real: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Tensors]:
        cell = StockCell(self.cell)

        def step(state: Tensors, inputs: Tensors, _: bool) -> tuple[Tensors, Tensors]:
            new = cell.advance(inputs[0], state)
            if is_real is not None:
                new = [where_rows(inputs[1], *pair) for pair in zip(new, state, strict=True)]
            return new, new[:1]

        def in_order(x: Tensor) -> Tensor:
            return ops.flip(x, axis=1) if self.go_backwards else x

        given = [cell.project(in_order(sequences))]
        given += [] if is_real is None else [in_order(is_real)]
        first = state or self.cell.get_initial_state(ops.shape(sequences)[0])
        last, (outputs,) = Loop(step, self, [cell.recurrent_kernel])(first, given, training)
        return in_order(outputs), last
