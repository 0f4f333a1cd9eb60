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
    """Additive attention that also sees each slot's weights so far.

    See et al. 2017, "Get To The Point: Summarization with Pointer-Generator Networks", section 2.3:

        c = Σ_{t' < t} α_{t'}        e_j = vᵀ tanh(W q + U k_j + w c_j + b)

    It adds no loss. The paper's is Σ min(α, c), where c is `cumsum(α, axis=1) - α`.

    Args:
        units: width of the hidden layer.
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
