import numpy as np
import pytest
import tensorflow as tf

from keras_attnmem.training.losses import token_losses


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_loss_and_its_gradient_are_those_of_a_plain_cross_entropy(smoothing):
    rng, ids = np.random.default_rng(0), np.array([4, 0, 4, 2])
    given = [rng.normal(size=shape) for shape in [(4, 3), (5, 3), (5,)]]
    upstream, labels = rng.normal(size=4), (1 - smoothing) * np.eye(5)[ids] + smoothing / 5

    def plain(features, vectors, bias):
        logits = features @ vectors.T + bias
        return np.log(np.exp(logits).sum(axis=1)) - (labels * logits).sum(axis=1)

    tensors = [tf.Variable(x, dtype=tf.float32) for x in given]
    with tf.GradientTape() as tape:
        losses = token_losses(*tensors, tf.constant(ids), smoothing)
    np.testing.assert_allclose(losses, plain(*given), atol=1e-5)
    for index, found in enumerate(tape.gradient(losses, tensors, tf.cast(upstream, tf.float32))):
        direction, moved = rng.normal(size=found.shape), list(given)
        moved[index] = given[index] + 1e-6 * direction
        slope = upstream @ (plain(*moved) - plain(*given)) / 1e-6
        assert np.sum(found * direction) == pytest.approx(slope, abs=1e-4)
