"""The file from which a run resumes."""

import io
import json
from typing import Any, NamedTuple

import numpy as np

from keras_attnmem.storage import migrations

FORMAT_VERSION = 2

Weights = list[np.ndarray]


class Checkpoint(NamedTuple):
    """The trainer's progress, with named groups of arrays."""

    progress: dict[str, Any]
    groups: dict[str, Weights]
    format_version: int = FORMAT_VERSION

    def to_bytes(self) -> bytes:
        """An `.npz` file."""
        arrays: dict[str, Any] = {
            f"{name}/{i}": a for name, group in self.groups.items() for i, a in enumerate(group)
        }
        progress, file = json.dumps(self.progress).encode(), io.BytesIO()
        np.savez(file, format_version=self.format_version, progress=progress, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        """The inverse of `to_bytes`."""
        groups: dict[str, Weights] = {}
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            for key in stored.files:
                groups.setdefault(key.split("/")[0], []).append(stored[key])
        version = int(groups.pop("format_version", migrations.UNNAMED_VERSION)[0])
        return cls(json.loads(groups.pop("progress")[0].item()), groups, version)
