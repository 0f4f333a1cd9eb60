"""The sequence layer around a memory cell."""

from collections.abc import Callable
from typing import Any, ClassVar

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.memory_cell import MemoryCell, full_precision
from keras_attnmem.ops import Tensor, Tensors

_RNN_FLAGS = (
    "return_sequences",
    "return_state",
    "go_backwards",
    "stateful",
    "zero_output_for_mask",
)


class MemoryRNN(keras.layers.RNN):
    """Base class of `NTM` and `DNC`: an `RNN` with its own cell and a faster loop."""

    cell_class: ClassVar[Callable[..., MemoryCell]]

    def __init__(
        self,
        *cell_args: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        zero_output_for_mask: bool = False,
        name: str | None = None,
        dtype: Any = None,
        trainable: bool = True,
        activity_regularizer: Any = None,
        **cell_kwargs: Any,
    ) -> None:
        shared = {"dtype": full_precision(dtype), "trainable": trainable}
        super().__init__(
            type(self).cell_class(*cell_args, **cell_kwargs, **shared, name="cell"),
            return_sequences=checks.flag("return_sequences", return_sequences),
            return_state=checks.flag("return_state", return_state),
            go_backwards=checks.flag("go_backwards", go_backwards),
            stateful=checks.flag("stateful", stateful),
            zero_output_for_mask=zero_output_for_mask,
            name=name,
            activity_regularizer=activity_regularizer,
            **shared,
        )
        self.supports_masking = True

    def build(self, sequences_shape: checks.Shape, initial_state_shape: Any = None) -> None:
        checks.shapes(sequences=(sequences_shape, "batch, steps, features"))
        super().build(sequences_shape, initial_state_shape)

    def call(
        self,
        sequences: Tensor,
        initial_state: Tensors | None = None,
        mask: Tensor | None = None,
        training: bool = False,
        sequences_mask: Tensor | None = None,
    ) -> Tensor:
        """Runs over `[batch, steps, features]`, skipping steps where `mask` is False.

        Keras passes an implicit mask as `sequences_mask` when `initial_state` is given.
        """
        mask = sequences_mask if mask is None else mask
        checks.shapes(
            sequences=(sequences.shape, "batch, steps, features"),
            mask=(checks.shape_of(mask), "batch, steps"),
        )
        return super().call(sequences, initial_state, mask, training)

    def inner_loop(
        self, sequences: Tensor, initial_state: Tensors, mask: Tensor | None, training: bool = False
    ) -> tuple[Tensor, Tensor, Tensors]:
        mask = None if mask is None else ops.cast(mask, "bool")
        if self.go_backwards:
            sequences = ops.flip(sequences, axis=1)
            mask = None if mask is None else ops.flip(mask, axis=1)
        outputs, states = self.cell._run(sequences, initial_state, mask, bool(training))
        if mask is not None and self.zero_output_for_mask:
            outputs = ops.where(mask[:, :, None], outputs, 0.0)
        return outputs[:, -1], outputs, states

    def trace(
        self, sequences: Tensor, initial_state: Tensors | None = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """What the heads did at each step, in the order of the steps run; see the cell's `trace`.

        The state of a stateful layer is neither used nor changed.
        """
        if self.go_backwards:
            sequences = ops.flip(sequences, axis=1)
            mask = None if mask is None else ops.flip(mask, axis=1)
        return self.cell.trace(sequences, initial_state, mask)

    def get_config(self) -> dict[str, Any]:
        flags = {flag: getattr(self, flag) for flag in _RNN_FLAGS}
        return {**self.cell.get_config(), **keras.Layer.get_config(self), **flags}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MemoryRNN":
        controller = keras.saving.deserialize_keras_object(config["controller"])
        return cls(**{**config, "controller": controller})
