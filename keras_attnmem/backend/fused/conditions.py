"""When a cell can run on its kernel."""

from typing import Any

from keras import ops

from keras_attnmem.backend import keras_compat
from keras_attnmem.backend.current import BACKEND, ON_TENSORFLOW
from keras_attnmem.tensors import Tensors

if ON_TENSORFLOW:
    from keras_attnmem.backend import tensorflow_graphs


def obstacle(cell: Any, inputs: Tensors, is_trusted: bool) -> str | None:
    """Why no kernel can run `cell` here, if so. The function being traced `is_trusted` if its
    owner has said that it will not be saved."""
    if not ON_TENSORFLOW:
        return f"the back end is {BACKEND}"
    if "fused_kernel" not in vars(type(cell)):  # A subclass may change any equation.
        return f"the cell is a {type(cell).__name__}"
    parts = keras_compat.all_layers(cell)
    if any(part.activity_regularizer or part.quantization_mode for part in parts):
        return "the cell or its controller is quantized, or has an activity regularizer"
    if any(ops.dtype(weight.value) != "float32" for weight in cell.weights):
        return "the weights are not plain float32"
    handles = [getattr(weight.value, "handle", weight.value) for weight in cell.weights]
    if tensorflow_graphs.has_tangents([*inputs, *handles]):
        return "it is within a `ForwardAccumulator`"
    if tensorflow_graphs.is_vectorized():
        return "it is within `tf.vectorized_map`"
    if tensorflow_graphs.has_gpu():
        return "there is a GPU"
    if tensorflow_graphs.is_under_xla():
        return "`jit_compile` is on"
    if not (is_trusted or keras_compat.is_never_saved()):
        return "the graph might be saved"
    return None
