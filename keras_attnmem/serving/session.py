"""Running an export as TF Serving does: through the Session loader, with no Python objects."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_attnmem.errors import InputError, reason
from keras_attnmem.serving.signature import Arrays

_PATTERN_SIGNS = "*?[\\"


@contextlib.contextmanager
def open_session(version: Path) -> Iterator[Callable[[str, Arrays], Arrays]]:
    """Yields `run(signature, inputs)` for the SavedModel in `version`. Threads may share it."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with contextlib.closing(session), _plainly_named(Path(version)) as folder:
        with session.graph.as_default():
            loader = tf.compat.v1.saved_model.loader
            # Importing the graph by itself would log that the loader is deprecated.
            load = getattr(loader.load, "__wrapped__", loader.load)
            signatures = load(session, ["serve"], str(folder)).signature_def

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


def reads_as_pattern(path: Path) -> bool:
    """Whether TensorFlow, which looks for weights by a glob pattern, would misread `path`."""
    return any(sign in path.as_posix() for sign in _PATTERN_SIGNS)


@contextlib.contextmanager
def _plainly_named(version: Path) -> Iterator[Path]:
    """`version`, or a temporary copy if its path would be misread. Escaping cannot help, since
    the same string is first matched as a pattern and then opened as a name."""
    if not reads_as_pattern(version):
        yield version
        return
    with tempfile.TemporaryDirectory() as scratch:
        problem = f"TensorFlow cannot load from {version}, whose path has one of {_PATTERN_SIGNS}"
        advice = "Rename the folder, or set TMPDIR to one with room and a plain name."
        if reads_as_pattern(copy := Path(scratch, "export")):
            raise InputError(f"{problem}, nor from a copy in {scratch}. {advice}")
        try:
            shutil.copytree(version, copy)
        except OSError as error:
            raise InputError(f"{problem}, and a copy failed: {reason(error)}. {advice}") from error
        yield copy
