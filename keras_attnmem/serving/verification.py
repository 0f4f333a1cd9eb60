"""The checks that an export must pass before it is published."""

import logging
from pathlib import Path

import numpy as np

from keras_attnmem.errors import InputError
from keras_attnmem.serving.compatibility import find_problems
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import Signature

HALF_TOLERANCE = 5e-2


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
        for key, expected in (signature.expected or signature.function(signature.inputs())).items():
            if not agree(np.asarray(expected), replies[name][key]):
                raise InputError(
                    f"The output {key!r} of the signature {name!r} is not finite or differs from "
                    "the Keras model's, so the export was not published. Check the model for "
                    "NaN weights, and for layers that are random or stateful outside training. "
                    "In a DNC, rounding grows over a long sequence: try a shorter `sample`."
                )
    for problem in problems:
        logging.getLogger(__name__).warning(problem.message)


def agree(expected: np.ndarray, found: np.ndarray, tolerance: float = 1e-3) -> bool:
    """Whether floats are equal within a relative `tolerance`, and all else exactly. Near 0 they
    may differ by a tenth of that share of the largest value, and never by more than `tolerance`."""
    if expected.shape != found.shape or expected.dtype.kind in "OSUiub":
        return np.array_equal(expected, found)
    tolerance = tolerance if expected.dtype.itemsize > 2 else HALF_TOLERANCE
    expected, found = expected.astype("float64"), found.astype("float64")
    margin = tolerance * min(np.abs(expected).max(initial=0) / 10, 1)
    return bool(np.isfinite(found).all() and np.allclose(found, expected, tolerance, margin))
