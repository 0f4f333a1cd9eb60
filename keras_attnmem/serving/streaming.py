"""The signatures `step` and `steps`: inputs and the state in, outputs and the next state out."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.errors import InputError
from keras_attnmem.models.causality import Analysis
from keras_attnmem.models.graphs import input_structure
from keras_attnmem.models.streaming import step_input_names, step_outputs, streaming_model
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.serving.verification import agree


def streaming_signatures(model: keras.Model, sample: list[np.ndarray]) -> dict[str, Signature]:
    """`step` and `steps`. It raises `InputError` unless they give what the whole sequence gives."""
    found = {name: streaming_signature(model, sample, name == "step") for name in ("step", "steps")}
    for signature in found.values():
        reply = signature.function(signature.inputs())
        for name, expected in (signature.expected or {}).items():
            if not agree(np.asarray(expected), np.asarray(reply[name])):
                raise InputError(f"Step by step, {name!r} differs from that of a whole sequence.")
    return found


def streaming_signature(model: keras.Model, sample: list[np.ndarray], one_step: bool) -> Signature:
    """One of the two. `sample` has a batch for each input, and the
    export is checked on its end: after the steps before, that must give what the whole gives."""
    analysis, stream = Analysis(model), streaming_model(model, one_step)
    specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in stream.input.items()}
    names = step_input_names(model)
    columns = list(zip(names, sample, analysis.inputs, strict=True))
    steps = next(x.shape[1] for _, x, kind in columns if kind.has_steps)

    def run(inputs: Arrays) -> Arrays:
        reply = dict(stream(inputs, training=False))
        reply["state"] = reply.pop("next_state")
        return reply

    halves = [slice(steps // 2), slice(steps // 2, None)]
    parts: Sequence[Any] = range(steps) if one_step else halves[steps == 1 :]
    request = {"state": np.zeros((len(sample[0]), specs["state"].shape[1]), "float32")}
    for index, part in enumerate(parts):
        if index:
            request = {"state": np.asarray(run(request)["state"])}
        request |= {name: x[:, part] if kind.has_steps else x for name, x, kind in columns}

    tensors = [tf.constant(x, like.dtype) for x, like in zip(sample, model.inputs, strict=True)]
    whole = model(keras.tree.pack_sequence_as(input_structure(model), tensors), training=False)
    ends = zip(keras.tree.flatten(whole), analysis.outputs, strict=True)
    found = [y[:, parts[-1]] if kind.has_steps else y for y, kind in ends]
    return Signature(run, specs, request, step_outputs(whole, found))
