"""Addressing, reading and writing, shared by the NTM and the DNC.

A memory is `[batch, word, slots]`, the transpose of the papers' matrix, so that the long axis
is the one that vectorises. Weightings are `[batch, heads, slots]`.
"""

from keras import ops

from keras_attnmem.tensors import Tensor

EPSILON = 1e-6


def oneplus(x: Tensor) -> Tensor:
    """1 + log(1 + eˣ), which maps any number to [1, ∞)."""
    return 1 + ops.softplus(x)


def content_weights(
    memory: Tensor, keys: Tensor, strengths: Tensor, masks: Tensor | None = None
) -> Tensor:
    """softmax_i(β cos(k, M_i)). The cosine with a zero vector is 0, with a finite gradient.

    Args:
        memory: `[batch, word, slots]`.
        keys: k, `[batch, heads, word]`.
        strengths: β, `[batch, heads, 1]`.
        masks: m, `[batch, heads, word]`; if given, k∘m is compared with M_i∘m.
    """
    if masks is None:
        masks = ops.ones_like(keys[:, :1])
    probes = keys * ops.square(masks)
    slot_squares = ops.matmul(ops.square(masks), ops.square(memory))
    key_squares = ops.sum(keys * probes, axis=-1, keepdims=True)
    probes = probes * (strengths * ops.rsqrt(key_squares + EPSILON))
    return ops.softmax(ops.matmul(probes, memory) * ops.rsqrt(slot_squares + EPSILON))


def interpolate(by_content: Tensor, previous: Tensor, gates: Tensor) -> Tensor:
    """g wᶜ + (1 - g) w, for `gates` `[batch, heads, 1]`."""
    return gates * by_content + (1 - gates) * previous


def shift(weights: Tensor, shifts: Tensor) -> Tensor:
    """Circular convolution with `shifts` `[batch, heads, 3]`, the weights of -1, 0 and +1."""
    back, stay, forward = ops.split(shifts, 3, axis=-1)
    from_next = ops.concatenate([weights[..., 1:], weights[..., :1]], axis=-1)
    from_previous = ops.concatenate([weights[..., -1:], weights[..., :-1]], axis=-1)
    return back * from_next + stay * weights + forward * from_previous


def sharpen(weights: Tensor, powers: Tensor) -> Tensor:
    """wᵞ / Σ wᵞ for `powers` `[batch, heads, 1]`; in log space, so no power underflows."""
    return ops.softmax(powers * ops.log(ops.maximum(weights, 0.0) + EPSILON))


def read(memory: Tensor, weights: Tensor) -> Tensor:
    """Σ_i w_i M_i for each head: `[batch, heads, word]`."""
    # Only the small factors are transposed: a product with a large transposed matrix is slow.
    return ops.swapaxes(ops.matmul(memory, ops.swapaxes(weights, 1, 2)), 1, 2)


def write(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """M∘(1 - w eᵀ) + w aᵀ, for `erase` and `add` of `[batch, heads, word]`.

    All heads erase before any adds, so their order does not matter.
    """
    if weights.shape[1] == 1:
        erased = memory * (1 - ops.swapaxes(erase, 1, 2) * weights)
        return erased + ops.swapaxes(add, 1, 2) * weights
    for head in range(weights.shape[1]):
        memory = memory * (1 - erase[:, head, :, None] * weights[:, head, None, :])
    return memory + ops.einsum("bhw,bhn->bwn", add, weights)
