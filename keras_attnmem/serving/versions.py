"""Publishing a SavedModel as the next numbered version."""

import json
import logging
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_attnmem.backend.export_ops import replace_small_ops
from keras_attnmem.backend.keras_compat import exact_products, without_cudnn
from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError, reason
from keras_attnmem.serving.compatibility import numbered
from keras_attnmem.serving.session import reads_as_pattern
from keras_attnmem.serving.signature import Signature
from keras_attnmem.serving.verification import verify

FORMAT_VERSION = 1
FORMAT_FILE = Path("assets.extra", "keras_attnmem_format")
INFO_FILE = Path("assets.extra", "keras_attnmem_info.json")
WARM_UP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
WARM_UP_ROWS = 2


@exact_products()
def publish(
    signatures: dict[str, Signature],
    owners: Collection[Any],
    directory: FilePath,
    info: dict[str, Any] | None = None,
) -> Path:
    """Writes, checks and only then numbers an export, since TF Serving loads any numeric folder
    at once, complete or not. `owners` are the models and tables that the signatures use, and
    `info` is stored beside them as JSON."""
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
            with without_cudnn(owner for owner in owners if isinstance(owner, keras.Layer)):
                archive.write_out(str(draft), verbose=False)
            replace_small_ops(draft)
            (draft / FORMAT_FILE.parent).mkdir()
            (draft / FORMAT_FILE).write_text(f"{FORMAT_VERSION}\n")
            if info is not None:
                (draft / INFO_FILE).write_text(json.dumps(info, indent=1) + "\n")
            _write_warm_up(draft / WARM_UP_FILE, signatures)
            verify(draft, signatures)
            version = _take_next_number(draft, directory)
    except (OSError, tf.errors.OpError) as error:
        raise InputError(f"Cannot write an export in {directory}: {reason(error)}.") from error
    if reads_as_pattern(version):
        logging.getLogger(__name__).warning(
            f"TensorFlow's loaders read {directory} as a glob pattern, and will miss its weights. "
            "For TF Serving or tf.saved_model.load, mount or copy it under a plain name."
        )
    return version


def _write_warm_up(path: Path, signatures: dict[str, Signature]) -> None:
    """A request for each signature, which TF Serving runs before the version takes traffic."""
    with tf.io.TFRecordWriter(str(path)) as records:
        for name, signature in signatures.items():
            rows = {key: x[:WARM_UP_ROWS].numpy() for key, x in signature.inputs().items()}
            inputs = {key: tf.make_tensor_proto(x) for key, x in rows.items()}
            request = {"model_spec": {"signature_name": name}, "inputs": inputs}
            records.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def _take_next_number(draft: Path, directory: Path) -> Path:
    while True:
        version = directory / str(max(numbered(directory), default=0) + 1)
        try:
            return draft.rename(version)
        except OSError:
            if not version.exists():  # Otherwise another export has just taken this number.
                raise
