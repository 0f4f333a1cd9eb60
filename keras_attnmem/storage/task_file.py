"""A task as one `.keras` file."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import keras

from keras_attnmem.errors import InputError
from keras_attnmem.layers.registry import register
from keras_attnmem.storage.files import replacing

FORMAT_VERSION = 2
"""Format 2 gave responders their encoder, their look-up and their stored encodings."""
MAX_EXPANSION = 100
"""Keras stores its archives uncompressed, so no task unpacks to this many times its size."""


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


def read_description(path: Path) -> Description:
    """The description in a task's file. It is plain JSON: nothing in the file is run."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_EXPANSION * path.stat().st_size:
                raise zipfile.LargeZipFile
            stored = json.loads(archive.read("config.json"))["config"]["description"]
            version = int(stored["format_version"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except zipfile.LargeZipFile:
        raise InputError(
            f"{path} is no task: it unpacks to over {MAX_EXPANSION} times its size."
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a .keras file.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} holds no task. Open a plain Keras model with keras.saving.load_model."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade keras-attnmem."
        )
    try:
        training = stored.get("training", {})
        return Description(stored["task"], stored["settings"], stored["facts"], training)
    except KeyError as error:
        raise InputError(f"{path} is damaged: it has no {error}.") from error


def read_weights(path: Path, network: keras.Model) -> None:
    """Fills `network` with the weights in a task's file."""
    try:
        TaskFile({}, network).load_weights(path)
    except (OSError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged: its weights cannot be read.") from error
