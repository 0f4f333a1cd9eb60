"""The decoder of the models without attention."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import Loop
from keras_attnmem.layers import cells
from keras_attnmem.layers.attention.decoder import DecoderStep
from keras_attnmem.ops import Tensor, Tensors


class ContextDecoder(keras.Layer):
    """Stands in for `AttentionDecoder`, with a memory `[batch, 1, n]` that is one fixed context.

    The context is given to the cell and follows its output at each step (Cho et al. 2014). With
    `use_context=False` the decoder has only its first state (Sutskever et al. 2014).
    """

    def __init__(self, cell: keras.Layer, use_context: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cell, self.use_context = cell, use_context

    def build(self, sequences_shape: checks.Shape, memory_shape: checks.Shape) -> None:
        context = memory_shape[-1] if self.use_context else 0
        self.cell.build((None, sequences_shape[-1] + context))
        self.output_size = cells.output_size(self.cell) + context

    def start(
        self, memory: Tensor, memory_mask: Any, initial_state: Tensors
    ) -> tuple[DecoderStep, Tensors]:
        """As `AttentionDecoder.start`. The attention weights in the state have no slots."""
        return self._bind(memory, initial_state)[:2]

    def _bind(self, memory: Tensor, initial_state: Tensors) -> tuple[DecoderStep, Tensors, Tensors]:
        step_cell, kernels = cells.bind(self.cell)

        def step(inputs: Tensor, state: Tensors, training: bool = False) -> tuple[Tensor, Tensors]:
            weights, context, *inner = state
            seen = [context] if self.use_context else []
            inputs = ops.concatenate([inputs, *seen], axis=-1)
            hidden, inner = step_cell(inputs, inner, training)
            return ops.concatenate([hidden, *seen], axis=-1), [weights, context, *inner]

        return step, [memory[:, 0, :0], memory[:, 0], *initial_state], kernels

    def call(
        self,
        sequences: Tensor,
        memory: Tensor,
        memory_mask: Any = None,
        initial_state: Any = None,
        training: bool = False,
    ) -> Tensor:
        step, first, kernels = self._bind(memory, initial_state)

        def loop_step(state: Tensors, inputs: Tensors, training: bool) -> tuple[Tensors, Tensors]:
            outputs, state = step(inputs[0], state, training)
            return state, [outputs]

        return Loop(loop_step, self, kernels)(first, [sequences], training)[1][0]
