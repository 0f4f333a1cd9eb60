"""Causal self-attention over a sliding window."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product
from keras_attnmem.constants import MAX_WINDOW
from keras_attnmem.layers.masks import MaskedLayer
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, widen
from keras_attnmem.ops.windows import count_blocks, pack, take_steps, unpack

MIN_BLOCK, MAX_BLOCK = 16, 128
"""Queries go in blocks of the window's size, within these bounds, which share their keys."""


@register
class SlidingWindowAttention(MaskedLayer):
    """Causal multi-head self-attention of each time step over the last `window` steps.

    In each head, step t attends to steps t − window + 1, …, t:

        α_ts = softmax_s(q_tᵀk_s / √head_size + b_{t−s})        y_t = linear(Σ_s α_ts v_s)

    The bias b is learned for each head and distance, and starts as the slopes of ALiBi (Press et
    al. 2022). Positions are thus relative, so the layer needs no position embedding and can stream
    for ever, with a state of bounded size. Time and memory are linear in the length.

    Args:
        window: Number of time steps attended to, including the present one. At most 1,000.
        num_heads: Number of heads. Defaults to `4`.
        head_size: Size of a head's queries, keys and values. Defaults to the size of the input
            divided by `num_heads`, rounded up.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        sequences: Tensor of shape `[batch, steps, d]`.
        sequences_mask: Optional boolean tensor of shape `[batch, steps]`. A masked step is skipped:
            it takes no place in any window, and its output is zero. Defaults to `mask`.
        return_attention_scores: Whether to also return the weights α. Defaults to `False`.
        mask: The Keras mask of `sequences`, which Keras passes automatically.

    Returns:
        The outputs, of shape `[batch, steps, d]`. With `return_attention_scores=True`, a tuple of
            the outputs and the mean of the heads' weights, of shape `[batch, steps, window]`,
            with the present step first.

    Example:

        >>> layer = keras_attnmem.SlidingWindowAttention(window=3, num_heads=2)
        >>> outputs, weights = layer(np.ones((2, 5, 8)), return_attention_scores=True)
        >>> tuple(outputs.shape), tuple(weights.shape)
        ((2, 5, 8), (2, 5, 3))
    """

    _padded_arguments = ("sequences",)

    def __init__(
        self, window: int, num_heads: int = 4, head_size: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.window = checks.integer("window", window, high=MAX_WINDOW)
        self.num_heads = checks.integer("num_heads", num_heads)
        self.head_size = None if head_size is None else checks.integer("head_size", head_size)
        self.supports_masking = True

    def build(self, sequences_shape: checks.Shape) -> None:
        _check(sequences_shape)
        features = sequences_shape[-1]
        self._head_size = self.head_size or -(-features // self.num_heads)
        width = self._width = self.num_heads * self._head_size
        self.query_kernel = self.add_weight((features, width), name="query_kernel")
        self.query_bias = self.add_weight((width,), "zeros", name="query_bias")
        self.key_kernel = self.add_weight((features, width), name="key_kernel")
        self.value_kernel = self.add_weight((features, width), name="value_kernel")
        shape = (self.num_heads, self.window)
        self.distance_bias = self.add_weight(shape, _slopes, name="distance_bias")
        self.output_kernel = self.add_weight((width, features), name="output_kernel")
        self.output_bias = self.add_weight((features,), "zeros", name="output_bias")

    @property
    def stream_state_size(self) -> int:
        """The keys and values of the last `window - 1` steps, each with a 1 if it was a step."""
        return (self.window - 1) * (2 * self._width + 1)

    def call(
        self,
        sequences: Tensor,
        sequences_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        mask: Tensor | None = None,
    ) -> Tensor:
        mask = sequences_mask if mask is None else mask
        _check(sequences.shape, checks.shape_of(mask))
        x, _ = pack(sequences, mask)
        empty = ops.zeros((ops.shape(x)[0], self.stream_state_size), self.compute_dtype)
        outputs, weights = self._attend(x, self._memory(x, empty), return_attention_scores)
        if return_attention_scores:
            return _in_place(outputs, mask), _in_place(weights, mask)
        return _in_place(outputs, mask)

    def stream(
        self, sequences: Tensor, state: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Continues a sequence, for `keras_attnmem.models.streaming_model`.

        Args:
            sequences: Tensor of shape `[batch, steps, d]`, the next steps.
            state: Tensor of shape `[batch, stream_state_size]`, which is zero at the start.
            mask: Optional boolean tensor of shape `[batch, steps]`.

        Returns:
            A tuple of the outputs for these steps and the next state.
        """
        x, counts = pack(sequences, mask)
        memory = self._memory(x, state)
        last = take_steps(memory, counts[:, None] + ops.arange(self.window - 1, dtype="int32"))
        outputs, _ = self._attend(x, memory, False)
        return _in_place(outputs, mask), ops.reshape(last, ops.shape(state))

    def _memory(self, x: Tensor, state: Tensor) -> Tensor:
        """[k; v; 1] of the `window - 1` steps in `state`, and then of those in `x`."""
        new = [
            product(x, self.key_kernel),
            product(x, self.value_kernel),
            ops.ones_like(x[..., :1]),
        ]
        past = ops.reshape(state, (ops.shape(x)[0], self.window - 1, 2 * self._width + 1))
        return ops.concatenate([past, ops.concatenate(new, axis=-1)], axis=1)

    def _attend(self, x: Tensor, memory: Tensor, with_weights: bool) -> tuple[Tensor, Tensor]:
        batch, steps, _ = ops.shape(x)
        block = min(max(self.window, MIN_BLOCK), MAX_BLOCK, x.shape[1] or MAX_BLOCK)
        count, span = count_blocks(steps, block), block + self.window - 1
        padding = [(0, 0), (0, count * block - steps), (0, 0)]

        def by_head(blocks: Tensor, length: int) -> Tensor:
            """`[batch × blocks, heads, length, head_size]`."""
            shape = (batch * count, length, self.num_heads, self._head_size)
            return ops.swapaxes(ops.reshape(blocks, shape), 1, 2)

        def by_step(blocks: Tensor, width: int) -> Tensor:
            return ops.reshape(blocks, (batch, count * block, width))[:, :steps]

        starts = ops.arange(count, dtype="int32")[:, None] * block
        places = ops.reshape(starts + ops.arange(span, dtype="int32"), (1, count * span))
        seen = take_steps(ops.pad(memory, padding), places)
        keys, values, is_step = ops.split(seen, [self._width, 2 * self._width], axis=-1)
        queries = ops.add(product(ops.pad(x, padding), self.query_kernel), self.query_bias)
        queries = by_head(queries * self._head_size**-0.5, block)

        distances = np.arange(block)[:, None] + self.window - 1 - np.arange(span)
        in_window = ops.convert_to_tensor((distances >= 0) & (distances < self.window))
        bias = ops.take(widen(self.distance_bias), distances.clip(0, self.window - 1), axis=1)
        is_open = in_window & (ops.reshape(is_step, (batch * count, 1, 1, span)) > 0)
        scores = widen(ops.matmul(queries, ops.swapaxes(by_head(keys, span), 2, 3))) + bias
        weights = ops.cast(ops.softmax(ops.where(is_open, scores, -1e30)), self.compute_dtype)
        context = ops.swapaxes(ops.matmul(weights, by_head(values, span)), 1, 2)
        outputs = ops.add(
            product(by_step(context, self._width), self.output_kernel), self.output_bias
        )
        if not with_weights:
            return outputs, None
        band = np.arange(block)[:, None] * (span + 1) + self.window - 1 - np.arange(self.window)
        mean = ops.reshape(ops.mean(weights, axis=1), (batch * count, block * span))
        return outputs, by_step(ops.take(mean, band, axis=1), self.window)

    def compute_output_spec(
        self,
        sequences: Tensor,
        sequences_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        mask: Tensor | None = None,
    ) -> Tensor:
        _check(sequences.shape, checks.shape_of(sequences_mask if mask is None else mask))
        outputs = keras.KerasTensor(sequences.shape, self.compute_dtype)
        weights = keras.KerasTensor((*sequences.shape[:2], self.window), self.compute_dtype)
        return (outputs, weights) if return_attention_scores else outputs

    def compute_output_shape(self, sequences_shape: checks.Shape) -> checks.Shape:
        return sequences_shape

    def get_config(self) -> dict[str, Any]:
        sizes = {"window": self.window, "num_heads": self.num_heads, "head_size": self.head_size}
        return {**super().get_config(), **sizes}


def _slopes(shape: checks.Shape, dtype: str | None = None) -> Tensor:
    slopes = 2.0 ** (-8 * np.arange(1, shape[0] + 1) / shape[0])
    return ops.convert_to_tensor(-slopes[:, None] * np.arange(shape[1]), dtype)


def _in_place(packed: Tensor, mask: Tensor | None) -> Tensor:
    return drop_masked(unpack(packed, mask), mask)


def _check(sequences: Any, sequences_mask: Any = None) -> None:
    checks.shapes(
        sequences=(sequences, "batch, steps, d"), sequences_mask=(sequences_mask, "batch, steps")
    )
