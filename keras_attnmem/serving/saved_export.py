"""Reading an export's folder: what it is, and what it answers."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_attnmem.data.given import as_columns
from keras_attnmem.data.lines import FilePath
from keras_attnmem.data.pipelines import like_sizes
from keras_attnmem.errors import InputError, reason
from keras_attnmem.serving.compatibility import numbered
from keras_attnmem.serving.session import open_session
from keras_attnmem.serving.signature import Arrays, as_rows, described, first_instance
from keras_attnmem.serving.versions import INFO_FILE, WARM_UP_FILE
from keras_attnmem.text.words import tensorflow_text

BATCH_SIZE = 128


class SavedExport:
    """The SavedModel in the folder `version`."""

    def __init__(self, version: Path) -> None:
        self.version = version
        try:
            saved = SavedModel.FromString((version / "saved_model.pb").read_bytes())
            self._signatures = saved.meta_graphs[0].signature_def
        except (DecodeError, IndexError) as error:
            raise InputError(f"{version} is damaged. Export the model again.") from error

    @classmethod
    def at(cls, path: FilePath) -> "SavedExport | None":
        """That in `path`, or the newest of its numbered versions, if there is one."""
        versions = numbered(Path(path)) if Path(path).is_dir() else {}
        version = versions[max(versions)] if versions else Path(path)
        return cls(version) if (version / "saved_model.pb").is_file() else None

    def specs(self, name: str, side: str = "inputs") -> dict[str, tf.TensorSpec]:
        """The `inputs` or `outputs` of a signature."""
        if name not in self._signatures:
            raise InputError(f"{self.version} has no signature {name!r}.")
        tensors = sorted(getattr(self._signatures[name], side).items())
        return {k: tf.TensorSpec(tf.TensorShape(x.tensor_shape), x.dtype) for k, x in tensors}

    def info(self) -> dict[str, Any]:
        """As `Task.info`, of which an export of a task holds a copy."""
        file, names = self.version / INFO_FILE, sorted(self._signatures)
        size = sum(path.stat().st_size for path in self.version.rglob("*") if path.is_file())
        try:
            found = json.loads(file.read_bytes()) if file.exists() else {}
            requests = self.warm_up_requests() if (self.version / WARM_UP_FILE).exists() else {}
        except (ValueError, DecodeError, tf.errors.OpError) as error:
            raise InputError(f"{self.version} is damaged. Export the model again.") from error
        found = {"export": str(self.version), **found}
        found["sizes"] = {**found.get("sizes", {}), "bytes": size}
        found["signatures"] = {
            name: described(self.specs(name), self.specs(name, "outputs"))
            for name in names
            if not name.startswith("__")
        }
        if "serving_default" in requests:
            found["request"] = {"instances": [first_instance(requests["serving_default"])]}
        return found

    def warm_up_requests(self) -> dict[str, Arrays]:
        """The inputs of each signature's warm-up request."""
        records = tf.data.TFRecordDataset(str(self.version / WARM_UP_FILE)).as_numpy_iterator()
        logged = [PredictionLog.FromString(record).predict_log.request for record in records]
        return {
            request.model_spec.signature_name: {
                key: tf.make_ndarray(x) for key, x in request.inputs.items()
            }
            for request in logged
        }

    @contextlib.contextmanager
    def predicting(self, name: str) -> Iterator[Callable[..., list[Arrays]]]:
        """Yields `predict(**columns)`, which gives each row's outputs of a signature."""
        specs = self.specs(name)
        is_text = all(spec == tf.TensorSpec([None], tf.string) for spec in specs.values())
        if any(spec.dtype == tf.string for spec in specs.values()):
            tensorflow_text()  # It registers its ops.

        def predict(**columns: list[Any]) -> list[Arrays]:
            if is_text:
                columns = as_columns(**columns)
            rows = [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]
            sizes = [sum(map(len, row.values())) if is_text else 0 for row in rows]
            found: dict[int, Arrays] = {}
            for part in like_sizes(sizes, BATCH_SIZE if is_text else 1):
                try:
                    batch = {
                        key: np.array([rows[i][key] for i in part], spec.dtype.as_numpy_dtype)
                        for key, spec in specs.items()
                    }
                    found.update(zip(part, as_rows(run(name, batch)), strict=True))
                except (ValueError, TypeError, OverflowError, tf.errors.OpError) as error:
                    expected = described(specs, {})["inputs"]
                    raise InputError(f"expected one row of {expected}.") from error
            return [found[index] for index in range(len(rows))]

        with contextlib.ExitStack() as stack:
            try:
                run = stack.enter_context(open_session(self.version))
            except (RuntimeError, ValueError, tf.errors.OpError) as error:
                raise InputError(f"Cannot load {self.version}: {reason(error):.200}") from error
            yield predict
