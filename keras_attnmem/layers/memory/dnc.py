"""The differentiable neural computer as a sequence layer."""

from typing import Any

import keras

from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.layers.memory.dnc_cell import DNCCell
from keras_attnmem.layers.registry import register


@register
class DNC(MemoryRNN):
    """A differentiable neural computer over `[batch, steps, features]`.

    It has the weights and the results of `RNN(DNCCell(...))`, trains several times faster, and
    passes its mask on. It takes the arguments of `DNCCell`, then `return_sequences`,
    `return_state`, `go_backwards` and `stateful` as `keras.layers.LSTM` does.

    `DNC(cell)` runs a cell of your own. One that has its own `call` runs on Keras's loop.
    """

    cell_class = DNCCell

    def __init__(
        self,
        units: int | keras.Layer | None = None,
        memory_size: int = 32,
        word_size: int = 16,
        num_reads: int = 2,
        controller: str | keras.Layer = "lstm",
        controller_units: int = 64,
        *,
        cell: keras.Layer | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(units, keras.Layer):
            cell, units = units, None
        sizes = {
            "units": units,
            "memory_size": memory_size,
            "word_size": word_size,
            "num_reads": num_reads,
            "controller": controller,
            "controller_units": controller_units,
        }
        super().__init__(cell, sizes, **kwargs)
