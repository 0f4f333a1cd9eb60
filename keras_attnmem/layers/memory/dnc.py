"""The differentiable neural computer as a sequence layer."""

from typing import Any

import keras

from keras_attnmem.layers.memory.base_cell import CELL_ARGUMENTS
from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.layers.memory.dnc_cell import DNCCell
from keras_attnmem.layers.registry import register


@register
class DNC(MemoryRNN):
    """A differentiable neural computer (DNC): a recurrent layer with an external memory.

    Graves et al. 2016, "Hybrid computing using a neural network with dynamic external memory".
    At each time step, a controller writes to the memory by content or to unused slots, and reads
    it by content or in the order of the writes. `DNCCell` gives the equations.

    The layer has the weights and the results of `keras.layers.RNN(DNCCell(...))`, but trains
    several times faster and passes its mask on. It computes in float32 under mixed precision.

    Args:
        units: Size of the output. It is required unless a cell is given, either as `cell` or in
            this position, as in `DNC(cell)`.
        memory_size: Number of memory slots, N. It is at most 4,096, or 65,536 with
            `use_links=False`. Defaults to `32`.
        word_size: Size of a slot, W. Defaults to `16`.
        num_reads: Number of read heads, R. Defaults to `2`.
        controller: `"lstm"`, `"gru"`, `"feedforward"`, or an instance of any Keras RNN cell.
            Defaults to `"lstm"`.
        controller_units: Size of a controller that is given by name. Defaults to `64`.
        cell: A cell to run, in place of `units` and the other arguments of the cell. One that
            overrides `call` runs in Keras's own loop. Defaults to `None`.
        use_links: Whether to record the order of writes in temporal links. Without them, reads
            are by content alone and the cost is linear in `memory_size` (Franke et al. 2018).
            Defaults to `True`.
        use_lookup_mask: Whether each content look-up learns which part of a word is its key
            (Csordás & Schmidhuber 2019). Defaults to `False`.
        use_deallocation: Whether freeing a slot also erases its content (Csordás & Schmidhuber
            2019). Defaults to `False`.
        use_link_sharpening: Whether the weightings that follow links are sharpened (Csordás &
            Schmidhuber 2019). It needs `use_links=True`. Defaults to `False`.
        use_layer_norm: Whether to apply layer normalization to the interface vector (Franke et
            al. 2018). Defaults to `False`.
        bypass_dropout: Dropout rate on the direct path from the controller to the output, which
            pushes the model to use its memory (Franke et al. 2018). Defaults to `0.0`.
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

        >>> layer = keras_attnmem.DNC(8, memory_size=4, word_size=3, return_sequences=True)
        >>> outputs = layer(keras.Input((10, 5)))
        >>> tuple(outputs.shape)
        (None, 10, 8)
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
        sizes = units, memory_size, word_size, num_reads, controller, controller_units
        super().__init__(cell, dict(zip(CELL_ARGUMENTS, sizes, strict=True)), **kwargs)
