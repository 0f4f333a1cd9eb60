"""Choosing one of a list of texts by its logit, and measuring such choices."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf


def best_choice(logits: tf.Tensor, texts: Sequence[str]) -> tuple[tf.Tensor, tf.Tensor]:
    """For each row, the most probable of `texts`, and its probability."""
    chances = tf.nn.softmax(tf.cast(logits, tf.float32))
    return tf.gather(texts, tf.argmax(chances, axis=-1)), tf.reduce_max(chances, axis=-1)


def totals(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """A batch's summed loss, right choices and rows. The label -1 is wrong, and has no loss."""
    logits = tf.cast(logits, tf.float32)
    losses = -tf.nn.log_softmax(logits) * tf.one_hot(labels, tf.shape(logits)[1])
    right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == labels, tf.float32)
    return tf.stack([tf.reduce_sum(x) for x in (losses, right, tf.ones_like(right))])


def loss_and_accuracy(batches: Sequence[tf.Tensor]) -> tuple[float, float]:
    """The means over the `totals` of several batches."""
    loss, right, count = np.sum(batches, axis=0)
    return float(loss / count), float(right) / float(count)
