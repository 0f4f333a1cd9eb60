"""One hop of an end-to-end memory network."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, masked_softmax, widen


@register
class MemN2NHop(keras.Layer):
    """Reads a memory once and updates the query.

    Sukhbaatar et al. 2015, "End-To-End Memory Networks":

        p = softmax_i(uᵀm_i)        o = Σ p_i c_i        u ← u + o, or H u + o

    Call one layer several times to share H between hops.

    Args:
        use_query_kernel: whether to learn H, as layer-wise tying does.
        use_linear_start: whether the softmax can be switched off, by the weight `is_linear`
            that `keras_attnmem.models.LinearStart` sets. The weights are then the raw scores.
        min_slots: a memory with fewer open slots is filled up with blank ones, which score 0 and
            hold nothing. The authors' code has this effect; it lets a hop read nothing, and the
            weights then sum to less than 1.

    Call arguments:
        query: u, `[batch, d]`.
        input_memory: m, `[batch, slots, d]`.
        output_memory: c, `[batch, slots, d]`.
        input_memory_mask: `[batch, slots]`; False hides a slot. With none open, o is zero.
        return_attention_scores: whether to return p too.

    Returns:
        The next query `[batch, d]`, and on request p `[batch, slots]`.
    """

    def __init__(
        self,
        *,
        use_query_kernel: bool = False,
        use_linear_start: bool = False,
        min_slots: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_query_kernel = checks.flag("use_query_kernel", use_query_kernel)
        self.use_linear_start = checks.flag("use_linear_start", use_linear_start)
        self.min_slots = checks.integer("min_slots", min_slots, low=0)
        self.supports_masking = True

    def build(self, query_shape: checks.Shape) -> None:
        checks.shapes(query=(query_shape, "batch, d"))
        if self.use_query_kernel:
            self.query_kernel = self.add_weight(
                (query_shape[-1], query_shape[-1]),
                initializer=keras.initializers.RandomNormal(stddev=0.1),
                name="query_kernel",
            )
        if self.use_linear_start:
            self.is_linear = self.add_weight(
                (), initializer="zeros", trainable=False, name="is_linear"
            )

    def call(
        self,
        query: Tensor,
        input_memory: Tensor,
        output_memory: Tensor,
        input_memory_mask: Tensor | None = None,
        return_attention_scores: bool = False,
    ) -> Tensor:
        mask = input_memory_mask
        _check(query, input_memory, output_memory, mask)
        scores = ops.matmul(widen(drop_masked(input_memory, mask)), widen(query)[..., None])[..., 0]
        blanks = None
        if self.min_slots:
            present = ops.cast(ops.ones_like(scores) if mask is None else mask, "int32")
            blanks = self.min_slots - ops.sum(present, axis=-1, keepdims=True)
        weights = masked_softmax(scores, mask, blanks)
        if self.use_linear_start:
            weights = ops.where(self.is_linear > 0, scores, weights)
        weights = ops.cast(weights, self.compute_dtype)
        read = ops.matmul(weights[:, None], drop_masked(output_memory, mask))[:, 0]
        query = (ops.matmul(query, self.query_kernel) if self.use_query_kernel else query) + read
        return (query, weights) if return_attention_scores else query

    def compute_output_spec(
        self,
        query: Tensor,
        input_memory: Tensor,
        output_memory: Tensor,
        input_memory_mask: Tensor | None = None,
        return_attention_scores: bool = False,
    ) -> Tensor:
        _check(query, input_memory, output_memory, input_memory_mask)
        result = keras.KerasTensor(query.shape, self.compute_dtype)
        weights = keras.KerasTensor(input_memory.shape[:2], self.compute_dtype)
        return (result, weights) if return_attention_scores else result

    def compute_mask(self, query: Tensor, mask: Tensor | None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "use_query_kernel": self.use_query_kernel,
            "use_linear_start": self.use_linear_start,
            "min_slots": self.min_slots,
        }


def _check(query: Tensor, input_memory: Tensor, output_memory: Tensor, mask: Tensor | None) -> None:
    checks.shapes(
        query=(query.shape, "batch, d"),
        input_memory=(input_memory.shape, "batch, slots, d"),
        output_memory=(output_memory.shape, "batch, slots, d"),
        input_memory_mask=(checks.shape_of(mask), "batch, slots"),
    )
