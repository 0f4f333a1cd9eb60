"""The named controllers as Keras defines them, for one example. All that they take are vectors.

`x` is the inputs' share of the gates, [x; r] W + b, and `u` is the state's, h U + b'.
"""

from keras_attnmem.backend.fused.activations import sigmoid, tanh
from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import ONE, Array, add


@equation
def lstm(x: Array, u: Array, c: Array, new_h: Array, new_c: Array) -> None:
    """Leaves the gates i, f, g and o in `x`, for the gradient."""
    n = len(c)
    add(x, u, ONE)
    i, f, g, o = x[:n], x[n : 2 * n], x[2 * n : 3 * n], x[3 * n :]
    for k in range(n):
        i[k], f[k], g[k], o[k] = sigmoid(i[k]), sigmoid(f[k]), tanh(g[k]), sigmoid(o[k])
    for k in range(n):
        new_c[k] = f[k] * c[k] + i[k] * g[k]
        new_h[k] = o[k] * tanh(new_c[k])


@equation
def lstm_gradient(d_h: Array, d_c: Array, gates: Array, c: Array, new_c: Array, d_x: Array) -> None:
    """Takes `d_c` back by a step, and fills `d_x`, which is also the gradient of `u`."""
    n = len(c)
    d_i, d_f, d_g, d_o = d_x[:n], d_x[n : 2 * n], d_x[2 * n : 3 * n], d_x[3 * n :]
    i, f, g, o = gates[:n], gates[n : 2 * n], gates[2 * n : 3 * n], gates[3 * n :]
    for k in range(n):
        shown = tanh(new_c[k])
        d_c[k] += d_h[k] * o[k] * (ONE - shown * shown)
        d_o[k] = d_h[k] * shown * o[k] * (ONE - o[k])
    for k in range(n):
        d_i[k] = d_c[k] * g[k] * i[k] * (ONE - i[k])
        d_f[k] = d_c[k] * c[k] * f[k] * (ONE - f[k])
        d_g[k] = d_c[k] * i[k] * (ONE - g[k] * g[k])
        d_c[k] *= f[k]


@equation
def gru(x: Array, u: Array, h: Array, new_h: Array, reset: Array) -> None:
    """Leaves z, r and the candidate in `x`, and the candidate's part of `u` in `reset`."""
    n = len(h)
    for k in range(2 * n):
        x[k] = sigmoid(x[k] + u[k])
    for k in range(n):
        reset[k] = u[2 * n + k]
        candidate = x[2 * n + k] = tanh(x[2 * n + k] + x[n + k] * reset[k])
        new_h[k] = candidate + x[k] * (h[k] - candidate)


@equation
def gru_gradient(
    d: Array, gates: Array, reset: Array, h: Array, d_h: Array, d_x: Array, d_u: Array
) -> None:
    """Fills `d_x` and `d_u`."""
    n = len(h)
    for k in range(n):
        z, r, candidate = gates[k], gates[n + k], gates[2 * n + k]
        d_candidate = d[k] * (ONE - z) * (ONE - candidate * candidate)
        d_x[k] = d_u[k] = d[k] * (h[k] - candidate) * z * (ONE - z)
        d_x[n + k] = d_u[n + k] = d_candidate * reset[k] * r * (ONE - r)
        d_x[2 * n + k], d_u[2 * n + k] = d_candidate, d_candidate * r
        d_h[k] += d[k] * z


@equation
def feedforward(x: Array, new_h: Array) -> None:
    """h = tanh(x)."""
    for k in range(len(x)):
        new_h[k] = tanh(x[k])


@equation
def feedforward_gradient(d: Array, new_h: Array, d_x: Array) -> None:
    """Fills `d_x`."""
    for k in range(len(d)):
        d_x[k] = d[k] * (ONE - new_h[k] * new_h[k])
