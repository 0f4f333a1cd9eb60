"""Ops for the small tensors of one step of a memory.

On recent processors TensorFlow hands products, transposes and softmax to oneDNN, which takes about
0.1 ms to start each: longer than a small one needs. These forms are stock ops that it leaves alone.
Only our own exports take them, since a user's graph may go to `tf.vectorized_map`, which has no
rule for this product.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from keras import ops

from keras_attnmem.ops.backend.loop import ON_TENSORFLOW
from keras_attnmem.ops.types import Tensor

if ON_TENSORFLOW:
    import tensorflow as tf

    from keras_attnmem.ops.backend import tensorflow_graphs

MAX_SLOTS = 128
"""Past this, oneDNN's product is worth its start."""

_IS_EXPORTING = ContextVar("is_exporting", default=False)


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """Within this, what is traced takes the forms that oneDNN leaves alone."""
    token = _IS_EXPORTING.set(True)
    try:
        yield
    finally:
        _IS_EXPORTING.reset(token)


def matmul(x: Tensor, y: Tensor, transpose_y: bool = False) -> Tensor:
    """x @ y or x @ yᵀ, for `x` `[batch, heads, n]` and a `y` whose last axis is the slots."""
    if _is_small(x) and _is_small(y):
        return tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=x.dtype, adj_y=transpose_y)
    if transpose_y:
        # Only the small factors are transposed: a product with a large yᵀ is much slower.
        return ops.swapaxes(ops.matmul(y, ops.swapaxes(x, 1, 2)), 1, 2)
    return ops.matmul(x, y)


def softmax(x: Tensor) -> Tensor:
    """The softmax over the last axis of `[batch, heads, n]`."""
    if not _is_small(x):
        return ops.softmax(x)
    powers = tf.exp(x - tf.stop_gradient(tf.reduce_max(x, axis=-1, keepdims=True)))
    return powers / tf.reduce_sum(powers, axis=-1, keepdims=True)


def _is_small(x: Tensor) -> bool:
    """Whether `x` is a small tensor of an export."""
    return (
        _IS_EXPORTING.get()
        and tf.is_symbolic_tensor(x)
        and x.dtype == tf.float32
        and x.shape.rank == 3
        and x.shape[-1] in range(MAX_SLOTS + 1)
        and not tensorflow_graphs.is_vectorized()
    )
