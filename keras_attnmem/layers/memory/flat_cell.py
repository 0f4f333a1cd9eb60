"""What every memory's cell shares: a flat state that starts at zero, in full precision."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import mask_of
from keras_attnmem.ops import Tensor, Tensors


def full_precision(dtype: Any) -> str:
    """The dtype of a memory under the policy `dtype`: gates and ε need at least float32."""
    return "float64" if keras.dtype_policies.get(dtype).compute_dtype == "float64" else "float32"


class FlatCell(keras.Layer):
    """Base class of the cells whose state is a list of tensors of shape `[batch, n]`.

    The first of them is the previous output, which Keras's `RNN` on JAX expects there.
    """

    def __init__(self, units: int, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(dtype=full_precision(dtype), autocast=False, **kwargs)
        self.units = self.output_size = checks.integer("units", units)

    @property
    def state_size(self) -> list[int]:
        """The size n of each state tensor, whose shape is `[batch, n]`."""
        raise NotImplementedError

    def get_initial_state(self, batch_size: Any = None) -> Tensors:
        """Creates the state for the first time step.

        Args:
            batch_size: Number of samples, an integer or a scalar tensor.

        Returns:
            A list of zero tensors of shape `[batch, n]`, one for each entry of `state_size`.
        """
        return [ops.zeros((batch_size, size), self.dtype) for size in self.state_size]

    def build(self, input_shape: checks.Shape) -> None:
        if len(input_shape) != 2 or input_shape[-1] is None:
            expected = "of shape [batch, features] at each step, so [batch, steps, features] in all"
            known = "with a known number of features"
            raise checks.refuse("inputs", f"{expected}, {known}", tuple(input_shape))
        self._input_size = input_shape[-1]

    def _emit(self, features: Tensor, training: bool) -> Tensor:
        """The output layer, which a sequence layer applies to all the steps at once."""
        raise NotImplementedError

    def _before_trace(
        self, sequences: Tensor, initial_state: Tensors | None, mask: Tensor | None
    ) -> tuple[Tensor, Tensors, Tensor]:
        """The arguments of `trace`, checked and with their defaults. It builds the cell."""
        mask = mask_of(sequences) if mask is None else mask
        sequences = ops.convert_to_tensor(sequences, self.dtype)
        if not self.built:
            self.build((None, *sequences.shape[2:]))
        if initial_state is None:
            initial_state = self.get_initial_state(ops.shape(sequences)[0])
        states = [ops.convert_to_tensor(s, self.dtype) for s in initial_state]
        self._check_call(sequences.shape, "batch, steps, features", states)
        mask = ops.ones(ops.shape(sequences)[:2]) if mask is None else mask
        return sequences, states, ops.cast(mask, "bool")

    def _flatten(self, states: Tensors) -> Tensors:
        pairs = zip(states, self.state_size[1:], strict=True)
        return [ops.reshape(state, (-1, size)) for state, size in pairs]

    def _check_call(self, shape: checks.Shape, axes: str, states: Tensors) -> None:
        checks.shapes(inputs=(shape, axes))
        if shape[-1] not in (None, self._input_size):
            expected = f"of shape [{axes}] with features={self._input_size}, as when it was built"
            raise checks.refuse("inputs", expected, tuple(shape))
        shapes = [tuple(state.shape) for state in states]
        if [s[1:] for s in shapes] != [(size,) for size in self.state_size]:
            expected = f"a list of [batch, n] tensors with n = {self.state_size}"
            raise checks.refuse("initial_state", expected, shapes)
