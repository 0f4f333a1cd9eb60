"""What the pipelines that training reads share."""

from typing import Any

import tensorflow as tf


def in_batches(items: Any, size: int = 256) -> list[Any]:
    """Slices of `size` items each, but for the last."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """`dataset` without the tuner's thread. Closing an iterator waits for that thread, whose naps
    double in length, so the end of `fit` could take as long again as the training."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
