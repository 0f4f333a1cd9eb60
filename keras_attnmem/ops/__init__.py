"""The equations of attention and memory, as functions without weights, on any back end.

In the functions of the NTM and the DNC, slots lie on the last axis. A memory has shape
`[batch, word, slots]`, the transpose of the papers' matrix, and the weightings of its heads have
shape `[batch, heads, slots]`.

`product(x, kernel)` is the matrix product to use in the hooks of an `Attention`. It maps `x` of
shape `[..., n]` and `kernel` of shape `[n, m]` to shape `[..., m]`, and broadcasts batch axes as
`keras.ops.matmul` does.

Example:

    >>> outputs = keras_attnmem.ops.product(ops.ones((2, 3, 4)), ops.ones((4, 5)))
    >>> tuple(outputs.shape)
    (2, 3, 5)
"""

from keras_attnmem.backend.loop import product
from keras_attnmem.backend.precision import without_tensor_float_32
from keras_attnmem.ops.addressing import (
    content_weights,
    interpolate,
    oneplus,
    read,
    sharpen,
    shift,
    write,
)
from keras_attnmem.ops.allocation import allocation_weights, retention, update_usage
from keras_attnmem.ops.attention import masked_softmax
from keras_attnmem.ops.delta import delta_rule, delta_step
from keras_attnmem.ops.links import follow_links, update_links, update_precedence
from keras_attnmem.tensors import Tensor as Tensor
from keras_attnmem.tensors import Tensors as Tensors

# With β near 2 and repeated keys, TensorFloat-32 would be off by a tenth within 512 steps.
delta_rule = without_tensor_float_32(delta_rule)

__all__ = [
    "allocation_weights",
    "content_weights",
    "delta_rule",
    "delta_step",
    "follow_links",
    "interpolate",
    "masked_softmax",
    "oneplus",
    "product",
    "read",
    "retention",
    "sharpen",
    "shift",
    "update_links",
    "update_precedence",
    "update_usage",
    "write",
]
