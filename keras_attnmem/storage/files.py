"""Writing files so that a crash, a full disk or a second command loses nothing."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
import tensorflow as tf

from keras_attnmem.errors import InputError, reason

DRAFT_PREFIX = ".unfinished-"
LOCK_FILE = ".lock"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which then replaces `path` in one step or not at all.
    The file keeps its mode, and a symbolic link to it stays one."""
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    draft = path.with_name(f"{DRAFT_PREFIX}{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            draft.touch(0o600)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except (OSError, tf.errors.OpError) as error:
        raise InputError(f"Cannot write {path}: {reason(error)}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other commands from changing `folder`. The lock ends with its process."""
    try:
        held = filelock.FileLock(folder / LOCK_FILE, timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another command is changing {folder}. Wait until it ends.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {reason(error)}.") from error
    with held:
        yield
