"""The DNC's dynamic allocation: which slots are in use, and which to write next."""

from keras import ops

from keras_attnmem.ops.backend import small_ops
from keras_attnmem.ops.types import Tensor

MAX_SLOTS_TO_COMPARE = 128
"""Up to here, comparing every pair of slots is quicker than sorting them."""


def retention(free_gates: Tensor, read_weights: Tensor) -> Tensor:
    """ψ = Π_i (1 - fⁱ wⁱ): `[batch, slots]`, from `[batch, heads, 1]` and `[batch, heads, slots]`.

    The product is written out, because the gradient of `prod` is slow and fragile at zero.
    """
    first, *others = ops.unstack(1 - free_gates * read_weights, axis=1)
    for kept in others:
        first = first * kept
    return first


def update_usage(usage: Tensor, write_weights: Tensor, retained: Tensor) -> Tensor:
    """(u + w - u∘w)∘ψ, all `[batch, slots]`."""
    return ops.clip((usage + write_weights * (1 - usage)) * retained, 0.0, 1.0)


def allocation_weights(usage: Tensor) -> Tensor:
    """a_i = (1 - u_i) Π u_j over the slots j less used than i; `[batch, slots]`.

    Among equally used slots the lower index counts as less used. The order has no gradient.
    """
    few = usage.shape[-1] <= MAX_SLOTS_TO_COMPARE
    sum_before = _sum_before_by_comparing if few else _sum_before_by_sorting
    # The product is taken in log space; the constant keeps its gradient right at zero usage.
    return (1 - usage) * ops.exp(sum_before(ops.stop_gradient(usage), ops.log(usage + 1e-20)))


def _sum_before_by_comparing(usage: Tensor, values: Tensor) -> Tensor:
    index = ops.arange(usage.shape[-1])
    # A tie passes where the other slot's index is lower. The margin stays on its own side of the
    # comparison, since graph optimisers reorder sums and would round it away.
    margin = -1e-30 * ops.cast(index[:, None] < index[None, :], ops.dtype(usage))
    before = usage[:, None, :] - usage[:, :, None] > margin
    return small_ops.matmul(values[:, None], ops.cast(before, ops.dtype(values)))[:, 0]


def _sum_before_by_sorting(usage: Tensor, values: Tensor) -> Tensor:
    order = ops.argsort(usage, axis=-1)
    running = ops.cumsum(ops.take_along_axis(values, order, axis=-1), axis=-1)
    before = ops.pad(running[:, :-1], [[0, 0], [1, 0]])
    return ops.take_along_axis(before, ops.argsort(order, axis=-1), axis=-1)
