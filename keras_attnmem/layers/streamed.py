"""A layer that reads earlier steps, as a layer from a chunk of steps and a state to the same."""

from typing import Any

import keras
from keras import layers, ops

from keras_attnmem.backend.keras_compat import with_attributes
from keras_attnmem.layers import cells
from keras_attnmem.layers.memory.flat_cell import FlatCell
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors

_OUTPUT_FIRST = (layers.SimpleRNNCell, layers.GRUCell, layers.LSTMCell, FlatCell)
"""The cells whose first state is their last output."""


def span_of(convolution: keras.Layer) -> int:
    """How many earlier steps it sees."""
    return convolution.dilation_rate[0] * (convolution.kernel_size[0] - 1)


@register
class Streamed(keras.Layer):
    """Runs `layer`, which has a `stream` method or is a causal `Conv1D`, a `ZeroPadding1D` or an
    `RNN`, on inputs of this `width`. The results are the layer's, and then the next state."""

    def __init__(self, layer: keras.Layer, width: int, is_masked: bool, **kwargs: Any) -> None:
        super().__init__(**{"dtype": getattr(layer, "cell", layer).dtype_policy, **kwargs})
        self.layer, self.width, self.is_masked = layer, width, is_masked
        self.supports_masking = self.built = True
        # A masked step repeats an RNN's last output, which must then be in the state.
        self._adds_output = is_masked and not isinstance(
            getattr(layer, "cell", None), _OUTPUT_FIRST
        )

    @property
    def sizes(self) -> list[int]:
        """Of the parts of the state."""
        layer = self.layer
        if hasattr(layer, "stream"):
            return [layer.stream_state_size]
        if isinstance(layer, layers.RNN):
            last = [cells.output_size(layer.cell)] if self._adds_output else []
            return [*last, *cells.state_sizes(layer.cell)]
        steps = span_of(layer) if isinstance(layer, layers.Conv1D) else layer.padding[0]
        return [steps * self.width]

    def call(
        self,
        sequences: Tensor,
        state: Tensor,
        mask: Tensor = None,
        sequences_mask: Tensor = None,
        training: bool = False,
    ) -> Tensors:
        mask = sequences_mask if mask is None else mask
        if hasattr(self.layer, "stream"):
            outputs, state = self.layer.stream(sequences, state, mask)
        elif isinstance(self.layer, layers.RNN):
            outputs, state = self._recur(sequences, state, mask, training)
        else:
            outputs, state = self._after_past(sequences, state)
        return [*keras.tree.flatten(outputs), ops.cast(state, "float32")]

    def _after_past(self, sequences: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The state holds the last inputs, which stand in for the padding."""
        layer, steps = self.layer, self.sizes[0] // self.width
        past = ops.reshape(state, (-1, steps, self.width))
        outputs = seen = ops.concatenate([past, ops.cast(sequences, ops.dtype(past))], axis=1)
        if isinstance(layer, layers.Conv1D):
            outputs = with_attributes(layer, padding="valid").call(seen)
        return outputs, ops.reshape(seen[:, -steps:], (-1, self.sizes[0]))

    def _recur(
        self, sequences: Tensor, state: Tensor, mask: Tensor, training: bool
    ) -> tuple[Tensors, Tensor]:
        layer, ends = self.layer, [sum(self.sizes[:i]) for i in range(1, len(self.sizes))]
        parts = ops.split(state, ends, axis=1) if ends else [state]
        last, states = parts[0], parts[self._adds_output :]
        if sequences.shape[1] == 1:
            output, new = cells.step_cell(layer.cell, sequences[:, 0], states, training)
            outputs = output[:, None]
        else:
            whole = with_attributes(layer, return_sequences=True, return_state=True, stateful=False)
            vars(whole).update(zero_output_for_mask=False, unroll=False)
            nested = keras.tree.pack_sequence_as(layer.get_initial_state(1), states)
            outputs, *new = keras.tree.flatten(whole.call(sequences, nested, mask, training))
        outputs, *new = (ops.cast(x, self.compute_dtype) for x in (outputs, *new))
        if mask is not None:
            mask = ops.cast(mask, "bool")
            started = ops.cumsum(ops.cast(mask, "int32"), axis=1) > 0
            outputs = ops.where(started[:, :, None], outputs, last[:, None])
            new = [cells.where_rows(started[:, -1], *x) for x in zip(new, states, strict=True)]
        state = ops.concatenate([outputs[:, -1], *new] if self._adds_output else new, axis=1)
        if mask is not None and layer.zero_output_for_mask:
            outputs = ops.where(mask[:, :, None], outputs, 0.0)
        results = [outputs if layer.return_sequences else outputs[:, -1]]
        results += new if layer.return_state else []
        return [ops.cast(x, layer.compute_dtype) for x in results], state

    def compute_output_spec(self, sequences: Tensor, state: Tensor, **kwargs: Any) -> Tensors:
        outputs = keras.tree.flatten(self.layer.compute_output_spec(sequences))
        return [*outputs, keras.KerasTensor(state.shape, "float32")]

    def compute_mask(self, sequences: Tensor, mask: Tensor) -> Tensors:
        passes_on = self.layer.supports_masking and getattr(self.layer, "return_sequences", True)
        return [mask if passes_on else None, None]

    def get_config(self) -> dict[str, Any]:
        layer = keras.saving.serialize_keras_object(self.layer)
        return {
            **super().get_config(),
            "layer": layer,
            "width": self.width,
            "is_masked": self.is_masked,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Streamed":
        return cls(**{**config, "layer": keras.saving.deserialize_keras_object(config["layer"])})
