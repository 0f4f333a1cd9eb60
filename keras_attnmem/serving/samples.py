"""The inputs on which a user's export is checked."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import checks


def made_up(spec: tf.TensorSpec) -> np.ndarray:
    """Two rows, with eight steps on each dynamic dimension."""
    shape = [2, *(size or 8 for size in spec.shape[1:])]
    if spec.dtype.is_floating:
        return np.random.default_rng(0).uniform(0.1, 1, shape).astype(spec.dtype.as_numpy_dtype)
    return np.full(shape, "some text" if spec.dtype == tf.string else 1, spec.dtype.as_numpy_dtype)


def as_request(sample: Any, specs: dict[str, tf.TensorSpec]) -> dict[str, np.ndarray]:
    """`sample` by the names of `specs`, or if it is None, one that is made up."""
    if sample is None:
        return {name: made_up(spec) for name, spec in specs.items()}
    if isinstance(sample, dict):
        parts = [sample[name] for name in specs if name in sample]
    else:
        parts = [sample] if len(specs) == 1 else list(sample)
    shapes = [np.shape(part) for part in parts]
    fits = [
        s.shape.is_compatible_with(shape) for s, shape in zip(specs.values(), shapes, strict=False)
    ]
    if len(parts) != len(specs) or not all(fits):
        wanted = {name: tuple(spec.shape) for name, spec in specs.items()}
        raise checks.refuse("sample", f"a batch with the shapes {wanted}", shapes)
    pairs = zip(specs.items(), parts, strict=True)
    return {name: np.asarray(part, spec.dtype.as_numpy_dtype) for (name, spec), part in pairs}


def spec_of(batch: Any) -> tf.TensorSpec:
    """All dimensions are dynamic, but for the last of floating-point numbers: the features."""
    try:
        tensor = tf.constant(batch)
    except (TypeError, ValueError):
        tensor = None
    if tensor is None or not tensor.shape.rank:
        raise checks.refuse("sample", "arrays whose first axis is the batch", f"{batch!r:.60}")
    shape: list[int | None] = [None] * tensor.shape.rank
    if tensor.dtype.is_floating and len(shape) > 1:
        shape[-1] = tensor.shape[-1]
    return tf.TensorSpec(shape, keras.config.floatx() if tensor.dtype.is_floating else tensor.dtype)
