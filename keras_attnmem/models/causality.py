"""Whether a functional model can be run a few steps at a time."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_attnmem.layers.memory.base_rnn import MemoryRNN
from keras_attnmem.layers.streamed import span_of
from keras_attnmem.models.graphs import (
    follow,
    input_names,
    is_functional,
    named_outputs,
    nodes_of,
    stock_name,
)

# Keras's layers and the classes of its ops, by name.
_ELEMENTWISE = """Abs Absolute Add Average Cast Clip Cos Divide Dropout ELU Elu Embedding Equal Exp
    GaussianDropout GaussianNoise Gelu Greater GreaterEqual Identity LeakyReLU LeakyRelu Less
    LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Multiply Negative NotEqual
    Power ReLU Relu Sigmoid Silu Sin Softplus SpatialDropout1D Sqrt Square StopGradient Subtract
    Tanh TrueDivide Where""".split()
_ON_LAST_AXIS = "Activation Dense Masking Rescaling".split()
_ON_AN_AXIS = """All Any BatchNormalization Concatenate ExpandDims LayerNormalization LogSoftmax Max
    Mean Min Normalization OneHot RMSNormalization Softmax Split Squeeze Stack Sum
    UnitNormalization""".split()
_ADD_AN_AXIS = ("ExpandDims", "OneHot", "Stack")
_CONVOLUTIONS = ("Conv1D", "DepthwiseConv1D", "SeparableConv1D")
_STOCK_RNNS = (layers.RNN, layers.SimpleRNN, layers.GRU, layers.LSTM, MemoryRNN)
_WHOLE = slice(None)


@dataclasses.dataclass(frozen=True)
class Kind:
    """What a tensor has to do with time."""

    shape: tuple[int | None, ...]
    has_steps: bool = False
    """Whether its axis 1 is time."""
    is_summary: bool = False
    """Whether it has no steps, but depends on all of them so far."""
    padding: int = 0
    """The steps of a `ZeroPadding1D` that no convolution has taken up yet."""


class Analysis:
    """The `obstacles` of a model, and the kinds of its `inputs` and `outputs`. `is_streamed` tells
    for each call, in the order of `follow`, whether it needs a state."""

    def __init__(self, model: keras.Layer) -> None:
        self.obstacles: list[str] = []
        self.is_streamed: list[bool] = []
        if not is_functional(model) or not stock_name(model):
            self.obstacles.append("the model is subclassed, or does not start with `keras.Input`")
            return
        self.inputs = _kinds_of_inputs(model)
        self.outputs = follow(model, self.inputs, self._visit)
        if not any(self.is_streamed) and not self.obstacles:
            self.obstacles.append("no layer remembers earlier steps along axis 1 of an input")
        if any(kind.padding for kind in self.outputs):
            self.obstacles.append("an output keeps the steps of a `ZeroPadding1D`")
        if len(model.inputs) > 1 and "state" in input_names(model):
            self.obstacles.append("an input is named 'state'")
        if len(model.outputs) > 1 and {"state", "next_state"} & named_outputs(model.output).keys():
            self.obstacles.append("an output is named 'state' or 'next_state'")

    def _visit(self, node: Any, args: Any, kwargs: Any) -> list[Kind]:
        operation, kinds = node.operation, _kinds_in((args, kwargs))
        has_steps = any(kind.has_steps for kind in kinds)
        self.is_streamed.append(has_steps and has_state(operation))
        if not has_steps:
            is_summary = any(kind.is_summary for kind in kinds)
            return [Kind(y.shape, is_summary=is_summary) for y in node.outputs]
        problem = _problem(operation, args, kwargs)
        if problem and (text := f"{operation.name!r} {problem}") not in self.obstacles:
            self.obstacles.append(text)
        num_sequences = 1 if isinstance(operation, layers.RNN) else len(node.outputs)
        if not getattr(operation, "return_sequences", True) or _takes_last_step(operation, args):
            num_sequences = 0
        padding = max(kinds[0].padding + _added_steps(operation), 0)
        sequences = [Kind(y.shape, True, padding=padding) for y in node.outputs[:num_sequences]]
        return sequences + [Kind(y.shape, is_summary=True) for y in node.outputs[num_sequences:]]


def has_state(operation: keras.Operation) -> bool:
    """Whether it reads earlier steps, in a way that `Streamed` may know."""
    if hasattr(operation, "stream"):
        return True
    if stock_name(operation) == "Conv1D":
        return operation.padding == "causal" and span_of(operation) > 0
    is_padding = stock_name(operation) == "ZeroPadding1D"
    return is_padding or isinstance(operation, layers.RNN | layers.Bidirectional)


def _kinds_of_inputs(model: keras.Model) -> list[Kind]:
    """Of several inputs, those have steps whose axis 1 is open or is that of the first state."""
    if len(model.inputs) == 1:
        return [Kind(model.inputs[0].shape, len(model.inputs[0].shape) > 1)]
    lengths = [n.input_tensors[0].shape[1:2] for n in nodes_of(model) if has_state(n.operation)]
    return [Kind(x.shape, x.shape[1:2] in [(None,), *lengths[:1]]) for x in model.inputs]


def _kinds_in(arguments: Any) -> list[Kind]:
    return [x for x in keras.tree.flatten(arguments) if isinstance(x, Kind)]


def _problem(operation: keras.Operation, args: Any, kwargs: dict[str, Any]) -> str | None:
    """Of a call that takes a tensor with steps."""
    kinds = _kinds_in((args, kwargs))
    is_convolution = stock_name(operation) in _CONVOLUTIONS and not has_state(operation)
    if any(kind.is_summary for kind in kinds):
        return "gives each step what depends on the later ones"
    if kinds[0].padding + _added_steps(operation) < 0:
        return "sees later steps, or shortens the sequence: give it `padding='causal'`"
    if any(kind.padding for kind in kinds) and not is_convolution:
        return "follows a `ZeroPadding1D`, which only a convolution without padding may"
    if kwargs.get("training"):
        return "is called with `training=True`"
    if not _is_stock_activation(getattr(operation, "activation", None)):
        return "has an activation of its own"
    if has_state(operation):
        return _problem_with_state(operation, args, kwargs)
    if is_convolution:
        return _problem_of_convolution(operation)
    if _declares(operation, "stream_state_size") and operation.stream_state_size == 0:
        return None
    others = {name: x for name, x in kwargs.items() if not name.endswith("mask")}
    return _problem_without_state(operation, args, keras.tree.flatten((args, others)))


def _is_stock_activation(activation: Any) -> bool:
    if isinstance(activation, keras.Layer):
        return stock_name(activation) in _ELEMENTWISE
    return not callable(activation) or activation.__module__.startswith("keras.")


def _declares(layer: keras.Operation, name: str) -> bool:
    """Whether it has the attribute, and no subclass has overridden `call` since."""
    for owner in (layer, *type(layer).__mro__):
        if name in vars(owner) or (owner is not layer and "call" in vars(owner)):
            return name in vars(owner)
    return False


def _added_steps(operation: keras.Operation) -> int:
    """Of an operation that pads or convolves. Padding that is not causal counts as none."""
    if stock_name(operation) == "ZeroPadding1D":
        return operation.padding[0]
    if stock_name(operation) in _CONVOLUTIONS and operation.padding != "causal":
        return -span_of(operation)
    return 0


def _problem_with_state(layer: keras.Layer, args: Any, kwargs: dict[str, Any]) -> str | None:
    if isinstance(layer, layers.Bidirectional) or getattr(layer, "go_backwards", False):
        return "reads backwards"
    given = {name for name, x in kwargs.items() if x is not None and x is not False}
    if extra := given - {"mask", "sequences_mask", "training"}:
        return f"is given `{min(extra)}`"
    if len(args) != 1 or not isinstance(args[0], Kind) or not args[0].has_steps:
        return "does not take one sequence alone"
    if hasattr(layer, "stream"):
        return None if _declares(layer, "stream") else "overrides `call`, but not `stream`"
    if isinstance(layer, layers.Conv1D):
        return _problem_of_convolution(layer)
    if isinstance(layer, layers.ZeroPadding1D):
        is_causal = layer.padding[0] and not layer.padding[1] and "last" in layer.data_format
        return None if is_causal else "must pad the start alone"
    is_stock = any(type(layer).call is stock.call for stock in _STOCK_RNNS)
    if not is_stock or len(args[0].shape) != 3:
        return "has a `call` of its own, or steps that are not vectors"
    starts = map(keras.ops.convert_to_numpy, keras.tree.flatten(layer.get_initial_state(1)))
    return "does not start from zeros" if any(map(np.any, starts)) else None


def _problem_of_convolution(layer: keras.Layer) -> str | None:
    if layer.strides[0] > 1 or layer.data_format != "channels_last":
        return "has strides, or its channels first"
    return "sees later steps" if layer.padding == "same" and span_of(layer) else None


def _problem_without_state(operation: keras.Operation, args: Any, flat: list[Any]) -> str | None:
    name, kinds = stock_name(operation), _kinds_in(flat)
    rank = max((len(kind.shape) for kind in kinds), default=0)
    if _takes_last_step(operation, args):
        return None
    if name == "Matmul" and rank > 2 and len(kinds) == 1 and len(args[-1].shape) <= 2:
        return None
    if name in _ON_AN_AXIS:
        axes, size = keras.tree.flatten(operation.axis), rank + (name in _ADD_AN_AXIS)
        is_stepwise = all(axis is not None and axis % size > 1 for axis in axes)
    elif name == "GetItem":
        key = _index(args)
        is_stepwise = key[:2] == (_WHOLE, _WHOLE) or key == (..., None)
        is_stepwise |= key[0] is ... and len(key) < rank
    else:
        is_stepwise = name in _ELEMENTWISE or (name in _ON_LAST_AXIS and rank > 2)
    if not is_stepwise or any(len(kind.shape) != rank for kind in kinds):
        return "is not known to treat each step by itself"
    # Whatever has no steps must be broadcast along them.
    fixed = [tuple(getattr(x, "shape", ())) for x in flat if not getattr(x, "has_steps", False)]
    if any(shape[1 - rank] != 1 for shape in fixed if len(shape) >= rank - 1):
        return "has a constant that differs from step to step"
    return None


def _index(args: Any) -> tuple[Any, ...]:
    return tuple(args[1]) if isinstance(args[1], tuple | list) else (args[1],)


def _takes_last_step(operation: keras.Operation, args: Any) -> bool:
    """Whether it is `x[:, -1]`."""
    return stock_name(operation) == "GetItem" and _index(args)[:2] == (_WHOLE, -1)
