"""One hop of an end-to-end memory network."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import HOP_ACTIVATIONS
from keras_attnmem.errors import InputError
from keras_attnmem.layers.masks import MaskedLayer, joint_mask
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, masked_softmax, widen

_OPTIONS = "use_query_kernel use_linear_start min_slots use_gate use_order activation".split()


@register
class MemN2NHop(MaskedLayer):
    """One hop of an end-to-end memory network, which reads a memory and updates the query.

    Sukhbaatar et al. 2015, "End-To-End Memory Networks":

        p = softmax_i(uᵀm_i)        o = Σ p_i c_i        u ← u + o, or H u + o

    To share H between hops, call the same layer several times. The optional gate is from Liu &
    Perez 2017, "Gated End-to-End Memory Networks":

        T = σ(W u + b)        u ← T∘o + (1 - T)∘u

    The optional order term is this library's own. With p′ the previous hop's weights and
    [a; b] = R u + r, it adds a Σ_{j>i} p′_j + b p′_i to the score of slot i. A hop can then prefer
    the slots before or after the one that the previous hop read, or avoid that slot.

    Args:
        use_query_kernel: Whether to learn H, as layer-wise tying does. Defaults to `False`.
        use_linear_start: Whether the callback `keras_attnmem.models.LinearStart` can switch the
            softmax off, through the non-trainable weight `is_linear`. While it is off, p is the
            raw scores. Defaults to `False`.
        min_slots: A sample with fewer unmasked slots is filled up to this number with blank
            slots, whose score and content are zero, as in the authors' code. A hop can then read
            nothing, and its weights sum to less than 1. Defaults to `0`.
        use_gate: Whether to learn the gate T. Defaults to `False`.
        use_order: Whether to learn the order term, which needs `previous_weights`. Defaults to
            `False`.
        activation: Activation of the updated query, `"relu"` or `"tanh"`. Defaults to `None`.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        query: Tensor of shape `[batch, d]`, the query u.
        input_memory: Tensor of shape `[batch, slots, d]`, the vectors m that are scored.
        output_memory: Tensor of shape `[batch, slots, d]`, the vectors c that are read.
        input_memory_mask: Optional boolean tensor of shape `[batch, slots]`. Slots where it is
            `False` are ignored, and o is zero for a fully masked sample. Defaults to the Keras
            mask of `input_memory`.
        return_attention_scores: Whether to also return the weights p. Defaults to `False`.
        previous_weights: Optional tensor of shape `[batch, slots]`, the previous hop's weights.
            It needs `use_order=True`.
        output_memory_mask: Optional boolean tensor of shape `[batch, slots]`, combined with
            `input_memory_mask` by a logical and. Defaults to the Keras mask of `output_memory`.

    Returns:
        The updated query, of shape `[batch, d]`. With `return_attention_scores=True`, a tuple of
            the query and the weights, of shape `[batch, slots]`.

    Example:

        >>> query, memory = np.ones((2, 4)), np.ones((2, 5, 4))
        >>> hop = keras_attnmem.MemN2NHop(use_query_kernel=True)
        >>> for _ in range(3):
        ...     query = hop(query, memory, memory)
        >>> tuple(query.shape)
        (2, 4)
    """

    _padded_arguments = ("input_memory",)

    def __init__(
        self,
        *,
        use_query_kernel: bool = False,
        use_linear_start: bool = False,
        min_slots: int = 0,
        use_gate: bool = False,
        use_order: bool = False,
        activation: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_query_kernel = checks.flag("use_query_kernel", use_query_kernel)
        self.use_linear_start = checks.flag("use_linear_start", use_linear_start)
        self.min_slots = checks.integer("min_slots", min_slots, low=0)
        self.use_gate = checks.flag("use_gate", use_gate)
        self.use_order = checks.flag("use_order", use_order)
        self.activation = activation and checks.choice("activation", activation, HOP_ACTIVATIONS)
        self.supports_masking = True

    def build(self, query_shape: checks.Shape) -> None:
        checks.shapes(query=(query_shape, "batch, d"))
        width = query_shape[-1]

        def matrix(name: str) -> keras.Variable:
            initializer = keras.initializers.RandomNormal(0, 0.1)
            return self.add_weight((width, width), initializer, name=name)

        if self.use_query_kernel:
            self.query_kernel = matrix("query_kernel")
        if self.use_gate:
            self.gate_kernel = matrix("gate_kernel")
            self.gate_bias = self.add_weight((width,), "zeros", name="gate_bias")
        if self.use_order:
            self.order_kernel = self.add_weight((width, 2), "zeros", name="order_kernel")
            self.order_bias = self.add_weight((2,), "zeros", name="order_bias")
        if self.use_linear_start:
            self.is_linear = self.add_weight((), "zeros", trainable=False, name="is_linear")

    def call(
        self,
        query: Tensor,
        input_memory: Tensor,
        output_memory: Tensor,
        input_memory_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        previous_weights: Tensor | None = None,
        output_memory_mask: Tensor | None = None,
    ) -> Tensor:
        if previous_weights is not None and not self.use_order:
            raise InputError("`previous_weights` needs a MemN2NHop(use_order=True).")
        checks.shapes(
            query=(query.shape, "batch, d"),
            input_memory=(input_memory.shape, "batch, slots, d"),
            output_memory=(output_memory.shape, "batch, slots, d"),
            input_memory_mask=(checks.shape_of(input_memory_mask), "batch, slots"),
            output_memory_mask=(checks.shape_of(output_memory_mask), "batch, slots"),
            previous_weights=(checks.shape_of(previous_weights), "batch, slots"),
        )
        mask = joint_mask(input_memory_mask, output_memory_mask)
        m, c = drop_masked(input_memory, mask), drop_masked(output_memory, mask)

        scores = ops.matmul(widen(m), widen(query)[..., None])[..., 0]  # uᵀm_i
        weights = self._softmax(scores, mask, query, previous_weights)  # p
        read = ops.matmul(weights[:, None], c)[:, 0]  # o = Σ p_i c_i
        query = self._update(query, read)  # u ← u + o
        return (query, weights) if return_attention_scores else query

    def _softmax(
        self, scores: Tensor, mask: Tensor | None, query: Tensor, previous: Tensor | None
    ) -> Tensor:
        """With the options of order, blank slots and linear start."""
        ordered, blanks = scores, None
        if previous is not None:
            pulls = widen(ops.add(ops.matmul(query, self.order_kernel), self.order_bias))
            previous = widen(drop_masked(previous[..., None], mask)[..., 0])
            later = ops.sum(previous, axis=1, keepdims=True) - ops.cumsum(previous, axis=1)
            ordered = scores + pulls[:, :1] * later + pulls[:, 1:] * previous
        if self.min_slots:
            present = ops.cast(ops.ones_like(scores) if mask is None else mask, "int32")
            blanks = self.min_slots - ops.sum(present, axis=-1, keepdims=True)
        weights = masked_softmax(ordered, mask, blanks)
        if self.use_linear_start:
            weights = ops.where(self.is_linear > 0, scores, weights)
        return ops.cast(weights, self.compute_dtype)

    def _update(self, query: Tensor, read: Tensor) -> Tensor:
        """With the options of H, the gate and an activation."""
        kept = ops.matmul(query, self.query_kernel) if self.use_query_kernel else query
        if self.use_gate:
            gate = ops.sigmoid(ops.add(ops.matmul(query, self.gate_kernel), self.gate_bias))
            read, kept = gate * read, (1 - gate) * kept
        return keras.activations.get(self.activation)(kept + read)

    def compute_mask(self, query: Tensor, mask: Tensor | None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in _OPTIONS}}
