"""Exporting a user's own Keras model."""

import re
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.layers import TimeDistributed

from keras_attnmem import checks
from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.serving.streaming import step_signature
from keras_attnmem.serving.versions import publish


def export(model: keras.Model, directory: FilePath, *, sample: Any = None) -> Path:
    """Writes `model` as the next numbered version in `directory`, for TF Serving.

    `serving_default` takes any batch size, and any size on the axes that the model's inputs
    leave open. Inputs keep their names, and a sole unnamed one is `inputs`. A sole output is
    `outputs`; a dict keeps its keys; a list is `outputs_0`, `outputs_1` and so on.

    A chain of forward RNNs and per-step layers also gets `step`, which takes `inputs` for one
    step and `state` (zeros at first), and returns `outputs` and the next `state`.

    Args:
        model: a functional or Sequential model.
        directory: the model's base path; it is made if need be.
        sample: a batch of inputs, as `model.predict` takes it, on which the export is checked
            before it is published. By default one is made up.

    Returns:
        The folder of the new version.
    """
    if keras.backend.backend() != "tensorflow":
        raise InputError("Exporting needs Keras's TensorFlow back end: KERAS_BACKEND=tensorflow.")
    if not isinstance(model, keras.Model) or not getattr(model, "inputs", None):
        expected = "a functional or Sequential model that starts with keras.Input"
        raise checks.refuse("model", expected, model)
    if any(_has_open_length(x) for x in _all_layers(model) if isinstance(x, TimeDistributed)):
        raise InputError(
            "Keras's TimeDistributed gives wrong results in an export of open length. Apply the "
            "inner layer to the sequence directly, or give keras.Input a fixed length."
        )
    if any(getattr(layer, "stateful", False) for layer in _all_layers(model)):
        raise InputError(
            "A stateful layer would share its state between all clients. Export a copy built "
            "with stateful=False, and stream through its `step` signature."
        )
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    inputs = keras.tree.flatten(structure)
    names = _input_names(structure)
    specs = {
        n: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for n, x in zip(names, inputs, strict=True)
    }

    def serve(named: Arrays) -> Arrays:
        given = keras.tree.pack_sequence_as(structure, [named[name] for name in names])
        outputs = model(given, training=False)
        flat = keras.tree.flatten(outputs)
        if isinstance(outputs, dict) and len(outputs) == len(flat):
            return outputs
        return (
            {"outputs": flat[0]}
            if len(flat) == 1
            else {f"outputs_{i}": y for i, y in enumerate(flat)}
        )

    arrays = [*map(_made_up, specs.values())] if sample is None else _given(sample, specs)
    request = dict(zip(names, arrays, strict=True))
    try:
        outputs = serve({name: tf.constant(x) for name, x in request.items()})
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        raise InputError(
            f"The model fails on inputs of shapes {[x.shape for x in arrays]}, so its export "
            "cannot be checked. Pass a batch that it accepts as `sample`."
        ) from error
    signatures = {"serving_default": Signature(serve, specs, request, outputs)}
    # A client streams no padding, so `step` is checked on a sample that has none.
    if step := step_signature(model, _made_up(specs[names[0]])):
        signatures["step"] = step
    return publish(signatures, [model], directory)


def _all_layers(layer: keras.Layer) -> list[keras.Layer]:
    return [layer, *(x for inner in getattr(layer, "layers", []) for x in _all_layers(inner))]


def _has_open_length(layer: keras.Layer) -> bool:
    return keras.tree.flatten(layer.input)[0].shape[1] is None


def _input_names(structure: Any) -> list[str]:
    inputs = keras.tree.flatten(structure)
    if isinstance(structure, dict) and len(structure) == len(inputs):
        return keras.tree.flatten({key: key for key in structure})
    if len(inputs) == 1 and re.fullmatch(r"(input_layer|keras_tensor)(_\d+)?", inputs[0].name):
        return ["inputs"]
    return [x.name for x in inputs]


def _made_up(spec: tf.TensorSpec) -> np.ndarray:
    shape = [2, *(size or 8 for size in spec.shape[1:])]
    if spec.dtype.is_floating:
        return np.random.default_rng(0).uniform(0.1, 1, shape).astype(spec.dtype.as_numpy_dtype)
    return np.full(shape, "some text" if spec.dtype == tf.string else 1, spec.dtype.as_numpy_dtype)


def _given(sample: Any, specs: dict[str, tf.TensorSpec]) -> list[np.ndarray]:
    if isinstance(sample, dict):
        parts = [sample[name] for name in specs if name in sample]
    else:
        parts = [sample] if len(specs) == 1 else list(sample)
    shapes = [np.shape(part) for part in parts]
    pairs = list(zip(specs.values(), parts, strict=False))
    if len(parts) != len(specs) or not all(
        s.shape.is_compatible_with(np.shape(p)) for s, p in pairs
    ):
        wanted = {name: tuple(spec.shape) for name, spec in specs.items()}
        raise checks.refuse("sample", f"a batch with the shapes {wanted}", shapes)
    return [np.asarray(part, spec.dtype.as_numpy_dtype) for spec, part in pairs]
