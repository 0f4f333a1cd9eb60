"""A recurrent decoder that attends to a memory at each step."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import freeze_parts, mask_of
from keras_attnmem.backend.loop import Loop, product
from keras_attnmem.errors import InputError
from keras_attnmem.layers import cells
from keras_attnmem.layers.attention.base import Attention
from keras_attnmem.layers.masks import MaskedLayer, joint_mask
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors

ORDERS = ("bahdanau", "luong")

DecoderStep = Callable[..., tuple[Tensor, Tensors]]
"""`step(inputs, state, training=False) -> (outputs, state)`."""


@register
class AttentionDecoder(MaskedLayer):
    """A recurrent decoder whose cell attends to a memory at each time step.

    In the order of Bahdanau et al. 2015, the cell's previous output is the query, and the context
    is an input of the cell:

        c_i = attend(s_{i-1})        s_i = cell([y_i; c_i])        output = [s_i; c_i]

    In the order of Luong et al. 2015, the cell runs first, with the decoder's previous output as
    an input ("input feeding"), and its new output is the query:

        h_i = cell([y_i; h̃_{i-1}])      c_i = attend(h_i)      output = h̃_i = tanh(W [c_i; h_i])

    Args:
        cell: Any Keras RNN cell, such as `GRUCell`, `StackedRNNCells` or `DNCCell`.
        attention: An instance of any subclass of `Attention`.
        order: `"bahdanau"` or `"luong"`. Defaults to `"bahdanau"`.
        use_input_feeding: Whether the cell receives the previous output. It applies only to
            `order="luong"`. Defaults to `True`.
        return_state: Whether to also return the final state, in the form that `start` describes.
            Defaults to `False`.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        sequences: Tensor of shape `[batch, steps, features]`, usually the embedded previous tokens.
        memory: Tensor of shape `[batch, slots, dv]`, usually an encoder's outputs.
        memory_mask: Optional boolean tensor of shape `[batch, slots]`. Slots where it is `False`
            are ignored. Defaults to the Keras mask of `memory`.
        initial_state: Optional state of the cell, as tensors of shape `[batch, n]`. In Bahdanau's
            order, its first tensor (the top cell's, in a stack) is the first query if it has the
            size of the cell's output; otherwise that query is zero. To continue an earlier call,
            pass all the tensors that `return_state` gave.
        return_attention_scores: Whether to also return the attention weights. Defaults to `False`.
        sequences_mask: Optional boolean tensor of shape `[batch, steps]`. A masked step keeps the
            state, and its output is zero. Defaults to the Keras mask of `sequences`.
        training: Whether the cell and the attention run in training mode. Defaults to `False`.
        key: Optional tensor of shape `[batch, slots, dk]`, which the attention scores. Defaults
            to `memory`.
        key_mask: Optional boolean tensor of shape `[batch, slots]`, combined with `memory_mask`
            by a logical and. Defaults to the Keras mask of `key`.

    Returns:
        The outputs, of shape `[batch, steps, d]`, where `d` is the cell's output size, plus `dv`
            in Bahdanau's order. If more is requested, a tuple of the outputs, then the weights of
            shape `[batch, steps, slots]`, then each tensor of the final state.

    Example:

        >>> attention = keras_attnmem.BahdanauAttention(8)
        >>> decoder = keras_attnmem.AttentionDecoder(keras.layers.GRUCell(8), attention)
        >>> words, memory = np.ones((2, 3, 4)), np.ones((2, 5, 6))
        >>> outputs, weights = decoder(words, memory, return_attention_scores=True)
        >>> tuple(outputs.shape), tuple(weights.shape)
        ((2, 3, 14), (2, 3, 5))
    """

    _padded_arguments = ("memory", "sequences")

    def __init__(
        self,
        cell: keras.Layer,
        attention: Attention,
        order: str = "bahdanau",
        use_input_feeding: bool = True,
        return_state: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not cells.is_cell(cell):
            raise checks.refuse("cell", "a Keras cell such as GRUCell(256)", cell)
        if not isinstance(attention, Attention):
            expected = "an Attention, such as BahdanauAttention(256)"
            raise checks.refuse("attention", expected, attention)
        self.cell, self.attention = cell, attention
        self.order = checks.choice("order", order, ORDERS)
        self.use_input_feeding = checks.flag("use_input_feeding", use_input_feeding)
        self.return_state = checks.flag("return_state", return_state)
        self.supports_masking = True

    def build(
        self, sequences_shape: checks.Shape, memory_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        _check(sequences_shape, memory_shape, key_shape)
        freeze_parts(self)
        units, context = cells.output_size(self.cell), memory_shape[-1]
        if self.order == "bahdanau":
            fed, self.output_size = context, units + context
        else:
            fed, self.output_size = units if self.use_input_feeding else 0, units
            self.kernel = self.add_weight((context + units, units), name="kernel")
        if not self.cell.built:
            self.cell.build((None, sequences_shape[-1] + fed))
        # A symbolic call also builds the layers that an attention uses in its hooks.
        query = keras.KerasTensor((None, 1, units))
        value = keras.KerasTensor((None, *memory_shape[1:]))
        keys = {"key": keras.KerasTensor((None, *key_shape[1:]))} if key_shape else {}
        self.attention(query, value, **keys)

    def start(
        self,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        initial_state: Any = None,
        key: Tensor | None = None,
    ) -> tuple[DecoderStep, Tensors]:
        """Prepares to decode one step at a time, as a search does. The layer must be built.

        The state is a flat list of tensors of shape `[rows, n]`: the previous step's attention
        weights, its s or h̃, the cell's state, and the attention's state. `rows` may be any
        multiple of the batch size, with the rows of one sample adjacent, so that beams share
        their memory.

        Args:
            memory: Tensor of shape `[batch, slots, dv]`.
            memory_mask: Optional boolean tensor of shape `[batch, slots]`. Defaults to the Keras
                mask of `memory`.
            initial_state: Optional state, in either form that calling the layer accepts.
            key: Optional tensor of shape `[batch, slots, dk]`. Defaults to `memory`.

        Returns:
            A tuple of the step function and the initial state. `step(inputs, state)` takes
                inputs of shape `[rows, features]`, and returns the outputs and the next state.

        Example:

            >>> attention = keras_attnmem.BahdanauAttention(8)
            >>> decoder = keras_attnmem.AttentionDecoder(keras.layers.GRUCell(8), attention)
            >>> decoder.build((None, None, 4), (None, None, 6))
            >>> step, state = decoder.start(ops.ones((2, 5, 6)))
            >>> outputs, state = step(ops.ones((2, 4)), state)
            >>> tuple(outputs.shape)
            (2, 14)
        """
        if not self.built:
            raise InputError("This decoder is not built. Call it once, or its `build`, first.")
        memory_mask = mask_of(memory) if memory_mask is None else memory_mask
        return self._bind(memory, memory_mask, initial_state, key)[:2]

    def _bind(
        self, memory: Tensor, memory_mask: Tensor | None, initial_state: Any, key: Tensor | None
    ) -> tuple[DecoderStep, Tensors, Tensors]:
        """As `start`, with the matrices that the step passes to `product`."""
        dtype = self.compute_dtype
        memory = ops.cast(memory, dtype)
        batch, slots = ops.shape(memory)[:2]
        bound = self.attention.bind(memory, key, memory_mask)
        step_cell, cell_kernels = cells.bind(self.cell)
        own = [ops.cast(self.kernel, dtype)] if self.order == "luong" else []

        count = len(cells.state_sizes(self.cell))

        def attend(query: Tensor, state: Tensors, training: bool) -> tuple[Tensor, Tensor, Tensors]:
            context, weights, state = bound.step(query, state, training)
            return ops.cast(context, dtype), ops.cast(weights, dtype), state

        def advance(parts: Tensors, state: Tensors, training: bool) -> Tensors:
            inputs = ops.concatenate(parts, axis=-1)
            hidden, state = step_cell(inputs, state, training)
            state = [ops.cast(x, self.cell.compute_dtype) for x in state]
            return [ops.cast(hidden, dtype), *state]

        def step(inputs: Tensor, state: Tensors, training: bool = False) -> tuple[Tensor, Tensors]:
            inputs, last = ops.cast(inputs, dtype), state[1]
            inner, attending = state[2 : 2 + count], state[2 + count :]
            if self.order == "bahdanau":
                context, weights, attending = attend(last, attending, training)
                last, *inner = advance([inputs, context], inner, training)
                outputs = ops.concatenate([last, context], axis=-1)
            else:
                fed = [inputs, last] if self.use_input_feeding else [inputs]
                hidden, *inner = advance(fed, inner, training)
                context, weights, attending = attend(hidden, attending, training)
                joined = ops.concatenate([context, hidden], axis=-1)
                outputs = last = ops.tanh(product(joined, own[0]))
            return outputs, [weights, last, *inner, *attending]

        given = [] if initial_state is None else keras.tree.flatten(initial_state)
        is_whole = len(given) == 2 + count + len(bound.state)
        own_state = self._first_state(batch, given[2 : 2 + count] if is_whole else initial_state)
        first = [ops.zeros((batch, slots), dtype), *own_state, *bound.state]
        if is_whole:
            first = [ops.cast(x, ops.dtype(like)) for x, like in zip(given, first, strict=True)]
        return step, first, [*bound.kernels, *cell_kernels, *own]

    def _first_state(self, batch: Tensor, given: Any) -> Tensors:
        sizes, units = cells.state_sizes(self.cell), cells.output_size(self.cell)
        if given is None and hasattr(self.cell, "get_initial_state"):
            given = self.cell.get_initial_state(batch)
        elif given is None:
            given = [ops.zeros((batch, size)) for size in sizes]
        state = [ops.cast(x, self.cell.compute_dtype) for x in keras.tree.flatten(given)]
        shapes = [tuple(x.shape) for x in state]
        if [shape[1:] for shape in shapes] != [(size,) for size in sizes]:
            raise checks.refuse("initial_state", f"[batch, n] tensors with n = {sizes}", shapes)
        top = state[-len(cells.state_sizes(getattr(self.cell, "cells", [self.cell])[-1]))]
        asks_first = self.order == "bahdanau" and top.shape[-1] == units
        query = top if asks_first else ops.zeros((batch, units))
        return [ops.cast(query, self.compute_dtype), *state]

    def call(
        self,
        sequences: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        initial_state: Any = None,
        return_attention_scores: bool = False,
        sequences_mask: Tensor | None = None,
        training: bool = False,
        key: Tensor | None = None,
        key_mask: Tensor | None = None,
    ) -> Tensor:
        _check(
            *map(checks.shape_of, (sequences, memory, key, memory_mask, sequences_mask, key_mask))
        )
        memory_mask = joint_mask(memory_mask, key_mask)
        step, first, kernels = self._bind(memory, memory_mask, initial_state, key)

        def loop_step(state: Tensors, inputs: Tensors, training: bool) -> tuple[Tensors, Tensors]:
            outputs, new = step(inputs[0], state, training)
            shown = [outputs, new[0]] if return_attention_scores else [outputs]
            if sequences_mask is None:
                return new, shown
            kept = [cells.where_rows(inputs[1], *pair) for pair in zip(new, state, strict=True)]
            return kept, [cells.where_rows(inputs[1], y, ops.zeros_like(y)) for y in shown]

        given = [sequences] if sequences_mask is None else [sequences, sequences_mask]
        state, results = Loop(loop_step, self, kernels)(first, given, bool(training))
        results += state if self.return_state else []
        return tuple(results) if len(results) > 1 else results[0]

    def compute_output_spec(
        self,
        sequences: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        initial_state: Any = None,
        return_attention_scores: bool = False,
        sequences_mask: Tensor | None = None,
        training: bool = False,
        key: Tensor | None = None,
        key_mask: Tensor | None = None,
    ) -> Tensor:
        _check(*map(checks.shape_of, (sequences, memory, key, memory_mask, sequences_mask)))
        outputs = keras.KerasTensor((*sequences.shape[:2], self.output_size), self.compute_dtype)
        weights = keras.KerasTensor((*sequences.shape[:2], memory.shape[1]), self.compute_dtype)
        results = [outputs, weights] if return_attention_scores else [outputs]
        results += self._state_spec(*memory.shape[:2]) if self.return_state else []
        return tuple(results) if len(results) > 1 else results[0]

    def _state_spec(self, batch: int | None, slots: int | None) -> Tensors:
        specs = [(slots, self.compute_dtype), (cells.output_size(self.cell), self.compute_dtype)]
        specs += [(size, self.cell.compute_dtype) for size in cells.state_sizes(self.cell)]
        # A part of the attention's state has a dynamic width if that follows the number of slots.
        samples = (self.attention.get_initial_state(1, n) for n in (slots or 1, slots or 2))
        for a, b in zip(*samples, strict=True):
            specs.append((a.shape[1] if a.shape == b.shape else None, ops.dtype(a)))
        return [keras.KerasTensor((batch, size), dtype) for size, dtype in specs]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "cell": keras.saving.serialize_keras_object(self.cell),
            "attention": keras.saving.serialize_keras_object(self.attention),
            "order": self.order,
            "use_input_feeding": self.use_input_feeding,
            "return_state": self.return_state,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AttentionDecoder":
        parts = {k: keras.saving.deserialize_keras_object(config[k]) for k in ("cell", "attention")}
        return super().from_config({**config, **parts})


def _check(
    sequences: Any,
    memory: Any,
    key: Any,
    memory_mask: Any = None,
    sequences_mask: Any = None,
    key_mask: Any = None,
) -> None:
    checks.shapes(
        sequences=(sequences, "batch, steps, features"),
        memory=(memory, "batch, slots, dv"),
        key=(key, "batch, slots, dk"),
        memory_mask=(memory_mask, "batch, slots"),
        sequences_mask=(sequences_mask, "batch, steps"),
        key_mask=(key_mask, "batch, slots"),
    )
