"""The `step` signature: one input and the state in, one output and the next state out."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_attnmem.backend.keras_compat import mask_of, node_of
from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.serving.signature import Arrays, Signature

_MERGES = layers.Add, layers.Subtract, layers.Multiply, layers.Average
_EXTREMES = layers.Maximum, layers.Minimum
_POINTWISE = layers.Activation, layers.ReLU, layers.Rescaling, layers.Dropout, layers.Identity
_STEPWISE = *_MERGES, *_EXTREMES, *_POINTWISE, layers.Dense, layers.Embedding, layers.Masking
_NORMALIZATIONS = layers.BatchNormalization, layers.LayerNormalization, layers.Normalization
_STEPWISE_ON_LAST_AXIS = *_NORMALIZATIONS, layers.Concatenate, layers.Softmax
_ELEMENTWISE_OPS = "Add Subtract Multiply Divide TrueDivide Relu Sigmoid Tanh".split()
_STOCK_RNNS = (layers.RNN, layers.SimpleRNN, layers.GRU, layers.LSTM, MemoryRNN)


def why_no_step(model: keras.Layer) -> str | None:
    """What keeps `model` from running one step at a time, if anything does."""
    if not getattr(model, "inputs", None):
        return "the layers of a subclassed model cannot be followed"
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        return "the model has several inputs or outputs"
    calls = _calls(model)
    for operation, arguments in calls:
        if problem := _problem(operation, arguments):
            return f"{operation.name!r} {problem}"
    if not any(isinstance(operation, layers.RNN) for operation, _ in calls):
        return "the model has no recurrent layer"
    return None


def step_signature(
    model: keras.Model, sample: np.ndarray, finish: Callable[[Any], Any] = tf.identity
) -> Signature:
    """The signature of a model that has no `why_no_step`. `sample` is a batch of sequences, and
    `finish` is applied to the output.

    All the RNNs' states lie side by side in one `state` tensor, which starts as zeros.
    """
    rnns = [operation for operation, _ in _calls(model) if isinstance(operation, layers.RNN)]
    sizes = [size for rnn in rnns for size in keras.tree.flatten(rnn.state_size)]
    is_sequence = all(rnn.return_sequences for rnn in rnns)

    def step(inputs: Arrays) -> Arrays:
        states = iter(tf.split(inputs["state"], sizes, axis=1))
        new_states: list[tf.Tensor] = []

        def one_step(node: Any, args: Any, kwargs: Any) -> Any:
            operation = node.operation
            if not isinstance(operation, layers.RNN):
                return operation(*args, **kwargs)
            state = keras.tree.map_structure(lambda _: next(states), list(operation.state_size))
            y, state = operation.cell(args[0][:, 0], state)
            new_states.extend(tf.cast(part, tf.float32) for part in keras.tree.flatten(state))
            return y[:, None] if operation.return_sequences else y

        outputs = _run(model, inputs["inputs"][:, None], one_step)
        outputs = outputs[:, 0] if is_sequence else outputs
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
    expected = {"outputs": finish(whole[:, -1] if is_sequence else whole)}
    return Signature(step, specs, {"inputs": sample[:, -1], "state": np.asarray(state)}, expected)


def _run(model: keras.Model, x: Any, call: Callable[..., Any]) -> Any:
    """The model's output for `x`, with `call(node, args, kwargs)` for each node of its graph.
    A stream has no padding, so the masks that Keras passes by itself are left out."""
    values: dict[int, Any] = {id(model.inputs[0]): x}

    def value_of(argument: Any) -> Any:
        return values[id(argument)] if isinstance(argument, keras.KerasTensor) else argument

    waiting = [model.outputs[0]]
    while waiting:
        tensor = waiting.pop()
        if id(tensor) in values:
            continue
        node, _ = node_of(tensor)
        kwargs = {k: v for k, v in node.arguments.kwargs.items() if not _is_implicit_mask(v, node)}
        arguments = node.arguments.args, kwargs
        if missing := [y for y in _tensors(arguments) if id(y) not in values]:
            waiting += [tensor, *reversed(missing)]
            continue
        results = keras.tree.flatten(call(node, *keras.tree.map_structure(value_of, arguments)))
        values.update(zip(map(id, node.outputs), results, strict=True))
    return values[id(model.outputs[0])]


def _tensors(arguments: Any) -> list[keras.KerasTensor]:
    return [x for x in keras.tree.flatten(arguments) if isinstance(x, keras.KerasTensor)]


def _is_implicit_mask(argument: Any, node: Any) -> bool:
    masks = [mask_of(x) for x in node.input_tensors]
    return argument is not None and any(argument is mask for mask in masks)


def _calls(model: keras.Model) -> list[tuple[keras.Operation, Any]]:
    """Each call of an operation, in order, with its arguments."""
    calls = []

    def record(node: Any, args: Any, kwargs: Any) -> Any:
        calls.append((node.operation, (args, kwargs)))
        return node.outputs

    _run(model, model.inputs[0], record)
    return calls


def _problem(operation: keras.Operation, arguments: Any) -> str | None:
    ranks = {len(x.shape) for x in _tensors(arguments)}
    constants = [x for x in keras.tree.flatten(arguments) if not isinstance(x, keras.KerasTensor)]
    if any(math.prod(getattr(x, "shape", ())[:-1]) > 1 for x in constants):
        return "has a constant that differs from step to step"
    if isinstance(operation, layers.Bidirectional) or getattr(operation, "go_backwards", False):
        return "reads backwards"
    if isinstance(operation, layers.RNN):
        if not any(type(operation).call is stock.call for stock in _STOCK_RNNS) or ranks != {3}:
            return "has a `call` of its own, an initial state, or steps that are not vectors"
        if operation.return_state:
            return "returns its state"
        starts = keras.tree.flatten(operation.get_initial_state(1))
        return "does not start from zeros" if any(map(np.any, starts)) else None
    if isinstance(operation, _STEPWISE_ON_LAST_AXIS):
        is_stepwise = keras.tree.flatten(operation.axis) in ([-1], [max(ranks) - 1])
    elif isinstance(operation, keras.Layer):
        is_stepwise = isinstance(operation, _STEPWISE)
    else:
        is_stepwise = type(operation).__name__ in _ELEMENTWISE_OPS
    return None if is_stepwise and len(ranks) == 1 else "is not known to treat each step by itself"
