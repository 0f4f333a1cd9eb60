"""Copying, against a NumPy reading of See et al. 2017, and through the decoder and search."""

import keras
import numpy as np
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.text.subwords import previous_ids
from keras_attnmem.training.losses import target_losses
from tests.helpers import assert_close, assert_gradients, normal, randomize

IDS = np.array([[1, 5, 1, 3], [4, 4, 0, 2]])


def reference(logits, features, weights, kernel, bias):
    gate = 1 / (1 + np.exp(-(features @ kernel + bias)))
    written = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    chances = np.pad(gate * written, [(0, 0), (0, 0), (0, 2)])
    for row, slot in np.ndindex(IDS.shape):
        chances[row, :, IDS[row, slot]] += (1 - gate[row, :, 0]) * weights[row, :, slot]
    return chances


def test_chances_and_gradients_with_repeated_and_extra_ids():
    inputs = [normal(2, 3, 4), normal(2, 3, 5), tf.nn.softmax(normal(2, 3, 4, seed=1))]
    layer, tensors = ka.PointerGenerator(num_extra_ids=2), list(map(tf.constant, inputs))
    layer(*tensors[:2], IDS, tensors[2])
    randomize(layer)
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        chances = tf.exp(layer(*tensors[:2], IDS, tensors[2]))
        loss = tf.reduce_sum(chances * normal(2, 3, 6))
    values = [x.numpy() for x in (*tensors, *layer.weights)]
    assert_close([chances, tf.reduce_sum(chances, -1)], [reference(*values), np.ones((2, 3))])
    gradients = tape.gradient(loss, [*tensors, *layer.weights])
    assert_gradients(gradients, lambda v: np.sum(reference(*v) * normal(2, 3, 6)), values)

    beams = [tf.reshape(x, [6, -1]) for x in tensors]  # Three rows for each source.
    assert_close(tf.exp(layer(*beams[:2], IDS, beams[2])), tf.reshape(chances, [6, 6]))


def test_the_quick_loss_the_logits_and_the_steps_of_search_agree():
    model = EncoderDecoder(7, 7, units=6, embedding_size=5, dropout=0, use_copying=True)
    randomize(model)
    source, target = tf.constant([[3, 8, 3, 2], [7, 2, 0, 0]]), tf.constant([[8, 2, 0], [3, 7, 2]])
    previous, is_real = previous_ids(target), target > 0

    def with_gradients(losses):
        with tf.GradientTape() as tape:
            found = losses()
            total = tf.reduce_sum(found * normal(5))
        return [found, *map(tf.convert_to_tensor, tape.gradient(total, model.trainable_weights))]

    def plain():
        logits = model({"source": source, "previous": previous})
        return keras.losses.sparse_categorical_crossentropy(target, logits, True)[is_real]

    assert_close(
        with_gradients(lambda: target_losses(model, source, target)), with_gradients(plain)
    )
    logits, (step, state) = model({"source": source, "previous": previous}), model.start(source)
    for t in range(2):
        log_probs, state = step(previous[:, t], state)
        assert_close(tf.exp(log_probs), tf.exp(logits[:, t]))

    # Label smoothing spreads its share over the decoder's own softmax.
    vectors, bias = model.output_weights()
    own = tf.nn.log_softmax(model.features(source, previous) @ tf.transpose(vectors) + bias)
    smoothed = 0.9 * plain() - 0.1 * tf.reduce_mean(own, axis=-1)[is_real]
    assert_close(target_losses(model, source, target, 0.1), smoothed)
