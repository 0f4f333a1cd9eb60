"""What the pipelines that training reads share."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

LONG_ROW = 200
"""Rows of more bytes or steps than this count as several in a batch."""


def in_batches(items: Any, size: int = 256) -> list[Any]:
    """Slices of `size` items each, but for the last."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def take(columns: Any, rows: Any) -> Any:
    """These rows of each tensor in a named tuple."""
    return type(columns)(*(tf.gather(column, rows) for column in columns))


def from_numpy(
    make: Callable[[int], Any], index: tf.Tensor, specs: Sequence[tf.TensorSpec]
) -> tuple[tf.Tensor, ...]:
    """The arrays of `make(index)`, inside a pipeline. It stands in for `Dataset.from_generator`,
    which prints a traceback if an iterator is collected before its end."""
    parts = tf.numpy_function(lambda i: make(int(i)), [index], [spec.dtype for spec in specs])
    return tuple(tf.ensure_shape(x, spec.shape) for x, spec in zip(parts, specs, strict=True))


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """`dataset` without the tuner's thread. Closing an iterator waits for that thread, whose naps
    double in length, so the end of `fit` could take as long again as the training."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def like_sizes(sizes: list[int], batch_size: int) -> list[list[int]]:
    """Batches of rows of like size, with fewer rows where those are long."""
    batches: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if not batches or len(batches[-1]) * max(sizes[index] / LONG_ROW, 1) >= batch_size:
            batches.append([])
        batches[-1].append(index)
    return batches
