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
    """Additive attention that also sees the last step's weights around each slot.

    Chorowski et al. 2015, "Attention-Based Models for Speech Recognition", section 2.2:

        f = F * α_{t-1}        e_j = vᵀ tanh(W q + U k_j + L f_j + b)

    Before the first step, α is 0. The paper's sharpening and smoothing are left out.

    Args:
        units: width of the hidden layer.
        filters: the number of filters in F.
        kernel_size: the slots that each spans, an odd number.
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
