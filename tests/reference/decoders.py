"""The decoders of Bahdanau et al. 2015 and Luong et al. 2015 in float64 NumPy, for one example."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru(x, state, w, u, b):
    """With the reset gate after the recurrent product, as in Keras."""
    (h,), n = state, len(u)
    a, c = x @ w + b[0], h @ u + b[1]
    z, r = sigmoid(a[:n] + c[:n]), sigmoid(a[n : 2 * n] + c[n : 2 * n])
    return [z * h + (1 - z) * np.tanh(a[2 * n :] + r * c[2 * n :])]


def lstm(x, state, w, u, b):
    i, f, g, o = (x @ w + state[0] @ u + b).reshape(4, -1)
    c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(c), c]


def bahdanau(words, state, cell, attend):
    outputs, weights = [], []
    for y in words:
        context, alpha = attend(state[0])
        state = cell(np.concatenate([y, context]), state)
        outputs.append(np.concatenate([state[0], context]))
        weights.append(alpha)
    return outputs, weights


def luong(words, state, cell, attend, w_c, input_feeding):
    outputs, weights, attentional = [], [], np.zeros(len(state[0]))
    for y in words:
        state = cell(np.concatenate([y, attentional]) if input_feeding else y, state)
        context, alpha = attend(state[0])
        attentional = np.tanh(w_c.T @ np.concatenate([context, state[0]]))
        outputs.append(attentional)
        weights.append(alpha)
    return outputs, weights
