"""Padding in a user's export: it must change no result, and a batch may have no steps."""

import contextlib
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.layers import RNN, Bidirectional, Embedding, Masking, TextVectorization

from keras_attnmem.backend.keras_compat import all_layers, readers_of
from keras_attnmem.errors import InputError
from keras_attnmem.layers.memory.base_rnn import has_own_loop
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.serving.verification import HALF_TOLERANCE, agree

_STEPS = 5


def masked_inputs(
    model: Any,
    used: list[keras.Layer],
    readers: dict[str, list[keras.Layer]],
    specs: dict[str, tf.TensorSpec],
) -> dict[str, Any]:
    """The padding of each input of dynamic length that a model or function masks, from the layers
    that it has `used` and those that are the `readers` of each input. That of text is None."""
    found: dict[str, Any] = {}
    if inputs := getattr(model, "inputs", None):
        readers = dict(zip(specs, map(readers_of, inputs), strict=False))
    for name, spec in specs.items():
        # Of several inputs, only one that goes straight to a masking layer is known to be masked.
        is_direct = len(specs) > 1 and spec.dtype != tf.string
        direct = [y for x in readers[name] if isinstance(x, keras.Layer) for y in all_layers(x)]
        layers = direct if is_direct and (inputs or not isinstance(model, keras.Layer)) else used
        embeddings = [x for x in layers if isinstance(x, Embedding) and x.mask_zero]
        maskings = [x for x in layers if isinstance(x, Masking)]
        if spec.dtype == tf.string:
            if embeddings and any(isinstance(x, TextVectorization) for x in layers):
                found[name] = None
        elif _is_dynamic(spec):
            holds_ids = spec.dtype.is_integer or spec.shape.rank == 2
            if holds_ids and embeddings:
                found[name] = 0
            elif maskings and not holds_ids:
                found[name] = maskings[0].mask_value
    return found


def _is_dynamic(spec: tf.TensorSpec) -> bool:
    return spec.dtype != tf.string and spec.shape[1:2].as_list() == [None]


def with_a_step(signature: Signature, model: keras.Layer, masked: dict[str, Any]) -> Signature:
    """`signature`, for a model that runs Keras's recurrent loop, which fails on zero steps. Ids and
    numbers then get one step of padding. Text gets one more row, with a word, which is not shown.
    """
    layers, serve = all_layers(model), signature.function
    if not any(isinstance(x, RNN) and not has_own_loop(x) for x in layers):
        return signature

    def guarded(inputs: Arrays) -> Arrays:
        inputs = dict(inputs)
        for name, spec in signature.specs.items():
            if _is_dynamic(spec):
                steps = tf.cast(tf.shape(inputs[name])[1] == 0, tf.int32)
                inputs[name] = _padded(inputs[name], steps, masked.get(name, 0))
        if not any(isinstance(x, TextVectorization) for x in layers):
            return serve(inputs)
        more = {name: tf.concat([x, _spare_row(x)], axis=0) for name, x in inputs.items()}
        return {name: y[:-1] for name, y in serve(more).items()}

    return signature._replace(function=guarded)


def check_padding(signature: Signature, layers: list[keras.Layer], masked: dict[str, Any]) -> None:
    """Raises `InputError` if the first row of the sample gives another result when it is padded."""
    row = {name: x[:1] for name, x in signature.inputs().items()}
    expected = signature.function(row) if masked else {}
    is_half = any(x.compute_dtype.endswith("float16") for x in layers)
    for name, value in masked.items():
        if value is None:  # Text is padded to the length of the longest row.
            padded = {key: tf.concat([x, x], axis=0) for key, x in row.items()}
            padded[name] = tf.concat([row[name], row[name] + " more" * _STEPS], axis=0)
            found = signature.function(padded)
        else:
            found = _run_padded(signature, row, name, masked)
        for key in (key for key in found if np.ndim(found[key])):
            if not _is_part_of(np.asarray(expected[key]), np.asarray(found[key])[:1], is_half):
                raise InputError(
                    f"Padding the input {name!r} changes the output {key!r}, so a reply would "
                    "depend on the other rows of its batch, and the export was not published. "
                    f"{_advice(layers)} If it is meant, export with check_padding=False."
                )


def _run_padded(signature: Signature, row: Arrays, name: str, masked: dict[str, Any]) -> Arrays:
    """The result with the input `name` padded: alone, or else with all that are as long."""
    length = row[name].shape[1]
    as_long = [
        n for n, s in signature.specs.items() if _is_dynamic(s) and row[n].shape[1] == length
    ]
    for names in ([name], as_long):
        padded = {n: _padded(row[n], _STEPS, masked.get(n, 0)) for n in names}
        with contextlib.suppress(ValueError, tf.errors.InvalidArgumentError):
            return signature.function(row | padded)
    raise InputError(
        f"The model fails when the input {name!r} is padded by {_STEPS} steps, so the export was "
        "not published. Pass a shorter `sample`, give the input a fixed length, or if no client "
        "pads it, export with check_padding=False."
    )


def _advice(layers: list[keras.Layer]) -> str:
    recurrent = [x for x in layers if isinstance(x, RNN | Bidirectional)]
    droppers = [x for x in recurrent if x.return_sequences and not x.supports_masking]
    if not droppers:
        return (
            "A layer such as Conv1D or Flatten ignores or drops the mask: pass it to those after."
        )
    return (
        f"The layer {droppers[0].name!r} drops the mask: pass it yourself to the layers after, or "
        "set that layer's `supports_masking = True`. DNC and NTM pass it on, unlike RNN(DNCCell)."
    )


def _is_part_of(expected: np.ndarray, found: np.ndarray, is_half: bool) -> bool:
    """Whether `found` starts with `expected`, or as after `go_backwards`, ends with it."""
    first = found[tuple(slice(size) for size in expected.shape)]
    last = found[
        tuple(slice(n - size, n) for size, n in zip(expected.shape, found.shape, strict=True))
    ]
    return any(agree(expected, part, HALF_TOLERANCE if is_half else 1e-4) for part in (first, last))


def _padded(x: tf.Tensor, steps: Any, value: Any) -> tf.Tensor:
    widths = [[0, 0], [0, steps], *[[0, 0]] * (x.shape.rank - 2)]
    return tf.pad(x, widths, constant_values=tf.cast(value, x.dtype))


def _spare_row(x: tf.Tensor) -> tf.Tensor:
    shape = tf.concat([[1], tf.shape(x)[1:]], axis=0)
    return tf.fill(shape, "a") if x.dtype == tf.string else tf.zeros(shape, x.dtype)
