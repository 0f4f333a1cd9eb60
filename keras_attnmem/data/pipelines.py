"""Settings for the `tf.data` pipelines that training reads."""

import tensorflow as tf


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """`dataset` without the tuner's thread. Closing an iterator waits for that thread, whose naps
    double in length, so the end of `fit` could take as long again as the training."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
