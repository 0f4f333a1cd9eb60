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
    """Luong's attention within `window` slots of a position p.

    Luong et al. 2015, "Effective Approaches to Attention-based Neural Machine Translation",
    section 3.2. For the t-th query and a memory of S slots, both counted from 0:

        local-m: p = t                          α = softmax(e) over |s - p| ≤ D
        local-p: p = S sigmoid(vᵀ tanh(W q))    α = the same, times exp(-(s - p)² / 2σ²), σ = D / 2

    So local-p's weights sum to less than 1. Masked slots are not counted in s or S. The paper does
    not say what follows the last slot; here local-m stays on it. Every slot is scored, so the
    window saves no time.

    Args:
        alignment: `"monotonic"` for local-m, or `"predictive"` for local-p.
        window: D.
        score, use_scale: those of `LuongAttention`.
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
        """Local-m counts its steps."""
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
