"""From logits to the text of a class."""

from collections.abc import Sequence

import tensorflow as tf


def most_probable(logits: tf.Tensor, texts: Sequence[str]) -> tuple[tf.Tensor, tf.Tensor]:
    """For each row, the most probable of `texts`, and its probability."""
    chances = tf.nn.softmax(tf.cast(logits, tf.float32))
    return tf.gather(texts, tf.argmax(chances, axis=-1)), tf.reduce_max(chances, axis=-1)
