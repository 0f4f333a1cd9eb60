"""The differentiable neural computer as a sequence layer."""

from typing import Any

import keras

from keras_attnmem.layers.dnc_cell import DNCCell
from keras_attnmem.layers.memory_rnn import MemoryRNN
from keras_attnmem.layers.registry import register


@register
class DNC(MemoryRNN):
    """A differentiable neural computer over `[batch, steps, features]`.

    It has the weights and the results of `RNN(DNCCell(...))`, trains several times faster, and
    passes its mask on. It takes the arguments of `DNCCell`, then `return_sequences`,
    `return_state`, `go_backwards` and `stateful` as `keras.layers.LSTM` does.
    """

    cell_class = DNCCell

    def __init__(
        self,
        units: int,
        memory_size: int = 32,
        word_size: int = 16,
        num_reads: int = 2,
        controller: str | keras.Layer = "lstm",
        controller_units: int = 64,
        **kwargs: Any,
    ) -> None:
        sizes = units, memory_size, word_size, num_reads
        super().__init__(*sizes, controller, controller_units, **kwargs)
