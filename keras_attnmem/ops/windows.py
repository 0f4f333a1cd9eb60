"""The steps just before each step of a sequence."""

from keras import ops

from keras_attnmem.tensors import Tensor


def windows(sequences: Tensor, size: int, steps: Tensor) -> Tensor:
    """For each of the last `steps` of `[batch, length, ...]`, the `size` steps before it, nearest
    first: `[batch, steps, size, ...]`. Places before the start hold zeros."""
    padded = ops.pad(sequences, [(0, 0), (size, 0), *[(0, 0)] * (len(sequences.shape) - 2)])
    now = ops.arange(steps, dtype="int32") + ops.shape(padded)[1] - steps
    return ops.take(padded, now[:, None] - ops.arange(1, size + 1, dtype="int32"), axis=1)
