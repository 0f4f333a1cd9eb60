"""The neural Turing machine as a sequence layer."""

from keras_attnmem.layers.ntm_cell import NTMCell
from keras_attnmem.layers.memory_rnn import MemoryRNN
from keras_attnmem.layers.registry import register


@register
class NTM(MemoryRNN):
    """A neural Turing machine over `[batch, steps, features]`.

    It has the weights and the results of `RNN(NTMCell(...))`, trains several times faster, and
    passes its mask on. It takes the arguments of `NTMCell`, then `return_sequences`,
    `return_state`, `go_backwards` and `stateful` as `keras.layers.LSTM` does.
    """

    cell_class = NTMCell
