"""Scaled dot-product attention with several heads."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.layers.attention.base import Attention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class MultiHeadAttention(Attention):
    """Multi-head scaled dot-product attention, whose keys and values a decoder projects only once.

    Vaswani et al. 2017, "Attention Is All You Need", section 3.2:

        head_i = softmax((q Q_i)(k K_i)ᵀ / √d) (value V_i)        c = [head_1; …; head_h] O

    Unlike `keras.layers.MultiHeadAttention`, it has no biases, its output has the feature size of
    `value`, and the weights that it returns are averaged over the heads.

    Args:
        num_heads: Number of attention heads, h.
        head_size: Size of each head's queries, keys and values, d.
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
        >>> layer = keras_attnmem.MultiHeadAttention(num_heads=2, head_size=4)
        >>> context, weights = layer(query, value, return_attention_scores=True)
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 6), (2, 3, 5))
    """

    def __init__(self, num_heads: int, head_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = checks.integer("num_heads", num_heads)
        self.head_size = checks.integer("head_size", head_size)

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        super().build(query_shape, value_shape, key_shape)
        width, key_width = self.num_heads * self.head_size, (key_shape or value_shape)[-1]
        self.query_kernel = self.add_kernel((query_shape[-1], width), "query_kernel")  # Q
        self.key_kernel = self.add_kernel((key_width, width), "key_kernel")  # K
        self.value_kernel = self.add_kernel((value_shape[-1], width), "value_kernel")  # V
        self.output_kernel = self.add_kernel((width, value_shape[-1]), "output_kernel")  # O

    def project_keys(self, key: Tensor) -> Tensor:
        keys = self._by_head(product(key, self.key_kernel))
        return ops.swapaxes(keys, 2, 3) * self.head_size**-0.5

    def project_values(self, value: Tensor) -> Tensor:
        return self._by_head(product(value, self.value_kernel))

    def compute_scores(self, query: Tensor, key: Tensor, *state: Tensor) -> Tensor:
        return product(self._by_head(product(query, self.query_kernel)), key)

    def compute_context(self, weights: Tensor, value: Tensor) -> Tensor:
        heads = ops.unstack(ops.matmul(weights, value), self.num_heads, axis=1)
        return product(ops.concatenate(heads, axis=-1), self.output_kernel)

    def get_loop_kernels(self, key: Tensor) -> Tensors:
        return [self.query_kernel, self.output_kernel]

    def _by_head(self, x: Tensor) -> Tensor:
        """`[batch, n, heads × d]` to `[batch, heads, n, d]`."""
        return ops.stack(ops.split(x, self.num_heads, axis=-1), axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_heads": self.num_heads, "head_size": self.head_size}
