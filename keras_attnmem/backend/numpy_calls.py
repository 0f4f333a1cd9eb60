"""Calling a kernel, which takes NumPy arrays, from TensorFlow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.backend.tensorflow_graphs import Function, current_graphs
from keras_attnmem.tensors import Tensor, Tensors

_UNSAVEABLE = (
    "This function trains a memory on its kernel, which cannot be saved. Set the layer's "
    "`use_kernel` to False, and trace the function again."
)


def differentiable_twice(fast: Function, plain: Function, inputs: Tensors) -> Tensors:
    """`fast(*inputs)`, whose gradient's gradient is that of the equal function `plain`."""

    @tf.custom_gradient
    def value(*inputs: Tensor) -> tuple[Tensors, Function]:
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            outputs = fast(*inputs)

        @tf.custom_gradient
        def first(*both: Tensor) -> tuple[Tensors, Function]:
            def second(*upstream: Tensor) -> Tensors:
                own = [tf.identity(x) for x in both]
                with tf.GradientTape(watch_accessed_variables=False) as outer:
                    outer.watch(own)
                    sources, d = own[: len(inputs)], own[len(inputs) :]
                    with tf.GradientTape(watch_accessed_variables=False) as inner:
                        inner.watch(sources)
                        results = plain(*sources)
                    found = inner.gradient(results, sources, d, "zero")
                return outer.gradient(found, own, list(upstream), "zero")

            return tape.gradient(outputs, list(inputs), list(both[len(inputs) :]), "zero"), second

        return outputs, lambda *d: first(*inputs, *map(tf.convert_to_tensor, d))

    return value(*map(tf.identity, inputs))


def call_on_arrays(function: Callable[..., Any], arguments: Any, kinds: tuple[Any, ...]) -> Any:
    """`function(*arguments)` on NumPy arrays. It returns a named tuple of each of the `kinds`."""
    if not tf.executing_eagerly():
        for graph in current_graphs():
            graph.mark_as_unsaveable(_UNSAVEABLE)
    flat = tf.nest.flatten(arguments)

    def on_arrays(*arrays: np.ndarray) -> list[np.ndarray]:
        # Numba would compile again for an array that cannot be written.
        arrays = tuple(np.require(x, requirements=["C", "W"]) for x in arrays)
        return tf.nest.flatten(function(*tf.nest.pack_sequence_as(arguments, arrays)))

    structure = tuple(kind._make([tf.float32] * len(kind._fields)) for kind in kinds)
    results = tf.numpy_function(on_arrays, flat, tf.nest.flatten(structure), stateful=False)
    return tf.nest.pack_sequence_as(structure, results)


def shaped_like(x: Tensor, other: Tensor) -> Tensor:
    """`x`, with the static shape of `other`."""
    return tf.ensure_shape(x, other.shape)
