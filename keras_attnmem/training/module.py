"""What a task hands to the trainer."""

import enum
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.storage.checkpoint import Weights
from keras_attnmem.training.schedules import Schedule

Logs = dict[str, float]


class Stop(enum.Enum):
    """Why the trainer leaves a restart."""

    ENDED = "its epochs or its budget are used up, or it stopped early"
    SOLVED = "it has ended, and no other restart could do better"
    DIVERGED = "its loss is not finite"
    TIME_LIMIT = "`max_minutes` have passed, and it can be resumed"
    SIGNAL = "Ctrl-C or SIGTERM came, and it can be resumed"


class TrainingModule:
    """A network with its batches, its schedule and its validation, as in Lightning.

    Most tasks subclass `AveragedModule`, which supplies all but the data and the loss.
    """

    model: keras.Model
    """One of `training.steps`, compiled, and sharing its weights with the task's network."""
    schedule: Schedule
    epochs: int
    steps_per_epoch: int
    fingerprint: str = ""
    """Tells this run's data from any other; see `fingerprint_of`."""
    carried: Sequence[tf.Variable] = ()
    """What passes from batch to batch besides the weights. A checkpoint keeps it."""
    held_out: Sequence[Any] = ()
    """Examples that training never sees, for the task to set its threshold on."""
    start_weights: Weights = []
    """Those of a pretrained network, for each restart to begin with."""
    keeps_start: bool = False
    """Whether the weights that training starts from are kept, unless later ones validate better."""
    can_be_kept: bool = True
    """False while the network is not yet the one that will be used, as in linear start."""

    def new_model(self) -> keras.Model:
        """A newly initialised twin of `model`, for a restart to take its weights from."""
        raise NotImplementedError

    def set_network_weights(self, weights: Weights) -> None:
        """Starts from the weights of a trained network."""
        self.model.set_weights(weights)

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        """The batches from `first_epoch` to the end, the same whenever they are asked for."""
        raise NotImplementedError

    def validate(self) -> Logs:
        """The validation metrics of the network as it stands."""
        raise NotImplementedError

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        """What the weights to keep are chosen by, lowest best, or None if these do not compete.
        The last weights of a restart always do."""
        return [logs["val_loss"]]

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        """`ENDED` or `SOLVED`, if this restart's whole epochs so far say so."""
        return None

    def on_epoch_begin(self, epoch: int, log: Sequence[Logs]) -> None:
        """`epoch` is that of the schedule, which a time budget runs ahead of the data."""

    def on_train_end(self) -> None:
        """Undoes what is for training alone, before the network is used."""

    def calibrate(self, deadline: float) -> None:
        """Fits what depends on the weights that are kept, before they are saved. It should end
        by `deadline`, on the clock of `time.monotonic`."""


def fingerprint_of(*parts: Any) -> str:
    """A hash of arrays, and of nested lists of text."""
    spelled = [
        x.tobytes() if isinstance(x, np.ndarray | np.generic) else json.dumps(x).encode()
        for x in parts
    ]
    return hashlib.sha256(b"".join(spelled)).hexdigest()
