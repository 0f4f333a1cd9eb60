"""Following the graph of a functional model, and naming its inputs and outputs."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import keras

from keras_attnmem.backend.keras_compat import mask_of, node_of


def is_functional(model: Any) -> bool:
    """Whether it is a model whose layers can be followed from `keras.Input`."""
    return isinstance(model, keras.Model) and bool(getattr(model, "inputs", None))


def stock_name(operation: keras.Operation) -> str | None:
    """The name of the class of Keras that computes `operation`, unless a subclass overrides it."""
    stock: Any = next(
        kind for kind in type(operation).__mro__ if kind.__module__.startswith("keras.")
    )
    return stock.__name__ if type(operation).call is stock.call else None


def input_structure(model: keras.Model) -> Any:
    """The inputs of a functional model, nested as it takes them."""
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def input_names(model: keras.Model) -> list[str]:
    """The keys of a dict, or the inputs' own names. A sole one without a name is `inputs`."""
    structure = input_structure(model)
    inputs = keras.tree.flatten(structure)
    if isinstance(structure, dict) and len(structure) == len(inputs):
        return keras.tree.flatten({key: key for key in structure})
    if len(inputs) == 1 and re.fullmatch(r"(input_layer|keras_tensor)(_\d+)?", inputs[0].name):
        return ["inputs"]
    return [x.name for x in inputs]


def named_outputs(outputs: Any) -> dict[str, Any]:
    """A flat dict as it is, a sole output as `outputs`, and others as `outputs_0` and so on."""
    flat = keras.tree.flatten(outputs)
    if isinstance(outputs, dict) and len(outputs) == len(flat):
        return outputs
    if len(flat) == 1:
        return {"outputs": flat[0]}
    return {f"outputs_{i}": y for i, y in enumerate(flat)}


def follow(model: keras.Model, inputs: list[Any], call: Callable[..., Any]) -> list[Any]:
    """What stands for each output, given what stands for each input, and `call(node, args,
    kwargs)` for a node's results. It goes into nested models, and leaves implicit masks out."""
    values: dict[int, Any] = dict(zip(map(id, model.inputs), inputs, strict=True))

    def value_of(argument: Any) -> Any:
        return values[id(argument)] if isinstance(argument, keras.KerasTensor) else argument

    waiting = list(reversed(model.outputs))
    while waiting:
        tensor = waiting.pop()
        if id(tensor) in values:
            continue
        node, _ = node_of(tensor)
        arguments = _arguments(node)
        if missing := [y for y in tensors_in(arguments) if id(y) not in values]:
            waiting += [tensor, *reversed(missing)]
            continue
        args, kwargs = keras.tree.map_structure(value_of, arguments)
        if _is_plain_model_call(node.operation, *arguments):
            results = follow(node.operation, keras.tree.flatten(args[0]), call)
        else:
            results = keras.tree.flatten(call(node, args, kwargs))
        values.update(zip(map(id, node.outputs), results, strict=True))
    return [values[id(y)] for y in model.outputs]


def nodes_of(model: keras.Model) -> list[Any]:
    """Each call of an operation, in order."""
    nodes = []

    def record(node: Any, args: Any, kwargs: Any) -> Any:
        nodes.append(node)
        return node.outputs

    follow(model, model.inputs, record)
    return nodes


def tensors_in(arguments: Any) -> list[keras.KerasTensor]:
    """The symbolic tensors among nested `arguments`."""
    return [x for x in keras.tree.flatten(arguments) if isinstance(x, keras.KerasTensor)]


def _arguments(node: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Without implicit masks, and with the first one in its position."""
    args = tuple(node.arguments.args)
    kwargs = {k: v for k, v in node.arguments.kwargs.items() if not _is_implicit_mask(v, node)}
    first = next(iter(inspect.signature(node.operation.call).parameters))
    if not args and first in kwargs:
        args = (kwargs.pop(first),)
    return args, kwargs


def _is_plain_model_call(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it only runs a functional model's layers: Keras need not match, reshape or convert
    the inputs, and passes nothing else on."""
    if not is_functional(model) or not stock_name(model) or len(args) != 1:
        return False

    def described(inputs: Any) -> list[Any]:
        parts = keras.tree.flatten_with_path(inputs)
        return [(len(parts) > 1 and path, len(x.shape), "float" in x.dtype) for path, x in parts]

    is_alone = all(x is None or x is False for x in keras.tree.flatten(kwargs))
    is_symbolic = len(tensors_in(args)) == len(keras.tree.flatten(args))
    return is_alone and is_symbolic and described(args[0]) == described(input_structure(model))


def _is_implicit_mask(argument: Any, node: Any) -> bool:
    masks = [mask_of(x) for x in node.input_tensors]
    parts = keras.tree.flatten(argument)
    is_mask = [any(part is mask for mask in masks) for part in parts if part is not None]
    return bool(is_mask) and all(is_mask)
