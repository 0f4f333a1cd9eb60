"""Refusing the Keras callbacks that could not act, each with the reason."""

from collections.abc import Sequence

import keras
from keras.callbacks import (
    BackupAndRestore,
    Callback,
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
)

from keras_attnmem import checks
from keras_attnmem.errors import InputError
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import Logs
from keras_attnmem.training.schedules import Schedule, Trapezoid, own_schedule_error


def checked_callbacks(arguments: FitArguments, schedule: Schedule) -> list[Callback]:
    """The callbacks of `arguments`, if each can act under `schedule`."""
    callbacks = keras.tree.flatten(arguments.callbacks)
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise checks.refuse("callbacks", "a list of Keras callbacks", callback)
        sets_rate = isinstance(callback, LearningRateScheduler | ReduceLROnPlateau)
        if sets_rate and isinstance(schedule, Trapezoid):
            raise own_schedule_error(type(callback).__name__)
        if isinstance(callback, LearningRateScheduler) and arguments.budget_minutes:
            raise InputError(
                "LearningRateScheduler counts epochs, so `budget_minutes` cannot fit it into the "
                "time. Give `max_minutes` instead."
            )
        if isinstance(callback, BackupAndRestore):
            raise InputError(
                "BackupAndRestore would lose the best weights and the place in the data. Give "
                "`run_folder` instead, which keeps both."
            )
    return callbacks


def check_monitors(callbacks: Sequence[Callback], logs: Logs) -> None:
    """Refuses a callback that waits for a metric which `logs` lack."""
    for callback in callbacks:
        monitors = isinstance(callback, EarlyStopping | ReduceLROnPlateau) or (
            isinstance(callback, ModelCheckpoint) and callback.save_best_only
        )
        if monitors and callback.monitor not in logs:
            raise InputError(
                f"{type(callback).__name__} monitors {callback.monitor!r}, which this run does "
                f"not measure. Set its `monitor` to one of: {', '.join(logs)}."
            )


def weights_chooser(callbacks: Sequence[Callback]) -> EarlyStopping | None:
    """The callback whose monitor says which epoch to keep, in place of the task's own score."""
    stoppers = (c for c in callbacks if isinstance(c, EarlyStopping))
    return next((c for c in stoppers if c.restore_best_weights), None)


def monitored_score(callback: EarlyStopping, logs: Logs) -> float:
    """Its metric, lowest best. It must have seen an epoch end, to know its direction."""
    value = float(logs[callback.monitor])
    return -value if callback.monitor_op(1.0, 0.0) else value
