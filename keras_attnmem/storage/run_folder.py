"""A run folder: the task, its settings, its metrics and what is needed to resume."""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError, reason
from keras_attnmem.storage import checkpoint as checkpoints
from keras_attnmem.storage import migrations
from keras_attnmem.storage.checkpoint import Checkpoint
from keras_attnmem.storage.files import DRAFT_PREFIX, LOCK_FILE, locked, replacing

FORMAT_VERSION = 2
_IDENTITY = "task settings seed restarts epochs data budget_minutes start_from".split()
"""What tells one run from another."""
RESUMED = ("recipe", "held_out", "keeps_network", "can_calibrate")
"""The arguments of `fit` that a run stores, and resumes with."""
TASK_FILE = "task.keras"
SETTINGS_FILE = "settings.json"


class RunFolder:
    """The files of one run. `open_run` gives it."""

    def __init__(self, path: Path, is_data_checked: bool = True) -> None:
        self.path, self.task_file = path, path / TASK_FILE
        self.is_data_checked = is_data_checked
        self._checkpoint_file = path / "checkpoint.npz"
        self._events: Any = None
        self._num_rows_written = 0

    def write(self, checkpoint: Checkpoint) -> None:
        """Stores the checkpoint, and its log as JSON Lines and for TensorBoard."""
        log = checkpoint.progress["log"]
        with replacing(self._checkpoint_file) as draft:
            draft.write_bytes(checkpoint.to_bytes())
        with replacing(self.path / "metrics.jsonl") as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in log))
        try:
            self._append_events(log)
        except tf.errors.OpError as error:
            raise InputError(f"Cannot write in {self.path}: {reason(error)}.") from error

    def _append_events(self, log: list[dict[str, float]]) -> None:
        for step in range(self._num_rows_written, len(log)):
            self._events = self._events or tf.summary.create_file_writer(str(self.path))
            # `tf.summary.scalar` would need TensorBoard to be installed.
            values = [{"tag": name, "simple_value": value} for name, value in log[step].items()]
            summary = tf.compat.v1.Summary(value=values).SerializeToString()
            with self._events.as_default(step=step + 1):
                tf.summary.experimental.write_raw_pb(summary)
        self._num_rows_written = len(log)

    def read(self) -> bytes:
        """The last checkpoint, checked, or nothing."""
        file = self._checkpoint_file
        if not file.exists():
            return b""
        try:
            data = file.read_bytes()
            checkpoint = Checkpoint.from_bytes(data)
            self._num_rows_written = len(checkpoint.progress.get("log", []))
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{file} is damaged. Delete it to train this run from scratch."
            ) from error
        if checkpoint.format_version > checkpoints.FORMAT_VERSION:
            raise _newer_release(self.path)
        return data

    def close(self) -> None:
        """Closes TensorBoard's file."""
        if self._events:
            with contextlib.suppress(tf.errors.OpError):  # `write` has reported a full disk.
                self._events.close()


@contextlib.contextmanager
def open_run(
    path: FilePath, settings: dict[str, Any], is_same_data: bool = False
) -> Iterator[RunFolder]:
    """Yields the folder of the run that `settings` describe, locked. It never takes another's.
    With `is_same_data`, the hashes of the data are not compared, and the settings stay."""
    path, file = Path(path), Path(path, SETTINGS_FILE)
    names = [p.name for p in path.glob("*") if not p.name.startswith((DRAFT_PREFIX, LOCK_FILE))]
    if path.is_file() or (names and file.name not in names):
        raise InputError(f"{path} exists and is not a run. Choose a new or empty folder.")
    settings = json.loads(json.dumps(settings))
    compared = {key: settings[key] for key in _IDENTITY if key != "data" or not is_same_data}
    _check_same(path, compared)
    with locked(path):
        _check_same(path, compared)  # Another command may have come first.
        for left_by_a_crash in path.glob(f"{DRAFT_PREFIX}[0-9]*-*"):
            left_by_a_crash.unlink()
        stored = {"format_version": FORMAT_VERSION} | settings
        if read_settings(path) != stored and not is_same_data:
            lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items())
            with replacing(file) as draft:
                draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        with contextlib.closing(RunFolder(path, not is_same_data)) as folder:
            yield folder


def read_settings(path: FilePath) -> dict[str, Any] | None:
    """The settings of the run in `path`, if there is one."""
    file = Path(path, SETTINGS_FILE)
    if not file.exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        version = int(stored["format_version"])
        stored = migrations.run(stored, version)
        if version <= FORMAT_VERSION and not stored.keys() >= {*_IDENTITY, *RESUMED, "given"}:
            raise KeyError
    except (OSError, ValueError, TypeError, KeyError):
        raise InputError(f"{file} is damaged, or not a run's. Choose another folder.") from None
    if version > FORMAT_VERSION:
        raise _newer_release(path)
    return stored


def _check_same(path: Path, settings: dict[str, Any]) -> None:
    stored = read_settings(path) or settings
    if different := [key for key, value in settings.items() if stored.get(key) != value]:
        moved = " It needs the task that it started from, as that was before fine-tuning."
        raise InputError(
            f"{path} holds another run, which differs in: {', '.join(different)}. "
            "Choose another folder, or repeat that run's command to resume it."
            + (moved if "start_from" in different and stored.get("start_from") else "")
        )


def _newer_release(path: FilePath) -> InputError:
    return InputError(f"{path} is a run of a newer release. Upgrade keras-attnmem.")


def task_file_of(path: FilePath) -> Path:
    """`path`, or the task's file in it if it is a run folder."""
    if not Path(path).is_dir():
        return Path(path)
    if not Path(path, TASK_FILE).exists():
        raise InputError(f"{path} has no {TASK_FILE}. Give a run folder that has trained.")
    return Path(path, TASK_FILE)
