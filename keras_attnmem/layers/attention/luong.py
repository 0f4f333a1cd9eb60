"""Multiplicative attention."""

from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.constants import LUONG_SCORES
from keras_attnmem.errors import InputError
from keras_attnmem.layers.attention.base import Attention
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors


@register
class LuongAttention(Attention):
    """Global attention with any of the paper's three scores.

    Luong et al. 2015, "Effective Approaches to Attention-based Neural Machine Translation":

        dot: e_j = qᵀk_j        general: e_j = qᵀW k_j        concat: e_j = vᵀ tanh(W [q; k_j])

        α = softmax(e)        c = Σ α_j value_j

    `Attention` has the arguments of a call, and the further ones of the constructor.

    Args:
        score: `"dot"`, `"general"` or `"concat"`, whose hidden layer is as wide as the query.
        use_scale: whether to divide the scores by √dq. The paper does not, but with wide,
            normalised inputs the softmax then starts less saturated.
    """

    def __init__(self, score: str = "general", use_scale: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score = checks.choice("score", score, LUONG_SCORES)
        self.use_scale = checks.flag("use_scale", use_scale)

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        super().build(query_shape, value_shape, key_shape)
        query_width, key_width = query_shape[-1], (key_shape or value_shape)[-1]
        if self.score == "dot" and query_width != key_width:
            raise InputError(
                f"The score 'dot' needs a query and keys of one width. Received: {query_width} "
                f"and {key_width}. Use score='general'."
            )
        if self.score != "dot":
            self.key_kernel = self.add_kernel((key_width, query_width), "key_kernel")
        if self.score == "concat":
            self.query_kernel = self.add_kernel((query_width, query_width), "query_kernel")
            self.score_vector = self.add_kernel((query_width,), "score_vector")

    def project_keys(self, key: Tensor) -> Tensor:
        """For `"dot"` and `"general"`, the slots go to the last axis."""
        if self.score != "dot":
            key = product(key, self.key_kernel)
        return key if self.score == "concat" else ops.swapaxes(key, 1, 2)

    def compute_scores(self, query: Tensor, key: Tensor, *state: Tensor) -> Tensor:
        if self.score == "concat":
            hidden = product(query, self.query_kernel)[:, :, None] + key[:, None]
            scores = product(ops.tanh(hidden), self.score_vector)
        else:
            scores = product(query, key)
        return scores * query.shape[-1] ** -0.5 if self.use_scale else scores

    def get_loop_kernels(self, key: Tensor) -> Tensors:
        return [self.query_kernel if self.score == "concat" else key]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "score": self.score, "use_scale": self.use_scale}
