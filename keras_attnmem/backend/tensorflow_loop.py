"""The loop over time on TensorFlow."""

import tensorflow as tf
from keras import ops

from keras_attnmem.backend.tensorflow_graphs import is_under_xla
from keras_attnmem.tensors import ScanStep, Tensor, Tensors


def scan(step: ScanStep, state: Tensors, sequences: Tensors) -> tuple[Tensors, Tensors]:
    """The last state, and the outputs of all the steps. Time is the first axis."""
    size = ops.shape(sequences[0])[0]
    inputs = [tf.TensorArray(x.dtype, size).unstack(x) for x in sequences]
    traced = tf.function(step, autograph=False).get_concrete_function(
        [tf.TensorSpec(x.shape, x.dtype) for x in state],
        [tf.TensorSpec(x.shape[1:], x.dtype) for x in sequences],
    )
    outputs = [
        tf.TensorArray(y.dtype, size, element_shape=y.shape) for y in traced.structured_outputs[1]
    ]
    # The gradient of a call gets its shapes from the forward loop, where XLA needs constants.
    run = step if is_under_xla() else traced

    def body(t: Tensor, state: Tensors, outputs: Tensors) -> tuple[Tensor, Tensors, Tensors]:
        new_state, ys = run(state, [x.read(t) for x in inputs])
        state = [tf.ensure_shape(new, old.shape) for new, old in zip(new_state, state, strict=True)]
        return t + 1, state, [out.write(t, y) for out, y in zip(outputs, ys, strict=True)]

    _, state, outputs = tf.while_loop(
        lambda t, *_: t < size, body, (0, state, outputs), maximum_iterations=size
    )
    return state, [out.stack() for out in outputs]
