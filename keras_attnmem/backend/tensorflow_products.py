"""Matrix products inside a loop on TensorFlow, with their kernels' gradients taken after it.

Left alone, the backward pass multiplies by a transposed kernel at each step, which runs at half
the speed, and adds a whole kernel's gradient at each step. Here a kernel is transposed once. Each
step's input x and gradient d are stacked, and the kernel's gradient xᵀd is one product.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import tensorflow as tf
from keras import ops

from keras_attnmem.backend import tensorflow_loop
from keras_attnmem.backend.tensorflow_graphs import is_under_xla
from keras_attnmem.tensors import ScanStep, Tensor, Tensors

_PRODUCTS: ContextVar[dict[int, Callable[[Tensor], Tensor]]] = ContextVar("products")


def product(x: Tensor, kernel: Tensor) -> Tensor:
    """x @ kernel, with a deferred gradient if a `scan` is running that was given this kernel."""
    if multiply := _PRODUCTS.get({}).pop(id(kernel), None):
        return multiply(x)
    rank, kernel_rank = x.shape.rank, len(kernel.shape)
    if kernel_rank == 1:
        return tf.squeeze(product(x, ops.expand_dims(kernel, 1)), -1)
    if rank <= kernel_rank or kernel_rank > 2:
        return ops.matmul(x, kernel)
    # For these ranks Keras uses `tensordot`, whose many ops XLA cannot train within a loop.
    if is_under_xla():
        return ops.matmul(x, ops.expand_dims(kernel, tuple(range(rank - 2))))
    rows = ops.matmul(tf.reshape(x, [-1, ops.shape(kernel)[0]]), kernel)
    return tf.reshape(rows, [*ops.shape(x)[:-1], ops.shape(rows)[1]])


def few_rows_product(x: Tensor, kernel: Tensor) -> Tensor:
    """x @ kernel, written so that the gradient transposes x."""
    return tf.matmul(tf.transpose(x), kernel, transpose_a=True)


def scan(
    step: ScanStep, state: Tensors, sequences: Tensors, kernels: Tensors
) -> tuple[Tensors, Tensors]:
    """`tensorflow_loop.scan`, for a step that calls `product` with `kernels`.

    A kernel is `[n, m]` for x `[batch, (1,) n]`, or `[batch, n, m]` for x `[batch, 1, n]`. Only a
    step's first product with each is deferred.
    """
    names = [id(kernel) for kernel in kernels]
    kernels = [tf.convert_to_tensor(kernel) for kernel in kernels]
    stacked: Tensors = []
    steps_and_batch = tf.shape(sequences[0])[:2]

    def tap(index: int) -> Tensor:
        """Zeros in the shape of all the steps' products, through which their gradients return."""

        @tf.custom_gradient
        def zeros(kernel: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
            def gradient(d: Tensor) -> Tensor:
                x = stacked[index]
                if kernel.shape.rank == 3:
                    return tf.einsum("tbn,tbm->bnm", x[:, :, 0], d[:, :, 0])
                x, d = (tf.reshape(part, [-1, part.shape[-1]]) for part in (x, d))
                return tf.matmul(x, d, transpose_a=True)

            middle = [1] * (kernel.shape.rank - 2)
            shape = [*tf.unstack(steps_and_batch), *middle, tf.shape(kernel)[-1]]
            result = tf.zeros(shape, kernel.dtype)
            return tf.ensure_shape(result, [None, None, *middle, kernel.shape[-1]]), gradient

        return zeros(kernels[index])

    fixed = [tf.stop_gradient(kernel) for kernel in kernels]
    flipped = [tf.linalg.matrix_transpose(kernel) for kernel in fixed]

    def tapped_step(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        seen: Tensors = [None] * len(kernels)

        def multiplier(index: int) -> Callable[[Tensor], Tensor]:
            def multiply(x: Tensor) -> Tensor:
                if x.shape.rank > kernels[index].shape.rank:
                    return tf.expand_dims(multiply(tf.squeeze(x, 1)), 1)
                x = tf.cast(x, kernels[index].dtype)
                seen[index] = tf.stop_gradient(x)
                return _tapped_product(x, inputs[index], fixed[index], flipped[index])

            return multiply

        token = _PRODUCTS.set({name: multiplier(index) for index, name in enumerate(names)})
        try:
            state, outputs = step(state, inputs[len(kernels) :])
        finally:
            _PRODUCTS.reset(token)
        for index, x in enumerate(seen):
            if x is None:  # The step did not use this kernel, so its x is zero.
                seen[index] = tf.stop_gradient(tf.matmul(inputs[index], flipped[index]))
        return state, [*seen, *outputs]

    taps = [tap(index) for index in range(len(kernels))]
    state, outputs = tensorflow_loop.scan(tapped_step, state, [*taps, *sequences])
    stacked += [tf.stop_gradient(x) for x in outputs[: len(kernels)]]
    return state, outputs[len(kernels) :]


@tf.custom_gradient
def _tapped_product(
    x: Tensor, tap: Tensor, kernel: Tensor, flipped: Tensor
) -> tuple[Tensor, Callable[[Tensor], Any]]:
    flipped = tf.identity(flipped)
    return tf.matmul(x, kernel), lambda d: (tf.matmul(d, flipped), d, None, None)
