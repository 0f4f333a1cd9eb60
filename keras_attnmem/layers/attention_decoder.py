"""A recurrent decoder that attends to a memory at each step."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.errors import InputError
from keras_attnmem.layers import cells
from keras_attnmem.layers.attention import Attention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.backend.loop import Loop, product

ORDERS = ("bahdanau", "luong")

DecoderStep = Callable[..., tuple[Tensor, Tensors]]
"""`step(inputs, state, training=False) -> (outputs, state)`."""


@register
class AttentionDecoder(keras.Layer):
    """Runs a cell over a sequence, and lets it attend to a memory at each step.

    In the order of Bahdanau et al. 2015, the previous output asks, and the cell sees the answer:

        c_i = attend(s_{i-1})        s_i = cell([y_i; c_i])        output = [s_i; c_i]

    In that of Luong et al. 2015, the cell steps first, and sees the last output ("input feeding"):

        h_i = cell([y_i; h̃_{i-1}])        c_i = attend(h_i)        output = h̃_i = tanh(W [c_i; h_i])

    Args:
        cell: any Keras cell, such as `GRUCell`, `StackedRNNCells` or `DNCCell`.
        attention: a `BahdanauAttention` or `LuongAttention`.
        order: `"bahdanau"` or `"luong"`.
        use_input_feeding: whether, in Luong's order, the cell sees h̃_{i-1}.

    Call arguments:
        sequences: `[batch, steps, features]`, usually the embedded previous words.
        memory: `[batch, slots, dv]`.
        memory_mask: `[batch, slots]`; False hides a slot.
        initial_state: the cell's state. In Bahdanau's order its first tensor (the top cell's, in
            a stack) is s_0, if that is as wide as the cell's output; otherwise s_0 is zero.
        return_attention_scores: whether to return the weights too.
        sequences_mask: `[batch, steps]`. A masked step leaves the state alone and gives zeros.

    Returns:
        The outputs `[batch, steps, d]`, and on request the weights `[batch, steps, slots]`.
    """

    def __init__(
        self,
        cell: keras.Layer,
        attention: Attention,
        order: str = "bahdanau",
        use_input_feeding: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not cells.is_cell(cell):
            raise checks.refuse("cell", "a Keras cell such as GRUCell(256)", cell)
        if not isinstance(attention, Attention):
            raise checks.refuse("attention", "a BahdanauAttention or LuongAttention", attention)
        self.cell, self.attention = cell, attention
        self.order = checks.choice("order", order, ORDERS)
        self.use_input_feeding = checks.flag("use_input_feeding", use_input_feeding)
        self.supports_masking = True

    def build(self, sequences_shape: checks.Shape, memory_shape: checks.Shape) -> None:
        _check(sequences_shape, memory_shape)
        units, context = cells.output_size(self.cell), memory_shape[-1]
        if self.order == "bahdanau":
            fed, self.output_size = context, units + context
        else:
            fed, self.output_size = units if self.use_input_feeding else 0, units
            self.kernel = self.add_weight((context + units, units), name="kernel")
        if not self.cell.built:
            self.cell.build((None, sequences_shape[-1] + fed))
        if not self.attention.built:
            self.attention.build((None, units), memory_shape)

    def start(
        self, memory: Tensor, memory_mask: Tensor | None = None, initial_state: Any = None
    ) -> tuple[DecoderStep, Tensors]:
        """The step that `call` runs, and its first state, for search.

        `step(inputs, state)` takes `[rows, features]` and returns the outputs and the next state.
        The state is a flat list of `[rows, n]` tensors: the attention weights of the last step,
        its s or h̃, then the cell's state. `rows` may be any multiple of the batch, with each
        example's rows side by side, so that beams share their memory without copies.
        """
        if not self.built:
            raise InputError("This decoder is not built. Call it once, or its `build`, first.")
        if memory_mask is None:  # Keras fills in an implicit mask for `call` alone.
            memory_mask = getattr(memory, "_keras_mask", None)
        return self._bind(memory, memory_mask, initial_state)[:2]

    def _bind(
        self, memory: Tensor, memory_mask: Tensor | None, initial_state: Any
    ) -> tuple[DecoderStep, Tensors, Tensors]:
        """As `start`, with the matrices that the step passes to `product`."""
        memory = ops.cast(memory, self.compute_dtype)
        batch, slots = ops.shape(memory)[:2]
        read, kernels = self.attention._reader(memory, None, memory_mask)
        step_cell, cell_kernels = cells.bind(self.cell)
        own = [ops.cast(self.kernel, self.compute_dtype)] if self.order == "luong" else []

        def attend(query: Tensor) -> tuple[Tensor, Tensor]:
            found = read(ops.reshape(query, (batch, -1, query.shape[-1])))
            context, weights = (ops.cast(x, self.compute_dtype) for x in found)
            return ops.reshape(context, (-1, memory.shape[-1])), ops.reshape(weights, (-1, slots))

        def advance(parts: Tensors, state: Tensors, training: bool) -> Tensors:
            inputs = ops.concatenate(parts, axis=-1)
            hidden, state = step_cell(inputs, state, training)
            state = [ops.cast(x, self.cell.compute_dtype) for x in state]
            return [ops.cast(hidden, self.compute_dtype), *state]

        def step(inputs: Tensor, state: Tensors, training: bool = False) -> tuple[Tensor, Tensors]:
            inputs, (_, last, *inner) = ops.cast(inputs, self.compute_dtype), state
            if self.order == "bahdanau":
                context, weights = attend(last)
                last, *inner = advance([inputs, context], inner, training)
                return ops.concatenate([last, context], axis=-1), [weights, last, *inner]
            fed = [inputs, last] if self.use_input_feeding else [inputs]
            hidden, *inner = advance(fed, inner, training)
            context, weights = attend(hidden)
            joined = ops.concatenate([context, hidden], axis=-1)
            last = ops.tanh(product(joined, own[0]))
            return last, [weights, last, *inner]

        no_weights = ops.zeros((batch, slots), self.compute_dtype)
        first = [no_weights, *self._first_state(batch, initial_state)]
        return step, first, [*kernels, *cell_kernels, *own]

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
        return [
            ops.cast(top if asks_first else ops.zeros((batch, units)), self.compute_dtype),
            *state,
        ]

    def call(
        self,
        sequences: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        initial_state: Any = None,
        return_attention_scores: bool = False,
        sequences_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        _check(*map(checks.shape_of, (sequences, memory, memory_mask, sequences_mask)))
        step, first, kernels = self._bind(memory, memory_mask, initial_state)

        def loop_step(state: Tensors, inputs: Tensors, training: bool) -> tuple[Tensors, Tensors]:
            outputs, new = step(inputs[0], state, training)
            shown = [outputs, new[0]] if return_attention_scores else [outputs]
            if sequences_mask is None:
                return new, shown
            kept = [cells.where_rows(inputs[1], *pair) for pair in zip(new, state, strict=True)]
            return kept, [cells.where_rows(inputs[1], y, ops.zeros_like(y)) for y in shown]

        given = [sequences] if sequences_mask is None else [sequences, sequences_mask]
        _, results = Loop(loop_step, self, kernels)(first, given, bool(training))
        return tuple(results) if return_attention_scores else results[0]

    def compute_output_spec(
        self,
        sequences: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        initial_state: Any = None,
        return_attention_scores: bool = False,
        sequences_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        _check(*map(checks.shape_of, (sequences, memory, memory_mask, sequences_mask)))
        outputs = keras.KerasTensor((*sequences.shape[:2], self.output_size), self.compute_dtype)
        weights = keras.KerasTensor((*sequences.shape[:2], memory.shape[1]), self.compute_dtype)
        return (outputs, weights) if return_attention_scores else outputs

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "cell": keras.saving.serialize_keras_object(self.cell),
            "attention": keras.saving.serialize_keras_object(self.attention),
            "order": self.order,
            "use_input_feeding": self.use_input_feeding,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AttentionDecoder":
        parts = {k: keras.saving.deserialize_keras_object(config[k]) for k in ("cell", "attention")}
        return cls(**{**config, **parts})


def _check(
    sequences: Any, memory: Any, memory_mask: Any = None, sequences_mask: Any = None
) -> None:
    checks.shapes(
        sequences=(sequences, "batch, steps, features"),
        memory=(memory, "batch, slots, dv"),
        memory_mask=(memory_mask, "batch, slots"),
        sequences_mask=(sequences_mask, "batch, steps"),
    )
