"""A memory that is addressed by keys and read from values."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.masks import MaskedLayer, joint_mask
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, masked_softmax


@register
class KeyValueMemory(MaskedLayer):
    """A memory that is addressed by its keys and read from its values, in one or more hops.

    Miller et al. 2016, "Key-Value Memory Networks for Directly Reading Documents":

        a_i = qᵀ key_i        p = softmax(a)        r = Σ p_i value_i        q ← R_j (q + r)

    The query is updated only between hops, so a layer with one hop has no trainable weights. If
    the values and the query differ in size, r is projected before it is added.

    Args:
        num_hops: Number of times that the memory is read. Defaults to `1`.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        query: Tensor of shape `[batch, d]`.
        key: Tensor of shape `[batch, slots, d]`, or `[slots, d]` for a memory that the whole
            batch shares. A shared memory is not copied for each sample.
        value: Tensor of shape `[batch, slots, dv]`, or `[slots, dv]` for a shared memory.
        key_mask: Optional boolean tensor of shape `[batch, slots]` or `[slots]`. Slots where it
            is `False` are ignored. Defaults to the Keras mask of `key`.
        return_attention_scores: Whether to also return the weights p. Defaults to `False`.
        value_mask: Optional boolean tensor of shape `[batch, slots]` or `[slots]`, combined with
            `key_mask` by a logical and. Defaults to the Keras mask of `value`.

    Returns:
        The last hop's read r, of shape `[batch, dv]`. With `return_attention_scores=True`, a
            tuple of the read and the weights, of shape `[batch, num_hops, slots]`. A fully masked
            sample gives zeros.

    Example:

        >>> query, key, value = np.ones((2, 4)), np.ones((5, 4)), np.ones((5, 6))
        >>> layer = keras_attnmem.KeyValueMemory(num_hops=3)
        >>> read, weights = layer(query, key, value, return_attention_scores=True)
        >>> tuple(read.shape), tuple(weights.shape)
        ((2, 6), (2, 3, 5))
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
        _check(*map(checks.shape_of, (query, key, value, key_mask, value_mask)))
        key_mask = joint_mask(key_mask, value_mask)
        if key_mask is not None:
            key, value = (
                drop_masked(x, key_mask) if len(x.shape) > len(key_mask.shape) else x
                for x in (key, value)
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

    def compute_mask(self, query: Tensor, mask: Tensor | None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_hops": self.num_hops}


def _check(query: Any, key: Any, value: Any, key_mask: Any = None, value_mask: Any = None) -> None:
    checks.shapes(
        query=(query, "batch, d"),
        key=(key, "batch, slots, d | slots, d"),
        value=(value, "batch, slots, dv | slots, dv"),
        key_mask=(key_mask, "batch, slots | slots"),
        value_mask=(value_mask, "batch, slots | slots"),
    )
