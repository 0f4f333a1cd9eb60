"""Addressing, reading and writing, shared by the NTM and the DNC."""

from typing import NamedTuple

import numpy as np

from keras_attnmem.backend.fused.activations import softmax, softmax_gradient
from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Array,
    add_product,
    add_product_transposed,
    dot,
    zeros,
)

EPSILON = np.float32(1e-6)


class Query(NamedTuple):
    """What heads look for. `masks` has a row for each head, or none."""

    keys: Array
    strengths: Array
    masks: Array


class Lookup(NamedTuple):
    """The result of `content_weights`, with what its gradient needs."""

    weights: Array
    scores: Array  # β cos
    probes: Array  # β k∘m² / |k∘m|
    key_scales: Array  # 1 / |k∘m|
    slot_scales: Array  # 1 / |M_i∘m|, with one row if there are no masks


@equation
def _squared(masks: Array, head: int, index: int) -> np.float32:
    return masks[head, index] * masks[head, index] if len(masks) else ONE


@equation
def content_weights(memory: Array, query: Query) -> Lookup:
    """softmax_i(β cos(k∘m, M_i∘m))."""
    keys, strengths, masks = query
    (heads, word), slots = keys.shape, memory.shape[1]
    probes, key_scales = zeros(heads, word), zeros(heads, 1)
    for h in range(heads):
        for w in range(word):
            probes[h, w] = keys[h, w] * _squared(masks, h, w)
        key_scales[h, 0] = ONE / np.sqrt(dot(keys[h], probes[h]) + EPSILON)
        for w in range(word):
            probes[h, w] *= strengths[h, 0] * key_scales[h, 0]
    slot_scales = zeros(max(len(masks), 1), slots)
    for h in range(len(slot_scales)):
        for w in range(word):
            mask = _squared(masks, h, w)
            for n in range(slots):
                slot_scales[h, n] += mask * memory[w, n] * memory[w, n]
        for n in range(slots):
            slot_scales[h, n] = ONE / np.sqrt(slot_scales[h, n] + EPSILON)
    scores = zeros(heads, slots)
    add_product(scores, probes, memory)
    for h in range(heads):
        row = h if len(masks) else 0
        for n in range(slots):
            scores[h, n] *= slot_scales[row, n]
    return Lookup(softmax(scores), scores, probes, key_scales, slot_scales)


@equation
def content_weights_gradient(
    d: Array, memory: Array, query: Query, found: Lookup, d_memory: Array, d_query: Query
) -> None:
    """First through the slots' side of the cosine, then through the keys'."""
    (heads, slots), word, masks = d.shape, len(memory), query.masks
    d_products, d_squares = zeros(heads, slots), zeros(len(found.slot_scales), slots)
    softmax_gradient(d, found.weights, d_products)
    for h in range(heads):
        row = h if len(masks) else 0
        for n in range(slots):
            scale = found.slot_scales[row, n]
            d_products[h, n] *= scale
            d_squares[row, n] -= HALF * d_products[h, n] * found.scores[h, n] * scale
    for h in range(len(d_squares)):
        for w in range(word):
            mask, d_mask = _squared(masks, h, w), ZERO
            for n in range(slots):
                d_slot = d_squares[h, n] * memory[w, n]
                d_memory[w, n] += TWO * mask * d_slot
                d_mask += d_slot * memory[w, n]
            if len(masks):
                d_query.masks[h, w] += TWO * masks[h, w] * d_mask
    d_probes = zeros(heads, word)
    add_product(d_memory, found.probes.T, d_products)
    add_product_transposed(d_probes, d_products, memory)
    _probes_gradient(d_probes, query, found.key_scales, d_query)


@equation
def _probes_gradient(d: Array, query: Query, key_scales: Array, d_query: Query) -> None:
    keys, strengths, masks = query
    for h in range(len(keys)):
        scale, d_strength = key_scales[h, 0], ZERO
        for w in range(keys.shape[1]):
            d_strength += d[h, w] * keys[h, w] * _squared(masks, h, w) * scale
        d_query.strengths[h, 0] += d_strength
        for w in range(keys.shape[1]):
            direct = d[h, w] * strengths[h, 0] * scale
            by_norm = d_strength * strengths[h, 0] * scale * (scale * keys[h, w])
            d_query.keys[h, w] += _squared(masks, h, w) * (direct - by_norm)
            if len(masks):
                d_query.masks[h, w] += masks[h, w] * keys[h, w] * (TWO * direct - by_norm)


@equation
def interpolate(first: Array, second: Array, gates: Array) -> Array:
    """g × first + (1 - g) × second."""
    result = np.empty_like(first)
    for h in range(len(first)):
        for n in range(first.shape[1]):
            result[h, n] = gates[h, 0] * first[h, n] + (ONE - gates[h, 0]) * second[h, n]
    return result


@equation
def interpolate_gradient(
    d: Array, first: Array, second: Array, gates: Array, d_gates: Array
) -> tuple[Array, Array]:
    """Returns the gradients of `first` and `second`."""
    d_first, d_second = np.empty_like(d), np.empty_like(d)
    for h in range(len(d)):
        gate = gates[h, 0]
        for n in range(d.shape[1]):
            d_first[h, n], d_second[h, n] = gate * d[h, n], (ONE - gate) * d[h, n]
        d_gates[h, 0] += dot(d[h], first[h]) - dot(d[h], second[h])
    return d_first, d_second


@equation
def shift(weights: Array, shifts: Array) -> Array:
    """Circular convolution with the weights of -1, 0 and +1."""
    result, slots = np.empty_like(weights), weights.shape[1]
    for h in range(len(weights)):
        back, stay, forward = shifts[h, 0], shifts[h, 1], shifts[h, 2]
        for n in range(slots):
            after = weights[h, n + 1 - slots]  # A negative index wraps round.
            result[h, n] = back * after + stay * weights[h, n] + forward * weights[h, n - 1]
    return result


@equation
def shift_gradient(d: Array, weights: Array, shifts: Array, d_shifts: Array) -> Array:
    """Returns the gradient of `weights`, which is the opposite shift of `d`."""
    opposite, slots = np.empty_like(shifts), d.shape[1]
    for h in range(len(d)):
        for s in range(3):
            opposite[h, s] = shifts[h, 2 - s]
        d_back = d_forward = ZERO
        for n in range(slots):
            d_back += d[h, n] * weights[h, n + 1 - slots]
            d_forward += d[h, n] * weights[h, n - 1]
        d_shifts[h, 0] += d_back
        d_shifts[h, 1] += dot(d[h], weights[h])
        d_shifts[h, 2] += d_forward
    return shift(d, opposite)


@equation
def sharpen(weights: Array, powers: Array) -> Array:
    """wᵞ / Σ wᵞ, in log space."""
    scores = np.empty_like(weights)
    for h in range(len(weights)):
        for n in range(weights.shape[1]):
            scores[h, n] = powers[h, 0] * np.log(max(weights[h, n], ZERO) + EPSILON)
    return softmax(scores)


@equation
def sharpen_gradient(
    d: Array, weights: Array, powers: Array, sharp: Array, d_powers: Array
) -> Array:
    """Returns the gradient of `weights`. `sharp` is the result."""
    d_weights = zeros(len(d), d.shape[1])
    softmax_gradient(d, sharp, d_weights)
    for h in range(len(d)):
        power, d_power = powers[h, 0], ZERO
        for n in range(d.shape[1]):
            lifted = max(weights[h, n], ZERO) + EPSILON
            d_power += d_weights[h, n] * np.log(lifted)
            d_weights[h, n] *= power / lifted if weights[h, n] >= ZERO else ZERO
        d_powers[h, 0] += d_power
    return d_weights


@equation
def read(reads: Array, memory: Array, weights: Array) -> None:
    """Adds Σ_i w_i M_i for each head to `reads`."""
    add_product_transposed(reads, weights, memory)


@equation
def read_gradient(d: Array, memory: Array, weights: Array, d_memory: Array, d_w: Array) -> None:
    """Of `read`."""
    add_product(d_memory, d.T, weights)
    add_product(d_w, d, memory)


@equation
def write(memory: Array, weights: Array, erase: Array, add: Array) -> None:
    """M = M∘Π(1 - w eᵀ) + Σ w aᵀ, in place."""
    for h in range(len(weights)):
        _erase(memory, weights[h], erase[h])
    add_product(memory, add.T, weights)


@equation
def write_gradient(
    d: Array,
    memory: Array,
    weights: Array,
    erase: Array,
    add: Array,
    d_weights: Array,
    d_erase: Array,
    d_add: Array,
) -> None:
    """Turns `d` into the gradient of `memory`, which is that before the write."""
    add_product(d_weights, add, d)
    add_product_transposed(d_add, weights, d)
    for h in range(len(weights) - 1, -1, -1):
        before = memory.copy() if h else memory
        for earlier in range(h):
            _erase(before, weights[earlier], erase[earlier])
        _erase_gradient(d, before, weights[h], erase[h], d_weights[h], d_erase[h])


@equation
def _erase(memory: Array, weights: Array, erase: Array) -> None:
    for w in range(len(erase)):
        share = erase[w]
        for n in range(len(weights)):
            memory[w, n] *= ONE - share * weights[n]


@equation
def _erase_gradient(
    d: Array, memory: Array, weights: Array, erase: Array, d_weights: Array, d_erase: Array
) -> None:
    for w in range(len(erase)):
        share, d_share = erase[w], ZERO
        for n in range(len(weights)):
            held = d[w, n] * memory[w, n]
            d_share -= held * weights[n]
            d_weights[n] -= held * share
            d[w, n] *= ONE - share * weights[n]
        d_erase[w] += d_share
