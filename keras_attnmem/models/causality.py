"""Whether a functional model can be run a few steps at a time."""

import dataclasses
import math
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
    tensors_in,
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

    has_steps: bool = False
    """Whether its axis 1 is time."""
    is_summary: bool = False
    """Whether it has no steps, but depends on all of them so far."""
    padding: int = 0
    """The steps of a `ZeroPadding1D` that no convolution has taken up yet."""


class Analysis:
    """The `obstacles` of a model, and the kinds of its `inputs` and `outputs`."""

    def __init__(self, model: keras.Layer) -> None:
        self.obstacles: list[str] = []
        if not is_functional(model):
            self.obstacles.append("the layers of a subclassed model cannot be followed")
            return
        nodes = nodes_of(model)
        lengths = [node.input_tensors[0].shape[1] for node in nodes if has_state(node.operation)]
        self.inputs = [Kind(x.shape[1:2] in [(None,), tuple(lengths[:1])]) for x in model.inputs]
        self.outputs = follow(model, self.inputs, self._visit)
        if not lengths:
            self.obstacles.append("the model has no layer that remembers earlier steps")
        if any(kind.padding for kind in self.outputs):
            self.obstacles.append("an output keeps the steps of a `ZeroPadding1D`")
        if len(model.inputs) > 1 and "state" in input_names(model):
            self.obstacles.append("an input is named 'state'")
        if len(model.outputs) > 1 and {"state", "next_state"} & named_outputs(model.output).keys():
            self.obstacles.append("an output is named 'state' or 'next_state'")

    def _visit(self, node: Any, args: Any, kwargs: Any) -> list[Kind]:
        operation, flat = node.operation, keras.tree.flatten((args, kwargs))
        kinds = [x for x in flat if isinstance(x, Kind)]
        if not any(kind.has_steps for kind in kinds):
            return [Kind(is_summary=any(kind.is_summary for kind in kinds))] * len(node.outputs)
        padding = kinds[0].padding + _added_steps(operation)
        if any(kind.is_summary for kind in kinds):
            problem: str | None = "gives each step what depends on the later ones"
        elif padding < 0:
            problem = "sees later steps, or shortens the sequence: give it `padding='causal'`"
        elif any(kind.padding for kind in kinds) and stock_name(operation) not in _CONVOLUTIONS:
            problem = "follows a `ZeroPadding1D`, which only a convolution may"
        elif has_state(operation):
            problem = _problem_with_state(node, kwargs)
        else:
            problem = _problem_without_state(node, flat, kinds)
        if problem and (text := f"{operation.name!r} {problem}") not in self.obstacles:
            self.obstacles.append(text)
        first = Kind(True, padding=max(padding, 0))
        if not getattr(operation, "return_sequences", True) or _takes_last_step(node):
            first = Kind(is_summary=True)
        others = Kind(is_summary=True) if isinstance(operation, layers.RNN) else first
        return [first, *[others] * (len(node.outputs) - 1)]


def stock_name(operation: keras.Operation) -> str | None:
    """The name of the class of Keras that computes `operation`, unless a subclass overrides it."""
    stock: Any = next(
        kind for kind in type(operation).__mro__ if kind.__module__.startswith("keras.")
    )
    return stock.__name__ if type(operation).call is stock.call else None


def has_state(operation: keras.Operation) -> bool:
    """Whether it reads earlier steps, in a way that `Streamed` may know."""
    if hasattr(operation, "stream"):
        return True
    if stock_name(operation) == "Conv1D":
        return operation.padding == "causal" and span_of(operation) > 0
    is_padding = stock_name(operation) == "ZeroPadding1D"
    return is_padding or isinstance(operation, layers.RNN | layers.Bidirectional)


def _added_steps(operation: keras.Operation) -> int:
    """Of an operation that pads or convolves. Padding that is not causal counts as none."""
    if stock_name(operation) == "ZeroPadding1D":
        return operation.padding[0]
    if stock_name(operation) in _CONVOLUTIONS and operation.padding != "causal":
        return -span_of(operation)
    return 0


def _problem_with_state(node: Any, kwargs: dict[str, Any]) -> str | None:
    layer = node.operation
    if isinstance(layer, layers.Bidirectional) or getattr(layer, "go_backwards", False):
        return "reads backwards"
    given = {name for name, x in kwargs.items() if x is not None and x is not False}
    if extra := given - {"mask", "sequences_mask", "training"}:
        return f"is given `{min(extra)}`"
    if len(node.arguments.args) != 1 or len(tensors_in(node.arguments.args)) != 1:
        return "takes more than one sequence"
    if hasattr(layer, "stream"):
        return None
    if isinstance(layer, layers.Conv1D):
        return _problem_of_convolution(layer)
    if isinstance(layer, layers.ZeroPadding1D):
        is_causal = layer.padding[0] and not layer.padding[1] and "last" in layer.data_format
        return None if is_causal else "must pad the start alone"
    is_stock = any(type(layer).call is stock.call for stock in _STOCK_RNNS)
    if not is_stock or len(node.input_tensors[0].shape) != 3:
        return "has a `call` of its own, or steps that are not vectors"
    starts = map(keras.ops.convert_to_numpy, keras.tree.flatten(layer.get_initial_state(1)))
    return "does not start from zeros" if any(map(np.any, starts)) else None


def _problem_of_convolution(layer: keras.Layer) -> str | None:
    if layer.strides[0] > 1 or layer.data_format != "channels_last":
        return "has strides, or its channels first"
    return "sees later steps" if layer.padding == "same" and span_of(layer) else None


def _problem_without_state(node: Any, arguments: list[Any], kinds: list[Kind]) -> str | None:
    operation, name = node.operation, stock_name(node.operation)
    if getattr(operation, "stream_state_size", None) == 0 or _takes_last_step(node):
        return None
    if name in _CONVOLUTIONS:
        return _problem_of_convolution(operation)
    shapes = [x.shape for x in tensors_in(node.arguments.args)]
    rank = max(map(len, shapes), default=0)
    constants = [getattr(x, "shape", ()) for x in arguments if not isinstance(x, Kind)]
    fixed = [shape for shape, kind in zip(shapes, kinds, strict=False) if not kind.has_steps]
    if any(math.prod(shape[: len(shape) - rank + 2][1:] or (1,)) > 1 for shape in fixed) or any(
        len(shape) >= rank - 1 and shape and shape[len(shape) - rank + 1] > 1 for shape in constants
    ):
        return "has a constant that differs from step to step"
    if name in _ON_AN_AXIS:
        axes = keras.tree.flatten(operation.axis)
        is_stepwise = (
            None not in axes and min(x % (rank + (name in _ADD_AN_AXIS)) for x in axes) > 1
        )
    elif name == "GetItem":
        key = _index(node)
        is_stepwise = key[:2] == (_WHOLE, _WHOLE) or key == (..., None)
        is_stepwise |= key[0] is ... and len(key) < rank
    else:
        is_stepwise = name in _ELEMENTWISE or (name in _ON_LAST_AXIS and rank > 2)
    if is_stepwise and all(len(shape) == rank for shape in shapes):
        return None
    return "is not known to treat each step by itself"


def _index(node: Any) -> tuple[Any, ...]:
    key = node.arguments.args[1]
    return tuple(key) if isinstance(key, tuple | list) else (key,)


def _takes_last_step(node: Any) -> bool:
    """Whether it is `x[:, -1]`."""
    return stock_name(node.operation) == "GetItem" and _index(node)[:2] == (_WHOLE, -1)
