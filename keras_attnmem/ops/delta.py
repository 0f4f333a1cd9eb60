"""The gated delta rule of Yang, Kautz & Hatamizadeh 2025, by steps and by chunks of steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from keras_attnmem.ops.windows import count_blocks
from keras_attnmem.tensors import Tensor, Tensors

CHUNK_SIZE = 32


def delta_step(
    memory: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    log_decay: Tensor,
    strength: Tensor,
    erases: bool = True,
) -> tuple[Tensor, Tensor]:
    """Decays a memory, writes a value under a key, and reads it with a query.

        S ← exp(g) S        u = β (v − Sᵀk)        S ← S + k uᵀ        o = Sᵀq

    With β = 1 and a key of length 1, the write replaces whatever was stored under that key.

    Args:
        memory: Tensor of shape `[batch, heads, key_size, value_size]`, the matrix S.
        query: Tensor of shape `[batch, heads, key_size]`, q. Scale it first if you need to.
        key: Tensor of shape `[batch, heads, key_size]`, k, of length at most 1.
        value: Tensor of shape `[batch, heads, value_size]`, v.
        log_decay: Tensor of shape `[batch, heads]`, g, which is at most 0.
        strength: Tensor of shape `[batch, heads]`, β, from 0 to 2.
        erases: Whether a write first takes out what the key reads. If not, u = β v, which is
            linear attention. Defaults to `True`.

    Returns:
        A tuple of the read o, of shape `[batch, heads, value_size]`, and the new memory.

    Example:

        >>> memory, key = ops.zeros((1, 1, 2, 1)), ops.array([[[1.0, 0.0]]])
        >>> keep, replace = ops.zeros((1, 1)), ops.ones((1, 1))
        >>> for value in (ops.array([[[3.0]]]), ops.array([[[5.0]]])):
        ...     read, memory = keras_attnmem.ops.delta_step(memory, key, key, value, keep, replace)
        >>> float(read[0, 0, 0])
        5.0
    """
    key = key[..., None]
    memory = ops.exp(log_decay)[..., None, None] * memory
    stored = ops.sum(key * memory, axis=-2) if erases else 0.0
    update = strength[..., None] * (value - stored)
    memory = memory + key * update[..., None, :]
    return ops.sum(query[..., None] * memory, axis=-2), memory


def delta_rule(
    memory: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    log_decay: Tensor,
    strength: Tensor,
    erases: bool = True,
    scan: Callable[..., Any] = ops.scan,
) -> tuple[Tensor, Tensor]:
    """Applies `delta_step` to a whole sequence, with matrix products over chunks of 32 steps.

    Only the memory at the start of each chunk takes a loop. A step with g = 0 and β = 0 leaves
    the memory as it is, which is how to mask it. On a GPU, it keeps float32's full precision,
    unless you have lowered that in PyTorch.

    Args:
        memory: Tensor of shape `[batch, heads, key_size, value_size]`, before the first step.
        query: Tensor of shape `[batch, steps, heads, key_size]`.
        key: Tensor of shape `[batch, steps, heads, key_size]`, of length at most 1.
        value: Tensor of shape `[batch, steps, heads, value_size]`.
        log_decay: Tensor of shape `[batch, steps, heads]`, which is at most 0.
        strength: Tensor of shape `[batch, steps, heads]`, from 0 to 2.
        erases: Whether a write first takes out what its key reads. Defaults to `True`.
        scan: The loop over the chunks. Defaults to `keras.ops.scan`.

    Returns:
        A tuple of the reads, of shape `[batch, steps, heads, value_size]`, and the last memory.

    Example:

        >>> keys, values = ops.ones((1, 3, 1, 1)), ops.reshape(ops.arange(3.0), (1, 3, 1, 1))
        >>> gates = ops.zeros((1, 3, 1)), ops.ones((1, 3, 1))
        >>> start = ops.zeros((1, 1, 1, 1))
        >>> reads, _ = keras_attnmem.ops.delta_rule(start, keys, keys, values, *gates)
        >>> ops.convert_to_numpy(reads).ravel().tolist()
        [0.0, 1.0, 2.0]
    """
    (batch, steps, heads, key_size), value_size = ops.shape(key), ops.shape(value)[-1]
    count = count_blocks(steps, CHUNK_SIZE)

    def in_chunks(x: Tensor) -> Tensor:
        """`[chunks, batch × heads, CHUNK_SIZE, n]`."""
        size = ops.shape(x)[-1]
        x = ops.pad(x, [(0, 0), (0, count * CHUNK_SIZE - steps), (0, 0), (0, 0)])
        x = ops.transpose(ops.reshape(x, (batch, count, CHUNK_SIZE, heads, size)), (1, 0, 3, 2, 4))
        return ops.reshape(x, (count, batch * heads, CHUNK_SIZE, size))

    q, k, v, g, beta = map(
        in_chunks, (query, key, value, log_decay[..., None], strength[..., None])
    )
    from_start, between = ops.exp(ops.cumsum(g, axis=2)), _decays_between_steps(g)
    k_transposed = ops.swapaxes(k, 2, 3)

    # A chunk's updates are U = fresh − erased S, for the memory S with which it starts.
    fresh, erased = beta * v, ops.zeros_like(k)
    if erases:
        unmixing = _inverse(ops.matmul(beta * k, k_transposed) * between)
        fresh, erased = ops.matmul(unmixing, fresh), ops.matmul(unmixing, beta * from_start * k)

    # So the chunk turns S into kept S + added.
    to_end = k_transposed * between[:, :, -1:]
    identity = ops.eye(key_size, dtype=ops.dtype(k))
    kept = from_start[:, :, -1:] * identity - ops.matmul(to_end, erased)
    changes = ops.concatenate([kept, ops.matmul(to_end, fresh)], axis=-1)

    def step(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        kept, added = ops.split(inputs[0], [key_size], axis=-1)
        return [ops.matmul(kept, state[0]) + added], state

    first = ops.reshape(memory, (batch * heads, key_size, value_size))
    (last,), (starts,) = scan(step, [first], [changes])

    updates = fresh - ops.matmul(erased, starts)
    scores = ops.matmul(q, k_transposed) * between
    reads = ops.matmul(from_start * q, starts) + ops.matmul(scores, updates)
    reads = ops.reshape(reads, (count, batch, heads, CHUNK_SIZE, value_size))
    reads = ops.transpose(reads, (1, 0, 3, 2, 4))
    reads = ops.reshape(reads, (batch, count * CHUNK_SIZE, heads, value_size))
    return reads[:, :steps], ops.reshape(last, (batch, heads, key_size, value_size))


def _decays_between_steps(g: Tensor) -> Tensor:
    """exp(g_{j+1} + … + g_i) at [i, j] for j ≤ i, and 0 above. A difference of two running sums
    would lose the small decays that follow a large one."""
    lower = np.tri(CHUNK_SIZE)
    sums = ops.cumsum(g * _constant(lower - np.eye(CHUNK_SIZE), g), axis=2)
    return ops.exp(sums) * _constant(lower, g)


def _inverse(matrix: Tensor) -> Tensor:
    """(I + A)⁻¹ for the part A of `matrix` below its diagonal, by doubling the blocks that are
    inverted. Repeated squaring overflows on nearly equal keys, and ONNX has no triangular solve."""
    rows, columns = np.indices((CHUNK_SIZE, CHUNK_SIZE))

    def joining(size: int) -> Tensor:
        """What lies in one block of twice `size`, but in different blocks of `size`."""
        is_joining = (rows // size % 2 == 1) & (rows // size == columns // size + 1)
        return matrix * _constant(is_joining, matrix)

    inverse, size = _constant(rows == columns, matrix) - joining(1), 2
    while size < CHUNK_SIZE:
        inverse = inverse - ops.matmul(ops.matmul(inverse, joining(size)), inverse)
        size *= 2
    return inverse


def _constant(array: np.ndarray, like: Tensor) -> Tensor:
    return ops.convert_to_tensor(array.astype(ops.dtype(like)))
