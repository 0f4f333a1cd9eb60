"""Attention over a sliding window of a sequence's own past."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import MAX_WINDOW, WINDOW_PARTS
from keras_attnmem.layers.masks import MaskedLayer
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked, masked_softmax
from keras_attnmem.ops.windows import windows


@register
class WindowAttention(MaskedLayer):
    """Additive attention of each time step over the `window` steps before it.

    Daniluk et al. 2017, "Frustratingly Short Attention Spans in Neural Language Modeling":

        α_i = softmax(wᵀ tanh(W_Y k_i + W_h k_t))        h*_t = tanh(W_r Σ α_i v_i + W_x p_t)

    The key k, the value v and the prediction p are parts of a step's input vector. All time steps
    are computed in parallel.

    Args:
        window: Number of earlier time steps attended to, at most 1,000.
        mode: How an input vector is split. With `"attention"`, the whole vector is k, v and p.
            With `"key-value"`, its halves are k and v, and p = v. With `"key-value-predict"`, its
            thirds are k, v and p. Defaults to `"attention"`.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        sequences: Tensor of shape `[batch, steps, d]`, usually a recurrent layer's outputs. `d`
            must be divisible by the number of parts, which is 1, 2 or 3 according to `mode`.
        sequences_mask: Optional boolean tensor of shape `[batch, steps]`. A masked step is not
            attended to, and its output is zero. Defaults to `mask`.
        past: Optional tensor of shape `[batch, earlier, d]`, the steps before `sequences`. Pass
            the end of the previous batch to carry the window from one batch to the next.
        past_mask: Optional boolean tensor of shape `[batch, earlier]`, the mask of `past`.
        return_attention_scores: Whether to also return the weights α. Defaults to `False`.
        mask: The Keras mask of `sequences`, which Keras passes automatically.

    Returns:
        The outputs, of shape `[batch, steps, d / parts]`. With `return_attention_scores=True`, a
            tuple of the outputs and the weights, of shape `[batch, steps, window]`, with the
            most recent step first.

    Example:

        >>> layer = keras_attnmem.WindowAttention(window=3, mode="key-value")
        >>> outputs, weights = layer(np.ones((2, 5, 8)), return_attention_scores=True)
        >>> tuple(outputs.shape), tuple(weights.shape)
        ((2, 5, 4), (2, 5, 3))
    """

    _padded_arguments = ("sequences",)

    def __init__(self, window: int, mode: str = "attention", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = checks.integer("window", window, high=MAX_WINDOW)
        self.mode = checks.choice("mode", mode, WINDOW_PARTS)
        self.supports_masking = True

    def build(self, sequences_shape: checks.Shape) -> None:
        _check(sequences_shape)
        num_parts = WINDOW_PARTS[self.mode]
        self.units, rest = divmod(sequences_shape[-1], num_parts)
        if rest:
            expected = f"of a width that divides by {num_parts} for the mode {self.mode!r}"
            raise checks.refuse("sequences", expected, tuple(sequences_shape))
        square = (self.units, self.units)
        self.query_kernel = self.add_weight(square, name="query_kernel")
        self.key_kernel = self.add_weight(square, name="key_kernel")
        self.score_vector = self.add_weight((self.units,), name="score_vector")
        self.read_kernel = self.add_weight(square, name="read_kernel")
        self.predict_kernel = self.add_weight(square, name="predict_kernel")

    def call(
        self,
        sequences: Tensor,
        sequences_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        mask: Tensor | None = None,
    ) -> Tensor:
        sequences_mask = sequences_mask if mask is None else mask
        _check(*map(checks.shape_of, (sequences, sequences_mask, past, past_mask)))
        now_given = (sequences, sequences_mask)
        given = [now_given] if past is None else [(past, past_mask), now_given]
        masks = [ops.cast(ops.ones_like(x[:, :, 0]) if m is None else m, "bool") for x, m in given]
        mask, steps = ops.concatenate(masks, axis=1), ops.shape(sequences)[1]
        whole = drop_masked(ops.concatenate([x for x, _ in given], axis=1), mask)
        parts, now = (
            ops.split(x, WINDOW_PARTS[self.mode], axis=-1)
            for x in (whole, drop_masked(sequences, masks[-1]))
        )
        keys = windows(ops.matmul(parts[0], self.key_kernel), self.window, steps)
        hidden = ops.tanh(keys + ops.matmul(now[0], self.query_kernel)[:, :, None])
        is_open = (windows(ops.cast(mask, "int32"), self.window, steps) > 0) & masks[-1][:, :, None]
        weights = masked_softmax(ops.matmul(hidden, self.score_vector), is_open)
        values = windows(parts[:2][-1], self.window, steps)
        read = ops.einsum("btw,btwd->btd", weights, values)
        outputs = ops.tanh(
            ops.matmul(read, self.read_kernel) + ops.matmul(now[-1], self.predict_kernel)
        )
        return (outputs, weights) if return_attention_scores else outputs

    @property
    def stream_state_size(self) -> int:
        """The last `window` inputs, each with a 1 if it was a step and was not masked."""
        return self.window * (self.units * WINDOW_PARTS[self.mode] + 1)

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
        past = ops.reshape(state, (-1, self.window, sequences.shape[-1] + 1))
        outputs = self.call(sequences, mask, past[..., :-1], past[..., -1] > 0)
        new = drop_masked(ops.concatenate([sequences, ops.ones_like(sequences[..., :1])], -1), mask)
        last = ops.concatenate([past, new], axis=1)[:, -self.window :]
        return outputs, ops.reshape(last, (-1, self.stream_state_size))

    def compute_output_spec(
        self,
        sequences: Tensor,
        sequences_mask: Tensor | None = None,
        past: Tensor | None = None,
        past_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        mask: Tensor | None = None,
    ) -> Tensor:
        sequences_mask = sequences_mask if mask is None else mask
        _check(*map(checks.shape_of, (sequences, sequences_mask, past, past_mask)))
        outputs, weights = (
            keras.KerasTensor((*sequences.shape[:2], width), self.compute_dtype)
            for width in (self.units, self.window)
        )
        return (outputs, weights) if return_attention_scores else outputs

    def compute_output_shape(self, sequences_shape: checks.Shape) -> checks.Shape:
        return *sequences_shape[:2], sequences_shape[-1] // WINDOW_PARTS[self.mode]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "window": self.window, "mode": self.mode}


def _check(
    sequences: Any, sequences_mask: Any = None, past: Any = None, past_mask: Any = None
) -> None:
    checks.shapes(
        sequences=(sequences, "batch, steps, d"),
        sequences_mask=(sequences_mask, "batch, steps"),
        past=(past, "batch, earlier, d"),
        past_mask=(past_mask, "batch, earlier"),
    )
