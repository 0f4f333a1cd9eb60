"""The checks that an export must pass before it is published."""

import logging
from pathlib import Path

import keras
import numpy as np

from keras_attnmem.errors import InputError
from keras_attnmem.serving.compatibility import find_problems
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import Arrays, Signature

HALF_TOLERANCE = 5e-2
NUDGE, NUM_NUDGES = 1e-6, 12


def verify(version: Path, signatures: dict[str, Signature]) -> None:
    """Raises `InputError` unless the stock server can load the export, and each signature gives on
    its sample what Keras gives. What only gRPC or another release can serve gets a warning."""
    problems = find_problems(version)
    if fatal := [problem.message for problem in problems if problem.is_fatal]:
        raise InputError(
            f"TF Serving would reject the export, so it was not published. {' '.join(fatal)}"
        )
    replies = run_in_session(version, {name: s.sample for name, s in signatures.items()})
    for name, signature in signatures.items():
        size = len(next(iter(signature.sample.values())))
        for key in (key for key, x in replies[name].items() if np.shape(x)[:1] != (size,)):
            raise InputError(
                f"The output {key!r} of {name!r} has not one row for each of the batch, so the "
                "export was not published. Make its first axis the batch."
            )
        if wrong := _differing_output(signature, replies[name]):
            raise InputError(
                f"The output {wrong!r} of the signature {name!r} is not finite or differs from "
                "the Keras model's, so the export was not published. Check the model for "
                "NaN weights, and for layers that are random or stateful outside training. "
                "In a DNC, rounding grows over a long sequence: try a shorter `sample`."
            )
    for problem in problems:
        logging.getLogger(__name__).warning(problem.message)


def _differing_output(signature: Signature, reply: Arrays) -> str | None:
    """Rounding can tip a choice in a rare row, as between a DNC's slots. That row is right if the
    model gives it too, once its weights are moved by as little as rounding moves them."""

    def right_rows(outputs: Arrays) -> dict[str, np.ndarray]:
        return {key: _right_rows(np.asarray(y), reply[key]) for key, y in outputs.items()}

    inputs, rng = signature.inputs(), np.random.default_rng(0)
    expected = signature.expected or signature.function(inputs)
    by_output = right_rows(expected)
    is_right = np.all(list(by_output.values()), axis=0)
    for _ in range(NUM_NUDGES if signature.weights else 0):
        if is_right.all() or not _is_repeated(expected, signature.function(inputs)):
            break
        factors = [1 + NUDGE * rng.uniform(-1, 1, w.shape) for w in signature.weights]
        nudged = [(w, w.numpy() * x) for w, x in zip(signature.weights, factors, strict=True)]
        with keras.StatelessScope(nudged):
            is_right |= np.all(list(right_rows(signature.function(inputs)).values()), axis=0)
    return next((key for key, rows in by_output.items() if not np.all(rows | is_right)), None)


def _is_repeated(first: Arrays, second: Arrays) -> bool:
    """A random model would give any row sooner or later."""
    return all(agree(np.asarray(y), np.asarray(second[key])) for key, y in first.items())


def agree(expected: np.ndarray, found: np.ndarray, tolerance: float = 1e-3) -> bool:
    """Whether floats are equal within a relative `tolerance`, and all else exactly. Near 0 they
    may differ by a tenth of that share of the largest value, and never by more than `tolerance`."""
    expected, found = np.atleast_1d(expected, found)
    return expected.shape == found.shape and bool(_right_rows(expected, found, tolerance).all())


def _right_rows(expected: np.ndarray, found: np.ndarray, tolerance: float = 1e-3) -> np.ndarray:
    """Whether each row would `agree`."""
    if expected.shape != found.shape:
        return np.zeros(len(found), bool)
    if expected.dtype.kind in "OSUiub":
        is_close = expected == found
    else:
        tolerance = tolerance if expected.dtype.itemsize > 2 else HALF_TOLERANCE
        expected, found = expected.astype("float64"), found.astype("float64")
        margin = tolerance * min(np.abs(expected).max(initial=0) / 10, 1)
        is_close = np.isfinite(found) & np.isclose(found, expected, tolerance, margin)
    return is_close.all(axis=tuple(range(1, found.ndim)))
