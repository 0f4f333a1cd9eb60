"""Running a memory cell over a sequence on the kernel, and when that can be done."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attnmem.layers.cells import StockCell
from keras_attnmem.layers.dnc_cell import DNCCell
from keras_attnmem.layers.memory_cell import MemoryCell
from keras_attnmem.layers.memory_loop import plain_loop
from keras_attnmem.layers.ntm_cell import NTMCell
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.backend.loop import ON_TENSORFLOW

if ON_TENSORFLOW:
    from keras_attnmem.ops.backend import tensorflow_graphs

_MATRICES = ("memory", "links")


def obstacle(cell: keras.Layer, is_trusted: bool) -> str | None:
    """Why the kernel cannot run `cell` here, if so. The function being traced `is_trusted` if its
    owner has said that it will not be saved."""
    if not ON_TENSORFLOW:
        return f"the back end is {keras.backend.backend()}"
    if type(cell) not in (DNCCell, NTMCell):
        return f"the cell is a {type(cell).__name__}"
    if cell._controller_name is None and not StockCell.fits(cell.controller):
        return "the controller is not a named one"
    weights = _variables(cell).values()
    if not all(isinstance(w, keras.Variable) and ops.dtype(w.value) == "float32" for w in weights):
        return "the weights are not plain float32"
    if cell.controller.compute_dtype != "float32":
        return f"the controller computes in {cell.controller.compute_dtype}"
    if cell.controller.kernel.shape[0] != cell._input_size + cell.num_reads * cell.word_size:
        return "the controller was built for other inputs"
    if tensorflow_graphs.is_vectorized():
        return "it is within `tf.vectorized_map`"
    if tensorflow_graphs.has_gpu():
        return "there is a GPU"
    if tensorflow_graphs.is_under_xla():
        return "`jit_compile` is on"
    if not (is_trusted or tensorflow_graphs.is_never_saved()):
        return "the graph might be saved"
    return None


def run(
    cell: MemoryCell, sequences: Tensor, states: Tensors, mask: Tensor | None, training: bool
) -> tuple[Tensor, Tensors]:
    """What `plain_loop` gives."""
    # Numba is slow to import, and most programs never come here.
    from keras_attnmem.ops.backend.tensorflow_kernel import differentiable_twice

    variables, count = _variables(cell), len(states)
    if mask is None:
        mask = ops.ones(ops.shape(sequences)[:2], "bool")

    def fast(x: Tensor, *rest: Tensor) -> Tensors:
        weights = dict(zip(variables, rest[count:], strict=True))
        return _run(cell, weights, x, list(rest[:count]), mask, training)

    def plain(x: Tensor, *rest: Tensor) -> Tensors:
        with keras.StatelessScope(list(zip(variables.values(), rest[count:], strict=True))):
            features, last = plain_loop(cell, x, list(rest[:count]), mask, False)
        return [features, *last]

    inputs = [ops.cast(x, "float32") for x in (sequences, *states)]
    features, *last = differentiable_twice(
        fast, plain, [*inputs, *map(ops.convert_to_tensor, variables.values())]
    )
    return features, last


def _variables(cell: Any) -> dict[str, Any]:
    found = {
        "kernel": cell.controller.kernel,
        "recurrent_kernel": getattr(cell.controller, "recurrent_kernel", None),
        "bias": cell.controller.bias,
        "interface_kernel": cell.to_interface.kernel,
        "interface_bias": cell.to_interface.bias,
    }
    if getattr(cell, "use_layer_norm", False):
        found |= {"gamma": cell.norm.gamma, "beta": cell.norm.beta}
    return {name: weight for name, weight in found.items() if weight is not None}


def _run(
    cell: Any, w: dict[str, Tensor], x: Tensor, states: Tensors, mask: Tensor, training: bool
) -> Tensors:
    """Puts the weights and the state in the kernel's order, and the last state back."""
    from keras_attnmem.kernel import activations, batch, dnc, ntm, sizes
    from keras_attnmem.ops.backend import tensorflow_kernel

    is_ntm, count = isinstance(cell, NTMCell), len(states) - len(cell._memory_layout)
    controller = (sizes.FEEDFORWARD, sizes.GRU, sizes.LSTM)[count]
    options = {name: getattr(cell, name) for name in sizes.Sizes._fields[2:] if hasattr(cell, name)}
    kinds = (ntm if is_ntm else dnc).ACTIVATIONS
    by_element = np.repeat(
        [kinds.get(name, activations.LINEAR) for name in cell._interface_layout],
        [math.prod(shape) for shape in cell._interface_layout.values()],
    )

    gates = w["kernel"].shape[1]
    is_gru = controller == sizes.GRU
    bias, recurrent_bias = ops.unstack(w["bias"]) if is_gru else (w["bias"], ops.zeros(gates))
    weights = tensorflow_kernel.CellWeights(
        w["kernel"],
        w.get("recurrent_kernel", ops.zeros((0, gates))),
        bias,
        recurrent_bias,
        w["interface_kernel"],
        w["interface_bias"],
        ops.stack([w["gamma"], w["beta"]]) if "gamma" in w else ops.zeros((2, 0)),
    )

    parts = dict(zip(cell._memory_layout, states[count:], strict=True))
    groups = (
        [n for n in parts if n not in ("reads", *_MATRICES)],
        [n for n in parts if n in _MATRICES],
    )
    blank = ops.zeros((ops.shape(x)[0], cell._hidden_size))
    hidden, cells = [*states[:count], blank, blank][:2]
    joined = (ops.concatenate([parts[name] for name in names], axis=1) for names in groups)
    features, end = tensorflow_kernel.run(
        sizes.Sizes(is_ntm, controller, **options),
        by_element,
        weights,
        x,
        mask,
        batch.State(hidden, parts["reads"], cells, *joined),
        training,
    )

    parts["reads"] = end.reads
    for names, whole in zip(groups, (end.weightings, end.matrices), strict=True):
        bounds = np.cumsum([parts[name].shape[1] for name in names])[:-1].tolist()
        parts |= zip(names, ops.split(whole, bounds, axis=1) if bounds else [whole], strict=True)
    return [features, *[end.hidden, end.cells][:count], *parts.values()]
