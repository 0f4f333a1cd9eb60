"""The neural Turing machine as a sequence layer."""

from typing import Any

import keras

from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.layers.memory.ntm_cell import NTMCell
from keras_attnmem.layers.registry import register


@register
class NTM(MemoryRNN):
    """A neural Turing machine over `[batch, steps, features]`.

    It has the weights and the results of `RNN(NTMCell(...))`, trains several times faster, and
    passes its mask on. It takes the arguments of `NTMCell`, then `return_sequences`,
    `return_state`, `go_backwards` and `stateful` as `keras.layers.LSTM` does.

    `NTM(cell)` runs a cell of your own. One that has its own `call` runs on Keras's loop.
    """

    cell_class = NTMCell

    def __init__(
        self,
        units: int | keras.Layer | None = None,
        memory_size: int = 128,
        word_size: int = 20,
        num_reads: int = 1,
        num_writes: int = 1,
        controller: str | keras.Layer = "lstm",
        controller_units: int = 100,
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
            "num_writes": num_writes,
            "controller": controller,
            "controller_units": controller_units,
        }
        super().__init__(cell, sizes, **kwargs)
