"""A run folder: the task, its settings, its metrics and what is needed to resume."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError

FORMAT_VERSION = 1
TASK_FILE = "task.keras"
_DRAFT = ".unfinished-"

Weights = list[np.ndarray]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which then replaces `path` in one step or not at all."""
    draft = path.with_name(f"{_DRAFT}{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except (OSError, tf.errors.OpError) as error:
        raise InputError(
            f"Cannot write {path}: {getattr(error, 'strerror', 0) or error}."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class RunFolder:
    """The folder of the run that `settings` describe. It never takes over another's."""

    def __init__(self, path: FilePath, settings: dict[str, Any]) -> None:
        self.path = Path(path)
        self.task_file = self.path / TASK_FILE
        self._checkpoint = self.path / "checkpoint.npz"
        settings = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
        settings_file = self.path / "settings.json"
        if settings_file.exists():
            self._check_same(settings_file, settings)
        elif self.path.is_file() or set(self.path.glob("*")) - set(self.path.glob(f"{_DRAFT}*")):
            raise InputError(f"{self.path} exists and is not a run. Choose a new or empty folder.")
        else:
            with replacing(settings_file) as draft:
                draft.write_text(json.dumps(settings, indent=2) + "\n")

    def _check_same(self, file: Path, settings: dict[str, Any]) -> None:
        try:
            stored = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):
            stored = {}
        if different := [key for key, value in settings.items() if stored.get(key) != value]:
            raise InputError(
                f"{self.path} holds another run, which differs in: {', '.join(different)}. "
                "Choose another folder, or repeat that run's command to resume it."
            )

    def write(self, progress: dict[str, Any], groups: dict[str, Weights]) -> None:
        """Stores the training loop's progress with groups of arrays, and the metrics log."""
        arrays: dict[str, Any] = {
            f"{name}/{i}": a for name, group in groups.items() for i, a in enumerate(group)
        }
        with replacing(self._checkpoint) as draft:
            np.savez(draft, progress=json.dumps(progress).encode(), **arrays)
        with replacing(self.path / "metrics.jsonl") as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in progress["log"]))
        with (
            replacing(self.path / "events.out.tfevents.0") as draft,
            tf.io.TFRecordWriter(str(draft)) as events,
        ):
            for step, row in enumerate(progress["log"], 1):
                values = [{"tag": name, "simple_value": value} for name, value in row.items()]
                event = tf.compat.v1.Event(
                    step=step, wall_time=row["seconds"], summary={"value": values}
                )
                events.write(event.SerializeToString())

    def read(self) -> tuple[dict[str, Any], dict[str, Weights]] | None:
        """What `write` last stored, if anything."""
        if not self._checkpoint.exists():
            return None
        groups: dict[str, Weights] = {}
        try:
            with np.load(self._checkpoint) as stored:
                for key in stored.files:
                    groups.setdefault(key.split("/")[0], []).append(stored[key])
                return json.loads(stored["progress"].item()), groups
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self._checkpoint} is damaged. Delete it to train this run from the start."
            ) from error
