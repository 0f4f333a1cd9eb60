"""Turning scores into weights, and weights into a context."""

from keras import ops

from keras_attnmem.tensors import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in at least float32, where exponentials and small constants are safe."""
    return x if "64" in ops.dtype(x) else ops.cast(x, "float32")


def masked_softmax(
    scores: Tensor, mask: Tensor | None = None, num_blanks: Tensor | None = None
) -> Tensor:
    """A softmax over the last axis that gives masked slots exactly zero.

    A row without any open slot gives all zeros.

    Args:
        scores: `[..., slots]`.
        mask: booleans that broadcast to `scores`; False hides a slot.
        num_blanks: `[..., 1]`, a number of further slots that score 0. They take their share
            of the weight and are left out of the result.
    """
    dtype = ops.dtype(scores)
    scores = widen(scores)
    lowest = -1e30
    if mask is not None:
        scores = ops.where(mask, scores, lowest)
    # One more slot holds the blanks. It also keeps the softmax defined when there are no slots.
    blank = ops.zeros_like(ops.sum(scores, axis=-1, keepdims=True)) + lowest
    if num_blanks is not None:
        count = ops.cast(num_blanks, ops.dtype(scores))
        blank = ops.where(count > 0, ops.log(ops.maximum(count, 1.0)), blank)
    weights = ops.softmax(ops.concatenate([scores, blank], axis=-1))[..., :-1]
    if mask is not None:
        weights = ops.where(mask, weights, 0.0)
    return ops.cast(weights, dtype)


def drop_masked(values: Tensor, mask: Tensor | None) -> Tensor:
    """`values` `[..., slots, width]` with zeros in masked slots, whatever the padding held."""
    if mask is None:
        return values
    return ops.where(ops.expand_dims(mask, -1), values, ops.zeros_like(values))
