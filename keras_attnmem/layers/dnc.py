"""The differentiable neural computer as a sequence layer."""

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
