"""Attention with a learned query."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.masks import MaskedLayer
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, masked_softmax


@register
class AttentionPooling(MaskedLayer):
    """Pools a sequence into one vector, by additive attention with a learned query q.

        e_j = vᵀ tanh(q + U value_j)        α = softmax(e)        c = Σ α_j value_j

    Use it in place of `keras.layers.GlobalAveragePooling1D`, for instance in a classifier.

    Args:
        units: Size of the hidden layer that scores each slot.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        value: Tensor of shape `[batch, slots, dv]`, the sequence to pool.
        value_mask: Optional boolean tensor of shape `[batch, slots]`. Slots where it is `False`
            are ignored. Defaults to `mask`.
        return_attention_scores: Whether to also return the weights α. Defaults to `False`.
        mask: The Keras mask of `value`, which Keras passes automatically.

    Returns:
        The context, of shape `[batch, dv]`. With `return_attention_scores=True`, a tuple of the
            context and the weights, of shape `[batch, slots]`. A fully masked sample gives zeros.

    Example:

        >>> words = keras.layers.Embedding(10, 4, mask_zero=True)(np.array([[3, 7, 0], [5, 0, 0]]))
        >>> pooled = keras_attnmem.AttentionPooling(units=8)(words)
        >>> tuple(pooled.shape)
        (2, 4)
    """

    _padded_arguments = ("value",)

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = checks.integer("units", units)
        self.supports_masking = True

    def build(self, value_shape: checks.Shape) -> None:
        _check(value_shape)
        self.query = self.add_weight((self.units,), initializer="zeros", name="query")
        self.key_kernel = self.add_weight((value_shape[-1], self.units), name="key_kernel")
        self.score_vector = self.add_weight((self.units,), name="score_vector")

    def call(
        self,
        value: Tensor,
        value_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        mask: Tensor | None = None,
    ) -> Tensor:
        mask = value_mask if mask is None else mask
        _check(value.shape, checks.shape_of(mask))
        value = drop_masked(value, mask)
        hidden = ops.tanh(ops.add(ops.matmul(value, self.key_kernel), self.query))
        weights = masked_softmax(ops.matmul(hidden, self.score_vector), mask)
        context = ops.matmul(weights[:, None], value)[:, 0]
        return (context, weights) if return_attention_scores else context

    def compute_output_spec(
        self,
        value: Tensor,
        value_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        mask: Tensor | None = None,
    ) -> Tensor:
        _check(value.shape, checks.shape_of(value_mask))
        batch, slots, width = value.shape
        context = keras.KerasTensor((batch, width), self.compute_dtype)
        weights = keras.KerasTensor((batch, slots), self.compute_dtype)
        return (context, weights) if return_attention_scores else context

    def compute_output_shape(self, value_shape: checks.Shape) -> checks.Shape:
        return value_shape[0], value_shape[-1]

    def compute_mask(self, value: Tensor, mask: Tensor | None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


def _check(value: Any, value_mask: Any = None) -> None:
    checks.shapes(value=(value, "batch, slots, dv"), value_mask=(value_mask, "batch, slots"))
