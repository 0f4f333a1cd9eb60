"""Additive attention."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import additive_scores, drop_masked, masked_softmax


@register
class BahdanauAttention(keras.Layer):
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
        self.supports_masking = True

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        _check(query_shape, value_shape, key_shape)
        key_width = (key_shape or value_shape)[-1]
        self.query_kernel = self.add_weight((query_shape[-1], self.units), name="query_kernel")
        self.key_kernel = self.add_weight((key_width, self.units), name="key_kernel")
        self.bias = self.add_weight((self.units,), initializer="zeros", name="bias")
        self.score_vector = self.add_weight((self.units,), name="score_vector")

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        value_mask: Tensor | None = None,
        return_attention_scores: bool = False,
    ) -> Tensor:
        _check(*map(checks.shape_of, (query, value, key, value_mask)))
        single = len(query.shape) == 2
        value = drop_masked(value, value_mask)
        key = value if key is None else drop_masked(key, value_mask)
        queries = ops.matmul(query[:, None] if single else query, self.query_kernel)
        keys = ops.matmul(key, self.key_kernel) + self.bias
        scores = additive_scores(queries, keys, self.score_vector)
        weights = masked_softmax(scores, None if value_mask is None else value_mask[:, None])
        context = ops.matmul(weights, value)
        if single:
            context, weights = context[:, 0], weights[:, 0]
        return (context, weights) if return_attention_scores else context

    def compute_output_spec(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        value_mask: Tensor | None = None,
        return_attention_scores: bool = False,
    ) -> Tensor:
        _check(*map(checks.shape_of, (query, value, key, value_mask)))
        context = keras.KerasTensor((*query.shape[:-1], value.shape[2]), self.compute_dtype)
        weights = keras.KerasTensor((*query.shape[:-1], value.shape[1]), self.compute_dtype)
        return (context, weights) if return_attention_scores else context

    def compute_mask(self, query: Tensor, mask: Tensor | None) -> Tensor | None:
        return mask if len(query.shape) == 3 else None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


def _check(query: Any, value: Any, key: Any, value_mask: Any = None) -> None:
    checks.shapes(
        query=(query, "batch, dq | batch, steps, dq"),
        value=(value, "batch, slots, dv"),
        key=(key, "batch, slots, dk"),
        value_mask=(value_mask, "batch, slots"),
    )
