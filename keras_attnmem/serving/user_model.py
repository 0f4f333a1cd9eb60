"""Exporting a user's own models and functions."""

import inspect
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras.layers import TimeDistributed

from keras_attnmem import checks
from keras_attnmem.backend.current import ON_TENSORFLOW
from keras_attnmem.backend.keras_compat import (
    all_layers,
    exact_products,
    recorded_calls,
    without_cudnn,
)
from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.models.causality import has_state
from keras_attnmem.models.graphs import input_names, input_structure, is_functional, named_outputs
from keras_attnmem.serving import padding
from keras_attnmem.serving.samples import as_request, made_up, spec_of
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.serving.streaming import streaming_signatures
from keras_attnmem.serving.versions import publish

Specs = dict[str, tf.TensorSpec]
Layers = list[keras.Layer]


def export(
    model: Any, directory: FilePath, *, sample: Any = None, check_padding: bool = True
) -> Path:
    """Writes `model` as the next numbered version in `directory`, for TF Serving.

    `serving_default` takes any batch size, and any size on the dimensions that the model's
    inputs leave as `None`. Inputs keep their names, and a sole unnamed one is `inputs`. A sole
    output is `outputs`; a dict keeps its keys; a list is `outputs_0`, `outputs_1` and so on.

    A causal model also gets `step` and `steps`, which take one step or a chunk of steps and `state`
    (zeros at first), and return the outputs and the next `state`. If a model that remembers earlier
    steps gets neither, a warning gives its `models.streaming_obstacles`.

    Args:
        model: a Keras model; a function of tensors, whose parameters name the inputs; or a dict
            of either, by the names of the signatures. The weights and tables that a function uses
            are found and stored.
        directory: the model's base path; it is made if need be.
        sample: a batch of inputs, as `model.predict` takes it, on which the export is checked
            before it is published. For several signatures, a dict of them. By default one is made
            up. A subclassed model or a function needs one: all dimensions are then dynamic
            (`None`), but for the last of floating-point inputs. For other shapes, give a
            `tf.function` with an `input_signature`.
        check_padding: whether to refuse a model that masks an input of dynamic length, and yet
            gives another result when that is padded.

    Returns:
        The folder of the new version.

    Example:

    ```python
    model = keras.Sequential([keras.Input((None, 3)), keras_attnmem.DNC(2)])
    keras_attnmem.export(model, "models/mine")  # models/mine/1
    ```
    """
    if not ON_TENSORFLOW:
        raise InputError("Exporting needs Keras's TensorFlow back end: KERAS_BACKEND=tensorflow.")
    if isinstance(model, Mapping):
        targets, samples = model, {} if sample is None else sample
        if not targets or not all(isinstance(n, str) and n.isidentifier() for n in targets):
            raise checks.refuse("model", "a dict with names such as 'serving_default'", list(model))
        if not isinstance(samples, Mapping) or samples.keys() - targets.keys():
            raise checks.refuse(
                "sample", f"a dict with keys among {list(targets)}", f"{sample!r:.60}"
            )
    else:
        targets, samples = {"serving_default": model}, {"serving_default": sample}
    return _export(targets, samples, directory, check_padding)


@exact_products()
def _export(
    targets: Mapping[str, Any], samples: Mapping[str, Any], directory: FilePath, check_padding: bool
) -> Path:
    signatures: dict[str, Signature] = {}
    owners: list[Any] = []
    layers: Layers = []
    for name, target in targets.items():
        signature, used, readers = _checked_on_sample(_signature(target, samples.get(name)))
        with without_cudnn(used):
            resources = [target] if is_functional(target) else _resources(signature)
        is_layer = isinstance(target, keras.Layer)
        masked = padding.masked_inputs(target, used, readers, signature.specs)
        if check_padding:
            padding.check_padding(signature, used, masked)
        signatures[name] = padding.with_a_step(signature, target, masked) if is_layer else signature
        owners, layers = owners + resources, layers + used
    default = targets.get("serving_default")
    if isinstance(default, keras.Layer) and "step" not in signatures:
        signatures = _streaming(default, signatures["serving_default"].specs) | signatures
    with without_cudnn(layers):
        return publish(signatures, {id(owner): owner for owner in owners}.values(), directory)


def _signature(target: Any, sample: Any) -> Signature:
    if isinstance(target, keras.Layer):
        _refuse_what_cannot_be_served(target)
    if is_functional(target):
        specs, run = _of_functional_model(target)
    elif isinstance(target, keras.Layer) and sample is not None:
        specs, run = _of_subclassed_model(target, sample)
    elif callable(target) and (sample is not None or getattr(target, "input_signature", None)):
        specs, run = _of_function(target, sample)
    else:
        expected = "a model that starts with keras.Input, or a model or function with a `sample`"
        raise checks.refuse("model", expected, target)

    return Signature(lambda inputs: named_outputs(run(inputs)), specs, as_request(sample, specs))


def _checked_on_sample(signature: Signature) -> tuple[Signature, Layers, dict[str, Layers]]:
    """`signature` with what its sample gives, the layers that it runs, and for each input those
    that are called on it."""
    inputs = signature.inputs()
    try:
        with recorded_calls() as calls:
            expected = signature.function(inputs)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        shapes = [x.shape for x in signature.sample.values()]
        raise InputError(
            f"The model fails on inputs of shapes {shapes}, so its export cannot be checked. "
            "Pass a batch that it accepts as `sample`."
        ) from error
    called = {id(layer): layer for layer, _ in calls}.values()
    used = [part for layer in called for part in all_layers(layer)]
    readers = {name: [layer for layer, y in calls if y is x] for name, x in inputs.items()}
    weights = {id(w): w for layer in called for w in layer.weights if w.dtype == "float32"}
    return signature._replace(expected=expected, weights=list(weights.values())), used, readers


def _of_functional_model(model: keras.Model) -> tuple[Specs, Callable[[Arrays], Any]]:
    structure, names = input_structure(model), input_names(model)
    inputs = keras.tree.flatten(structure)
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in inputs]

    def run(named: Arrays) -> Any:
        given = keras.tree.pack_sequence_as(structure, [named[name] for name in names])
        return model(given, training=False)

    return dict(zip(names, specs, strict=True)), run


def _of_subclassed_model(model: keras.Layer, sample: Any) -> tuple[Specs, Callable[[Arrays], Any]]:
    if isinstance(sample, dict):
        return {n: spec_of(x) for n, x in sample.items()}, lambda x: model(x, training=False)
    is_several = isinstance(sample, list | tuple) and len(sample) > 1
    if is_several and all(hasattr(x, "shape") for x in sample):
        specs = {f"inputs_{i}": spec_of(x) for i, x in enumerate(sample)}
        return specs, lambda x: model([x[name] for name in specs], training=False)
    return {"inputs": spec_of(sample)}, lambda x: model(x["inputs"], training=False)


def _of_function(function: Any, sample: Any) -> tuple[Specs, Callable[[Arrays], Any]]:
    plain = getattr(function, "python_function", function)  # An earlier trace may hold cuDNN.
    parameters = inspect.signature(plain).parameters
    names = [name for name, p in parameters.items() if p.default is p.empty]
    if declared := getattr(function, "input_signature", None):
        specs = dict(zip(parameters, declared, strict=False))
    elif isinstance(sample, dict) and set(names) <= sample.keys() <= parameters.keys():
        specs = {name: spec_of(batch) for name, batch in sample.items()}
    elif len(names) == 1 and not isinstance(sample, dict):
        specs = {names[0]: spec_of(sample)}
    else:
        raise checks.refuse("sample", f"a dict of batches for {names}", f"{sample!r:.60}")
    return specs, lambda inputs: plain(**inputs)


def _resources(signature: Signature) -> list[Any]:
    """The variables and tables that the signature uses."""
    try:
        traced = tf.function(signature.function).get_concrete_function(signature.specs)
    except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
        shapes = {name: tuple(spec.shape) for name, spec in signature.specs.items()}
        raise InputError(
            f"The model runs on its sample, but cannot be made a graph for the shapes {shapes}. "
            "Use tensor operations alone, or fix sizes in a `tf.function`'s `input_signature`."
        ) from error
    parents = (getattr(handle, "_parent_trackable", None) for handle in traced.captured_inputs)
    return [*traced.variables, *(parent() for parent in parents if parent)]


def _streaming(model: keras.Layer, specs: Specs) -> dict[str, Signature]:
    """A model that cannot stream is still exported."""
    try:
        return streaming_signatures(model, [made_up(spec) for spec in specs.values()])
    except (ValueError, TypeError, tf.errors.OpError) as error:
        if any(map(has_state, all_layers(model))):
            logging.getLogger(__name__).warning(f"The export has no `step` signature. {error}")
        return {}


def _refuse_what_cannot_be_served(model: keras.Layer) -> None:
    layers = all_layers(model)
    if any(isinstance(x, TimeDistributed) and _has_dynamic_length(x, model) for x in layers):
        raise InputError(
            "Keras's TimeDistributed gives wrong results in an export of dynamic length. Apply "
            "the inner layer to the sequence directly, or give keras.Input a fixed length."
        )
    if any(getattr(layer, "stateful", False) for layer in layers):
        raise InputError(
            "A stateful layer would share its state between all clients. Export a copy built "
            "with stateful=False, and stream through its `step` signature."
        )


def _has_dynamic_length(layer: keras.Layer, model: keras.Layer) -> bool:
    if hasattr(layer, "input"):
        return keras.tree.flatten(layer.input)[0].shape[1] is None
    # It is inside a subclass. In a subclassed model, every length is dynamic.
    return not is_functional(model) or any(x.shape[1:2] == (None,) for x in model.inputs)
