"""Measuring a choice among classes, and a log of such measures."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_attnmem.training.module import Logs


def batch_totals(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """A batch's summed loss, right choices and rows. The label -1 is wrong, and has no loss."""
    logits = tf.cast(logits, tf.float32)
    losses = -tf.nn.log_softmax(logits) * tf.one_hot(labels, tf.shape(logits)[1])
    right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == labels, tf.float32)
    return tf.stack([tf.reduce_sum(x) for x in (losses, right, tf.ones_like(right))])


def loss_and_accuracy(batches: Sequence[tf.Tensor]) -> Logs:
    """`val_loss` and `val_accuracy`, from the `batch_totals` of several batches."""
    loss, right, count = np.sum(batches, axis=0)
    return {"val_loss": float(loss / count), "val_accuracy": float(right) / float(count)}


def epochs_since_best(log: Sequence[Logs], name: str, mode: str = "min") -> int:
    """How many rows of `log` follow that with the lowest `name`, or with `"max"` the highest."""
    if not log:
        return 0
    values = [row[name] for row in log]
    return len(log) - 1 - values.index(max(values) if mode == "max" else min(values))
