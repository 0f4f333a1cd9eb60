"""A DeltaNet between its input and output layers, for one head of one example at a time.

`DeltaNetCell.heads` is the definition. A head's memory stays in the first cache, so going step by
step is quicker than the products of the chunked form. The backward pass keeps no past memory: it
goes back in time with the memory's gradient alone, and then forward again with the memory alone.
"""

from typing import NamedTuple

import numpy as np

from keras_attnmem.backend.fused import matrices
from keras_attnmem.backend.fused.activations import exp, sigmoid
from keras_attnmem.backend.fused.compiling import entry_point, equation, flush_denormals, inlined
from keras_attnmem.backend.fused.matrices import ONE, ZERO, Array, add, copy, dot, unowned, view
from keras_attnmem.constants import DELTA_EPSILON

EPSILON = np.float32(DELTA_EPSILON)
INTERVAL = 32
"""The decay's gradient follows from that of the step before, and so often is computed afresh."""


class Inputs(NamedTuple):
    """The arguments of `DeltaNetCell.heads`, or their gradients. That of `conv_kernel` has a first
    axis for the batch."""

    projected: Array
    recent: Array
    conv_kernel: Array
    log_decay: Array
    strength: Array
    memory: Array


class Outputs(NamedTuple):
    """The results, and what the gradient needs of each step, as `[batch, heads, steps, n]`. Where
    no gradient is expected, that has room for one step."""

    gated: Array
    memory: Array
    reads: Array
    errors: Array
    """v − Sᵀk."""


class Scratch(NamedTuple):
    """A thread's room for one head. A row of the first four has q, k and v side by side."""

    seen: Array
    convolved: Array
    active: Array
    d_active: Array
    scales: Array
    """`[steps, 2]`: what gave q and k their length of 1."""
    d_reads: Array
    """`[steps, 2 × value_size]`: the gradients of the read and of v."""
    by_value: Array
    by_key: Array
    """Two rows of either size."""
    memory: Array
    d_memories: Array
    """The memory's gradient before every `INTERVAL` steps."""


@entry_point
def forward(x: Inputs, out: Outputs, erases: bool, room: Scratch, first: int, last: int) -> None:
    """Fills `out` for the heads from `first` to `last`, counted through the batch."""
    flush_denormals()
    for index in range(first, last):
        row, head = divmod(index, x.memory.shape[1])
        _forward(x, out, erases, room, row, head)


@entry_point
def backward(
    x: Inputs,
    out: Outputs,
    d_gated: Array,
    d: Inputs,
    erases: bool,
    room: Scratch,
    first: int,
    last: int,
) -> None:
    """Fills `d` for those heads. `d.memory` comes as the gradient of the last memory."""
    flush_denormals()
    for index in range(first, last):
        row, head = divmod(index, x.memory.shape[1])
        _backward(x, out, d_gated, d, erases, room, row, head)


@inlined
def _forward(x: Inputs, out: Outputs, erases: bool, room: Scratch, row: int, head: int) -> None:
    _activate(x, room, row, head)
    active, memory, found = unowned(room.active), unowned(out.memory[row, head]), room.by_value
    reads, errors = unowned(out.reads[row, head]), unowned(out.errors[row, head])
    projected, gated, found = unowned(x.projected[row]), unowned(out.gated[row]), unowned(found)
    size, width = memory.shape
    copy(memory.ravel(), x.memory[row, head].ravel())
    for t in range(len(active)):
        query, key, value = active[t, :size], active[t, size : 2 * size], active[t, 2 * size :]
        decay, strength = exp(x.log_decay[row, t, head]), x.strength[row, t, head]
        _clear(found)
        matrices.add_product(found, view(active[t], 0, 2, size), memory)
        erased, overlap = decay if erases else ZERO, strength * dot(query, key)
        kept = min(t, len(reads) - 1)
        read, error = reads[kept], errors[kept]
        for j in range(width):
            error[j] = value[j] - erased * found[1, j]
            read[j] = decay * found[0, j] + overlap * error[j]
        _update(memory, decay, key, error, strength)
        scale, z, y = _rms_scale(read), projected[t, head, 2 * size + width :], gated[t, head]
        for j in range(width):
            y[j] = read[j] * scale * z[j] * sigmoid(z[j])


@inlined
def _backward(
    x: Inputs,
    out: Outputs,
    d_gated: Array,
    d: Inputs,
    erases: bool,
    room: Scratch,
    row: int,
    head: int,
) -> None:
    _activate(x, room, row, head)
    active, d_active, d_reads = unowned(room.active), unowned(room.d_active), unowned(room.d_reads)
    reads, errors = unowned(out.reads[row, head]), unowned(out.errors[row, head])
    projected, d_projected = unowned(x.projected[row]), unowned(d.projected[row])
    memory, d_memory, d_y = (
        unowned(room.memory),
        unowned(d.memory[row, head]),
        unowned(d_gated[row]),
    )
    by_value, by_key = unowned(room.by_value), unowned(room.by_key)
    (size, width), channels = memory.shape, active.shape[1]
    _clear(d_active)

    for t in range(len(active) - 1, -1, -1):
        query, key, d_read = active[t, :size], active[t, size : 2 * size], d_reads[t, :width]
        decay, strength = exp(x.log_decay[row, t, head]), x.strength[row, t, head]
        z, d_z = projected[t, head, channels:], d_projected[t, head, channels:]
        _gate_gradient(d_y[t, head], reads[t], z, d_read, d_z)
        _update(d_memory, ONE, query, d_read, ONE)
        _clear(by_value)
        _clear(by_key)
        matrices.add_product(by_value[:1], view(key, 0, 1, size), d_memory)
        matrices.add_product_transposed(by_key[:1], errors[t : t + 1], d_memory)
        d_value = d_active[t, 2 * size :]
        add(d_value, by_value[0], strength)
        copy(d_reads[t, width:], d_value)
        add(d_active[t, size : 2 * size], by_key[0], strength)
        d.strength[row, t, head] = dot(by_value[0], errors[t])
        _update(d_memory, decay, key, d_value, -decay if erases else ZERO)
        if t % INTERVAL == 0:
            copy(room.d_memories[t // INTERVAL].ravel(), d_memory.ravel())

    copy(memory.ravel(), x.memory[row, head].ravel())
    d_log_decay = ZERO
    for t in range(len(active)):
        key, value, d_read = active[t, size : 2 * size], active[t, 2 * size :], d_reads[t, :width]
        decay, strength = exp(x.log_decay[row, t, head]), x.strength[row, t, head]
        if t % INTERVAL == 0:
            d_log_decay = dot(room.d_memories[t // INTERVAL].ravel(), memory.ravel())
        d.log_decay[row, t, head] = d_log_decay
        d_log_decay += dot(value, d_reads[t, width:]) - dot(reads[t], d_read)
        _clear(by_key)
        matrices.add_product_transposed(by_key, view(d_reads[t], 0, 2, width), memory)
        add(d_active[t, :size], by_key[0], decay)
        add(d_active[t, :size], key, strength * dot(errors[t], d_read))
        add(d_active[t, size : 2 * size], by_key[1], -decay if erases else ZERO)
        _update(memory, decay, key, errors[t], strength)

    _activate_gradient(x, d, room, row, head)


@equation
def _activate(x: Inputs, room: Scratch, row: int, head: int) -> None:
    """Fills `seen`, `convolved`, `active` and `scales`."""
    seen, convolved, active = unowned(room.seen), unowned(room.convolved), unowned(room.active)
    recent, projected, kernel = unowned(x.recent), unowned(x.projected), unowned(x.conv_kernel)
    before, size = recent.shape[1], room.memory.shape[0]
    for t in range(len(seen)):
        copy(seen[t], recent[row, t, head] if t < before else projected[row, t - before, head])
    _clear(convolved)
    for t in range(len(active)):
        for tap in range(before + 1):
            _add_times(convolved[t], seen[t + tap], kernel[tap, head])
        for j in range(active.shape[1]):
            active[t, j] = convolved[t, j] * sigmoid(convolved[t, j])
        for part in range(2):
            vector = active[t, part * size : (part + 1) * size]
            scale = room.scales[t, part] = ONE / np.sqrt(dot(vector, vector) + EPSILON)
            for j in range(size):
                vector[j] *= scale


@equation
def _activate_gradient(x: Inputs, d: Inputs, room: Scratch, row: int, head: int) -> None:
    """From `d_active` to the gradients of the convolution's kernel and inputs."""
    seen, convolved, active = unowned(room.seen), unowned(room.convolved), unowned(room.active)
    kernel, d_kernel = unowned(x.conv_kernel), unowned(d.conv_kernel[row])
    d_active, d_recent, d_projected = (
        unowned(room.d_active),
        unowned(d.recent),
        unowned(d.projected),
    )
    before, size = d_recent.shape[1], room.memory.shape[0]
    for t in range(len(active)):
        for part in range(2):
            vector = active[t, part * size : (part + 1) * size]
            d_vector = d_active[t, part * size : (part + 1) * size]
            along, scale = dot(vector, d_vector), room.scales[t, part]
            for j in range(size):
                d_vector[j] = scale * (d_vector[j] - along * vector[j])
        for j in range(active.shape[1]):
            d_active[t, j] *= _silu_slope(convolved[t, j], sigmoid(convolved[t, j]))
        for tap in range(before + 1):
            _add_times(d_kernel[tap, head], d_active[t], seen[t + tap])
    _clear(seen)  # It now takes its own gradient.
    for t in range(len(active)):
        for tap in range(before + 1):
            _add_times(seen[t + tap], d_active[t], kernel[tap, head])
    for t in range(len(seen)):
        d_seen = d_recent[row, t, head] if t < before else d_projected[row, t - before, head]
        copy(d_seen[: seen.shape[1]], seen[t])


@equation
def _gate_gradient(d: Array, read: Array, z: Array, d_read: Array, d_z: Array) -> None:
    """Of rms_norm(read) ∘ SiLU(z). It fills `d_read` and `d_z`."""
    scale = _rms_scale(read)
    for j in range(len(read)):
        gate = sigmoid(z[j])
        d_z[j] = d[j] * read[j] * scale * _silu_slope(z[j], gate)
        d_read[j] = d[j] * z[j] * gate * scale
    add(d_read, read, -dot(d_read, read) * scale * scale / np.float32(len(read)))


@equation
def _update(matrix: Array, kept: np.float32, a: Array, b: Array, factor: np.float32) -> None:
    """matrix = kept × matrix + factor × a bᵀ."""
    for i in range(len(a)):
        scaled = factor * a[i]
        for j in range(len(b)):
            matrix[i, j] = kept * matrix[i, j] + scaled * b[j]


@equation
def _rms_scale(vector: Array) -> np.float32:
    return ONE / np.sqrt(dot(vector, vector) / np.float32(len(vector)) + EPSILON)


@equation
def _silu_slope(x: np.float32, gate: np.float32) -> np.float32:
    """`gate` is σ(x)."""
    return gate * (ONE + x * (ONE - gate))


@equation
def _add_times(out: Array, a: Array, b: Array) -> None:
    """out += a ∘ b."""
    for j in range(len(out)):
        out[j] += a[j] * b[j]


@equation
def _clear(matrix: Array) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = ZERO
