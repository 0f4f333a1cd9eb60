"""The neural Turing machine as a sequence layer."""

from typing import Any

import keras

from keras_attnmem.layers.memory.base_cell import CELL_ARGUMENTS
from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.layers.memory.ntm_cell import NTMCell
from keras_attnmem.layers.registry import register


@register
class NTM(MemoryRNN):
    """A neural Turing machine (NTM): a recurrent layer with an external memory.

    Graves et al. 2014, "Neural Turing Machines". At each time step, a controller moves its heads
    by content and by shifting them, writes to the memory, and reads it. `NTMCell` gives the
    equations.

    The layer has the weights and the results of `keras.layers.RNN(NTMCell(...))`, but trains
    several times faster and passes its mask on. It computes in float32 under mixed precision.

    Args:
        units: Size of the output. It is required unless a cell is given, either as `cell` or in
            this position, as in `NTM(cell)`.
        memory_size: Number of memory slots, at most 65,536. Defaults to `128`.
        word_size: Size of a slot. Defaults to `20`.
        num_reads: Number of read heads. Defaults to `1`.
        num_writes: Number of write heads. Defaults to `1`.
        controller: `"lstm"`, `"gru"`, `"feedforward"`, or an instance of any Keras RNN cell.
            Defaults to `"lstm"`.
        controller_units: Size of a controller that is given by name. Defaults to `100`.
        cell: A cell to run, in place of `units` and the other arguments of the cell. One that
            overrides `call` runs in Keras's own loop. Defaults to `None`.
        return_sequences: Whether to return the output of every time step, or only the last.
            Defaults to `False`.
        return_state: Whether to also return the final state. Defaults to `False`.
        go_backwards: Whether to process the sequence from its end, and return the outputs in
            that order. Defaults to `False`.
        stateful: Whether each sample's final state is the initial state of the sample at the
            same index in the next batch. Defaults to `False`.
        zero_output_for_mask: Whether a masked step outputs zeros, instead of repeating the
            previous output. Defaults to `False`.
        use_kernel: When to run the sequence in one fused CPU kernel, which needs TensorFlow.
            `"auto"` uses it in `fit`, `evaluate`, `predict` and eager calls. `True` also uses it
            in your own `tf.function` with `training=True`, which then cannot be saved. `False`
            never uses it. The attribute `last_path` tells whether it ran, or why it did not.
            Defaults to `"auto"`.
        restore_mask: Whether, in a functional model, an earlier `RNN`, `Bidirectional` or
            `TimeDistributed` is made to pass on the mask that it drops in Keras 3.16.
            Defaults to `True`.
        **kwargs: The base layer arguments `name`, `dtype`, `trainable` and `activity_regularizer`.

    Call arguments:
        sequences: Tensor of shape `[batch, steps, features]`.
        initial_state: Optional list of tensors of shape `[batch, n]`, as `return_state` gives
            them. Defaults to all zeros.
        mask: Optional boolean tensor of shape `[batch, steps]`. Steps where it is `False` are
            skipped. Defaults to the Keras mask of `sequences`.
        training: Whether the layer runs in training mode. Defaults to `False`.
        sequences_mask: The name under which Keras passes the mask of `sequences` when
            `initial_state` is given. `mask` takes precedence.

    Returns:
        The last output, of shape `[batch, units]`, or with `return_sequences=True` all outputs,
            of shape `[batch, steps, units]`. With `return_state=True`, the tensors of the final
            state follow.

    Example:

        >>> layer = keras_attnmem.NTM(8, memory_size=4, word_size=3, return_sequences=True)
        >>> outputs = layer(keras.Input((10, 5)))
        >>> tuple(outputs.shape)
        (None, 10, 8)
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
        sizes = units, memory_size, word_size, num_reads, controller, controller_units
        named = dict(zip(CELL_ARGUMENTS, sizes, strict=True)) | {"num_writes": num_writes}
        super().__init__(cell, named, **kwargs)
