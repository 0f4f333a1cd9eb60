"""The loop over time, and the compiled step of a memory."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.backend.loop import Loop
from keras_attnmem.models.recurrence import Recurrence
from tests.helpers import arrays, assert_close, normal, randomize
from tests.layers.cases import SMALL


@pytest.mark.slow
def test_outputs_states_and_gradients_equal_those_of_keras_loop():
    flags = {"return_sequences": True, "return_state": True, "go_backwards": True}
    ours = ka.DNC(3, **SMALL, **flags, use_kernel=False)
    ours.build((None, None, 4))
    randomize(ours, 0.2)
    state = list(ours(normal(2, 3, 4))[1:])

    def with_gradients(layer):
        @tf.function(input_signature=[tf.TensorSpec([2, None, 4])], autograph=False)
        def run(x):
            with tf.GradientTape() as tape:
                tape.watch([x, state])
                outputs = layer(x, initial_state=state, mask=x[:, :, 0] > -0.7, training=True)
                loss = sum(tf.reduce_sum(tf.sin(y)) for y in outputs)
            return outputs, tape.gradient(loss, [x, state[1:], ours.trainable_weights])

        return run

    runs = with_gradients(ours), with_gradients(keras.layers.RNN(ours.cell, **flags))
    for steps in (1, 50):
        assert_close(*(run(normal(2, steps, 4)) for run in runs), 2e-3)


@pytest.mark.parametrize("path", ["kernel", "compiled", "stock"])
def test_a_gradient_that_explodes_is_held(path):
    cell, x = ka.DNCCell(3, **SMALL), tf.constant(normal(2, 2, 4))
    layer = ka.DNC(cell) if path == "kernel" else keras.layers.RNN(cell)
    layer.build(x.shape)

    def gradient():
        state = cell.get_initial_state(2)
        with tf.GradientTape() as tape:
            tape.watch(state)
            y = 1e20 * layer(x, initial_state=state, training=True)
        return tape.gradient(y, state[4:-1])  # That of the links cannot explode by itself.

    found = (tf.function(gradient) if path == "stock" else gradient)()
    assert max(np.abs(d).max() for d in arrays(found)) == 1e9


def test_the_gradient_sees_the_same_dropout_masks():
    dropout = keras.layers.Dropout(0.5)
    loop = Loop(lambda s, x, training: (s, [dropout(x[0], training=training)]), dropout)
    x = tf.ones((2, 10, 50))
    with tf.GradientTape() as tape:
        tape.watch(x)
        _, (y,) = loop([tf.zeros((2, 1))], [x], training=True)
    assert len(np.unique(y[0], axis=0)) == x.shape[1]
    assert_close(tape.gradient(y, x), y)


def test_gradients_survive_vectorized_map():
    """`TimeDistributed` uses it, and it drops custom gradients."""
    layer, x = Recurrence("gru", 3), normal(2, 2, 3, 4)
    layer(x[0])

    def gradients(over_first_axis):
        with tf.GradientTape() as tape:
            y = over_first_axis(lambda x: layer(x, training=True)[0])
        return tape.gradient(y, layer.trainable_weights)

    found = tf.function(gradients, autograph=False)(lambda f: tf.vectorized_map(f, x))
    assert_close(found, gradients(lambda f: [f(part) for part in x]))
