"""Full precision for equations that magnify rounding."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import keras
from keras import ops

from keras_attnmem.backend.current import BACKEND, ON_TENSORFLOW

if ON_TENSORFLOW:
    from keras_attnmem.backend import tensorflow_graphs

P = ParamSpec("P")


def without_tensor_float_32(function: Callable[P, Any]) -> Callable[P, Any]:
    """`function`, with matrix products that keep all of float32's bits.

    On a recent NVIDIA GPU, JAX and TensorFlow round the factors to 10 bits by default, and PyTorch
    does not. TensorFlow can only turn that off for the whole process, so there it takes float64.
    """

    @functools.wraps(function)
    def exact(*args: P.args, **kwargs: P.kwargs) -> Any:
        if BACKEND == "jax":
            import jax

            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)
        if ON_TENSORFLOW and tensorflow_graphs.uses_tensor_float_32():
            dtype = ops.dtype(next(filter(_is_array, [*args, *kwargs.values()])))
            if dtype == "float32":
                args, kwargs = _cast((args, kwargs), "float64")
                return _cast(function(*args, **kwargs), dtype)
        return function(*args, **kwargs)

    return exact


def _is_array(x: Any) -> bool:
    return hasattr(x, "dtype")


def _cast(structure: Any, dtype: str) -> Any:
    return keras.tree.map_structure(lambda x: ops.cast(x, dtype) if _is_array(x) else x, structure)
