"""Publishing a SavedModel as the next numbered version."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.serving.session import check_export
from keras_attnmem.serving.signature import Signature

FORMAT_VERSION = 1
FORMAT_FILE = Path("assets.extra", "keras_attnmem_format")


def publish(signatures: dict[str, Signature], owners: Iterable[Any], directory: FilePath) -> Path:
    """Writes, checks and only then numbers an export, since TF Serving loads any numeric folder
    at once, complete or not. `owners` are the models and tables that the signatures use."""
    directory = Path(directory)
    archive = keras.export.ExportArchive()
    for owner in owners:
        archive.track(owner)
    for name, signature in signatures.items():
        specs = {key: tf.TensorSpec(s.shape, s.dtype, key) for key, s in signature.specs.items()}
        archive.add_endpoint(name, signature.function, [specs])
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=directory) as scratch:
            draft = Path(scratch, "draft")
            archive.write_out(str(draft), verbose=False)
            (draft / FORMAT_FILE.parent).mkdir()
            (draft / FORMAT_FILE).write_text(f"{FORMAT_VERSION}\n")
            check_export(draft, signatures)
            return _take_next_number(draft, directory)
    except OSError as error:
        raise InputError(f"Cannot write an export in {directory}: {error.strerror}.") from error


def _take_next_number(draft: Path, directory: Path) -> Path:
    while True:
        numbers = [int(path.name) for path in directory.iterdir() if path.name.isdecimal()]
        version = directory / str(max(numbers, default=0) + 1)
        try:
            return draft.rename(version)
        except OSError:
            if not version.exists():  # Otherwise another export has just taken this number.
                raise
