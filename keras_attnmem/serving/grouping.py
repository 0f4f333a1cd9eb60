"""Running a batch of text in groups of like length, so that a long row pads no short one."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_attnmem.serving.signature import Arrays, Signature, text_specs

SHORT_BYTES = 100
"""Rows up to this size all count as this size."""
GROWTH = 1.4
"""The longest row of a group is at most this many times its shortest."""
GROUP_BYTES = 128 * SHORT_BYTES


def grouped(signature: Signature) -> Signature:
    """`signature`, run `in_groups` if its inputs are text."""
    if signature.specs != text_specs(*signature.specs):
        return signature
    traced = _traced(signature.function, signature.specs)
    expected = traced(signature.inputs())
    return signature._replace(function=lambda x: in_groups(traced, x), expected=expected)


def in_groups(function: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
    """`function(inputs)` for `[batch]` strings. Outputs are padded with zeros or empty strings to
    their widest row. For an empty batch, `function` is not run."""
    traced = _traced(function, text_specs(*inputs))
    sizes = tf.add_n([tf.strings.length(column) for column in inputs.values()])
    order = tf.argsort(sizes, stable=True)
    ratios = tf.cast(tf.maximum(tf.gather(sizes, order), SHORT_BYTES), tf.float32) / SHORT_BYTES
    levels = tf.math.ceil(tf.math.log(ratios) / math.log(GROWTH))

    def add_group(start: tf.Tensor, done: Arrays) -> tuple[tf.Tensor, Arrays]:
        most_rows = tf.cast(GROUP_BYTES / (SHORT_BYTES * GROWTH ** levels[start]), tf.int32)
        end = tf.reduce_sum(tf.cast(levels <= levels[start], tf.int32))
        end = tf.minimum(end, start + tf.maximum(most_rows, 1))
        found = traced({name: tf.gather(x, order[start:end]) for name, x in inputs.items()})
        return end, {name: _stacked(done[name], found[name]) for name in done}

    outputs = traced.structured_outputs
    shapes = {name: tf.TensorShape([None, *x.shape[1:]]) for name, x in outputs.items()}
    nothing = {
        name: tf.zeros([n or 0 for n in shapes[name]], x.dtype) for name, x in outputs.items()
    }
    _, done = tf.while_loop(
        lambda start, _: start < tf.size(order),
        add_group,
        (tf.constant(0), nothing),
        (tf.TensorShape([]), shapes),
    )
    return {name: tf.gather(x, tf.math.invert_permutation(order)) for name, x in done.items()}


def _traced(function: Callable[[Arrays], Arrays], specs: Arrays) -> Any:
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return function
    return tf.function(function, autograph=False).get_concrete_function(specs)


def _stacked(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The rows of both, padded to one shape."""
    shape = tf.maximum(tf.shape(first), tf.shape(second))

    def padded(x: tf.Tensor) -> tf.Tensor:
        missing = tf.concat([[0], (shape - tf.shape(x))[1:]], axis=0)
        widths = tf.stack([tf.zeros_like(missing), missing], axis=1)
        return tf.pad(x, widths, constant_values=tf.zeros([], x.dtype))

    rows = tf.concat([padded(first), padded(second)], axis=0)
    return tf.ensure_shape(rows, [None, *second.shape[1:]])
