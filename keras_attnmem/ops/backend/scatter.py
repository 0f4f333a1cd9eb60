"""Adding to a few places of a large tensor."""

import keras
from keras import ops

from keras_attnmem.ops.types import Tensor


def scatter_add(x: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """The vector `x`, with `values` added at `places`. TensorFlow does it without a pass over x."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.tensor_scatter_nd_add(x, places[:, None], values)
    return x + ops.segment_sum(values, places, ops.shape(x)[0])
