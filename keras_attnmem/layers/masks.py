"""Getting a padding mask through those of Keras's layers that drop it."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import keras
from keras import ops
from keras.layers import RNN, Bidirectional, Embedding, Masking, TimeDistributed

from keras_attnmem import checks
from keras_attnmem.layers.owners import all_layers, calling_layers
from keras_attnmem.ops import Tensor

Path = list[tuple[keras.Operation, keras.KerasTensor]]
"""Operations between a mask and a layer, each with its output."""


class MaskedLayer(keras.Layer):
    """Base class of the layers that read a padded sequence.

    In Keras 3.16, `RNN`, `Bidirectional` and `TimeDistributed` use a mask and then drop it. A layer
    that is left without one warns, as the model is built, of where it was lost.

    Args:
        restore_mask: whether, in a functional model, to make those three pass their mask on. A
            layer that was stored without this argument has False, and so keeps its answers.
    """

    _padded_arguments: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *args: Any, restore_mask: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.restore_mask = checks.flag("restore_mask", restore_mask)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_symbolic = any(isinstance(x, keras.KerasTensor) for x in (*args, *kwargs.values()))
        if is_symbolic or not self.built:
            given = inspect.signature(self.call).bind_partial(*args, **kwargs).arguments
            for name in self._padded_arguments:
                masks = given.get(f"{name}_mask"), given.get("mask"), mask_of(given.get(name))
                if name in given and all(mask is None for mask in masks):
                    self._look_for_mask(name, given[name])
        return super().__call__(*args, **kwargs)

    def _look_for_mask(self, name: str, sequences: Tensor) -> None:
        argument = f"{name}_mask"
        if argument not in inspect.signature(self.call).parameters:
            argument = "mask"
        fix = f"Pass it yourself, as `{argument}=ids > 0`."
        if isinstance(sequences, keras.KerasTensor):
            path: Path = []
            _follows_mask(sequences, path, {})
            lost = [(operation, output) for operation, output in path if _drops_mask(operation)]
            if self.restore_mask:
                lost = [(op, output) for op, output in lost if not _pass_mask_on(op, output)]
            elif any(isinstance(op, RNN | Bidirectional | TimeDistributed) for op, _ in lost):
                fix += " Or make the model anew with `restore_mask=True`, and train it."
            droppers = [operation for operation, _ in lost]
        else:
            droppers = _droppers_in_subclassed_model()
        if droppers:
            warnings.warn(
                f"{self.name!r} gets no mask for `{name}`, so it reads any padding too. "
                f"{droppers[0].name!r}, before it, drops the mask. {fix}",
                stacklevel=3,
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "restore_mask": self.restore_mask}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # The constructor of a user's subclass may not take the argument.
        layer = super().from_config({k: v for k, v in config.items() if k != "restore_mask"})
        layer.restore_mask = config.get("restore_mask", False)
        return layer


def mask_of(tensor: Any) -> Tensor | None:
    """The implicit mask. Keras fills it in for a layer's `call` alone."""
    return getattr(tensor, "_keras_mask", None)


def makes_mask(layer: keras.Layer) -> bool:
    return isinstance(layer, Masking) or isinstance(layer, Embedding) and layer.mask_zero


def recurrent_droppers(model: keras.Layer) -> list[keras.Layer]:
    """The recurrent layers in `model` that give a sequence without its mask."""
    recurrent = [x for x in all_layers(model) if isinstance(x, RNN | Bidirectional)]
    return [x for x in recurrent if x.return_sequences and not x.supports_masking]


def _droppers_in_subclassed_model() -> list[keras.Layer]:
    """There is no graph to follow, so those that have been called are the suspects."""
    owners = [layer for layer, _ in calling_layers()]
    if owners and any(map(makes_mask, all_layers(owners[-1]))):
        return [layer for layer in recurrent_droppers(owners[-1]) if layer.built]
    return []


def _follows_mask(tensor: keras.KerasTensor, path: Path, known: dict[int, bool]) -> bool:
    """Whether `tensor` has a mask, or is made from a sequence that has. Adds to `path`."""
    if id(tensor) in known:
        return known[id(tensor)]
    operation, node_index, index = getattr(tensor, "_keras_history", None) or (None, 0, 0)
    if mask_of(tensor) is not None or operation is None or len(tensor.shape) < 3:
        return mask_of(tensor) is not None
    inputs = []
    for x in operation._inbound_nodes[node_index].input_tensors:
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


def _drops_mask(operation: keras.Operation) -> bool:
    return not getattr(operation, "supports_masking", False)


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
        stacklevel=5,
    )
    return True


def _mask_of_sentences(rank: int, from_ids: bool, inputs: Tensor, mask: Tensor | None) -> Any:
    """A sentence that was pooled is real if any of its words is."""
    if from_ids:
        mask = ops.not_equal(inputs, 0)
    while mask is not None and len(mask.shape) > rank:
        mask = ops.any(mask, axis=-1)
    return mask


def reversed_mask(compute_mask: Callable[..., Any], inputs: Tensor, mask: Any) -> Any:
    """The mask of an RNN's outputs, which with `go_backwards` come last step first."""
    first = keras.tree.flatten(mask)[0]
    return compute_mask(inputs, None if first is None else ops.flip(first, axis=1))
