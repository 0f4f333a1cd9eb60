"""Changing a few places of a large tensor."""

from keras import ops

from keras_attnmem.backend.current import ON_TENSORFLOW
from keras_attnmem.tensors import Tensor


def scatter(x: Tensor, places: Tensor, values: Tensor, counts: Tensor) -> Tensor:
    """The vector `x`, with `values` at `places`. A place that occurs `counts` times has one value
    each time. TensorFlow does it without a pass over x."""
    if ON_TENSORFLOW:
        import tensorflow as tf

        fixed = tf.stop_gradient(values)  # Each repeat would get the whole gradient.
        return tf.tensor_scatter_nd_update(x, places[:, None], fixed + (values - fixed) / counts)
    return x + ops.segment_sum((values - ops.take(x, places)) / counts, places, ops.shape(x)[0])
