"""Turning scores into weights, and weights into a context."""

from keras import ops

from keras_attnmem.tensors import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in at least float32, where exponentials and small constants are safe."""
    return x if "64" in ops.dtype(x) else ops.cast(x, "float32")


def masked_softmax(
    scores: Tensor, mask: Tensor | None = None, num_blanks: Tensor | None = None
) -> Tensor:
    """Computes a softmax over the last axis that gives masked slots a weight of exactly zero.

    A fully masked sample gives all zeros. The softmax is computed in at least float32.

    Args:
        scores: Tensor of shape `[..., slots]`.
        mask: Optional boolean tensor that broadcasts to `scores`. Slots where it is `False` are
            ignored. Defaults to `None`.
        num_blanks: Optional tensor of shape `[..., 1]`, a number of extra slots whose score is 0.
            They take their share of the weight and are left out of the result, which then sums
            to less than 1. Defaults to `None`.

    Returns:
        The weights, with the shape and the dtype of `scores`.

    Example:

        >>> mask = ops.array([[True, True, False], [False, False, False]])
        >>> weights = keras_attnmem.ops.masked_softmax(ops.ones((2, 3)), mask)
        >>> print(ops.convert_to_numpy(weights).round(2))
        [[0.5 0.5 0. ]
         [0.  0.  0. ]]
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
