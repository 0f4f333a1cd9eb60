"""Hand-written gradients for the fast path. Each takes that of the result, then the arguments.

Sums over a matrix are written as products with a vector, which XLA does in one pass.
"""

from keras import ops

from keras_attnmem.ops.backend.loop import once
from keras_attnmem.ops.types import Tensor


def of_one_write(d: Tensor, memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> tuple:
    """Of M∘(1 - w eᵀ) + w aᵀ, for one head."""
    d = once(d)
    held = d * memory
    d_weights = ops.matmul(add, d) - ops.matmul(erase, held)
    d_memory = d * (1 - ops.swapaxes(erase, 1, 2) * weights)
    return d_memory, d_weights, -_times(held, weights), _times(d, weights)


def of_links(d: Tensor, links: Tensor, precedence: Tensor, write_weights: Tensor) -> tuple:
    """Of `update_links`."""
    w_i, w_j = write_weights[:, :, None], write_weights[:, None, :]
    index = ops.arange(links.shape[-1])
    d = once(ops.where(ops.not_equal(index[:, None], index[None, :]), d, 0.0))
    d_links = d * (1 - w_i - w_j)
    decayed, ones = d * links, ops.ones_like(w_j)
    d_w = _times(d, precedence[:, None, :]) - _times(decayed, ones) - ops.matmul(ones, decayed)
    return d_links, ops.matmul(w_j, d)[:, 0], d_w[:, 0]


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    return ops.einsum("bhj,bij->bhi", vectors, matrix)
