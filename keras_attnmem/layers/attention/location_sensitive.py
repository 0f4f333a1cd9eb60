"""Attention that knows where it looked last."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.layers.attention.bahdanau import BahdanauAttention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class LocationSensitiveAttention(BahdanauAttention):
    """Additive attention whose score also sees a convolution of the previous step's weights.

    Chorowski et al. 2015, "Attention-Based Models for Speech Recognition", section 2.2:

        f = F * α_{t-1}        e_j = vᵀ tanh(W q + U k_j + L f_j + b)

    The previous weights are the layer's state, so the queries of a sequence are processed in
    order, and each call starts from α = 0. The paper's sharpening and smoothing are left out.

    Args:
        units: Size of the hidden layer that scores a query against a key.
        filters: Number of convolution filters in F. Defaults to `10`.
        kernel_size: Number of slots that a filter spans, which must be odd. Defaults to `31`.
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
        >>> layer = keras_attnmem.LocationSensitiveAttention(units=8, filters=2, kernel_size=3)
        >>> context, weights = layer(query, value, return_attention_scores=True)
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 6), (2, 3, 5))
    """

    def __init__(self, units: int, filters: int = 10, kernel_size: int = 31, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.filters = checks.integer("filters", filters)
        self.kernel_size = checks.integer("kernel_size", kernel_size)
        if kernel_size % 2 == 0:
            raise checks.refuse("kernel_size", "odd, so that it has a middle", kernel_size)

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        super().build(query_shape, value_shape, key_shape)
        self.filter_kernel = self.add_kernel((self.kernel_size, self.filters), "filter_kernel")  # F
        self.location_kernel = self.add_kernel((self.filters, self.units), "location_kernel")  # L

    def get_initial_state(self, batch_size: Any, num_slots: Any) -> Tensors:
        return [ops.zeros((batch_size, num_slots), self.compute_dtype)]

    def update_state(self, weights: Tensor, *state: Tensor) -> Tensors:
        return [weights]

    def compute_scores(self, query: Tensor, key: Tensor, *state: Tensor) -> Tensor:
        (previous,), reach = state, self.kernel_size // 2
        padded = ops.pad(previous, [(0, 0), (0, 0), (reach, reach)])
        around = ops.arange(ops.shape(previous)[-1])[:, None] + ops.arange(self.kernel_size)
        features = product(ops.take(padded, around, axis=2), self.filter_kernel)
        hidden = product(query, self.query_kernel)[:, :, None] + key[:, None]
        hidden += product(features, self.location_kernel)
        return product(ops.tanh(hidden), self.score_vector)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "filters": self.filters, "kernel_size": self.kernel_size}
