"""What the NTM and the DNC share: a controller that drives a memory through an interface."""

import functools
import math
import warnings
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import CONTROLLERS
from keras_attnmem.layers import memory_trace
from keras_attnmem.layers.cells import StockCell, is_cell, step_cell
from keras_attnmem.layers.masks import mask_of
from keras_attnmem.layers.owners import all_layers, calling_layers
from keras_attnmem.layers.weights import freeze_parts
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.backend.loop import ON_TENSORFLOW

if ON_TENSORFLOW:
    from keras_attnmem.ops.backend import tensorflow_graphs, tensorflow_products

Layout = dict[str, tuple[int, ...]]
"""Named parts of a vector, in order, each with its shape for one example."""

Parts = dict[str, Tensor]

MAX_MEMORY_SIZE = 65_536


def full_precision(dtype: Any) -> str:
    """The dtype of a memory under the policy `dtype`: gates and ε need at least float32."""
    return "float64" if keras.dtype_policies.get(dtype).compute_dtype == "float64" else "float32"


class MemoryCell(keras.Layer):
    """Base class of `NTMCell` and `DNCCell`.

    The state is a flat list of `[batch, n]` tensors: the last output (which Keras's `RNN` on JAX
    expects there), the controller's state, then the parts of `_memory_layout`. All zeros is the
    start. A subclass gives `_interface_layout`, `_memory_layout` and `_access`.
    """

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
        super().__init__(dtype=full_precision(dtype), autocast=False, **kwargs)
        self.units = self.output_size = checks.integer("units", units)
        self.memory_size = checks.integer("memory_size", memory_size, high=MAX_MEMORY_SIZE)
        self.word_size = checks.integer("word_size", word_size)
        self.num_reads = checks.integer("num_reads", num_reads)
        self.controller_units = checks.integer("controller_units", controller_units)
        self._controller_name = controller if isinstance(controller, str) else None
        self.controller = self._make_controller(controller)
        self._controller_sizes = getattr(self.controller, "state_size", [])
        if ON_TENSORFLOW:
            in_training = functools.partial(self._next_state, True)
            self._compiled_access = tensorflow_graphs.CompiledStep(in_training)

    def _make_controller(self, controller: Any) -> keras.Layer:
        if is_cell(controller):
            return controller
        if controller in CONTROLLERS:
            layer = {
                "lstm": keras.layers.LSTMCell,
                "gru": keras.layers.GRUCell,
                "feedforward": keras.layers.Dense,
            }[controller]
            return layer(self.controller_units, "tanh", dtype=self.dtype, name="controller")
        expected = f"{', '.join(map(repr, CONTROLLERS))} or a Keras cell such as LSTMCell(64)"
        raise checks.refuse("controller", expected, controller)

    @property
    def _interface_layout(self) -> Layout:
        """The parts of the interface vector."""
        raise NotImplementedError

    @property
    def _memory_layout(self) -> Layout:
        """The state that follows the controller's. Its first part is `reads`."""
        raise NotImplementedError

    def _access(self, interface: Parts, state: Parts) -> Parts:
        """Writes and reads once. Returns the next state, and any gates worth tracing."""
        raise NotImplementedError

    @property
    def state_size(self) -> list[int]:
        """The width of each state tensor."""
        memory_sizes = map(math.prod, self._memory_layout.values())
        return [self.units, *keras.tree.flatten(self._controller_sizes), *memory_sizes]

    def get_initial_state(self, batch_size: Any = None) -> Tensors:
        """The state before the first step: all zeros."""
        return [ops.zeros((batch_size, size), self.dtype) for size in self.state_size]

    def build(self, input_shape: checks.Shape) -> None:
        if len(input_shape) != 2 or input_shape[-1] is None:
            raise checks.refuse(
                "inputs",
                "of shape [batch, features] at each step, so [batch, steps, features] in all, "
                "with a known number of features",
                tuple(input_shape),
            )
        reads = self.num_reads * self.word_size
        if not self.controller.built:
            self.controller.build((None, input_shape[-1] + reads))
        hidden = getattr(self.controller, "output_size", None) or (
            self.state_size[1] if self._controller_name is None else self.controller_units
        )
        self._hidden_size = hidden
        self._input_size = input_shape[-1]
        self.to_interface = keras.layers.Dense(
            sum(map(math.prod, self._interface_layout.values())),
            kernel_initializer=self._initial_kernel,
            bias_initializer=self._initial_bias,
            dtype=self.dtype,
            name="interface",
        )
        self.to_interface.build((None, hidden))
        self.to_output = keras.layers.Dense(self.units, dtype=self.dtype, name="output")
        self.to_output.build((None, hidden + reads))
        freeze_parts(self)
        for owner, arguments in calling_layers():
            if type(owner) is keras.layers.RNN and any(x is self for x in all_layers(owner)):
                _mend_or_warn(owner, arguments)

    def _initial_kernel(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        return keras.initializers.GlorotUniform()(shape, dtype)

    def _initial_bias(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        parts = self._interface_layout.items()
        biases = [np.broadcast_to(self.initial_biases.get(name, 0), part) for name, part in parts]
        return ops.convert_to_tensor(np.concatenate(biases, axis=None), dtype)

    def call(
        self, inputs: Tensor, states: Tensors, training: bool = False
    ) -> tuple[Tensor, Tensors]:
        """One step: `[batch, features]` and the state, to `[batch, units]` and the next state."""
        self._check_call(inputs.shape, "batch, features", states)
        compiles = ON_TENSORFLOW and training and tensorflow_graphs.is_never_saved()
        features, new = self._step(inputs, self._unflatten(states[1:]), training, compiles)
        output = self._emit(features, training)
        # A stack of cells under mixed precision carries state in half precision.
        pairs = zip([output, *self._flatten(new)], states, strict=True)
        return output, [ops.cast(state, ops.dtype(old)) for state, old in pairs]

    def _interface(self, hidden: Tensor) -> Tensor:
        """The interface vector for the controller's output."""
        return self.to_interface(hidden)

    def _emit(self, features: Tensor, training: bool) -> Tensor:
        """The output, from the controller's output and this step's reads side by side."""
        return self.to_output(features)

    def trace(
        self, sequences: Tensor, initial_state: Tensors | None = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Runs the cell over `[batch, steps, features]` and returns what its heads did. `mask` is
        by default the one that `sequences` carry.

        Returns:
            `[batch, steps, ...]` tensors by name, zero at masked steps: `read_weights` and
            `write_weights` as `[..., heads, slots]`, `reads` as `[..., heads, word]`, and the
            others that the cell's own documentation lists.
        """
        mask = mask_of(sequences) if mask is None else mask
        sequences = ops.convert_to_tensor(sequences, self.dtype)
        if not self.built:
            self.build((None, *sequences.shape[2:]))
        if initial_state is None:
            initial_state = self.get_initial_state(ops.shape(sequences)[0])
        states = [ops.convert_to_tensor(s, self.dtype) for s in initial_state]
        self._check_call(sequences.shape, "batch, steps, features", states)
        mask = ops.ones(ops.shape(sequences)[:2]) if mask is None else mask
        return memory_trace.trace_steps(self, sequences, states, mask)

    def _step(
        self, inputs: Tensor, states: Tensors, training: bool, compiles: bool
    ) -> tuple[Tensor, Tensors]:
        """[h; r] and the next state. If it `compiles`, XLA runs the memory's part."""
        count = len(states) - len(self._memory_layout)
        *controller_state, reads = _bounded(states[: count + 1], training)
        seen = ops.concatenate([ops.cast(inputs, self.dtype), self._flat(reads)], axis=-1)
        hidden, controller_state = self._control(seen, controller_state, training, compiles)
        arguments = self._interface(hidden), *states[count + 1 :]
        if compiles:
            state = self._compiled_access(*arguments)
        else:
            state = self._next_state(training, *arguments)
        features = ops.concatenate([hidden, self._flat(state[0])], axis=-1)
        return features, [*controller_state, *state]

    def _next_state(self, training: bool, interface: Tensor, *state: Tensor) -> Tensors:
        """The parts of `_memory_layout`, from the interface vector and those after `reads`."""
        _, *names = self._memory_layout
        old = dict(zip(names, _bounded(list(state), training), strict=True))
        parts = self._access(split_parts(interface, self._interface_layout), old)
        memory_trace.record(parts)
        return [parts[name] for name in self._memory_layout]

    def _flat(self, reads: Tensor) -> Tensor:
        return ops.reshape(reads, (-1, self.num_reads * self.word_size))

    def _unflatten(self, states: Tensors) -> Tensors:
        """The state after the last output in natural shapes, on which a step runs much faster."""
        shapes = [(size,) for size in keras.tree.flatten(self._controller_sizes)]
        pairs = zip(states, [*shapes, *self._memory_layout.values()], strict=True)
        return [ops.reshape(ops.cast(state, self.dtype), (-1, *shape)) for state, shape in pairs]

    def _flatten(self, states: Tensors) -> Tensors:
        pairs = zip(states, self.state_size[1:], strict=True)
        return [ops.reshape(state, (-1, size)) for state, size in pairs]

    def _control(
        self, inputs: Tensor, state: Tensors, training: bool, compiles: bool
    ) -> tuple[Tensor, Tensors]:
        if not state:
            return self.controller(inputs), []
        if compiles and self._controller_name and StockCell.fits(self.controller):
            stock = StockCell(self.controller, tensorflow_products.few_rows_product)
            state = stock.advance(stock.project(inputs), state)
            hidden = state[0]
        else:
            hidden, state = step_cell(self.controller, inputs, state, training)
        return ops.cast(hidden, self.dtype), [ops.cast(x, self.dtype) for x in state]

    def _check_call(self, shape: checks.Shape, axes: str, states: Tensors) -> None:
        checks.shapes(inputs=(shape, axes))
        if shape[-1] not in (None, self._input_size):
            expected = f"of shape [{axes}] with features={self._input_size}, as when it was built"
            raise checks.refuse("inputs", expected, tuple(shape))
        shapes = [tuple(state.shape) for state in states]
        if [s[1:] for s in shapes] != [(size,) for size in self.state_size]:
            expected = f"a list of [batch, n] tensors with n = {self.state_size}"
            raise checks.refuse("initial_state", expected, shapes)

    def get_config(self) -> dict[str, Any]:
        controller = self._controller_name or keras.saving.serialize_keras_object(self.controller)
        return {
            **super().get_config(),
            "units": self.units,
            "memory_size": self.memory_size,
            "word_size": self.word_size,
            "num_reads": self.num_reads,
            "controller": controller,
            "controller_units": self.controller_units,
        }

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


def _bounded(states: Tensors, training: bool) -> Tensors:
    """The same `states`, with a gradient that stays finite over long sequences."""
    return tensorflow_graphs.with_bounded_gradient(states) if ON_TENSORFLOW and training else states


def _mend_or_warn(rnn: keras.layers.RNN, arguments: tuple[Any, ...]) -> None:
    """Keras's `RNN` keeps `trainable=False` from its cell, and in 3.16 drops the mask."""
    freeze_parts(rnn)
    is_masked = any(mask_of(x) is not None for x in arguments[:1])
    if is_masked and rnn.return_sequences and not rnn.supports_masking:
        warnings.warn(
            f"{rnn.name!r} drops its mask, so Keras's layers after it read the padding too. Use "
            "`DNC(cell)` or `NTM(cell)` in place of `RNN(cell)`: they pass the mask on.",
            stacklevel=2,
        )
