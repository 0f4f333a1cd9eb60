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
    """Luong's global attention, with any of the paper's three scores.

    Luong et al. 2015, "Effective Approaches to Attention-based Neural Machine Translation":

        dot: e_j = qᵀk_j        general: e_j = qᵀW k_j        concat: e_j = vᵀ tanh(W [q; k_j])

        α = softmax(e)        c = Σ α_j value_j

    Args:
        score: One of `"dot"`, `"general"` and `"concat"`. `"dot"` needs queries and keys of the
            same size, and the hidden layer of `"concat"` has the size of the query. Defaults to
            `"general"`.
        use_scale: Whether to divide the scores by √dq. The paper does not, but it keeps the
            softmax from starting saturated on wide, normalised inputs. Defaults to `False`.
        **kwargs: As in `Attention`: `dropout=0.0`, `kernel_initializer="glorot_uniform"`,
            `bias_initializer="zeros"`, `kernel_regularizer`, `bias_regularizer`,
            `kernel_constraint`, `bias_constraint` (all `None`) and `restore_mask=True`.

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
        >>> layer = keras_attnmem.LuongAttention(score="general")
        >>> context, weights = layer(query, value, return_attention_scores=True)
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 6), (2, 3, 5))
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
        """Multiplies the keys by their kernel, unless the score is `"dot"`.

        Args:
            key: Tensor of shape `[batch, slots, dk]`, with zeros in masked slots.

        Returns:
            A tensor of shape `[batch, dq, slots]`, or `[batch, slots, dq]` for `"concat"`.
        """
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
