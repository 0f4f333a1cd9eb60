"""The fast path gives what Keras's own loop gives, and compiles once."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.ops.backend import tensorflow_loop
from keras_attnmem.ops.backend.loop import Loop
from keras_attnmem.ops.backend.tensorflow_loop import MAX_CHUNK_STEPS
from tests.helpers import assert_close, normal, randomize
from tests.layers.cases import SMALL


@pytest.mark.parametrize("masked", [False, True])
def test_outputs_states_and_gradients_equal_the_plain_loop_across_chunks(masked):
    flags = {"return_sequences": True, "return_state": True, "go_backwards": masked}
    fast = ka.DNC(3, **SMALL, **flags)
    fast.build((None, None, 4))
    randomize(fast, 0.2)
    state = list(fast(normal(2, 3, 4))[1:])

    def with_gradients(layer):
        @tf.function(input_signature=[tf.TensorSpec([2, None, 4])], autograph=False)
        def run(x):
            with tf.GradientTape() as tape:
                tape.watch([x, state])
                mask = x[:, :, 0] > -0.7 if masked else None
                outputs = layer(x, initial_state=state, mask=mask, training=True)
                loss = sum(tf.reduce_sum(tf.sin(y)) for y in outputs)
            return outputs, tape.gradient(loss, [x, state[1:], fast.trainable_weights])

        return run

    runs = with_gradients(fast), with_gradients(keras.layers.RNN(fast.cell, **flags))
    for steps in (1, MAX_CHUNK_STEPS, 2 * MAX_CHUNK_STEPS + 3):
        assert_close(*(run(normal(2, steps, 4)) for run in runs), 2e-3)


@pytest.mark.slow
def test_a_new_length_is_not_compiled_again(monkeypatch):
    shapes = []

    def spy(name):
        original = getattr(tensorflow_loop.ChunkedLoop, name)

        def traced(self, weights, state, inputs, *rest):
            shapes.append(inputs[0].shape)
            return original(self, weights, state, inputs, *rest)

        monkeypatch.setattr(tensorflow_loop.ChunkedLoop, name, traced)

    spy("_forward_chunk"), spy("_backward_chunk")
    model = keras.Sequential([keras.Input((None, 4)), ka.NTM(3, **SMALL)])
    model.compile("adam", "mse")
    for steps in (3, 50, 7, 20):
        model.train_on_batch(normal(2, steps, 4), normal(2, 3))
    # XLA compiles once for each traced function and each shape of its arguments.
    assert shapes == [(MAX_CHUNK_STEPS, 2, 4)] * 2


def test_recomputation_sees_the_same_dropout_masks():
    dropout = keras.layers.Dropout(0.5)
    loop = Loop(lambda s, x, training: (s, [dropout(x[0], training=training)]), dropout)
    x = tf.ones((2, MAX_CHUNK_STEPS + 2, 50))
    with tf.GradientTape() as tape:
        tape.watch(x)
        _, (y,) = loop([tf.zeros((2, 1))], [x], training=True)
    assert len(np.unique(y[0], axis=0)) == x.shape[1]
    assert_close(tape.gradient(y, x), y)


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_gradient_of_every_kind_of_matrix_product(flip_a, flip_b):
    layer = keras.layers.Dense(3)
    layer.build((3, 3))

    def step(state, x, training):
        new = tf.tanh(tf.matmul(state[0] + x[0], layer.kernel.value, flip_a, flip_b))
        return [new], [new]

    x, gradients = tf.constant(normal(3, 5, 3)), []
    for training in (False, True):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = Loop(step, layer)([tf.zeros((3, 3))], [x], training)[1][0] * normal(
                3, 5, 3, seed=1
            )
        gradients.append(tape.gradient(loss, [x, layer.kernel]))
    assert_close(*gradients)
