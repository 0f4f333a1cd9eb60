"""The gated delta network as a sequence layer."""

import functools
from typing import Any

import keras

from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.layers.memory.delta_net_cell import DeltaNetCell
from keras_attnmem.layers.memory.loop import SequenceLoop
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class DeltaNet(MemoryRNN):
    """A gated delta network: a recurrent layer whose memory stores values under keys.

    Yang, Kautz & Hatamizadeh 2025, "Gated Delta Networks". At each time step, every head replaces
    what its memory holds under a key, and reads it with a query. `DeltaNetCell` gives the
    equations. Use the layer as you would an `LSTM`, where a model must recall particular inputs.

    It has the weights and the results of `keras.layers.RNN(DeltaNetCell(...))`, but trains many
    times faster and passes its mask on. Time and memory are linear in the length, and the state
    has a fixed size. It computes in float32 under mixed precision.

    Args:
        units: Size of the output. It is required unless a cell is given, either as `cell` or in
            this position, as in `DeltaNet(cell)`.
        num_heads: Number of memories. Defaults to one for every 32 units, and at least 2.
        key_size: Size of a head's keys, which is about how many values it can keep apart.
            Defaults to `32`.
        value_size: Size of a head's values. Defaults to `32`.
        rule: How a memory is updated, named as in ONNX's `LinearAttention`. `"gated_delta"` is
            the above. `"delta"` never decays, `"gated"` writes β k vᵀ without erasing, and
            `"linear"` does neither. Defaults to `"gated_delta"`.
        kernel_size: Number of steps that the convolution sees, from 2 to 16. Defaults to `4`.
        use_negative_eigenvalues: Whether β goes up to 2, so that a write can flip what is stored
            (Grazzi et al. 2025). Tracking a state, such as parity, needs it. Defaults to `False`.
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

        >>> layer = keras_attnmem.DeltaNet(64, return_sequences=True)
        >>> outputs = layer(keras.Input((None, 5)))
        >>> tuple(outputs.shape)
        (None, None, 64)
    """

    cell_class = DeltaNetCell

    def __init__(
        self,
        units: int | keras.Layer | None = None,
        num_heads: int | None = None,
        key_size: int = 32,
        value_size: int = 32,
        rule: str = "gated_delta",
        *,
        cell: keras.Layer | None = None,
        **kwargs: Any,
    ) -> None:
        sizes = {"num_heads": num_heads, "key_size": key_size, "value_size": value_size}
        super().__init__(cell, {"units": units, **sizes, "rule": rule}, **kwargs)

    def _obstacle(self) -> str | None:
        return None

    def _loop(self, on_kernel: bool) -> SequenceLoop:
        def loop(
            cell: Any, sequences: Tensor, states: Tensors, mask: Tensor | None, training: bool
        ) -> tuple[Tensor, Tensors]:
            heads = cell.heads
            if on_kernel:  # Numba is slow to import, and most programs never come here.
                from keras_attnmem.backend.fused import delta_adapter

                heads = functools.partial(delta_adapter.heads, heads, cell.erases, training)
            return cell.over_sequence(heads, sequences, states, mask)

        return loop
