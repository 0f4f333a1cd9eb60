"""A causal model as a model from its next inputs and a state, to its outputs and the next state."""

from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import mask_of
from keras_attnmem.errors import InputError
from keras_attnmem.layers.streamed import Streamed
from keras_attnmem.models.causality import Analysis, Kind
from keras_attnmem.models.graphs import follow, input_names, named_outputs
from keras_attnmem.ops import Tensors


def streaming_obstacles(model: keras.Model) -> list[str]:
    """Lists all that keeps a model from streaming. It needs no training and no data.

    Args:
        model: A functional or sequential model.

    Returns:
        A list of sentences, each of which names a layer and its fault. It is empty if
            `streaming_model` accepts the model, and then `export` adds `step` and `steps`.

    Example:

        >>> both_ways = keras.layers.Bidirectional(keras.layers.GRU(4), name="encoder")
        >>> model = keras.Sequential([keras.Input((None, 3)), both_ways])
        >>> keras_attnmem.models.streaming_obstacles(model)
        ["'encoder' reads backwards"]
    """
    return Analysis(model).obstacles


def streaming_model(model: keras.Model, one_step: bool = True) -> keras.Model:
    """Turns a causal model into one that continues a sequence from a state, at a constant cost.

    The new model shares the weights of `model`, and stepping through a sequence gives what `model`
    gives for the whole of it. It takes and returns dictionaries. A sole input is called `inputs`
    and a sole output `outputs`, and several have the names that `export` gives them. It also takes
    `state`, of shape `[batch, n]`, which is all zeros at the start, and returns `next_state`.

    Args:
        model: A functional or sequential model that has no `streaming_obstacles`.
        one_step: Whether inputs and outputs are those of one step, without a time axis. If not,
            they hold a chunk of any number of steps. The state is the same. Defaults to `True`.

    Returns:
        A functional model.

    Example:

        >>> model = keras.Sequential([keras.Input((None, 3)), keras_attnmem.DeltaNet(8)])
        >>> step = keras_attnmem.models.streaming_model(model)
        >>> state = np.zeros((1, step.input["state"].shape[1]))
        >>> reply = step({"inputs": np.ones((1, 3)), "state": state})
        >>> tuple(reply["outputs"].shape), reply["next_state"].shape == state.shape
        ((1, 8), True)
    """
    checks.flag("one_step", one_step)
    analysis = Analysis(model)
    if analysis.obstacles:
        raise InputError(f"The model cannot stream: {'; '.join(analysis.obstacles)}.")
    chunks = [
        keras.Input(
            (1 if one_step else None, *x.shape[2:]) if kind.has_steps else x.shape[1:],
            dtype=x.dtype,
        )
        for x, kind in zip(model.inputs, analysis.inputs, strict=True)
    ]
    inner, sizes = _with_states(model, chunks, iter(analysis.is_streamed))

    def lacks_time(kind: Kind) -> bool:
        return one_step and kind.has_steps

    inputs, given = {}, []
    for name, x, kind in zip(step_input_names(model), chunks, analysis.inputs, strict=True):
        inputs[name] = keras.Input(x.shape[1 + lacks_time(kind) :], dtype=x.dtype, name=name)
        given.append(ops.expand_dims(inputs[name], 1) if lacks_time(kind) else inputs[name])
    inputs["state"] = keras.Input((sum(sizes),), dtype="float32", name="state")
    ends = [sum(sizes[: i + 1]) for i in range(len(sizes))]
    given += [inputs["state"][:, end - size : end] for end, size in zip(ends, sizes, strict=True)]

    *results, state = inner(given)
    pairs = zip(results, analysis.outputs, strict=True)
    results = [y[:, 0] if lacks_time(kind) else y for y, kind in pairs]
    structure = model.output if len(results) > 1 else None
    return keras.Model(inputs, {**step_outputs(structure, results), "next_state": state})


def step_input_names(model: keras.Model) -> list[str]:
    """What a streaming model calls each input of `model`."""
    return input_names(model) if len(model.inputs) > 1 else ["inputs"]


def step_outputs(structure: Any, outputs: Tensors) -> dict[str, Any]:
    """The flat `outputs` of a model that returns this `structure`, by their names in streaming."""
    nested = keras.tree.pack_sequence_as(structure, outputs) if len(outputs) > 1 else outputs
    return named_outputs(nested)


def _with_states(
    model: keras.Model, inputs: Tensors, is_streamed: Iterator[bool]
) -> tuple[keras.Model, list[int]]:
    """`model` on `inputs`, with an input for the state of each layer that has one, and all the next
    states as its last output. Also the sizes of those states."""
    states, new_states = [], []

    def call(node: Any, args: Any, kwargs: Any) -> Any:
        if not next(is_streamed):
            return node.operation(*args, **kwargs)
        masks = {key: x for key, x in kwargs.items() if key.endswith("mask") and x is not None}
        is_masked = bool(masks) or mask_of(args[0]) is not None
        streamed = Streamed(node.operation, args[0].shape[-1], is_masked)
        states.append(keras.Input((sum(streamed.sizes),), dtype="float32"))
        *outputs, state = streamed(args[0], states[-1], **masks)
        new_states.append(state)
        return outputs

    outputs = follow(model, inputs, call)
    inner = keras.Model([*inputs, *states], [*outputs, ops.concatenate(new_states, axis=1)])
    return inner, [state.shape[1] for state in states]
