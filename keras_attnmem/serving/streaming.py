"""The `step` signature: one input and the state in, one output and the next state out."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_attnmem.serving.signature import Arrays, Signature

_STEPWISE = (
    layers.Activation,
    layers.Dense,
    layers.Dropout,
    layers.Embedding,
    layers.Identity,
    layers.Masking,
    layers.ReLU,
    layers.Rescaling,
)
_STEPWISE_ON_LAST_AXIS = (
    layers.BatchNormalization,
    layers.LayerNormalization,
    layers.Normalization,
    layers.Softmax,
)


def step_signature(
    model: keras.Model, sample: np.ndarray, finish: Callable[[Any], Any] = tf.identity
) -> Signature | None:
    """The signature, if `model` is a chain of forward RNNs and of layers that treat each step
    by itself. `sample` is a batch of sequences, and `finish` is applied to the output.

    All the RNNs' states lie side by side in one `state` tensor, which starts as zeros.
    """
    steps = model.layers if isinstance(model, keras.Sequential) else model.operations
    chain = [op for op in steps if not isinstance(op, layers.InputLayer)]
    rnns = [layer for layer in chain if isinstance(layer, layers.RNN)]
    if not rnns or not all(map(_streams, chain)) or not _is_chain(model, chain):
        return None
    sizes = [size for rnn in rnns for size in keras.tree.flatten(rnn.state_size)]

    def step(inputs: Arrays) -> Arrays:
        x, new_states = inputs["inputs"][:, None], []
        states = iter(tf.split(inputs["state"], sizes, axis=1))
        for layer in chain:
            if not isinstance(layer, layers.RNN):
                x = layer(x, training=False)
                continue
            state = keras.tree.map_structure(lambda _: next(states), list(layer.state_size))
            x, state = layer.cell(x[:, 0], state)
            x = x[:, None] if layer.return_sequences else x
            new_states += [tf.cast(part, tf.float32) for part in keras.tree.flatten(state)]
        outputs = x[:, 0] if rnns[-1].return_sequences else x
        return {"outputs": finish(outputs), "state": tf.concat(new_states, axis=1)}

    specs = {
        "inputs": tf.TensorSpec([None, *sample.shape[2:]], model.inputs[0].dtype),
        "state": tf.TensorSpec([None, sum(sizes)]),
    }
    # The check: after the other steps, the last must give what the whole sequence gives.
    state = np.zeros((len(sample), sum(sizes)), "float32")
    for x in np.swapaxes(sample, 0, 1)[:-1]:
        state = step({"inputs": tf.constant(x, specs["inputs"].dtype), "state": state})["state"]
    whole = keras.tree.flatten(model(tf.constant(sample), training=False))[0]
    expected = {"outputs": finish(whole[:, -1] if rnns[-1].return_sequences else whole)}
    return Signature(step, specs, {"inputs": sample[:, -1], "state": np.asarray(state)}, expected)


def _streams(layer: Any) -> bool:
    if isinstance(layer, layers.RNN):
        if isinstance(layer, layers.ConvLSTM1D | layers.ConvLSTM2D | layers.ConvLSTM3D):
            return False
        starts = keras.tree.flatten(layer.get_initial_state(1))
        return not (layer.go_backwards or layer.return_state or any(map(np.any, starts)))
    if isinstance(layer, _STEPWISE_ON_LAST_AXIS):
        return keras.tree.flatten(layer.axis) in ([-1], [len(layer.input.shape) - 1])
    return isinstance(layer, _STEPWISE)


def _is_chain(model: keras.Model, chain: list[keras.Layer]) -> bool:
    """Whether each layer is called once, on one tensor."""
    if isinstance(model, keras.Sequential):
        return True
    calls = [entry["inbound_nodes"] for entry in model.get_config()["layers"]]
    return len(model.inputs) == len(model.outputs) == 1 and sum(map(len, calls)) == len(chain)
