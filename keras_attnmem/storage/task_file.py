"""A task as one `.keras` file."""

import contextlib
import errno
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import keras

from keras_attnmem.errors import InputError
from keras_attnmem.layers.registry import register
from keras_attnmem.storage import migrations
from keras_attnmem.storage.files import replacing

FORMAT_VERSION = 3
MAX_EXPANSION = 100
"""Keras stores its archives uncompressed, so no task unpacks to this many times its size."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)


class Description(NamedTuple):
    """All of a task but its weights."""

    task: str
    settings: dict[str, Any]
    metadata: dict[str, Any]
    """What training found in the data, such as the words, and the network's arguments. Files hold
    it under the key `facts`."""
    training: dict[str, Any] = {}
    """The `data` that it was trained on, and the `metrics` of its weights, for `info`."""


@register
class TaskFile(keras.Model):
    """What Keras saves: a task's description as the configuration, and its network's weights."""

    def __init__(self, description: dict[str, Any], network: keras.Model | None = None) -> None:
        super().__init__(name="task")
        self._description = json.dumps(description)
        self.network = network
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {"description": json.loads(self._description)}


def write_task(path: Path, description: Description, network: keras.Model) -> None:
    """Saves a task, replacing `path` in one step."""
    stored = {
        "format_version": FORMAT_VERSION,
        "task": description.task,
        "settings": description.settings,
        "facts": description.metadata,
        "training": description.training,
    }
    with replacing(path) as draft:
        TaskFile(stored, network).save(draft)


class StoredTask:
    """A task's file as it was when it was opened, whatever has replaced it since. Its
    `description` is plain JSON: nothing in the file is run."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path = path
        try:
            self._archive = zipfile.ZipFile(file)
            unpacked = sum(member.file_size for member in self._archive.infolist())
            if unpacked > MAX_EXPANSION * os.fstat(file.fileno()).st_size:
                raise zipfile.LargeZipFile
            stored = json.loads(self._archive.read("config.json"))["config"]["description"]
            self._version = int(stored["format_version"])
        except zipfile.LargeZipFile:
            raise InputError(
                f"{path} is no task: it unpacks to over {MAX_EXPANSION} times its size."
            ) from None
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or is not a .keras file.") from error
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} holds no task. Open a plain Keras model with keras.saving.load_model."
            ) from error
        if self._version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {self._version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade keras-attnmem."
            )
        try:
            stored = migrations.description(stored, self._version)
            self.description = Description(
                stored["task"], stored["settings"], stored["facts"], stored["training"]
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path} is damaged: it has no {error}.") from error

    def read_weights(self, network: keras.Model) -> None:
        """Fills `network` with the weights."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                file = Path(self._archive.extract("model.weights.h5", folder))
                migrations.weights(file, self.description.task, self._version)
                TaskFile({}, network).load_weights(file)
            except (*_DAMAGE, KeyError, ValueError) as error:
                if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise InputError(
                        f"Cannot write in {Path(folder).parent}: there is no room to unpack "
                        f"{self._path}. Free some, or set TMPDIR."
                    ) from error
                raise InputError(f"{self._path} is damaged: its weights cannot be read.") from error


@contextlib.contextmanager
def open_task(path: Path) -> Iterator[StoredTask]:
    """Opens a task's file, once for its description and its weights."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    with file:
        yield StoredTask(path, file)


def read_description(path: Path) -> Description:
    """The description in a task's file."""
    with open_task(path) as stored:
        return stored.description
