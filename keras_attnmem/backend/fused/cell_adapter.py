"""Running a DNC's or an NTM's cell over a sequence on the kernel."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attnmem.backend import keras_compat
from keras_attnmem.tensors import Tensor, Tensors

_MATRICES = ("memory", "links")


def obstacle(cell: Any) -> str | None:
    """What the kernel lacks for the controller and the weights of `cell`, if anything."""
    if cell._controller_name != "feedforward" and not keras_compat.is_stock_cell(cell.controller):
        return "the controller has options of its own"
    if not all(isinstance(weight, keras.Variable) for weight in _variables(cell).values()):
        return "the weights are not plain float32"
    if cell.controller.compute_dtype != "float32":
        return f"the controller computes in {cell.controller.compute_dtype}"
    if cell.controller.kernel.shape[0] != cell._input_size + cell.num_reads * cell.word_size:
        return "the controller was built for other inputs"
    return None


def run(
    plain_loop: Callable[..., Any],
    cell: Any,
    sequences: Tensor,
    states: Tensors,
    mask: Tensor | None,
    training: bool,
) -> tuple[Tensor, Tensors]:
    """What `plain_loop` gives."""
    from keras_attnmem.backend.numpy_calls import differentiable_twice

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
    # Numba is slow to import, and most programs never come here.
    from keras_attnmem.backend.fused import activations, batch, dnc, ntm, sizes, tensorflow_adapter

    is_ntm, count = cell.fused_kernel == "ntm", len(states) - len(cell.memory_layout)
    controller = (sizes.FEEDFORWARD, sizes.GRU, sizes.LSTM)[count]
    options = {name: getattr(cell, name) for name in sizes.Sizes._fields[2:] if hasattr(cell, name)}
    memory: Any = ntm if is_ntm else dnc
    lengths = [math.prod(shape) for shape in cell.interface_layout.values()]
    places = dict(zip(cell.interface_layout, np.cumsum([0, *lengths]).tolist(), strict=False))
    starts = memory.Starts(**dict.fromkeys(memory.Starts._fields, 0) | places)
    by_element = np.repeat(
        [memory.ACTIVATIONS.get(name, activations.LINEAR) for name in places], lengths
    )

    gates = w["kernel"].shape[1]
    is_gru = controller == sizes.GRU
    bias, recurrent_bias = ops.unstack(w["bias"]) if is_gru else (w["bias"], ops.zeros(gates))
    weights = tensorflow_adapter.CellWeights(
        w["kernel"],
        w.get("recurrent_kernel", ops.zeros((0, gates))),
        bias,
        recurrent_bias,
        w["interface_kernel"],
        w["interface_bias"],
        ops.stack([w["gamma"], w["beta"]]) if "gamma" in w else ops.zeros((2, 0)),
    )

    parts = dict(zip(cell.memory_layout, states[count:], strict=True))
    weightings = [name for name in parts if name not in ("reads", *_MATRICES)]
    groups = weightings, [name for name in parts if name in _MATRICES]
    blank = ops.zeros((ops.shape(x)[0], cell._hidden_size))
    hidden, cells = [*states[:count], blank, blank][:2]
    joined = (ops.concatenate([parts[name] for name in names], axis=1) for names in groups)
    features, end = tensorflow_adapter.run(
        (sizes.NTMSizes if is_ntm else sizes.Sizes)(starts, controller, **options),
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
