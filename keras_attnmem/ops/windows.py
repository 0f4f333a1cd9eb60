"""Picking the steps of a sequence: windows, blocks, and those that are not masked."""

from keras import ops

from keras_attnmem.ops.attention import drop_masked
from keras_attnmem.tensors import Tensor


def windows(sequences: Tensor, size: int, steps: Tensor) -> Tensor:
    """For each of the last `steps` of `[batch, length, ...]`, the `size` steps before it, nearest
    first: `[batch, steps, size, ...]`. Places before the start hold zeros."""
    padded = ops.pad(sequences, [(0, 0), (size, 0), *[(0, 0)] * (len(sequences.shape) - 2)])
    now = ops.arange(steps, dtype="int32") + ops.shape(padded)[1] - steps
    return ops.take(padded, now[:, None] - ops.arange(1, size + 1, dtype="int32"), axis=1)


def count_blocks(steps: Tensor, size: int) -> Tensor:
    """How many blocks of `size` hold that many steps. It is at least one."""
    count = (steps + size - 1) // size
    return max(count, 1) if isinstance(count, int) else ops.maximum(count, 1)


def take_steps(sequences: Tensor, places: Tensor) -> Tensor:
    """`[batch, n, width]`, from `[batch, steps, width]` and each row's `places` `[batch, n]`."""
    batch, steps, width = ops.shape(sequences)
    starts = ops.arange(batch, dtype="int32")[:, None] * steps
    return ops.take(ops.reshape(sequences, (batch * steps, width)), starts + places, axis=0)


def pack(sequences: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """`sequences` with each row's real steps first and then zeros, and how many are real."""
    batch, steps, _ = ops.shape(sequences)
    if mask is None:
        return sequences, ops.full((batch,), steps, "int32")
    is_real = ops.cast(mask, "int32")
    order = ops.argsort(ops.arange(steps, dtype="int32") - steps * is_real, axis=1)
    return take_steps(drop_masked(sequences, mask), order), ops.sum(is_real, axis=1)


def unpack(packed: Tensor, mask: Tensor | None) -> Tensor:
    """Puts steps back where `pack` took them from. A masked step repeats the last real one, or
    before any, the first."""
    if mask is None:
        return packed
    return take_steps(packed, ops.maximum(ops.cumsum(ops.cast(mask, "int32"), axis=1) - 1, 0))
