"""Addressing, reading and writing, shared by the NTM and the DNC.

A memory is `[batch, word, slots]`, the transpose of the papers' matrix, so that the long axis
is the one that vectorises. Weightings are `[batch, heads, slots]`.
"""

from keras import ops

from keras_attnmem.tensors import Tensor

EPSILON = 1e-6


def oneplus(x: Tensor) -> Tensor:
    """Computes 1 + log(1 + eˣ) element-wise, which maps any number into [1, ∞).

    Args:
        x: Tensor of any shape.

    Returns:
        A tensor of the same shape.

    Example:

        >>> y = keras_attnmem.ops.oneplus(ops.array([-20.0, 0.0, 20.0]))
        >>> print(ops.convert_to_numpy(y).round(2))
        [ 1.    1.69 21.  ]
    """
    return 1 + ops.softplus(x)


def content_weights(
    memory: Tensor, keys: Tensor, strengths: Tensor, masks: Tensor | None = None
) -> Tensor:
    """Addresses a memory by content: w = softmax_i(β cos(k, M_i)).

    The cosine similarity with a zero vector is 0, and has a finite gradient.

    Args:
        memory: Tensor of shape `[batch, word, slots]`, the transposed memory matrix M.
        keys: Tensor of shape `[batch, heads, word]`, each head's key k.
        strengths: Tensor of shape `[batch, heads, 1]`, each head's strength β.
        masks: Optional float tensor m of shape `[batch, heads, word]`. If it is given, k∘m is
            compared with M_i∘m. Defaults to `None`.

    Returns:
        The weightings, of shape `[batch, heads, slots]`. They sum to 1 over the slots.

    Example:

        >>> memory, keys = ops.eye(3)[None], ops.array([[[0.0, 1.0, 0.0]]])
        >>> weights = keras_attnmem.ops.content_weights(memory, keys, ops.full((1, 1, 1), 20.0))
        >>> print(ops.convert_to_numpy(weights).round(2))
        [[[0. 1. 0.]]]
    """
    if masks is None:
        masks = ops.ones_like(keys[:, :1])
    probes = keys * ops.square(masks)
    slot_squares = ops.matmul(ops.square(masks), ops.square(memory))
    key_squares = ops.sum(keys * probes, axis=-1, keepdims=True)
    probes = probes * (strengths * ops.rsqrt(key_squares + EPSILON))
    return ops.softmax(ops.matmul(probes, memory) * ops.rsqrt(slot_squares + EPSILON))


def interpolate(by_content: Tensor, previous: Tensor, gates: Tensor) -> Tensor:
    """Blends two weightings with a gate: g wᶜ + (1 - g) w.

    Args:
        by_content: Tensor of shape `[batch, heads, slots]`, the weighting wᶜ that g = 1 selects.
        previous: Tensor of shape `[batch, heads, slots]`, the weighting w that g = 0 selects.
        gates: Tensor of shape `[batch, heads, 1]`, each head's gate g, from 0 to 1.

    Returns:
        The blended weightings, of shape `[batch, heads, slots]`.

    Example:

        >>> by_content, previous = ops.array([[[1.0, 0.0]]]), ops.array([[[0.0, 1.0]]])
        >>> weights = keras_attnmem.ops.interpolate(by_content, previous, ops.full((1, 1, 1), 0.75))
        >>> print(ops.convert_to_numpy(weights))
        [[[0.75 0.25]]]
    """
    return gates * by_content + (1 - gates) * previous


def shift(weights: Tensor, shifts: Tensor) -> Tensor:
    """Moves weightings by up to one slot, with a circular convolution.

        w′_i = s₋₁ w_{i+1} + s₀ w_i + s₊₁ w_{i-1}

    Args:
        weights: Tensor of shape `[batch, heads, slots]`, the weightings w.
        shifts: Tensor of shape `[batch, heads, 3]`, the weights s of the shifts -1, 0 and +1.

    Returns:
        The shifted weightings, of shape `[batch, heads, slots]`.

    Example:

        >>> weights, forward = ops.array([[[0.0, 1.0, 0.0, 0.0]]]), ops.array([[[0.0, 0.0, 1.0]]])
        >>> print(ops.convert_to_numpy(keras_attnmem.ops.shift(weights, forward)))
        [[[0. 0. 1. 0.]]]
    """
    back, stay, forward = ops.split(shifts, 3, axis=-1)
    from_next = ops.concatenate([weights[..., 1:], weights[..., :1]], axis=-1)
    from_previous = ops.concatenate([weights[..., -1:], weights[..., :-1]], axis=-1)
    return back * from_next + stay * weights + forward * from_previous


def sharpen(weights: Tensor, powers: Tensor) -> Tensor:
    """Raises weightings to a power and normalises them: wᵞ / Σ wᵞ.

    It is computed in log space, after adding 1e-6 to w, so that no power underflows.

    Args:
        weights: Tensor of shape `[batch, heads, slots]`, the weightings w.
        powers: Tensor of shape `[batch, heads, 1]`, each head's exponent γ, usually at least 1.

    Returns:
        The sharpened weightings, of shape `[batch, heads, slots]`. They sum to 1 over the slots.

    Example:

        >>> weights = ops.array([[[0.75, 0.25]]])
        >>> weights = keras_attnmem.ops.sharpen(weights, ops.full((1, 1, 1), 2.0))
        >>> print(ops.convert_to_numpy(weights).round(2))
        [[[0.9 0.1]]]
    """
    return ops.softmax(powers * ops.log(ops.maximum(weights, 0.0) + EPSILON))


def read(memory: Tensor, weights: Tensor) -> Tensor:
    """Reads a weighted sum of the slots for each head: r = Σ_i w_i M_i.

    Args:
        memory: Tensor of shape `[batch, word, slots]`, the transposed memory matrix M.
        weights: Tensor of shape `[batch, heads, slots]`, the read weightings w.

    Returns:
        The read vectors, of shape `[batch, heads, word]`.

    Example:

        >>> memory, weights = ops.ones((2, 4, 8)), ops.full((2, 3, 8), 1 / 8)
        >>> tuple(keras_attnmem.ops.read(memory, weights).shape)
        (2, 3, 4)
    """
    # Only the small factors are transposed: a product with a large transposed matrix is slow.
    return ops.swapaxes(ops.matmul(memory, ops.swapaxes(weights, 1, 2)), 1, 2)


def write(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """Erases from a memory and then adds to it: M∘(1 - w eᵀ) + w aᵀ.

    All heads erase before any head adds, so their order does not matter.

    Args:
        memory: Tensor of shape `[batch, word, slots]`, the transposed memory matrix M.
        weights: Tensor of shape `[batch, heads, slots]`, the write weightings w. The number of
            heads must be static.
        erase: Tensor of shape `[batch, heads, word]`, the erase vectors e, from 0 to 1.
        add: Tensor of shape `[batch, heads, word]`, the vectors a to add.

    Returns:
        The updated memory, of shape `[batch, word, slots]`.

    Example:

        >>> memory, weights = ops.ones((1, 2, 3)), ops.array([[[0.0, 1.0, 0.0]]])
        >>> erase, add = ops.ones((1, 1, 2)), ops.array([[[5.0, 7.0]]])
        >>> print(ops.convert_to_numpy(keras_attnmem.ops.write(memory, weights, erase, add)))
        [[[1. 5. 1.]
          [1. 7. 1.]]]
    """
    if weights.shape[1] == 1:
        erased = memory * (1 - ops.swapaxes(erase, 1, 2) * weights)
        return erased + ops.swapaxes(add, 1, 2) * weights
    for head in range(weights.shape[1]):
        memory = memory * (1 - erase[:, head, :, None] * weights[:, head, None, :])
    return memory + ops.einsum("bhw,bhn->bwn", add, weights)
