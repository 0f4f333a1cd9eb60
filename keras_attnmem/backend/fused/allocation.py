"""The DNC's dynamic allocation: which slots are in use, and which to write next."""

import heapq

import numpy as np

from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import ONE, ZERO, Array, zeros
from keras_attnmem.constants import TIE_MARGIN

LEAST_USAGE = np.float32(1e-20)
MARGIN = np.float32(TIE_MARGIN)
NEGLIGIBLE = np.float32(1e-12)


@equation
def retention(free_gates: Array, read_weights: Array) -> Array:
    """ψ = Π_i (1 - fⁱ wⁱ)."""
    heads, slots = read_weights.shape
    retained = np.ones((1, slots), np.float32)
    for h in range(heads):
        gate = free_gates[h, 0]
        for n in range(slots):
            retained[0, n] *= ONE - gate * read_weights[h, n]
    return retained


@equation
def retention_gradient(
    d: Array, free_gates: Array, read_weights: Array, d_free_gates: Array, d_read_weights: Array
) -> None:
    """Each head's factor gets the product of the others': a division would fail at zero."""
    heads, slots = read_weights.shape
    for h in range(heads):
        other_gates = free_gates.copy()
        other_gates[h, 0] = ZERO
        others = retention(other_gates, read_weights)
        gate, d_gate = free_gates[h, 0], ZERO
        for n in range(slots):
            d_gate -= d[0, n] * others[0, n] * read_weights[h, n]
            d_read_weights[h, n] -= d[0, n] * others[0, n] * gate
        d_free_gates[h, 0] += d_gate


@equation
def update_usage(new: Array, usage: Array, write_weights: Array, retained: Array) -> None:
    """(u + w - u∘w)∘ψ, held to [0, 1]."""
    for n in range(usage.shape[1]):
        value = (usage[0, n] + write_weights[0, n] * (ONE - usage[0, n])) * retained[0, n]
        new[0, n] = min(max(value, ZERO), ONE)


@equation
def update_usage_gradient(
    d: Array,
    usage: Array,
    write_weights: Array,
    retained: Array,
    d_usage: Array,
    d_write_weights: Array,
    d_retained: Array,
) -> None:
    """Of `update_usage`."""
    for n in range(usage.shape[1]):
        written = usage[0, n] + write_weights[0, n] * (ONE - usage[0, n])
        if ZERO <= written * retained[0, n] <= ONE:
            d_usage[0, n] += d[0, n] * retained[0, n] * (ONE - write_weights[0, n])
            d_write_weights[0, n] += d[0, n] * retained[0, n] * (ONE - usage[0, n])
            d_retained[0, n] += d[0, n] * written


@equation
def free_list(usage: Array) -> Array:
    """The least used slots in order, the lower index first among equals.

    It ends where the product of their usages is negligible, as are then the allocation and its
    gradient in all later slots. The first is left out of that product, since its own gradient is.
    """
    heap = [(usage[0, n] * (ONE + np.float32(n) * MARGIN), n) for n in range(usage.shape[1])]
    heapq.heapify(heap)
    order, count, product = np.empty(len(heap), np.int64), 0, ONE
    while len(heap) and product > NEGLIGIBLE:
        _, order[count] = heapq.heappop(heap)
        product *= usage[0, order[count]] if count else ONE
        count += 1
    return order[:count]


@equation
def allocation_weights(usage: Array, order: Array) -> Array:
    """a_i = (1 - u_i) Π u_j over the slots j before i in `order`."""
    weights, product = zeros(1, usage.shape[1]), ONE
    for n in order:
        weights[0, n] = (ONE - usage[0, n]) * product
        product *= usage[0, n] + LEAST_USAGE
    return weights


@equation
def allocation_weights_gradient(d: Array, usage: Array, order: Array, d_usage: Array) -> None:
    """The order has no gradient."""
    products = np.ones(len(order) + 1, np.float32)
    for rank in range(len(order)):
        products[rank + 1] = products[rank] * (usage[0, order[rank]] + LEAST_USAGE)
    d_product = ZERO
    for rank in range(len(order) - 1, -1, -1):
        n = order[rank]
        d_usage[0, n] += (d_product - d[0, n]) * products[rank]
        d_product = d_product * (usage[0, n] + LEAST_USAGE) + d[0, n] * (ONE - usage[0, n])


@equation
def deallocate(memory: Array, retained: Array) -> None:
    """M_i = ψ_i M_i, in place."""
    for w in range(len(memory)):
        for n in range(memory.shape[1]):
            memory[w, n] *= retained[0, n]


@equation
def deallocate_gradient(d: Array, memory: Array, retained: Array, d_retained: Array) -> None:
    """Turns `d` into the gradient of `memory`, which is that before."""
    for w in range(len(memory)):
        for n in range(memory.shape[1]):
            d_retained[0, n] += d[w, n] * memory[w, n]
            d[w, n] *= retained[0, n]
