"""Running an export as TF Serving does: through the Session loader, with no Python objects."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_attnmem.serving.signature import Arrays


@contextlib.contextmanager
def open_session(version: Path) -> Iterator[Callable[[str, Arrays], Arrays]]:
    """Yields `run(signature, inputs)` for the SavedModel in `version`. Threads may share it."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with contextlib.closing(session):
        with session.graph.as_default():
            loader = tf.compat.v1.saved_model.loader
            # Importing the graph by itself would log that the loader is deprecated.
            load = getattr(loader.load, "__wrapped__", loader.load)
            signatures = load(session, ["serve"], str(version)).signature_def

        def run(name: str, inputs: Arrays) -> Arrays:
            found = signatures[name]
            return session.run(
                {key: output.name for key, output in found.outputs.items()},
                {found.inputs[key].name: np.asarray(value) for key, value in inputs.items()},
            )

        yield run


def run_in_session(version: Path, requests: dict[str, Arrays]) -> dict[str, Arrays]:
    """The outputs of each named signature of the SavedModel in `version`."""
    with open_session(version) as run:
        return {name: run(name, inputs) for name, inputs in requests.items()}
