"""Additive attention."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.layers.attention.base import Attention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class BahdanauAttention(Attention):
    """Additive attention, with learned projections of both the query and the keys.

    Bahdanau et al. 2015, "Neural Machine Translation by Jointly Learning to Align and
    Translate":

        e_j = vᵀ tanh(W q + U k_j + b)        α = softmax(e)        c = Σ α_j value_j

    Args:
        units: Size of the hidden layer that scores a query against a key.
        **kwargs: As in `Attention`: `dropout=0.0`, `kernel_initializer="glorot_uniform"`,
            `bias_initializer="zeros"`, `kernel_regularizer`, `bias_regularizer`,
            `kernel_constraint`, `bias_constraint` (all `None`) and `restore_mask=True`.

    Call arguments:
        query: Tensor of shape `[batch, steps, dq]`, or `[batch, dq]` for a single query.
        value: Tensor of shape `[batch, slots, dv]`, the sequence to attend to.
        key: Optional tensor of shape `[batch, slots, dk]`. Defaults to `value`.
        value_mask: Optional boolean tensor of shape `[batch, slots]`. Slots where it is `False`
            are ignored. Defaults to the Keras mask of `value`.
        return_attention_scores: Whether to also return the weights α. Defaults to `False`.
        attention_mask: Optional boolean tensor of shape `[batch, steps, slots]`. `False` keeps
            one query from attending to one slot.
        use_causal_mask: Whether query t attends only to slots 0 to t. Defaults to `False`.
        training: Whether to apply dropout. Defaults to `False`.
        query_mask: Optional boolean tensor of shape `[batch, steps]`. A masked query does not
            update the attention's state, if it has one. Defaults to the Keras mask of `query`.
        key_mask: Optional boolean tensor of shape `[batch, slots]`, combined with `value_mask`
            by a logical and. Defaults to the Keras mask of `key`.

    Returns:
        The context, of shape `[batch, steps, dv]`. With `return_attention_scores=True`, a tuple
            of the context and the weights before dropout, of shape `[batch, steps, slots]`. A
            single query gives no `steps` axis, and a fully masked sample gives zeros.

    Example:

        >>> query, value = np.ones((2, 3, 4)), np.ones((2, 5, 6))
        >>> layer = keras_attnmem.BahdanauAttention(units=8)
        >>> context, weights = layer(query, value, return_attention_scores=True)
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 6), (2, 3, 5))
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = checks.integer("units", units)

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        super().build(query_shape, value_shape, key_shape)
        key_width = (key_shape or value_shape)[-1]
        self.query_kernel = self.add_kernel((query_shape[-1], self.units), "query_kernel")  # W
        self.key_kernel = self.add_kernel((key_width, self.units), "key_kernel")  # U
        self.bias = self.add_bias((self.units,), "bias")  # b
        self.score_vector = self.add_kernel((self.units,), "score_vector")  # v

    def project_keys(self, key: Tensor) -> Tensor:
        return ops.add(product(key, self.key_kernel), self.bias)

    def compute_scores(self, query: Tensor, key: Tensor, *state: Tensor) -> Tensor:
        hidden = product(query, self.query_kernel)[:, :, None] + key[:, None]
        return product(ops.tanh(hidden), self.score_vector)

    def get_loop_kernels(self, key: Tensor) -> Tensors:
        return [self.query_kernel]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
