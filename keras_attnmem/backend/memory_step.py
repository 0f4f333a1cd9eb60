"""A memory's step in training, which on TensorFlow is compiled and has a bounded gradient."""

from collections.abc import Callable
from typing import Any

from keras_attnmem.backend import keras_compat
from keras_attnmem.backend.current import ON_TENSORFLOW
from keras_attnmem.tensors import Tensor, Tensors

if ON_TENSORFLOW:
    from keras_attnmem.backend import tensorflow_graphs


def bounded(states: Tensors) -> Tensors:
    """The same `states`, with a gradient that stays finite over long sequences."""
    return tensorflow_graphs.with_bounded_gradient(states) if ON_TENSORFLOW else states


class TrainingAccess:
    """`access(interface, previous) -> state` for training. A state is a `state_class`, whose
    unused fields come last and are None."""

    def __init__(self, access: Callable[..., Any], state_class: type) -> None:
        def flat(interface: Tensor, *previous: Tensor) -> Tensors:
            return list(access(interface, state_class(*bounded(list(previous))))[: len(previous)])

        self._state_class, self._flat = state_class, flat
        self._compiled = tensorflow_graphs.CompiledStep(flat) if ON_TENSORFLOW else flat

    def __call__(self, interface: Tensor, previous: Any) -> Any:
        """Compiled only in a graph that is never saved, since TF Serving has no XLA."""
        is_safe = ON_TENSORFLOW and keras_compat.is_never_saved()
        return self._run(self._compiled if is_safe else self._flat, interface, previous)

    def compiled(self, interface: Tensor, previous: Any) -> Any:
        """Compiled in any graph."""
        return self._run(self._compiled, interface, previous)

    def _run(self, function: Callable[..., Tensors], interface: Tensor, previous: Any) -> Any:
        return self._state_class(*function(interface, *(x for x in previous if x is not None)))
