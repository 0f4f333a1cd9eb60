"""Activations, and the normalising of the interface vector."""

import math

import numpy as np

from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import HALF, ONE, TWO, ZERO, Array, dot, zeros

LINEAR, SIGMOID, TANH, SOFTPLUS, ONEPLUS, LOOKUP_MASK = range(6)
MASK_FLOOR = np.float32(0.1)
NORM_EPSILON = np.float32(1e-3)

EXP_LIMIT, LOG_2 = np.float32(88), np.float32(math.log(2))
SERIES = tuple(np.float32(1 / math.factorial(n)) for n in range(7, -1, -1))
SMALL = np.float32(0.2)
TANH_SERIES = tuple(np.float32(x) for x in (-17 / 315, 2 / 15, -1 / 3, 1))
EXPONENT_BIAS = np.float32(2**23 + 127)
"""Added to a whole number k, this leaves the exponent of 2ᵏ in the lowest bits."""


@equation
def exp(x: np.float32) -> np.float32:
    """eˣ as 2ᵏ eʳ, with Taylor's series for the small r. Unlike the C library's, it vectorises."""
    x = -EXP_LIMIT if x < -EXP_LIMIT else x
    x = EXP_LIMIT if x > EXP_LIMIT else x
    k = np.floor(x / LOG_2 + HALF)
    r, series = x - k * LOG_2, ZERO
    for coefficient in SERIES:
        series = series * r + coefficient
    bits = np.float32(k + EXPONENT_BIAS).view(np.int32)
    return series * np.int32(bits << 23).view(np.float32)


@equation
def sigmoid(x: np.float32) -> np.float32:
    """1 / (1 + e⁻ˣ)."""
    return ONE / (ONE + exp(-x))


@equation
def tanh(x: np.float32) -> np.float32:
    """2σ(2x) - 1, or near 0, where that cancels, Taylor's series."""
    series = ZERO
    for coefficient in TANH_SERIES:
        series = series * x * x + coefficient
    far = TWO * sigmoid(TWO * x) - ONE
    return x * series if abs(x) < SMALL else far


@equation
def softplus(x: np.float32) -> np.float32:
    """log(1 + eˣ)."""
    return max(x, ZERO) + np.log1p(exp(-abs(x)))


@equation
def activate(values: Array, slopes: Array, vector: Array, kinds: Array) -> None:
    """Each element of `vector` through the activation of its kind, and the slope there."""
    for i in range(len(vector)):
        x = vector[i]
        if kinds[i] == LINEAR:
            values[i], slopes[i] = x, ONE
        elif kinds[i] == SIGMOID:
            y = sigmoid(x)
            values[i], slopes[i] = y, y * (ONE - y)
        elif kinds[i] == TANH:
            y = tanh(x)
            values[i], slopes[i] = y, ONE - y * y
        elif kinds[i] == SOFTPLUS:
            values[i], slopes[i] = softplus(x), sigmoid(x)
        elif kinds[i] == ONEPLUS:
            values[i], slopes[i] = ONE + softplus(x), sigmoid(x)
        else:
            y, span = sigmoid(x), ONE - MASK_FLOOR
            values[i], slopes[i] = MASK_FLOOR + span * y, span * y * (ONE - y)


@equation
def softmax(scores: Array) -> Array:
    """Of each row."""
    rows, columns = scores.shape
    weights = zeros(rows, columns)
    for i in range(rows):
        highest, total = scores[i, 0], ZERO
        for j in range(columns):
            highest = max(highest, scores[i, j])
        for j in range(columns):
            weights[i, j] = exp(scores[i, j] - highest)
            total += weights[i, j]
        for j in range(columns):
            weights[i, j] /= total
    return weights


@equation
def softmax_gradient(d: Array, weights: Array, d_scores: Array) -> None:
    """`weights` is the result."""
    for i in range(len(d)):
        mean = dot(d[i], weights[i])
        for j in range(d.shape[1]):
            d_scores[i, j] += weights[i, j] * (d[i, j] - mean)


@equation
def standardize(vector: Array) -> tuple[Array, np.float32]:
    """(x - mean) / deviation, and 1 / deviation."""
    size, total = np.float32(len(vector)), ZERO
    for i in range(len(vector)):
        total += vector[i]
    result = np.empty_like(vector)
    for i in range(len(vector)):
        result[i] = vector[i] - total / size
    scale = ONE / np.float32(math.sqrt(dot(result, result) / size + NORM_EPSILON))
    for i in range(len(vector)):
        result[i] *= scale
    return result, scale


@equation
def layer_norm(vector: Array, norm: Array) -> Array:
    """`norm` holds γ and β."""
    result, _ = standardize(vector)
    for i in range(len(vector)):
        result[i] = result[i] * norm[0, i] + norm[1, i]
    return result


@equation
def layer_norm_gradient(d: Array, vector: Array, norm: Array, d_norm: Array) -> None:
    """Turns `d` into the gradient of `vector`."""
    standard, scale = standardize(vector)
    size, total = np.float32(len(d)), ZERO
    for i in range(len(d)):
        d_norm[0, i] += d[i] * standard[i]
        d_norm[1, i] += d[i]
        d[i] *= norm[0, i]
        total += d[i]
    along = dot(d, standard)
    for i in range(len(d)):
        d[i] = scale * (d[i] - (total + along * standard[i]) / size)
