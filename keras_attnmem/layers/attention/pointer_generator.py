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
    """Mixes a decoder's softmax with its attention, so that it can copy from the source.

    See et al. 2017, "Get To The Point: Summarization with Pointer-Generator Networks":

        g = σ(wᵀ features + b)        p(y) = g softmax(logits)_y + (1 - g) Σ_{j: x_j = y} α_j

    Source and target must share their ids.

    Args:
        num_extra_ids: how many ids follow those of `logits`. They can only be copied, so give
            them to the words of a source that the vocabulary lacks.

    Call arguments:
        logits: `[batch, steps, vocabulary]`. For one step of a search, leave the axis of steps out
            here and in `features` and `weights`. They may then have several rows for each source,
            side by side.
        features: `[batch, steps, d]`, usually the outputs of an `AttentionDecoder`.
        source_ids: x, `[batch, slots]`.
        weights: α, `[batch, steps, slots]`.
        source_ids_mask: `[batch, slots]`; False hides a slot. The weights of an attention are
            already 0 there.

    Returns:
        log p, `[batch, steps, vocabulary + num_extra_ids]`, in float32. It serves as logits.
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
        """log p(y) of known targets `[...]`, without a pass over the vocabulary. `log_probs` is
        log softmax(logits)_y, and `copy_weights` the sum of α over the slots that hold y."""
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
