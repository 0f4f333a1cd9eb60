"""Attention that knows how much it has looked at each slot."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.layers.attention.bahdanau import BahdanauAttention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class CoverageAttention(BahdanauAttention):
    """Additive attention whose score also sees how much weight each slot has had so far.

    See et al. 2017, "Get To The Point: Summarization with Pointer-Generator Networks", section 2.3:

        c = Σ_{t' < t} α_{t'}        e_j = vᵀ tanh(W q + U k_j + w c_j + b)

    The coverage c is the layer's state, so the queries of a sequence are processed in order, and
    each call starts from zero. The layer adds no loss. The paper's coverage loss is Σ min(α, c),
    which you can compute from the returned weights, with c as `cumsum(α, axis=1) - α`.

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
        >>> layer = keras_attnmem.CoverageAttention(units=8)
        >>> context, weights = layer(query, value, return_attention_scores=True)
        >>> coverage = ops.cumsum(weights, axis=1) - weights
        >>> loss = ops.sum(ops.minimum(weights, coverage), axis=-1)
        >>> tuple(context.shape), tuple(loss.shape)
        ((2, 3, 6), (2, 3))
    """

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        super().build(query_shape, value_shape, key_shape)
        self.coverage_vector = self.add_kernel((self.units,), "coverage_vector")  # w

    def get_initial_state(self, batch_size: Any, num_slots: Any) -> Tensors:
        return [ops.zeros((batch_size, num_slots), self.compute_dtype)]

    def update_state(self, weights: Tensor, *state: Tensor) -> Tensors:
        return [state[0] + weights]

    def compute_scores(self, query: Tensor, key: Tensor, *state: Tensor) -> Tensor:
        (coverage,) = state
        hidden = product(query, self.query_kernel)[:, :, None] + key[:, None]
        hidden += ops.multiply(coverage[..., None], self.coverage_vector)
        return product(ops.tanh(hidden), self.score_vector)
