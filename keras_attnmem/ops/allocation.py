"""The DNC's dynamic allocation: which slots are in use, and which to write next."""

from keras import ops

from keras_attnmem.constants import TIE_MARGIN
from keras_attnmem.ops.attention import widen
from keras_attnmem.tensors import Tensor

MAX_SLOTS_TO_COMPARE = 128
"""Up to here, comparing every pair of slots is quicker than sorting them."""


def retention(free_gates: Tensor, read_weights: Tensor) -> Tensor:
    """Computes how much of each slot's usage the free gates retain: ψ = Π_i (1 - fⁱ wⁱ).

    The product is written out, because the gradient of `prod` is slow and fragile at zero.

    Args:
        free_gates: Tensor of shape `[batch, heads, 1]`, each read head's free gate f, from 0 to 1.
        read_weights: Tensor of shape `[batch, heads, slots]`, the previous read weightings w.

    Returns:
        The retention ψ, of shape `[batch, slots]`.

    Example:

        >>> free_gates, read_weights = ops.ones((1, 1, 1)), ops.array([[[0.0, 1.0, 0.0]]])
        >>> print(ops.convert_to_numpy(keras_attnmem.ops.retention(free_gates, read_weights)))
        [[1. 0. 1.]]
    """
    first, *others = ops.unstack(1 - free_gates * read_weights, axis=1)
    for kept in others:
        first = first * kept
    return first


def update_usage(usage: Tensor, write_weights: Tensor, retained: Tensor) -> Tensor:
    """Raises the usage of written slots and lowers that of freed ones: (u + w - u∘w)∘ψ.

    Args:
        usage: Tensor of shape `[batch, slots]`, the previous usage u.
        write_weights: Tensor of shape `[batch, slots]`, the previous write weighting w.
        retained: Tensor of shape `[batch, slots]`, the result ψ of `retention`.

    Returns:
        The new usage, of shape `[batch, slots]`, clipped to the range from 0 to 1.

    Example:

        >>> usage, written = ops.array([[0.5, 0.0, 1.0]]), ops.array([[0.0, 1.0, 0.0]])
        >>> usage = keras_attnmem.ops.update_usage(usage, written, ops.array([[1.0, 1.0, 0.0]]))
        >>> print(ops.convert_to_numpy(usage))
        [[0.5 1.  0. ]]
    """
    return ops.clip((usage + write_weights * (1 - usage)) * retained, 0.0, 1.0)


def allocation_weights(usage: Tensor) -> Tensor:
    """Weights the least used slots for writing: a_i = (1 - u_i) Π u_j over less used slots j.

    The slots are ordered by u_i (1 + 2⁻¹⁹ i), so among slots whose usage is equal or nearly equal,
    the lower index counts as less used. No gradient flows through the order.

    Args:
        usage: Tensor of shape `[batch, slots]`, the usage u, from 0 to 1. The number of slots
            must be static.

    Returns:
        The allocation weighting a, of shape `[batch, slots]`.

    Example:

        >>> weights = keras_attnmem.ops.allocation_weights(ops.array([[1.0, 0.2, 0.5]]))
        >>> print(ops.convert_to_numpy(weights).round(2))
        [[0.  0.8 0.1]]
    """
    slots = usage.shape[-1]
    index = ops.arange(slots, dtype="int32")
    rank = widen(ops.stop_gradient(usage)) + 1e-30
    rank = rank * (1 + TIE_MARGIN * ops.cast(index, ops.dtype(rank)))
    sum_before = (
        _sum_before_by_comparing if slots <= MAX_SLOTS_TO_COMPARE else _sum_before_by_sorting
    )
    # The product is taken in log space, but for the least usage, where log's derivatives overflow.
    is_lowest = ops.cast(rank == ops.min(rank, axis=-1, keepdims=True), "int32")
    is_least = index == ops.argmax(is_lowest, axis=-1)[:, None]
    least = ops.sum(ops.where(is_least, usage, 0.0), axis=-1, keepdims=True)
    others = ops.exp(sum_before(rank, ops.log(ops.where(is_least, 1.0, usage + 1e-12))))
    return (1 - usage) * ops.where(is_least, 1.0, least * others)


def _sum_before_by_comparing(usage: Tensor, values: Tensor) -> Tensor:
    before = usage[:, None, :] > usage[:, :, None]
    return ops.matmul(values[:, None], ops.cast(before, ops.dtype(values)))[:, 0]


def _sum_before_by_sorting(usage: Tensor, values: Tensor) -> Tensor:
    order = ops.argsort(usage, axis=-1)
    running = ops.cumsum(ops.take_along_axis(values, order, axis=-1), axis=-1)
    before = ops.pad(running[:, :-1], [[0, 0], [1, 0]])
    return ops.take_along_axis(before, ops.argsort(order, axis=-1), axis=-1)
