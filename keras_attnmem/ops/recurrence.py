"""The GRU and the LSTM as Keras defines them, given the products of their inputs and state."""

from keras import ops

from keras_attnmem.tensors import Tensor, Tensors


def gru(from_input: Tensor, from_state: Tensor, state: Tensors) -> Tensors:
    """The next `[h]`, from x W + b and h U + b', each `[batch, 3 × units]`."""
    (x_z, x_r, x_h), (h_z, h_r, h_h) = ops.split(from_input, 3, -1), ops.split(from_state, 3, -1)
    candidate = ops.tanh(x_h + ops.sigmoid(x_r + h_r) * h_h)
    return [candidate + ops.sigmoid(x_z + h_z) * (state[0] - candidate)]


def lstm(from_input: Tensor, from_state: Tensor, state: Tensors) -> Tensors:
    """The next `[h, c]`, from x W + b and h U, each `[batch, 4 × units]`."""
    i, f, g, o = ops.split(from_input + from_state, 4, -1)
    c = ops.sigmoid(f) * state[1] + ops.sigmoid(i) * ops.tanh(g)
    return [ops.sigmoid(o) * ops.tanh(c), c]
