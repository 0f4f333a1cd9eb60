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
    """Several heads, whose keys and values a decoder projects only once.

    Vaswani et al. 2017, "Attention Is All You Need", section 3.2:

        head_i = softmax((q Q_i)(k K_i)ᵀ / √d) (value V_i)        c = [head_1; …; head_h] O

    The context is as wide as `value`. The weights that it returns are the mean over the heads.

    Args:
        num_heads: h.
        head_size: d, the width of a head's queries, keys and values.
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
