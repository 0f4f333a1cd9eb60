"""The sequence layer around a memory cell."""

import functools
import inspect
from typing import Any, ClassVar

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.fused import cell_adapter, conditions
from keras_attnmem.backend.keras_compat import freeze_parts, mask_of, reversed_mask
from keras_attnmem.errors import InputError
from keras_attnmem.layers.cells import is_cell, last_step
from keras_attnmem.layers.masks import MaskedLayer
from keras_attnmem.layers.memory import loop as memory_loop
from keras_attnmem.layers.memory.flat_cell import FlatCell, full_precision
from keras_attnmem.ops import Tensor, Tensors

_RNN_FLAGS = "return_sequences", "return_state", "go_backwards", "stateful", "zero_output_for_mask"


class MemoryRNN(MaskedLayer, keras.layers.RNN):
    """Base class of `NTM`, `DNC` and `DeltaNet`: a faster `RNN` that passes its mask on.

    The subclasses document the arguments.
    """

    cell_class: ClassVar[type[FlatCell]]

    _padded_arguments = ("sequences",)

    def __init__(
        self,
        cell: keras.Layer | None,
        sizes: dict[str, Any],
        *,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        zero_output_for_mask: bool = False,
        name: str | None = None,
        dtype: Any = None,
        trainable: bool = True,
        activity_regularizer: Any = None,
        restore_mask: bool = True,
        use_kernel: bool | str = "auto",
        **cell_kwargs: Any,
    ) -> None:
        """`sizes` and `cell_kwargs` are the arguments of `cell_class`, if no `cell` is given."""
        if isinstance(sizes["units"], keras.Layer):
            cell, sizes = sizes["units"], {**sizes, "units": None}
        shared: dict[str, Any] = {"dtype": full_precision(dtype), "trainable": trainable}
        is_cell_given = cell is not None
        if not is_cell_given:
            cell = type(self).cell_class(**sizes, **cell_kwargs, **shared, name="cell")
        elif not is_cell(cell):
            raise checks.refuse("cell", "a cell such as DNCCell(8), or a number of units", cell)
        elif unused := self._changed(sizes) + list(cell_kwargs):
            raise InputError(f"A cell is given, so `{unused[0]}` has no use. Give it to the cell.")
        super().__init__(
            cell,
            return_sequences=checks.flag("return_sequences", return_sequences),
            return_state=checks.flag("return_state", return_state),
            go_backwards=checks.flag("go_backwards", go_backwards),
            stateful=checks.flag("stateful", stateful),
            zero_output_for_mask=checks.flag("zero_output_for_mask", zero_output_for_mask),
            name=name,
            activity_regularizer=activity_regularizer,
            restore_mask=restore_mask,
            **shared,
        )
        self._is_cell_given = is_cell_given
        self.supports_masking = True
        if not (use_kernel == "auto" or isinstance(use_kernel, bool)):
            raise checks.refuse("use_kernel", "'auto', True or False", use_kernel)
        self.use_kernel = use_kernel
        self.last_path: str | None = None

    @classmethod
    def _changed(cls, sizes: dict[str, Any]) -> list[str]:
        defaults = inspect.signature(cls.cell_class).parameters
        return [n for n, value in sizes.items() if value not in (None, defaults[n].default)]

    def build(self, sequences_shape: checks.Shape, initial_state_shape: Any = None) -> None:
        checks.shapes(sequences=(sequences_shape, "batch, steps, features"))
        freeze_parts(self)
        super().build(sequences_shape, initial_state_shape)

    def compute_mask(self, sequences: Tensor, mask: Any) -> Any:
        if self.go_backwards and self.restore_mask:
            return reversed_mask(super().compute_mask, sequences, mask)
        return super().compute_mask(sequences, mask)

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
        reason: str | None = "`use_kernel` is False"
        if self.use_kernel:
            is_trusted = self.use_kernel is True and bool(training)
            reason = conditions.obstacle(self.cell, [sequences, *initial_state], is_trusted)
        if not reason:
            name = type(self.cell).__name__
            reason = self._obstacle() if has_own_loop(self) else f"the cell is a {name}"
        self.last_path = f"plain: {reason}" if reason else "kernel"
        if not has_own_loop(self):
            return super().inner_loop(sequences, initial_state, mask, training)
        mask = None if mask is None else ops.cast(mask, "bool")
        if self.go_backwards:
            sequences = ops.flip(sequences, axis=1)
            mask = None if mask is None else ops.flip(mask, axis=1)
        outputs, states = memory_loop.run(
            self.cell, self._loop(not reason), sequences, initial_state, mask, bool(training)
        )
        if mask is not None and self.zero_output_for_mask:
            outputs = ops.where(mask[:, :, None], outputs, 0.0)
        return last_step(outputs, states[0]), outputs, states

    def _obstacle(self) -> str | None:
        """What the kernel lacks for this cell."""
        return cell_adapter.obstacle(self.cell)

    def _loop(self, on_kernel: bool) -> memory_loop.SequenceLoop:
        plain = memory_loop.plain_loop
        return functools.partial(cell_adapter.run, plain) if on_kernel else plain

    def trace(
        self, sequences: Tensor, initial_state: Tensors | None = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Runs the layer over a batch of sequences, and records what its heads do at each step.

        With `go_backwards=True`, the last time step comes first. The state of a stateful layer is
        neither used nor changed.

        Args:
            sequences: Tensor of shape `[batch, steps, features]`.
            initial_state: Optional list of tensors of shape `[batch, n]`. Defaults to all zeros.
            mask: Optional boolean tensor of shape `[batch, steps]`. Defaults to the Keras mask of
                `sequences`.

        Returns:
            A dictionary of tensors of shape `[batch, steps, ...]`, which are zero at masked steps.
                Every cell gives `reads` and `read_weights`, and its own `trace` lists the rest.
        """
        if not hasattr(self.cell, "trace"):
            raise InputError(f"The cell {type(self.cell).__name__} has no `trace`.")
        mask = mask_of(sequences) if mask is None else mask
        if self.go_backwards:
            sequences = ops.flip(sequences, axis=1)
            mask = None if mask is None else ops.flip(mask, axis=1)
        return self.cell.trace(sequences, initial_state, mask)

    def get_config(self) -> dict[str, Any]:
        flags = {flag: getattr(self, flag) for flag in (*_RNN_FLAGS, "restore_mask", "use_kernel")}
        given = {"cell": keras.saving.serialize_keras_object(self.cell)}
        cell = given if self._is_cell_given else self.cell.get_config()
        return {**cell, **keras.Layer.get_config(self), **flags}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MemoryRNN":
        names = config.keys() & {"cell", "controller"}
        return cls(**config | {n: keras.saving.deserialize_keras_object(config[n]) for n in names})


def has_own_loop(layer: keras.Layer) -> bool:
    """A cell with a `call` of its own runs on Keras's loop, since ours would pass that by."""
    return isinstance(layer, MemoryRNN) and type(layer.cell).call is layer.cell_class.call
