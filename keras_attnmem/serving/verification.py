"""The checks that an export must pass before it is published."""

import logging
from pathlib import Path

import numpy as np

from keras_attnmem.errors import InputError
from keras_attnmem.serving.compatibility import find_problems
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import Signature


def verify(version: Path, signatures: dict[str, Signature]) -> None:
    """Raises `InputError` unless the stock server can load the export, and each signature gives on
    its sample what Keras gives. What only gRPC or another release can serve gets a warning, and so
    does a tie that the export breaks another way."""
    problems = find_problems(version)
    if fatal := [problem.message for problem in problems if problem.is_fatal]:
        raise InputError(
            f"TF Serving would reject the export, so it was not published. {' '.join(fatal)}"
        )
    warnings = [problem.message for problem in problems]
    replies = run_in_session(version, {name: s.sample for name, s in signatures.items()})
    for name, signature in signatures.items():
        size = len(next(iter(signature.sample.values())))
        for key in (key for key, x in replies[name].items() if np.shape(x)[:1] != (size,)):
            raise InputError(
                f"The output {key!r} of {name!r} has not one row for each of the batch, so the "
                "export was not published. Make its first axis the batch."
            )
        reordered = []
        for key, expected in (signature.expected or signature.function(signature.inputs())).items():
            expected, found = np.asarray(expected), replies[name][key]
            if _agree(expected, found):
                continue
            if not _is_reordered(expected, found) or not _repeats(signature, key, expected):
                raise InputError(
                    f"The output {key!r} of the signature {name!r} is not finite or differs from "
                    "the Keras model's, so the export was not published. Check the model for "
                    "NaN weights, and for layers that are random or stateful outside training. "
                    "In a DNC, rounding grows over a long sequence: try a shorter `sample`."
                )
            reordered.append(key)
        if reordered:
            warnings.append(
                f"The signature {name!r} gives the Keras model's values in another order in "
                f"{reordered}, as when rounding makes a DNC take another of equally free slots."
            )
    for warning in warnings:
        logging.getLogger(__name__).warning(warning)


def _is_reordered(expected: np.ndarray, found: np.ndarray) -> bool:
    """Whether the two are vectors of floats that agree but for the order on their last axis."""
    has_vectors = expected.ndim > 1 and expected.dtype.kind == "f"
    return has_vectors and _agree(np.sort(expected), np.sort(found))


def _repeats(signature: Signature, key: str, expected: np.ndarray) -> bool:
    """Whether Keras gives `expected` once more, which a random or stateful layer does not."""
    return _agree(expected, np.asarray(signature.function(signature.inputs())[key]))


def _agree(expected: np.ndarray, found: np.ndarray) -> bool:
    if expected.shape != found.shape or expected.dtype.kind in "OSUiub":
        return np.array_equal(expected, found)
    tolerance = 1e-3 if expected.dtype.itemsize > 2 else 5e-2
    expected, found = expected.astype("float64"), found.astype("float64")
    return bool(np.isfinite(found).all() and np.allclose(found, expected, tolerance, tolerance))
