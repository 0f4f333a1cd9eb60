"""Attention to a window of the memory."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.layers.attention.luong import LuongAttention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.attention import widen


@register
class LocalAttention(LuongAttention):
    """Luong's local attention, which attends only to the slots within `window` of a position p.

    Luong et al. 2015, "Effective Approaches to Attention-based Neural Machine Translation",
    section 3.2. For query t and slot s of a memory of S slots, both counted from 0:

        local-m: p = t                          α = softmax(e) over |s - p| ≤ D
        local-p: p = S sigmoid(vᵀ tanh(W q))    α = the same, times exp(-(s - p)² / 2σ²), σ = D / 2

    The weights of local-p therefore sum to less than 1. Masked slots are not counted in s or S.
    The paper leaves open what local-m does with more queries than slots; here p stays on the last
    slot. Every slot is scored, so a smaller window saves no time.

    Args:
        alignment: `"monotonic"` for local-m, or `"predictive"` for local-p. Defaults to
            `"predictive"`.
        window: Number of slots attended to on each side of p, D. Defaults to `10`.
        **kwargs: As in `LuongAttention`: `score="general"`, `use_scale=False`, `dropout=0.0`,
            `kernel_initializer="glorot_uniform"`, `bias_initializer="zeros"`,
            `kernel_regularizer`, `bias_regularizer`, `kernel_constraint`, `bias_constraint`
            (all `None`) and `restore_mask=True`.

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
        >>> layer = keras_attnmem.LocalAttention(alignment="predictive", window=1)
        >>> context, weights = layer(query, value, return_attention_scores=True)
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 6), (2, 3, 5))
    """

    def __init__(self, alignment: str = "predictive", window: int = 10, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alignment = checks.choice("alignment", alignment, ("monotonic", "predictive"))
        self.window = checks.integer("window", window)

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        super().build(query_shape, value_shape, key_shape)
        if self.alignment == "predictive":
            width = query_shape[-1]
            self.position_kernel = self.add_kernel((width, width), "position_kernel")  # W
            self.position_vector = self.add_kernel((width, 1), "position_vector")  # v

    def get_initial_state(self, batch_size: Any, num_slots: Any) -> Tensors:
        """Creates the state for the first time step.

        Args:
            batch_size: Number of samples, an integer or a scalar tensor.
            num_slots: Length of the memory, which is not used.

        Returns:
            A list with a step counter of shape `[batch, 1]` for local-m, and an empty list for
                local-p.
        """
        return [ops.zeros((batch_size, 1), "float32")] if self.alignment == "monotonic" else []

    def update_state(self, weights: Tensor, *state: Tensor) -> Tensors:
        return [count + 1 for count in state]

    def compute_weights(self, query: Tensor, key: Tensor, mask: Tensor, *state: Tensor) -> Tensor:
        is_open = ops.cast(mask, "float32")
        slots, size = ops.cumsum(is_open, axis=-1) - 1, ops.sum(is_open, axis=-1, keepdims=True)
        if self.alignment == "monotonic":
            position = ops.minimum(state[0], size - 1)
        else:
            hidden = ops.tanh(product(query, self.position_kernel))
            share = ops.sigmoid(ops.cast(product(hidden, self.position_vector), "float32"))
            position = size * share
        distances = slots - position
        weights = super().compute_weights(query, key, mask & (ops.abs(distances) <= self.window))
        if self.alignment == "monotonic":
            return weights
        return ops.multiply(widen(weights), ops.exp(-2 * (distances / self.window) ** 2))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alignment": self.alignment, "window": self.window}
