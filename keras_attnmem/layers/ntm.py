"""The neural Turing machine as a sequence layer."""

from typing import Any

import keras

from keras_attnmem.layers.memory_rnn import MemoryRNN
from keras_attnmem.layers.ntm_cell import NTMCell
from keras_attnmem.layers.registry import register


@register
class NTM(MemoryRNN):
    """A neural Turing machine over `[batch, steps, features]`.

    It has the weights and the results of `RNN(NTMCell(...))`, trains several times faster, and
    passes its mask on. It takes the arguments of `NTMCell`, then `return_sequences`,
    `return_state`, `go_backwards` and `stateful` as `keras.layers.LSTM` does.
    """

    cell_class = NTMCell

    def __init__(
        self,
        units: int,
        memory_size: int = 128,
        word_size: int = 20,
        num_reads: int = 1,
        num_writes: int = 1,
        controller: str | keras.Layer = "lstm",
        controller_units: int = 100,
        **kwargs: Any,
    ) -> None:
        sizes = units, memory_size, word_size, num_reads, num_writes
        super().__init__(*sizes, controller, controller_units, **kwargs)
