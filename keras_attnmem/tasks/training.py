"""The one training loop: restarts, the best weights, a time limit, checkpoints and progress."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from tqdm import tqdm

from keras_attnmem.errors import InputError
from keras_attnmem.tasks.course import Course, Logs
from keras_attnmem.tasks.replicas import Replicas
from keras_attnmem.tasks.run_folder import Checkpoint, RunFolder, Weights

SECONDS_BETWEEN_CHECKPOINTS = 20


class Plan(NamedTuple):
    """The arguments of `fit` that say how to train, and when it was called."""

    seed: int
    restarts: int
    started: float
    max_minutes: float | None
    callbacks: Sequence[keras.callbacks.Callback]
    verbose: bool


@dataclasses.dataclass
class Progress:
    """How far a run has come. `restart`, `epoch` and `step` are the next to train, from 0."""

    restart: int = 0
    epoch: int = 0
    step: int = 0
    seconds: float = 0.0
    best_rank: list[float] | None = None
    best_logs: Logs = dataclasses.field(default_factory=dict)
    log: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    divergences: list[int] = dataclasses.field(default_factory=list)
    """For each restart whose loss stopped being finite, the epoch in which it did."""


class Training(keras.callbacks.Callback):
    """Runs a course through `model.fit`, and leaves the best weights in the model.

    Restarts reset the variables of one compiled model, so that they cost no new compilation.
    """

    def __init__(
        self,
        course: Course,
        plan: Plan,
        replicas: Replicas,
        folder: RunFolder | None,
        save: Callable[[Path], Any],
    ) -> None:
        super().__init__()
        self.progress = Progress()
        self._course, self._plan, self._replicas = course, plan, replicas
        self._folder, self._save = folder, save
        self._best: Weights = []
        self._clock = self._saved_at = plan.started
        self._is_cut = False
        self._closing_seconds = 0.0

    def run(self) -> dict[str, Any]:
        """Trains until every restart has ended or the time is up. Returns what `fit` does."""
        model, restarts = self._course.model, self._plan.restarts
        _refuse_rate_callbacks(model.optimizer, self._plan.callbacks)
        model.replicas = self._replicas
        model.jit_compile &= self._replicas.count == 1
        model.optimizer.build(model.trainable_variables)
        fresh_optimizer = _values(model.optimizer.variables)
        self._resume()
        progress = self.progress
        try:
            while progress.restart < restarts and not self._is_cut:
                if progress.epoch == progress.step == 0:
                    keras.utils.set_random_seed(_seed_of(self._plan.seed, progress.restart))
                    _assign(model.variables, _values(self._course.build().variables))
                    _assign(model.optimizer.variables, fresh_optimizer)
                self._restart()
        finally:
            self._leave_usable()
        if len(progress.divergences) == restarts:
            kept = "The best weights before that were kept." if self._best else "Nothing was kept."
            raise InputError(
                f"The loss stopped being finite in epoch {progress.divergences[-1]}. {kept} "
                "Train again with a lower `learning_rate`, in a new run folder."
            )
        is_finished = progress.restart == restarts
        return {"best": progress.best_logs, "log": progress.log, "finished": is_finished}

    def _leave_usable(self) -> None:
        """Puts the best weights in place and stores them, after an interruption too."""
        course = self._course
        if self._best:
            course.model.set_weights(self._best)
        for callback in course.callbacks():
            callback.set_model(course.model)
            callback.on_train_end()
        if self._best:
            if course.finish:
                course.finish()
            if self._folder:
                self._save(self._folder.task_file)

    def _restart(self) -> None:
        number, count = self.progress.restart + 1, self._plan.restarts
        self._bar = tqdm(
            desc=f"restart {number}/{count}" if count > 1 else "training",
            total=self._course.epochs,
            initial=self.progress.epoch,
            unit="epoch",
            disable=not (self._plan.verbose and self._replicas.is_chief),
            mininterval=1,
        )
        divergences = len(self.progress.divergences)
        with self._bar:
            self._fit()
        if not self._is_cut:
            self._end_restart(has_diverged=len(self.progress.divergences) > divergences)
        self._checkpoint()

    def _end_restart(self, has_diverged: bool) -> None:
        if not has_diverged and _are_finite(logs := self._measure()):
            self._consider(self._logs(logs), None)
        is_last = self._course.is_solved()
        self.progress.restart = self._plan.restarts if is_last else self.progress.restart + 1
        self.progress.epoch = self.progress.step = 0

    def _fit(self) -> None:
        course, progress = self._course, self.progress
        self._review()
        # The rest of an epoch that a time limit cut short is a `fit` of its own.
        for end in [progress.epoch + 1] * bool(progress.step) + [course.epochs]:
            if progress.epoch < end and not course.is_learned():
                course.model.fit(
                    course.batches(progress.restart, progress.epoch).skip(progress.step),
                    initial_epoch=progress.epoch,
                    epochs=end,
                    steps_per_epoch=course.steps_per_epoch - progress.step,
                    callbacks=[*course.callbacks(), self, *self._plan.callbacks],
                    shuffle=False,
                    verbose=0,
                )
                if course.model.stop_training:
                    break

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.progress.step += 1
        if self._course.has_long_epochs:
            self.model.stop_training |= self._is_late()

    def _is_late(self) -> bool:
        """Whether the time left is needed to validate and save."""
        needed = time.monotonic() + self._closing_seconds - self._plan.started
        minutes = self._plan.max_minutes
        return minutes is not None and self._replicas.agree(needed > 60 * minutes)

    def _measure(self) -> Logs:
        return self._replicas.agree(self._course.measure())

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        started = time.monotonic()
        logs.update(self._measure())
        self._closing_seconds = max(self._closing_seconds, 1.5 * (time.monotonic() - started))
        weights = self.model.get_weights()  # The last update comes after the last loss.
        if not (_are_finite(logs) and all(np.isfinite(x).all() for x in weights)):
            self.progress.divergences.append(epoch + 1)
            self._bar.set_postfix_str("the loss is not finite")
            self.model.stop_training = True
            return
        is_whole = self.progress.step >= self._course.steps_per_epoch
        if is_whole:
            self.progress.epoch, self.progress.step = epoch + 1, 0
        row = self._logs(logs)
        self.progress.log.append(row)
        self._consider(row, epoch)
        self._review()
        has_ended = self._course.is_learned() or self.progress.epoch == self._course.epochs
        self._is_cut = not has_ended and self._is_late()
        self.model.stop_training |= has_ended or self._is_cut
        self._bar.set_postfix(
            {k: v for k, v in logs.items() if k != "learning_rate"}, refresh=False
        )
        self._bar.update(is_whole)
        if time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            self._checkpoint()

    def _logs(self, logs: Logs) -> Logs:
        progress, now = self.progress, time.monotonic()
        progress.seconds, self._clock = progress.seconds + now - self._clock, now
        part = progress.step and progress.step / self._course.steps_per_epoch
        place = {"restart": progress.restart + 1, "epoch": progress.epoch + part}
        return {**place, "seconds": round(progress.seconds, 1), **logs}

    def _review(self) -> None:
        restart = self.progress.restart + 1
        whole = [row for row in self.progress.log if row["epoch"] % 1 == 0]
        self._course.review([row for row in whole if row["restart"] == restart])

    def _consider(self, logs: Logs, epoch: int | None) -> None:
        rank, progress = self._course.rank(logs, epoch), self.progress
        # Until some weights have a rank, the latest stand in for the best.
        if progress.best_rank is None or (rank is not None and rank < progress.best_rank):
            progress.best_rank, progress.best_logs = rank, logs
            self._best = self._course.model.get_weights()

    def _checkpoint(self) -> None:
        if self._folder:
            model = self._course.model
            self._save_best()
            groups = {"model": model.variables, "optimizer": model.optimizer.variables}
            arrays = {name: _values(variables) for name, variables in groups.items()}
            arrays |= {"best": self._best, "carried": _values(self._course.carried)}
            self._folder.write(Checkpoint(dataclasses.asdict(self.progress), arrays))
        self._saved_at = time.monotonic()

    def _save_best(self) -> None:
        if self._folder and self._best:
            model = self._course.model
            current = model.get_weights()
            model.set_weights(self._best)
            self._save(self._folder.task_file)
            model.set_weights(current)

    def _resume(self) -> None:
        if stored := self._replicas.from_chief(self._folder.read() if self._folder else b""):
            progress, groups = Checkpoint.from_bytes(stored)
            try:
                self.progress, self._best = Progress(**progress), groups.get("best", [])
                _assign(self._course.model.variables, groups["model"])
                _assign(self._course.model.optimizer.variables, groups["optimizer"])
                _assign(self._course.carried, groups.get("carried", []))
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(
                    "The run's checkpoint.npz is of another network. Its task still loads; "
                    "to train, choose another folder."
                ) from error


def _refuse_rate_callbacks(
    optimizer: keras.optimizers.Optimizer, callbacks: Sequence[keras.callbacks.Callback]
) -> None:
    setters = keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau
    for callback in callbacks:
        if isinstance(callback, setters) and not isinstance(
            optimizer.learning_rate, keras.Variable
        ):
            raise InputError(
                f"This task follows its own schedule, so {type(callback).__name__} cannot set its "
                "rate. Give `learning_rate` and `epochs` instead."
            )


def _are_finite(logs: Logs) -> bool:
    return all(map(math.isfinite, logs.values()))


def _seed_of(seed: int, restart: int) -> int:
    return int(np.random.default_rng([seed, restart]).integers(2**31))


def _values(variables: Sequence[keras.Variable]) -> Weights:
    return [variable.numpy() for variable in variables]


def _assign(variables: Sequence[keras.Variable], values: Weights) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
