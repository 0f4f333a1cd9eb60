"""A memory that is addressed by keys and read from values."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.masks import MaskedLayer, joint_mask
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, masked_softmax


@register
class KeyValueMemory(MaskedLayer):
    """Miller et al. 2016, "Key-Value Memory Networks for Directly Reading Documents":

        a_i = qᵀ key_i        p = softmax(a)        r = Σ p_i value_i        q ← R_j (q + r)

    The query changes only between hops, so one hop has no weights. Where the values are not as
    wide as the query, r is projected before it is added.

    Args:
        num_hops: how many times the memory is read.

    Call arguments:
        query: `[batch, d]`.
        key: `[batch, slots, d]`, or `[slots, d]` for one memory that the whole batch shares,
            which is then never copied.
        value: `[batch, slots, dv]`, or `[slots, dv]`.
        key_mask: `[batch, slots]` or `[slots]`; False hides a slot. A row with no open slot gets
            zero weights and a zero read.
        return_attention_scores: whether to return p too.

    Returns:
        The last hop's read `[batch, dv]`, and on request p `[batch, hops, slots]`.
    """

    _padded_arguments = ("key",)

    def __init__(self, num_hops: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_hops = checks.integer("num_hops", num_hops)
        self.supports_masking = True

    def build(
        self, query_shape: checks.Shape, key_shape: checks.Shape, value_shape: checks.Shape
    ) -> None:
        _check(query_shape, key_shape, value_shape)
        width, value_width = query_shape[-1], value_shape[-1]
        self.hop_kernels = [
            self.add_weight((width, width), "identity", name=f"hop_kernel_{hop}")
            for hop in range(1, self.num_hops)
        ]
        needs_projection = self.hop_kernels and value_width != width
        self.read_kernel = (
            self.add_weight((value_width, width), name="read_kernel") if needs_projection else None
        )

    def call(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        value_mask: Tensor | None = None,
    ) -> Tensor:
        _check(*map(checks.shape_of, (query, key, value, key_mask)))
        key_mask = joint_mask(key_mask, value_mask)
        if key_mask is not None:
            key, value = (
                drop_masked(x, key_mask) if len(x.shape) == 3 else x for x in (key, value)
            )
        hops = []
        for kernel in [*self.hop_kernels, None]:
            scores = ops.einsum("bd,sd->bs" if len(key.shape) == 2 else "bd,bsd->bs", query, key)
            hops.append(masked_softmax(scores, key_mask))
            read = ops.einsum(
                "bs,sv->bv" if len(value.shape) == 2 else "bs,bsv->bv", hops[-1], value
            )
            if kernel is not None:
                added = read if self.read_kernel is None else ops.matmul(read, self.read_kernel)
                query = ops.matmul(query + added, kernel)
        return (read, ops.stack(hops, axis=1)) if return_attention_scores else read

    def compute_output_spec(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        value_mask: Tensor | None = None,
    ) -> Tensor:
        _check(*map(checks.shape_of, (query, key, value, key_mask)))
        batch, dtype = query.shape[0], self.compute_dtype
        read = keras.KerasTensor((batch, value.shape[-1]), dtype)
        weights = keras.KerasTensor((batch, self.num_hops, key.shape[-2]), dtype)
        return (read, weights) if return_attention_scores else read

    def compute_mask(self, query: Tensor, mask: Tensor | None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_hops": self.num_hops}


def _check(query: Any, key: Any, value: Any, key_mask: Any = None) -> None:
    checks.shapes(
        query=(query, "batch, d"),
        key=(key, "batch, slots, d | slots, d"),
        value=(value, "batch, slots, dv | slots, dv"),
        key_mask=(key_mask, "batch, slots | slots"),
    )
