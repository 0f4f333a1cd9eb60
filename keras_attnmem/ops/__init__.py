"""The equations of attention and memory, as functions without weights, on any back end.

Slots lie on the last axis throughout: a memory is `[batch, word, slots]`, the transpose of the
papers' matrix, and weightings are `[batch, heads, slots]`.
"""

from keras_attnmem.backend.loop import product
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
from keras_attnmem.ops.links import follow_links, update_links, update_precedence
from keras_attnmem.tensors import Tensor as Tensor
from keras_attnmem.tensors import Tensors as Tensors

__all__ = [
    "allocation_weights",
    "content_weights",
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
