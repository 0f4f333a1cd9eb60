"""Additive attention."""

from collections.abc import Callable
from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.attention import Attention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class BahdanauAttention(Attention):
    """Additive attention, with both of the paper's projections.

    Bahdanau et al. 2015, "Neural Machine Translation by Jointly Learning to Align and
    Translate":

        e_j = vᵀ tanh(W q + U k_j + b)        α = softmax(e)        c = Σ α_j value_j

    Args:
        units: width of the hidden layer that scores a query against a key.

    Call arguments:
        query: `[batch, dq]`, or `[batch, steps, dq]` for a sequence of queries.
        value: `[batch, slots, dv]`.
        key: `[batch, slots, dk]`; `value` by default.
        value_mask: `[batch, slots]`; False hides a slot. A row with no open slot gets zero
            weights and a zero context.
        return_attention_scores: whether to return α too.

    Returns:
        The context `[batch, (steps,) dv]`, and on request α `[batch, (steps,) slots]`.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = checks.integer("units", units)

    def _add_weights(self, query_width: int, key_width: int) -> None:
        self.query_kernel = self.add_weight((query_width, self.units), name="query_kernel")
        self.key_kernel = self.add_weight((key_width, self.units), name="key_kernel")
        self.bias = self.add_weight((self.units,), initializer="zeros", name="bias")
        self.score_vector = self.add_weight((self.units,), name="score_vector")

    def _scorer(self, key: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensors]:
        kernel, bias = (ops.cast(w, self.compute_dtype) for w in (self.key_kernel, self.bias))
        keys = ops.add(ops.matmul(key, kernel), bias)
        return self._additive_scorer(keys, self.query_kernel, self.score_vector)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
