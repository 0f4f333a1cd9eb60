"""Every private attribute of Keras that the library uses, and every workaround for Keras.

Each says which versions need it, of 3.13 to 3.16.
"""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

import keras
from keras import ops
from keras.layers import GRU, LSTM, RNN, Bidirectional, Embedding, TimeDistributed

from keras_attnmem.backend.current import BACKEND, ON_TENSORFLOW
from keras_attnmem.tensors import Tensor, Tensors

if ON_TENSORFLOW:
    import tensorflow as tf

    from keras_attnmem.backend.tensorflow_graphs import current_graphs

_KERAS_STEPS = ("one_step_on_data", "one_step_on_data_distributed", "multi_step_on_data")
_Path = list[tuple[keras.Operation, keras.KerasTensor]]
"""Operations between a mask and a layer, each with its output."""
_CHANGING = threading.RLock()
"""Held while an export has changed what threads share. If two overlapped, the later one would take
the change for the original, and leave it in place."""


# What no version makes public.


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """`layer`, and those inside it."""
    return list(layer._flatten_layers())


def node_of(tensor: keras.KerasTensor) -> tuple[Any, int]:
    """The call that made `tensor` in a functional model, if any, and which of its outputs it is."""
    operation, node_index, index = getattr(tensor, "_keras_history", None) or (None, 0, 0)
    return None if operation is None else operation._inbound_nodes[node_index], index


def readers_of(tensor: keras.KerasTensor) -> list[keras.Operation]:
    """The operations that take `tensor`, an input of a functional model."""
    return [node.operation for node in tensor._keras_history.operation._outbound_nodes]


def with_attributes(layer: keras.Layer, **attributes: Any) -> keras.Layer:
    """A shallow copy with the same weights. Keras makes `copy.copy` save and reload a layer."""
    copy = object.__new__(type(layer))
    vars(copy).update(vars(layer), **attributes)
    return copy


@contextlib.contextmanager
def recorded_calls() -> Iterator[list[tuple[keras.Layer, Any]]]:
    """Yields a list that gains each layer that this thread calls, with its first argument.
    Meanwhile a `tf.function` runs its Python code, even if it has been traced."""
    calls, thread = [], threading.current_thread()

    def record(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        if threading.current_thread() is thread:
            calls.append((layer, args[0] if args else None))
        return original(layer, *args, **kwargs)

    with _CHANGING:
        original, was_eager = keras.Layer.__call__, tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)
        try:
            with mock.patch.object(keras.Layer, "__call__", record):
                yield calls
        finally:
            tf.config.run_functions_eagerly(was_eager)


@contextlib.contextmanager
def exact_products() -> Iterator[None]:
    """Turns off TensorFloat-32, with which a GPU's results depend on a batch's shape by more than
    an export's checks allow."""
    settings = tf.config.experimental
    with _CHANGING:
        was_enabled = settings.tensor_float_32_execution_enabled()
        settings.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            settings.enable_tensor_float_32_execution(was_enabled)


def mask_of(tensor: Any) -> Tensor | None:
    """The implicit mask. That of a JAX tracer is in a table that only a layer's call reads."""
    if BACKEND == "jax" and ops.is_tensor(tensor):
        found: Tensors = []
        _MaskReader()(tensor, report=found.append)
        return found[0]
    return getattr(tensor, "_keras_mask", None)


def set_mask(tensor: Tensor, mask: Tensor) -> None:
    """Gives an implicit mask to a tensor that is no JAX tracer."""
    tensor._keras_mask = mask


def is_stock_cell(cell: keras.Layer) -> bool:
    """Whether `cell` is a `GRUCell` or an `LSTMCell` that computes what the default one does."""
    return (
        type(cell) in (keras.layers.GRUCell, keras.layers.LSTMCell)
        and cell.activation is keras.activations.tanh
        and cell.recurrent_activation is keras.activations.sigmoid
        and cell.use_bias
        and getattr(cell, "reset_after", True)
        and not (cell.dropout or cell.recurrent_dropout or cell.activity_regularizer)
    )


class _MaskReader(keras.Layer):
    def __init__(self) -> None:
        super().__init__(name="mask_reader", autocast=False)
        self.supports_masking = self.built = True

    def call(self, inputs: Tensor, report: Callable[..., None], mask: Any = None) -> Tensors:
        report(mask)
        return []


def is_never_saved() -> bool:
    """On TensorFlow, whether what is computed now stays in this process: it is eager, or within
    `fit`, `evaluate` or `predict`. Any other function might be exported once it is traced. The
    names of those steps are the same from 3.13 to 3.16."""
    return tf.executing_eagerly() or getattr(current_graphs()[-1], "name", None) in _KERAS_STEPS


# Workarounds for every version.


def freeze_parts(layer: keras.Layer) -> None:
    """Keras's constructors keep `trainable=False` from a layer's parts. Its setter passes it on."""
    if not layer.trainable:
        layer.trainable = True  # On TensorFlow, a setter is skipped if the value stays the same.
        layer.trainable = False


@contextlib.contextmanager
def without_cudnn(layers: Iterable[keras.Layer]) -> Iterator[None]:
    """Where Keras sees a GPU, it puts cuDNN's ops into the graph of an LSTM or a GRU."""
    recurrent = [x for layer in layers for x in all_layers(layer) if isinstance(x, LSTM | GRU)]
    with _CHANGING:
        chosen = {layer: layer.use_cudnn for layer in recurrent}
        for layer in chosen:
            layer.use_cudnn = False
        try:
            yield
        finally:
            for layer, choice in chosen.items():
                layer.use_cudnn = choice


def reversed_mask(compute_mask: Callable[..., Any], inputs: Tensor, mask: Any) -> Any:
    """The mask of an RNN's outputs, which with `go_backwards` come last step first."""
    first = keras.tree.flatten(mask)[0]
    return compute_mask(inputs, None if first is None else ops.flip(first, axis=1))


# In 3.13, the product of a symbolic tensor and a number is marked as sparse.


def as_dense(x: Any) -> Any:
    """`x`, without that mark if it is a symbolic tensor."""
    return keras.KerasTensor(x.shape, x.dtype) if getattr(x, "sparse", None) is True else x


# In 3.16, `RNN`, `Bidirectional` and `TimeDistributed` use a mask and then drop it.


def mask_droppers(tensor: keras.KerasTensor, restore: bool) -> list[keras.Operation]:
    """The operations that lost a mask on the way to `tensor`. With `restore`, those three are made
    to pass it on, and are left out."""
    path: _Path = []
    _follows_mask(tensor, path, {})
    lost = [(op, output) for op, output in path if not getattr(op, "supports_masking", False)]
    return [op for op, output in lost if not (restore and _pass_mask_on(op, output))]


def _follows_mask(tensor: keras.KerasTensor, path: _Path, known: dict[int, bool]) -> bool:
    """Whether `tensor` has a mask, or is made from a sequence that has. Adds to `path`."""
    if id(tensor) in known:
        return known[id(tensor)]
    node, index = node_of(tensor)
    if mask_of(tensor) is not None or node is None or len(tensor.shape) < 3:
        return mask_of(tensor) is not None
    operation, inputs = node.operation, []
    for x in node.input_tensors:
        inputs.append(_follows_mask(x, path, known))
    if isinstance(operation, keras.Model) and getattr(operation, "outputs", None):
        inside = dict(zip(map(id, operation.inputs), inputs, strict=False))
        known[id(tensor)] = _follows_mask(operation.outputs[index], path, inside)
    else:
        known[id(tensor)] = any(inputs) or _embeds_sentences(operation)
        if known[id(tensor)]:
            path.append((operation, tensor))
    return known[id(tensor)]


def _embeds_sentences(operation: keras.Operation) -> bool:
    """Whether it is `TimeDistributed` over a model that starts with a masked `Embedding`."""
    if not isinstance(operation, TimeDistributed):
        return False
    return any(isinstance(x, Embedding) and x.mask_zero for x in all_layers(operation))


def _pass_mask_on(operation: keras.Operation, output: keras.KerasTensor) -> bool:
    """Makes `operation` pass its mask on from now on, if that is possible."""
    if isinstance(operation, TimeDistributed):
        rank, from_ids = len(output.shape) - 1, _embeds_sentences(operation)
        operation.compute_mask = functools.partial(_mask_of_sentences, rank, from_ids)
    elif isinstance(operation, RNN) and operation.go_backwards:
        operation.compute_mask = functools.partial(reversed_mask, operation.compute_mask)
    elif not isinstance(operation, RNN | Bidirectional):
        return False
    operation.supports_masking = True
    warnings.warn(
        f"{operation.name!r} now passes its mask on, to every layer that follows it in any model.",
        stacklevel=6,
    )
    return True


def _mask_of_sentences(rank: int, from_ids: bool, inputs: Tensor, mask: Tensor | None) -> Any:
    """A sentence that was pooled is real if any of its words is."""
    if from_ids:
        mask = ops.not_equal(inputs, 0)
    while mask is not None and len(mask.shape) > rank:
        mask = ops.any(mask, axis=-1)
    return mask
