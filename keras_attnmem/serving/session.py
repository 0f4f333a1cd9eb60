"""Running an export as TF Serving does: through the Session loader, with no Python objects."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays, Signature


def run_in_session(version: Path, requests: dict[str, Arrays]) -> dict[str, Arrays]:
    """The outputs of each named signature of the SavedModel in `version`."""
    replies = {}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        loader = tf.compat.v1.saved_model.loader
        # Importing the graph by itself would log that the loader is deprecated.
        graph = getattr(loader.load, "__wrapped__", loader.load)(session, ["serve"], str(version))
        for name, inputs in requests.items():
            found = graph.signature_def[name]
            replies[name] = session.run(
                {key: output.name for key, output in found.outputs.items()},
                {found.inputs[key].name: np.asarray(value) for key, value in inputs.items()},
            )
    return replies


def check_export(version: Path, signatures: dict[str, Signature]) -> None:
    """Raises `InputError` unless each signature gives on its sample what Keras gives."""
    replies = run_in_session(version, {name: s.sample for name, s in signatures.items()})
    for name, signature in signatures.items():
        inputs = {k: tf.constant(v, signature.specs[k].dtype) for k, v in signature.sample.items()}
        for key, expected in (signature.expected or signature.function(inputs)).items():
            if not _agree(np.asarray(expected), replies[name][key]):
                raise InputError(
                    f"The output {key!r} of the signature {name!r} is not finite or differs from "
                    "the Keras model's, so the export was not published. Check the model for "
                    "NaN weights, and for layers that are random or stateful outside training."
                )


def _agree(expected: np.ndarray, found: np.ndarray) -> bool:
    if expected.shape != found.shape or expected.dtype.kind in "OSUiub":
        return np.array_equal(expected, found)
    tolerance = 1e-3 if expected.dtype.itemsize > 2 else 5e-2
    expected, found = expected.astype("float64"), found.astype("float64")
    return bool(np.isfinite(found).all() and np.allclose(found, expected, tolerance, tolerance))
