"""Small matrices and their products. At these sizes a plain loop is quicker than BLAS."""

import numba
import numpy as np

from keras_attnmem.backend.fused.compiling import equation, pointer_to

Array = np.ndarray

# A bare number would turn an expression into float64, which halves its speed.
ZERO, HALF, ONE, TWO = (np.float32(x) for x in (0, 0.5, 1, 2))


@equation
def aligned(size: int) -> Array:
    """A new vector that starts on a cache line. Products then run twice as fast."""
    room = np.empty(size + 16, np.float32)
    start = 16 - np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + size]


@equation
def zeros(rows: int, columns: int) -> Array:
    """A new matrix."""
    vector = aligned(rows * columns)
    vector.fill(0)
    return vector.reshape(rows, columns)


@equation
def view(vector: Array, start: int, rows: int, columns: int) -> Array:
    """A matrix that is a view of `vector` from `start`.

    Counting references would cost a third of a small memory's time, so the view does not keep
    `vector` alive. That must be part of an array that Python holds.
    """
    return numba.carray(pointer_to(vector[start:]), (rows, columns))


@equation
def unowned(array: Array) -> Array:
    """The whole of a contiguous `array`, as a `view` that counts no references."""
    return numba.carray(pointer_to(array), array.shape)


@equation
def take(vector: Array, start: int, rows: int, columns: int) -> tuple[Array, int]:
    """That `view`, and where it ends."""
    return view(vector, start, rows, columns), start + rows * columns


@equation
def copy(out: Array, vector: Array) -> None:
    """out = vector."""
    for i in range(len(out)):
        out[i] = vector[i]


@equation
def add(out: Array, vector: Array, factor: np.float32) -> None:
    """out += factor × vector."""
    for i in range(len(out)):
        out[i] += factor * vector[i]


@equation
def dot(a: Array, b: Array) -> np.float32:
    """a · b, for two vectors."""
    total = ZERO
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@equation
def add_product(out: Array, a: Array, b: Array) -> None:
    """out += a b. Four rows of b go in one pass over `out`."""
    rows, columns = out.shape
    whole = len(b) // 4 * 4
    for k in range(0, whole, 4):
        for i in range(rows):
            a0, a1, a2, a3 = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            for j in range(columns):
                out[i, j] += a0 * b[k, j] + a1 * b[k + 1, j] + a2 * b[k + 2, j] + a3 * b[k + 3, j]
    for k in range(whole, len(b)):
        for i in range(rows):
            a0 = a[i, k]
            for j in range(columns):
                out[i, j] += a0 * b[k, j]


@equation
def add_product_transposed(out: Array, a: Array, b: Array) -> None:
    """out += a bᵀ. Four rows of b go in one pass over `a`."""
    rows, inner = a.shape
    whole = len(b) // 4 * 4
    for j in range(0, whole, 4):
        for i in range(rows):
            sum0 = sum1 = sum2 = sum3 = ZERO
            for k in range(inner):
                sum0 += a[i, k] * b[j, k]
                sum1 += a[i, k] * b[j + 1, k]
                sum2 += a[i, k] * b[j + 2, k]
                sum3 += a[i, k] * b[j + 3, k]
            out[i, j] += sum0
            out[i, j + 1] += sum1
            out[i, j + 2] += sum2
            out[i, j + 3] += sum3
    for j in range(whole, len(b)):
        for i in range(rows):
            out[i, j] += dot(a[i], b[j])
