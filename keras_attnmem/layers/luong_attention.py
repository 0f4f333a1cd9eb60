"""Multiplicative attention."""

from collections.abc import Callable
from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import LUONG_SCORES
from keras_attnmem.errors import InputError
from keras_attnmem.layers.attention import Attention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.backend.loop import product


@register
class LuongAttention(Attention):
    """Global attention with any of the paper's three scores.

    Luong et al. 2015, "Effective Approaches to Attention-based Neural Machine Translation":

        dot: e_j = qᵀk_j        general: e_j = qᵀW k_j        concat: e_j = vᵀ tanh(W [q; k_j])

        α = softmax(e)        c = Σ α_j value_j

    It is called as `BahdanauAttention` is.

    Args:
        score: `"dot"`, `"general"` or `"concat"`, whose hidden layer is as wide as the query.
        use_scale: whether to divide the scores by √dq. The paper does not, but with wide,
            normalised inputs the softmax then starts less saturated.
    """

    def __init__(self, score: str = "general", use_scale: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score = checks.choice("score", score, LUONG_SCORES)
        self.use_scale = checks.flag("use_scale", use_scale)

    def _add_weights(self, query_width: int, key_width: int) -> None:
        if self.score == "dot" and query_width != key_width:
            raise InputError(
                f"The score 'dot' needs a query and keys of one width. Received: {query_width} "
                f"and {key_width}. Use score='general'."
            )
        if self.score != "dot":
            self.key_kernel = self.add_weight((key_width, query_width), name="key_kernel")
        if self.score == "concat":
            self.query_kernel = self.add_weight((query_width, query_width), name="query_kernel")
            self.score_vector = self.add_weight((query_width,), name="score_vector")

    def _scorer(self, key: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensors]:
        if self.score != "dot":
            key = ops.matmul(key, ops.cast(self.key_kernel, self.compute_dtype))
        scale = key.shape[-1] ** -0.5 if self.use_scale else 1.0
        if self.score == "concat":
            return self._additive_scorer(key, self.query_kernel, self.score_vector * scale)
        keys = ops.swapaxes(key * scale, 1, 2)
        return lambda queries: product(queries, keys), [keys]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "score": self.score, "use_scale": self.use_scale}
