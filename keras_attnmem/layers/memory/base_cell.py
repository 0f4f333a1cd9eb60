"""What the NTM and the DNC share: a controller that drives a memory through an interface."""

import math
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import freeze_parts, is_stock_cell, with_attributes
from keras_attnmem.backend.loop import Loop, few_rows_product
from keras_attnmem.backend.memory_step import TrainingAccess, bounded
from keras_attnmem.constants import CONTROLLERS
from keras_attnmem.errors import InputError
from keras_attnmem.layers.cells import StockCell, is_cell, step_cell, where_rows
from keras_attnmem.layers.memory.flat_cell import FlatCell
from keras_attnmem.ops import Tensor, Tensors

Layout = dict[str, tuple[int, ...]]
"""Named parts of a vector, in order, each with its shape for one example."""

Parts = dict[str, Tensor]

MAX_MEMORY_SIZE = 65_536
CELL_ARGUMENTS = "units", "memory_size", "word_size", "num_reads", "controller", "controller_units"


class MemoryCell(FlatCell):
    """Base class of `NTMCell` and `DNCCell`: a controller that drives an external memory.

    The state is a flat list of tensors of shape `[batch, n]`: the previous output, the
    controller's state, and the parts of `memory_layout`. The initial state is all zeros. The two
    subclasses document the arguments.
    """

    state_class: ClassVar[type]
    """The named tuple of the memory's state."""
    initial_biases: ClassVar[dict[str, Any]]
    """Where parts of the interface start, before their activation; the others start at 0."""

    def __init__(
        self,
        units: int,
        memory_size: int,
        word_size: int,
        num_reads: int,
        controller: str | keras.Layer,
        controller_units: int,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, dtype, **kwargs)
        self.memory_size = checks.integer("memory_size", memory_size, high=MAX_MEMORY_SIZE)
        self.word_size = checks.integer("word_size", word_size)
        self.num_reads = checks.integer("num_reads", num_reads)
        self.controller_units = checks.integer("controller_units", controller_units)
        self._controller_name = controller if isinstance(controller, str) else None
        self.controller = self._make_controller(controller)
        self._controller_sizes = getattr(self.controller, "state_size", [])
        self._training_access = TrainingAccess(self.access, self.state_class)

    def _make_controller(self, controller: Any) -> keras.Layer:
        if is_cell(controller):
            return controller
        if controller in CONTROLLERS:
            cells = {"lstm": keras.layers.LSTMCell, "gru": keras.layers.GRUCell}
            layer = cells.get(controller, keras.layers.Dense)
            return layer(self.controller_units, "tanh", dtype=self.dtype, name="controller")
        expected = f"{', '.join(map(repr, CONTROLLERS))} or a Keras cell such as LSTMCell(64)"
        raise checks.refuse("controller", expected, controller)

    @property
    def interface_layout(self) -> Layout:
        """The name and the shape per sample of each part of the interface vector, in order."""
        raise NotImplementedError

    @property
    def memory_layout(self) -> Layout:
        """The name and the shape per sample of each part of the memory's state, `reads` first."""
        raise NotImplementedError

    def access(self, vector: Tensor, previous: Any) -> Any:
        """Writes to the memory and reads it once. A subclass must implement this.

        Args:
            vector: The controller's interface vector, of shape `[batch, n]`, before activations.
            previous: The memory's state after the previous time step, as a named tuple.

        Returns:
            The memory's new state, whose `reads` has shape `[batch, heads, word]`.
        """
        raise NotImplementedError

    def _traced(self, interface: Parts, state: Any) -> Parts:
        """What `trace` shows of a step."""
        raise NotImplementedError

    @property
    def state_size(self) -> list[int]:
        """The size n of each state tensor, whose shape is `[batch, n]`."""
        memory_sizes = map(math.prod, self.memory_layout.values())
        return [self.units, *keras.tree.flatten(self._controller_sizes), *memory_sizes]

    def build(self, input_shape: checks.Shape) -> None:
        super().build(input_shape)
        reads = self.num_reads * self.word_size
        if not self.controller.built:
            self.controller.build((None, input_shape[-1] + reads))
        hidden = getattr(self.controller, "output_size", None) or (
            self.state_size[1] if self._controller_name is None else self.controller_units
        )
        self._hidden_size = hidden
        self.to_interface = keras.layers.Dense(
            sum(map(math.prod, self.interface_layout.values())),
            kernel_initializer=self._initial_kernel,
            bias_initializer=self._initial_bias,
            dtype=self.dtype,
            name="interface",
        )
        self.to_interface.build((None, hidden))
        self.to_output = keras.layers.Dense(self.units, dtype=self.dtype, name="output")
        self.to_output.build((None, hidden + reads))
        freeze_parts(self)

    def _initial_kernel(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        return keras.initializers.GlorotUniform()(shape, dtype)

    def _initial_bias(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        parts = self.interface_layout.items()
        biases = [np.broadcast_to(self.initial_biases.get(name, 0), part) for name, part in parts]
        return ops.convert_to_tensor(np.concatenate(biases, axis=None), dtype)

    def call(
        self, inputs: Tensor, states: Tensors, training: bool = False
    ) -> tuple[Tensor, Tensors]:
        """Runs one time step, and returns the output `[batch, units]` and the new states."""
        self._check_call(inputs.shape, "batch, features", states)
        controller_state, previous = self._named(self._unflatten(states[1:]))

        hidden, controller_state = self._control(inputs, previous.reads, controller_state, training)
        interface = self._interface(hidden)
        state = (self._training_access if training else self.access)(interface, previous)
        output = self._emit(self._with_reads(hidden, state.reads), training)

        new = [output, *self._flatten(self._listed(controller_state, state))]
        # A stack of cells under mixed precision carries state in half precision.
        return output, [ops.cast(x, ops.dtype(old)) for x, old in zip(new, states, strict=True)]

    def _control(
        self, inputs: Tensor, reads: Tensor, state: Tensors, training: bool
    ) -> tuple[Tensor, Tensors]:
        """The controller's output h for [x; r], and its next state."""
        if training:
            reads, *state = bounded([reads, *state])
        inputs = self._with_reads(ops.cast(inputs, self.dtype), reads)
        if not state:
            return self.controller(inputs), []
        if training and self._controller_name and is_stock_cell(self.controller):
            stock = StockCell(self.controller, few_rows_product)
            state = stock.advance(stock.project(inputs), state)
            hidden = state[0]
        else:
            hidden, state = step_cell(self.controller, inputs, state, training)
        return ops.cast(hidden, self.dtype), [ops.cast(x, self.dtype) for x in state]

    def _interface(self, hidden: Tensor) -> Tensor:
        """The interface vector for the controller's output."""
        return self.to_interface(hidden)

    def _emit(self, features: Tensor, training: bool) -> Tensor:
        """The output, from the controller's output and this step's reads side by side."""
        return self.to_output(features)

    def trace(
        self, sequences: Tensor, initial_state: Tensors | None = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Runs the cell over a batch of sequences, and records what its heads do at each step.

        Args:
            sequences: Tensor of shape `[batch, steps, features]`.
            initial_state: Optional list of tensors of shape `[batch, n]`. Defaults to all zeros.
            mask: Optional boolean tensor of shape `[batch, steps]`. Defaults to the Keras mask of
                `sequences`.

        Returns:
            A dictionary of tensors that are zero at masked steps. `read_weights` and
                `write_weights` have shape `[batch, steps, heads, slots]`, and `reads` has shape
                `[batch, steps, heads, word]`. `DNCCell` and `NTMCell` list their other entries.
        """
        sequences, states, mask = self._before_trace(sequences, initial_state, mask)
        parts: Parts = {}

        def access(vector: Tensor, previous: Any) -> Any:
            state = self.access(vector, previous)
            parts.update(self._traced(split_parts(vector, self.interface_layout), state))
            return state

        def step(states: Tensors, inputs: Tensors, training: bool) -> tuple[Tensors, Tensors]:
            x, is_real = inputs
            _, new = with_attributes(self, access=access)(x, states, training=False)
            if not parts:
                raise InputError(f"To be traced, {type(self).__name__}.call must use `access`.")
            shown = [where_rows(is_real, part, ops.zeros_like(part)) for part in parts.values()]
            return [where_rows(is_real, *pair) for pair in zip(new, states, strict=True)], shown

        _, traces = Loop(step, self)(states, [sequences, mask])
        return dict(zip(parts, traces, strict=True))

    def _with_reads(self, x: Tensor, reads: Tensor) -> Tensor:
        """[x; r]."""
        return ops.concatenate([x, ops.reshape(reads, (-1, self.num_reads * self.word_size))], -1)

    def _named(self, states: Tensors) -> tuple[Tensors, Any]:
        """The controller's state, and the memory's as a `state_class`."""
        count = len(states) - len(self.memory_layout)
        return states[:count], self.state_class(*states[count:])

    def _listed(self, controller_state: Tensors, state: Any) -> Tensors:
        return [*controller_state, *state[: len(self.memory_layout)]]

    def _unflatten(self, states: Tensors) -> Tensors:
        """The state after the last output in natural shapes, on which a step runs much faster."""
        shapes = [(size,) for size in keras.tree.flatten(self._controller_sizes)]
        pairs = zip(states, [*shapes, *self.memory_layout.values()], strict=True)
        return [ops.reshape(ops.cast(state, self.dtype), (-1, *shape)) for state, shape in pairs]

    def save_own_variables(self, store: Any) -> None:
        """Saves the variables, and each `Dense` sublayer's quantization mode, which no config has.

        Args:
            store: The dictionary-like object to which Keras saves this layer.
        """
        super().save_own_variables(store)
        for name, part in self._dense_parts().items():
            if part.quantization_mode:
                mode = part.quantization_mode.encode()
                store[f"{name}_quantization"] = np.frombuffer(mode, "uint8")

    def load_own_variables(self, store: Any) -> None:
        entries = {key: store[key] for key in store.keys()}  # noqa: SIM118
        for name, part in self._dense_parts().items():
            mode = entries.pop(f"{name}_quantization", None)
            if mode is not None and not part.quantization_mode:
                part.quantize(np.array(mode).tobytes().decode())
        super().load_own_variables(entries)

    def _dense_parts(self) -> dict[str, keras.Layer]:
        parts = {name: getattr(self, name, None) for name in ("to_interface", "to_output")}
        if self._controller_name == "feedforward":
            parts["controller"] = self.controller
        return parts if self.built else {}

    def get_config(self) -> dict[str, Any]:
        controller = self._controller_name or keras.saving.serialize_keras_object(self.controller)
        sizes = {name: getattr(self, name) for name in CELL_ARGUMENTS}
        return {**super().get_config(), **sizes, "controller": controller}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MemoryCell":
        controller = keras.saving.deserialize_keras_object(config["controller"])
        return cls(**{**config, "controller": controller})


def split_parts(vector: Tensor, layout: Layout) -> Parts:
    sizes = [math.prod(shape) for shape in layout.values()]
    pieces = ops.split(vector, [sum(sizes[:i]) for i in range(1, len(sizes))], axis=-1)
    return {
        name: ops.reshape(piece, (-1, *shape))
        for (name, shape), piece in zip(layout.items(), pieces, strict=True)
    }
