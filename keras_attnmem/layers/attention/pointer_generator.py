"""Writing a token, or copying it from the source."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.scatter import scatter
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import widen

NEVER = -100.0
"""The log-probability of what cannot be written. A lower one would swallow, in float32, what
copying adds to it."""


@register
class PointerGenerator(keras.Layer):
    """Mixes a decoder's softmax with its attention weights, so that it can copy source tokens.

    See et al. 2017, "Get To The Point: Summarization with Pointer-Generator Networks":

        g = σ(wᵀ features + b)        p(y) = g softmax(logits)_y + (1 - g) Σ_{j: x_j = y} α_j

    The source and the target must use the same token ids.

    Args:
        num_extra_ids: Number of ids that follow those of `logits`. They can only be copied, so
            assign them to out-of-vocabulary words of the source. Defaults to `0`.
        **kwargs: Base layer arguments, such as `name` and `dtype`.

    Call arguments:
        logits: Tensor of shape `[batch, steps, vocabulary]`. For one step of a search, give
            `logits`, `features` and `weights` a single `rows` axis in place of `batch, steps`.
            `rows` may be any multiple of the batch size, with the rows of one sample adjacent.
        features: Tensor of shape `[batch, steps, d]` from which the gate g is computed, usually
            the outputs of an `AttentionDecoder`.
        source_ids: Integer tensor of shape `[batch, slots]`, the source tokens x. Every id must
            be less than `vocabulary + num_extra_ids`.
        weights: Tensor of shape `[batch, steps, slots]`, the attention weights α.
        source_ids_mask: Optional boolean tensor of shape `[batch, slots]`. Slots where it is
            `False` are not copied. It is not needed if `weights` is already zero there.

    Returns:
        Log-probabilities in float32, of shape `[batch, steps, vocabulary + num_extra_ids]`. A
            loss can take them with `from_logits=True`.

    Example:

        >>> logits, features = np.zeros((1, 3, 10)), np.ones((1, 3, 4))
        >>> source_ids, weights = np.array([[4, 11]]), np.full((1, 3, 2), 0.5)
        >>> layer = keras_attnmem.PointerGenerator(num_extra_ids=2)
        >>> tuple(layer(logits, features, source_ids, weights).shape)
        (1, 3, 12)
    """

    def __init__(self, num_extra_ids: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_extra_ids = checks.integer("num_extra_ids", num_extra_ids, low=0)
        self.supports_masking = True

    def build(self, logits_shape: checks.Shape, features_shape: checks.Shape) -> None:
        _check(logits_shape, features_shape)
        self.gate_kernel = self.add_weight((features_shape[-1], 1), "zeros", name="gate_kernel")
        self.gate_bias = self.add_weight((1,), "zeros", name="gate_bias")

    def call(
        self,
        logits: Tensor,
        features: Tensor,
        source_ids: Tensor,
        weights: Tensor,
        source_ids_mask: Tensor | None = None,
    ) -> Tensor:
        _check(*map(checks.shape_of, (logits, features, source_ids, weights, source_ids_mask)))
        shape, size = ops.shape(logits)[:-1], logits.shape[-1] + self.num_extra_ids
        batch, slots = ops.shape(source_ids)
        steps = shape[1] if len(shape) == 2 else shape[0] // ops.maximum(batch, 1)
        source_ids = ops.cast(source_ids, "int32")
        weights = ops.reshape(widen(weights), (batch, steps, slots))
        if source_ids_mask is not None:
            source_ids = ops.where(source_ids_mask, source_ids, 0)
            weights = ops.where(ops.expand_dims(source_ids_mask, 1), weights, 0.0)

        gate = ops.reshape(self._gate(features), (batch, steps, 1))
        written = ops.reshape(ops.log_softmax(widen(logits)), (batch, steps, logits.shape[-1]))
        written += ops.log_sigmoid(gate)
        if self.num_extra_ids:
            written = ops.pad(written, [(0, 0), (0, 0), (0, self.num_extra_ids)], "constant", NEVER)

        # Only the ids of the source change.
        is_same = ops.cast(source_ids[:, :, None] == source_ids[:, None], "float32")
        rows = ops.reshape(ops.arange(batch * steps), (batch, steps, 1))
        places, written = rows * size + source_ids[:, None], ops.ravel(written)
        before = ops.take(written, places, axis=0)
        after = ops.logaddexp(before, _copied(gate, ops.matmul(weights, is_same)))
        counts = ops.zeros_like(after) + ops.sum(is_same, axis=1, keepdims=True)
        mixed = scatter(written, *map(ops.ravel, (places, after, counts)))
        return ops.reshape(mixed, (*shape, size))

    def mix(self, log_probs: Tensor, features: Tensor, copy_weights: Tensor) -> Tensor:
        """Computes log p(y) for known targets y, without a pass over the vocabulary.

        Args:
            log_probs: Tensor of any shape `[...]`, the log-softmax of the logits at each target.
            features: Tensor of shape `[..., d]`, from which the gate is computed.
            copy_weights: Tensor of shape `[...]`, the sum of α over the slots that hold y.

        Returns:
            The log-probability of each target, of shape `[...]`.
        """
        gate = self._gate(features)[..., 0]
        return ops.logaddexp(log_probs + ops.log_sigmoid(gate), _copied(gate, widen(copy_weights)))

    def _gate(self, features: Tensor) -> Tensor:
        return widen(ops.matmul(features, self.gate_kernel) + self.gate_bias)

    def compute_output_spec(
        self,
        logits: Tensor,
        features: Tensor,
        source_ids: Tensor,
        weights: Tensor,
        source_ids_mask: Tensor | None = None,
    ) -> Tensor:
        _check(*map(checks.shape_of, (logits, features, source_ids, weights, source_ids_mask)))
        return keras.KerasTensor((*logits.shape[:-1], logits.shape[-1] + self.num_extra_ids))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_extra_ids": self.num_extra_ids}


def _copied(gate: Tensor, weights: Tensor) -> Tensor:
    """log((1 - g) weights), with a finite gradient at 0."""
    return ops.log_sigmoid(-gate) + ops.log(ops.maximum(weights, 1e-30))


def _check(
    logits: Any, features: Any, source_ids: Any = None, weights: Any = None, mask: Any = None
) -> None:
    rows = "rows" if len(logits) == 2 else "batch, steps"
    checks.shapes(logits=(logits, "batch, steps, vocabulary | rows, vocabulary"))
    checks.shapes(
        logits=(logits, f"{rows}, vocabulary"),
        features=(features, f"{rows}, d"),
        source_ids=(source_ids, "batch, slots"),
        weights=(weights, f"{rows}, slots"),
        source_ids_mask=(mask, "batch, slots"),
    )
