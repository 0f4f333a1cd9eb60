"""A gated running mean, with no loop over its steps."""

from collections.abc import Callable

from keras import ops

from keras_attnmem.backend.current import ON_TENSORFLOW
from keras_attnmem.tensors import Tensor


def running_mean(odds: Tensor, values: Tensor, training: bool) -> Tensor:
    """h_t = (odds_t h_{t-1} + values_t) / (odds_t + 1), for `[steps]` and `[steps, n]`."""
    if ON_TENSORFLOW:
        return _as_linear_system(odds, values, training)

    def compose(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
        return [first[0] * second[0], first[1] * second[0] + second[1]]

    odds = odds[:, None]
    return ops.associative_scan(compose, [odds / (odds + 1), values / (odds + 1)])[1]


def _as_linear_system(odds: Tensor, values: Tensor, training: bool) -> Tensor:
    """(odds_t + 1) h_t - odds_t h_{t-1} = values_t is a bidiagonal system, which one stock op
    solves in a single pass. The gradient solves its transpose. Exports hold no trace of it."""
    import tensorflow as tf

    def solve(diagonals: list[Tensor], right: Tensor) -> Tensor:
        return tf.raw_ops.TridiagonalSolve(diagonals=diagonals, rhs=right, partial_pivoting=False)

    def mean(odds: Tensor, values: Tensor) -> tuple[Tensor, Callable]:
        zeros = tf.zeros_like(odds)
        states = solve([zeros, odds + 1, -odds], values)

        def gradient(d_states: Tensor) -> tuple[Tensor, Tensor]:
            d_states = tf.convert_to_tensor(d_states)
            d_values = solve([-tf.roll(odds, -1, 0), odds + 1, zeros], d_states)
            change = tf.pad(states[:-1], [[1, 0], [0, 0]]) - states
            return tf.linalg.matvec(d_values * change, tf.ones(values.shape[1])), d_values

        return states, gradient

    return tf.custom_gradient(mean)(odds, values) if training else mean(odds, values)[0]
