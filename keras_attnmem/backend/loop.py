"""The loop over time, on each back end."""

import functools
import warnings
from collections.abc import Callable

import keras
from keras import ops

from keras_attnmem.backend.current import BACKEND, ON_TENSORFLOW
from keras_attnmem.tensors import ScanStep, Tensor, Tensors

if ON_TENSORFLOW:
    from keras_attnmem.backend import tensorflow_graphs, tensorflow_loop, tensorflow_products

Step = Callable[[Tensors, Tensors, bool], tuple[Tensors, Tensors]]
"""`step(state, inputs, training) -> (state, outputs)`, for one moment in time."""


class Loop:
    """Runs `step`, which uses the variables of `layer`, over sequences.

    `kernels` are the matrices that the step passes to `product`, once each.
    """

    def __init__(self, step: Step, layer: keras.Layer, kernels: Tensors | None = None) -> None:
        self._step = step
        self._layer = layer
        self._kernels = kernels

    def __call__(
        self, state: Tensors, sequences: Tensors, training: bool = False
    ) -> tuple[Tensors, Tensors]:
        """The last state, and each output as `[batch, steps, ...]` like the `sequences`."""
        by_time = [ops.swapaxes(x, 0, 1) for x in sequences]
        if training:
            state, outputs = self._train(state, by_time)
        else:
            state, outputs = self._run(state, by_time)
        return state, [ops.swapaxes(y, 0, 1) for y in outputs]

    def _run(self, state: Tensors, sequences: Tensors) -> tuple[Tensors, Tensors]:
        def step(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            return self._step(state, inputs, False)

        if sequences[0].shape[0]:
            return scan(step, state, sequences)
        # A loop of no steps cannot tell the shapes of its outputs, so it gets a blank one.
        steps = ops.shape(sequences[0])[0]
        blanks = 1 if isinstance(steps, int) else ops.cast(steps == 0, "int32")
        padded = [
            ops.concatenate([x, ops.zeros((blanks, *ops.shape(x)[1:]), ops.dtype(x))])
            for x in sequences
        ]
        last, outputs = scan(step, state, padded)
        last = [ops.where(steps > 0, new, old) for new, old in zip(last, state, strict=True)]
        return last, [y[:steps] for y in outputs]

    def _train(self, state: Tensors, sequences: Tensors) -> tuple[Tensors, Tensors]:
        # Variables that a step may change, such as dropout's seeds, travel with the state.
        # The step is then pure: it can be recomputed exactly, and JAX can trace it.
        trained, changing = self._layer.trainable_variables, self._layer.non_trainable_variables
        size = len(state)

        def pure_step(weights: Tensors, carry: Tensors, x: Tensors) -> tuple[Tensors, Tensors]:
            values = zip([*trained, *changing], [*weights, *carry[size:]], strict=True)
            with keras.StatelessScope(list(values), collect_losses=True) as scope:
                new_state, y = self._step(carry[:size], x, True)
            if scope.losses:
                warnings.warn(
                    f"A loss that is added within a step of {self._layer.name!r} is not trained "
                    "on. Compute it from what the layer returns, such as its attention weights.",
                    stacklevel=2,
                )
            return [*new_state, *map(scope.get_current_value, changing)], y

        weights = [ops.convert_to_tensor(v.value) for v in trained]
        carry = [*state, *(ops.copy(v.value) for v in changing)]
        if ON_TENSORFLOW and not tensorflow_graphs.is_vectorized():
            bound = functools.partial(pure_step, weights)
            carry, outputs = tensorflow_products.scan(bound, carry, sequences, self._kernels or [])
        else:
            carry, outputs = scan(lambda c, x: pure_step(weights, c, x), carry, sequences)
        for variable, value in zip(changing, carry[size:], strict=True):
            variable.assign(ops.stop_gradient(value))
        return carry[:size], outputs


def product(x: Tensor, kernel: Tensor) -> Tensor:
    """x @ kernel. For one of a loop's kernels, such as those of `Attention.get_loop_kernels`, the
    gradient is one product after the loop. Unlike `ops.matmul`, it trains in a loop under
    TensorFlow's XLA when the ranks differ."""
    if ON_TENSORFLOW and ops.is_tensor(x):
        return tensorflow_products.product(x, kernel)
    return ops.matmul(x, kernel)


def few_rows_product(x: Tensor, kernel: Tensor) -> Tensor:
    """x @ kernel, for a few rows in a loop. On TensorFlow its gradient then transposes those rows,
    and not the kernel."""
    return tensorflow_products.few_rows_product(x, kernel) if ON_TENSORFLOW else x @ kernel


def scan(step: ScanStep, state: Tensors, sequences: Tensors) -> tuple[Tensors, Tensors]:
    """The ordinary loop, over the first axis."""
    if ON_TENSORFLOW:
        return tensorflow_loop.scan(step, state, sequences)
    if BACKEND == "jax":
        return ops.scan(step, state, sequences)
    outputs = []
    for x in zip(*sequences, strict=True):
        state, y = step(state, list(x))
        outputs.append(y)
    return state, [ops.stack(ys) for ys in zip(*outputs, strict=True)]
