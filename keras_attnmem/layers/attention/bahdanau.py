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
    """Additive attention, with both of the paper's projections.

    Bahdanau et al. 2015, "Neural Machine Translation by Jointly Learning to Align and
    Translate":

        e_j = vᵀ tanh(W q + U k_j + b)        α = softmax(e)        c = Σ α_j value_j

    `Attention` has the arguments of a call, and the further ones of the constructor.

    Args:
        units: width of the hidden layer that scores a query against a key.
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
