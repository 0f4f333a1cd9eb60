"""A run folder: the task, its settings, its metrics and what is needed to resume."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.files import DRAFT_PREFIX, LOCK_FILE, locked, replacing

FORMAT_VERSION = 1
TASK_FILE = "task.keras"

Weights = list[np.ndarray]


class Checkpoint(NamedTuple):
    """The training loop's progress, with named groups of arrays."""

    progress: dict[str, Any]
    groups: dict[str, Weights]

    def to_bytes(self) -> bytes:
        """An `.npz` file."""
        arrays: dict[str, Any] = {
            f"{name}/{i}": a for name, group in self.groups.items() for i, a in enumerate(group)
        }
        np.savez(file := io.BytesIO(), progress=json.dumps(self.progress).encode(), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        """The inverse of `to_bytes`."""
        groups: dict[str, Weights] = {}
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            for key in stored.files:
                groups.setdefault(key.split("/")[0], []).append(stored[key])
        return cls(json.loads(groups.pop("progress")[0].item()), groups)


class RunFolder:
    """The files of one run. `open_run` gives it."""

    def __init__(self, path: Path) -> None:
        self.path, self.task_file = path, path / TASK_FILE
        self._checkpoint = path / "checkpoint.npz"

    def write(self, checkpoint: Checkpoint) -> None:
        """Stores the checkpoint, and its log as JSON Lines and for TensorBoard."""
        log = checkpoint.progress["log"]
        with replacing(self._checkpoint) as draft:
            draft.write_bytes(checkpoint.to_bytes())
        with replacing(self.path / "metrics.jsonl") as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in log))
        with (
            replacing(self.path / "events.out.tfevents.0") as draft,
            tf.io.TFRecordWriter(str(draft)) as events,
        ):
            for step, row in enumerate(log, 1):
                values = [{"tag": name, "simple_value": value} for name, value in row.items()]
                event = tf.compat.v1.Event(
                    step=step, wall_time=row["seconds"], summary={"value": values}
                )
                events.write(event.SerializeToString())

    def read(self) -> bytes:
        """The last checkpoint, checked, or nothing."""
        if not self._checkpoint.exists():
            return b""
        try:
            Checkpoint.from_bytes(data := self._checkpoint.read_bytes())
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self._checkpoint} is damaged. Delete it to train this run from the start."
            ) from error
        return data


@contextlib.contextmanager
def open_run(path: FilePath, settings: dict[str, Any]) -> Iterator[RunFolder]:
    """Yields the folder of the run that `settings` describe, locked. It never takes another's."""
    path, file = Path(path), Path(path, "settings.json")
    names = [p.name for p in path.glob("*") if not p.name.startswith((DRAFT_PREFIX, LOCK_FILE))]
    if path.is_file() or (names and file.name not in names):
        raise InputError(f"{path} exists and is not a run. Choose a new or empty folder.")
    settings = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
    _check_same(file, settings)
    with locked(path):
        _check_same(file, settings)  # Another command may have come first.
        for left_by_a_crash in path.glob(f"{DRAFT_PREFIX}[0-9]*-*"):
            left_by_a_crash.unlink()
        if not file.exists():
            with replacing(file) as draft:
                draft.write_text(json.dumps(settings, indent=2) + "\n")
        yield RunFolder(path)


def _check_same(file: Path, settings: dict[str, Any]) -> None:
    if not file.exists():
        return
    try:
        stored = json.loads(file.read_bytes())
        is_newer = stored["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, TypeError, KeyError):
        raise InputError(f"{file} is damaged, or not a run's. Choose another folder.") from None
    if is_newer:
        raise InputError(f"{file.parent} is a run of a newer release. Upgrade keras-attnmem.")
    if different := [key for key, value in settings.items() if stored.get(key) != value]:
        raise InputError(
            f"{file.parent} holds another run, which differs in: {', '.join(different)}. "
            "Choose another folder, or repeat that run's command to resume it."
        )
