"""What the attentions share: everything but the score."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.attention import additive_scores, drop_masked, masked_softmax
from keras_attnmem.ops.backend.loop import product

Reader = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From queries `[batch, steps, dq]` to `[batch, steps, dv]` and `[batch, steps, slots]`."""


class Attention(keras.Layer):
    """Base class of the attentions. A subclass gives `_add_weights` and `_scorer`.

    Call arguments:
        query: `[batch, dq]`, or `[batch, steps, dq]` for a sequence of queries.
        value: `[batch, slots, dv]`.
        key: `[batch, slots, dk]`; `value` by default.
        value_mask: `[batch, slots]`; False hides a slot. A row with no open slot gets zero
            weights and a zero context.
        return_attention_scores: whether to return the weights too.

    Returns:
        The context `[batch, (steps,) dv]`, and on request the weights `[batch, (steps,) slots]`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def _add_weights(self, query_width: int, key_width: int) -> None:
        """Creates the weights."""
        raise NotImplementedError

    def _scorer(self, key: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensors]:
        """A function from queries `[batch, steps, dq]` to scores `[batch, steps, slots]`, and the
        matrices that it passes to `product`. What does not depend on a query is done here."""
        raise NotImplementedError

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        _check(query_shape, value_shape, key_shape)
        self._add_weights(query_shape[-1], (key_shape or value_shape)[-1])

    def _reader(
        self, value: Tensor, key: Tensor | None, value_mask: Tensor | None
    ) -> tuple[Reader, Tensors]:
        """A function that attends to `value`, and the matrices that it passes to `product`."""
        value = drop_masked(ops.cast(value, self.compute_dtype), value_mask)
        score, kernels = self._scorer(value if key is None else drop_masked(key, value_mask))
        mask = None if value_mask is None else value_mask[:, None]

        def read(queries: Tensor) -> tuple[Tensor, Tensor]:
            weights = masked_softmax(score(ops.cast(queries, self.compute_dtype)), mask)
            return product(weights, value), weights

        return read, [*kernels, value]

    def _additive_scorer(
        self, keys: Tensor, query_kernel: Tensor, vector: Tensor
    ) -> tuple[Callable[[Tensor], Tensor], Tensors]:
        """The `_scorer` of vᵀ tanh(W q + k), for projected keys."""
        kernel, vector = (ops.cast(w, self.compute_dtype) for w in (query_kernel, vector))

        def score(queries: Tensor) -> Tensor:
            projected = product(ops.reshape(queries, (-1, kernel.shape[0])), kernel)
            shape = (*ops.shape(queries)[:2], kernel.shape[1])
            return additive_scores(ops.reshape(projected, shape), keys, vector)

        return score, [kernel]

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
        read, _ = self._reader(value, key, value_mask)
        context, weights = read(query[:, None] if single else query)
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


def _check(query: Any, value: Any, key: Any, value_mask: Any = None) -> None:
    checks.shapes(
        query=(query, "batch, dq | batch, steps, dq"),
        value=(value, "batch, slots, dv"),
        key=(key, "batch, slots, dk"),
        value_mask=(value_mask, "batch, slots"),
    )
