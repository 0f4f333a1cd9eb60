"""What a task hands to the training loop."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Logs = dict[str, float]


def fingerprint_of(*parts: Any) -> str:
    """A hash of arrays, and of nested lists of text."""
    spelled = (x.tobytes() if isinstance(x, np.ndarray) else json.dumps(x).encode() for x in parts)
    return hashlib.sha256(b"".join(spelled)).hexdigest()


def warn_if_none_held_out(count: int) -> None:
    """Says so when `count` examples were held out, and that is none."""
    if not count:
        logging.getLogger(__name__).warning(
            "There is too little data to hold any out, so the validation figures are those of "
            "the training data. Give validation data to measure properly."
        )


def take(columns: Any, rows: Any) -> Any:
    """These rows of each tensor in a named tuple."""
    return type(columns)(*(tf.gather(column, rows) for column in columns))


def has_stalled(log: Sequence[dict[str, Any]], patience: int, **signs: int) -> bool:
    """Whether no metric, times its sign, has reached a new high for `patience` epochs."""
    highs = (np.argmax([sign * row[name] for row in log]) for name, sign in signs.items())
    return bool(log) and len(log) - 1 - int(max(highs)) >= patience


class Course:
    """The data, the schedule and the yardstick of one training run."""

    model: keras.Model
    """One of `trainers`, compiled, and sharing its weights with the task's network."""
    build: Callable[[], keras.Model]
    """Makes a newly initialised network, to restart from."""
    epochs: int
    steps_per_epoch: int
    fingerprint: str = ""
    """Tells this course's data from any other."""
    has_long_epochs: bool = False
    """Whether a time limit cuts an epoch short. Resuming then finishes it."""
    carried: Sequence[tf.Variable] = ()
    """What passes from batch to batch besides the weights. A checkpoint keeps it."""
    finish: Callable[[], None] | None = None
    """Called when the weights to keep are in place, before they are saved: to calibrate, say."""

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        """The batches from `first_epoch` to the end, the same whenever they are asked for."""
        raise NotImplementedError

    def callbacks(self) -> Sequence[keras.callbacks.Callback]:
        """The callbacks that set the schedule."""
        return ()

    def review(self, log: Sequence[dict[str, Any]]) -> None:
        """Hears the rows logged so far in this restart: before it runs, and after each epoch."""

    def measure(self) -> Logs:
        """The validation metrics of the model as it stands."""
        raise NotImplementedError

    def rank(self, logs: Logs, epoch: int | None) -> list[float] | None:
        """How good the model is, lowest best, or None if these weights are not to be kept.
        `epoch` is None at the end of a restart, which always gets a rank."""
        raise NotImplementedError

    def is_learned(self) -> bool:
        """Whether nothing is left to learn, so that training can stop."""
        return False

    def is_solved(self) -> bool:
        """Whether no other restart could do better, so that none is run."""
        return False


class Estimate(Course):
    """Stands for the course of a model that is worked out at once, and so needs no training."""

    epochs = 0

    def __init__(self, logs: Logs, fingerprint: str) -> None:
        self.logs, self.fingerprint = logs, fingerprint
