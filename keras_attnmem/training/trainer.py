"""The one training loop."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_attnmem.errors import InputError
from keras_attnmem.storage.checkpoint import Checkpoint, Weights
from keras_attnmem.storage.run_folder import RunFolder
from keras_attnmem.training import callbacks
from keras_attnmem.training.allocator import keep_freed_memory
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.clock import Clock
from keras_attnmem.training.module import Logs, Stop, TrainingModule
from keras_attnmem.training.progress_bar import ProgressBar
from keras_attnmem.training.replicas import Replicas
from keras_attnmem.training.schedules import Position, RateSetter
from keras_attnmem.training.signals import StopSignals
from keras_attnmem.training.state import TrainerState, assign, restore, to_checkpoint, values_of

SECONDS_BETWEEN_CHECKPOINTS = 30
"""If writing one takes over a second, so many times that."""
_PAUSES = (Stop.TIME_LIMIT, Stop.SIGNAL)


class Trainer:
    """Trains a module, restart by restart, and leaves the best weights in its network.

    Args:
        save_task: writes the task, with the network's weights as they stand, to a path.
        calibrate: fits what depends on the weights that are kept, by a deadline.
        start_weights: those of a trained network, for each restart to begin with.
    """

    def __init__(
        self,
        module: TrainingModule,
        arguments: FitArguments,
        replicas: Replicas,
        signals: StopSignals,
        folder: RunFolder | None,
        save_task: Callable[[Path], Any],
        calibrate: Callable[[float], None],
        start_weights: Weights | None = None,
    ) -> None:
        self._module, self._model, self._arguments = module, module.model, arguments
        self._replicas, self._signals = replicas, signals
        self._folder, self._save_task = folder, save_task
        self._start_weights = start_weights or module.start_weights
        self._calibrate = calibrate
        self._history = keras.callbacks.History()
        self._callbacks = keras.callbacks.CallbackList(
            [*callbacks.checked_callbacks(arguments, module.schedule), self._history],
            model=module.model,
            epochs=module.epochs,
            steps=module.steps_per_epoch,
            verbose=0,
        )
        self._chooser = callbacks.weights_chooser(self._callbacks.callbacks)
        self._clock = Clock(arguments)
        self._rate = RateSetter(module.model.optimizer, module.schedule)
        self.state = TrainerState()
        self.best_weights: Weights = []
        self._budget_share, self._schedule_epoch = 0.0, 0
        self._last_validation: tuple[Weights, Logs] = [], {}
        self._saved_weights: Weights = []
        self._saved_at, self._saving_seconds = time.monotonic(), 1.0

    def fit(self) -> dict[str, Any]:
        """Trains until every restart has ended or it must pause. Returns what `Task.fit` does."""
        keep_freed_memory()
        self._set_up_model()
        self._resume()
        state, restarts = self.state, self._arguments.restarts
        was_finished = state.restart == restarts
        self._signals.is_deferring = True
        try:
            while state.restart < restarts:
                if self._fit_restart() in _PAUSES or self._reason_to_pause():
                    break
        finally:
            self._keep_best_weights(was_finished)
        if len(state.divergences) == restarts:
            kept = "The best weights before that were kept." if self.best_weights else ""
            raise InputError(
                f"The loss stopped being finite in epoch {state.divergences[-1]}. "
                f"{kept or 'Nothing was kept.'} "
                "Train again with a lower `learning_rate`, in a new run folder."
            )
        return {"best": state.best_logs, "log": state.log, "finished": state.restart == restarts}

    def _set_up_model(self) -> None:
        model = self._model
        model.replicas = self._replicas
        model.jit_compile &= self._replicas.count == 1
        model.optimizer.build(model.trainable_variables)
        model.make_train_function()
        self._fresh_optimizer = values_of(model.optimizer.variables)

    def _fit_restart(self) -> Stop:
        module, state = self._module, self.state
        if state.epoch == state.step == 0:
            self._initialize()
        batches = iter(module.batches(state.restart, state.epoch).skip(state.step))
        is_shown = self._arguments.verbose and self._replicas.is_chief
        if is_shown:
            print(f"Training on {self._replicas.describe()}.", file=sys.stderr)
        self._bar = ProgressBar(module, state, self._arguments.restarts, is_shown)
        self._model.stop_training = False
        self._read_budget()
        with contextlib.closing(self._bar):
            self._callbacks.on_train_begin()
            stop = self._reason_to_end()
            while not stop:
                stop = self._fit_epoch(batches)
        if stop in _PAUSES:
            self._save_checkpoint()
        module.on_train_end()
        self._callbacks.on_train_end(self._last_validation[1])
        module.on_train_end()  # A callback may have put back earlier weights.
        if stop not in _PAUSES:
            self._end_restart(stop)
        return stop

    def _initialize(self) -> None:
        """A restart resets the variables of one compiled model, and so compiles nothing."""
        seeds = np.random.default_rng([self._arguments.seed, self.state.restart])
        keras.utils.set_random_seed(int(seeds.integers(2**31)))
        assign(self._model.variables, values_of(self._module.new_model().variables))
        assign(self._model.optimizer.variables, self._fresh_optimizer)
        if self._start_weights:
            self._module.set_network_weights(self._start_weights)
        if self._module.keeps_start and not self._chooser and self.state.restart == 0:
            row = self._row(self._validate())
            self._keep_if_best(row, self._module.score(row, is_last=False))

    def _fit_epoch(self, batches: Iterator) -> Stop | None:
        state, epoch = self.state, self.state.epoch
        if state.step == 0:
            self._model.reset_metrics()
        self._follow_schedule(is_new_epoch=True)
        self._notify(self._callbacks.on_epoch_begin, epoch)
        stop = None
        while not stop and state.step < self._module.steps_per_epoch:
            stop = self._fit_step(batches)
        if stop is Stop.SIGNAL:
            return stop

        logs = {name: float(value) for name, value in self._model.get_metrics_result().items()}
        logs |= {"learning_rate": self._rate.rate, **self._validate()}
        self._bar.show_metrics(logs)
        if not (_are_finite(logs.values()) and _are_finite(self._model.get_weights())):
            state.divergences.append(epoch + 1)
            return Stop.DIVERGED
        if state.step == self._module.steps_per_epoch:
            state.epoch, state.step = epoch + 1, 0
        row = self._row(logs)
        state.log.append(row)
        competes = self._module.can_be_kept and not self._chooser
        self._keep_if_best(row, self._module.score(row, is_last=False) if competes else None)
        self._end_epoch(epoch, logs)
        return self._reason_to_end() or self._reason_to_pause()

    def _fit_step(self, batches: Iterator) -> Stop | None:
        state, step = self.state, self.state.step
        self._rate.refuse_if_changed()
        self._follow_schedule(is_new_epoch=False)
        self._notify(self._callbacks.on_train_batch_begin, step)
        logs = self._model.train_function(batches)
        state.step += 1
        self._notify(self._callbacks.on_train_batch_end, step, logs)

        clock = self._clock
        if clock.is_limited and clock.validation_seconds is None and not self._reason_to_pause():
            self._validate()  # To learn how much time the last validation will need.
        if state.restart_began is None:
            state.restart_began = clock.seconds()
            if state.restart == 0 and clock.seconds_in_budget() <= 0:
                logging.getLogger(__name__).warning(
                    "Reading the data and compiling took the whole budget, so the network is "
                    "trained for one step. Raise `budget_minutes`, in a new run folder."
                )
        self._read_budget()
        most_seconds = min(clock.seconds_to_limit(), clock.seconds_in_budget())
        self._bar.show_step(self._position(state.step).epoch, most_seconds)
        if self._model.stop_training or self._budget_share >= 1:
            return Stop.ENDED
        if state.step < self._module.steps_per_epoch:
            self._save_checkpoint_if_due()
        return self._reason_to_pause()

    def _end_epoch(self, epoch: int, logs: Logs) -> None:
        """A rate that a callback changes now scales the rest of the schedule."""
        rate = self._rate.rate
        self._notify(self._callbacks.on_epoch_end, epoch, logs)
        # A callback may have added metrics of its own.
        logs = {name: values[-1] for name, values in self._history.history.items()}
        callbacks.check_monitors(self._callbacks.callbacks, logs)
        if self._chooser and self._module.can_be_kept:
            self._keep_if_best(self.state.log[-1], [callbacks.monitored_score(self._chooser, logs)])
        self._rate.refuse_if_changed()
        if rate:
            self.state.rate_scale *= self._rate.rate / rate
        self._save_checkpoint_if_due()

    def _end_restart(self, stop: Stop) -> None:
        state, restarts = self.state, self._arguments.restarts
        if stop is not Stop.DIVERGED and _are_finite((logs := self._validate()).values()):
            score = self._module.score(logs, is_last=True) or []
            # With a chooser, the last weights are kept only if none of its epochs could be.
            rank = [sys.float_info.max, *score] if self._chooser else score
            self._keep_if_best(self._row(logs), rank)
        is_spent = self._replicas.agree(self._clock.seconds_in_budget() <= 0)
        state.go_to_restart(restarts if stop is Stop.SOLVED or is_spent else state.restart + 1)
        self._save_checkpoint()

    def _notify(self, event: Callable[..., None], *args: Any) -> None:
        """Calls the callbacks. If one raises, the run can go on from here."""
        try:
            event(*args)
        except BaseException:
            self._save_checkpoint()
            raise

    # The schedule, and when to stop.

    def _position(self, step: int) -> Position:
        module, epoch = self._module, self.state.epoch
        epochs_done = max(epoch + step / module.steps_per_epoch, self._budget_share * module.epochs)
        return Position(epoch * module.steps_per_epoch + step, epochs_done)

    def _follow_schedule(self, is_new_epoch: bool) -> None:
        # A run can resume after an epoch's last step, with only its validation left to do.
        position = self._position(min(self.state.step, self._module.steps_per_epoch - 1))
        if is_new_epoch or int(position.epoch) != self._schedule_epoch:
            self._schedule_epoch = int(position.epoch)
            self._module.on_epoch_begin(self._schedule_epoch, self.state.whole_epochs())
        self._rate.set(position, self.state.rate_scale, is_new_epoch)

    def _read_budget(self) -> None:
        state = self.state
        if self._arguments.budget_minutes and state.restart_began is not None:
            restarts_left = self._arguments.restarts - state.restart
            share = self._clock.budget_share(state.restart_began, restarts_left)
            self._budget_share = self._replicas.agree(share)
        else:
            self._budget_share = 0.0

    def _reason_to_end(self) -> Stop | None:
        if stop := self._module.early_stop(self.state.whole_epochs()):
            return stop
        is_used_up = self.state.epoch == self._module.epochs or self._budget_share >= 1
        return Stop.ENDED if is_used_up or self._model.stop_training else None

    def _reason_to_pause(self) -> Stop | None:
        if self._replicas.any(self._signals.was_received):
            return Stop.SIGNAL
        if self._arguments.max_minutes and self._replicas.any(self._clock.seconds_to_limit() <= 0):
            return Stop.TIME_LIMIT
        return None

    # Validation, and the best weights.

    def _validate(self) -> Logs:
        """The validation metrics, which are not measured twice in a row for the same weights."""
        weights, (earlier, logs) = self._model.get_weights(), self._last_validation
        is_same = bool(earlier) and all(map(np.array_equal, weights, earlier))
        if not self._replicas.agree(is_same):
            started = time.monotonic()
            logs = self._replicas.agree(self._module.validate())
            self._clock.validation_seconds = time.monotonic() - started
            self._last_validation = weights, logs
        return logs

    def _row(self, logs: Logs) -> Logs:
        state, steps = self.state, self._module.steps_per_epoch
        epoch = state.epoch + state.step / steps if state.step else state.epoch
        seconds = round(self._clock.seconds(), 1)
        return {"restart": state.restart + 1, "epoch": epoch, "seconds": seconds, **logs}

    def _keep_if_best(self, row: Logs, score: list[float] | None) -> None:
        """Of the weights last validated. Until some have a score, the latest stand in."""
        state = self.state
        if state.best_rank is None or (score is not None and score < state.best_rank):
            state.best_rank, state.best_logs = score, row
            self.best_weights = self._last_validation[0]

    def _weights_to_keep(self) -> Weights:
        """The best, or before the first validation those that training has reached."""
        if self.best_weights or not self.state.step:
            return self.best_weights
        weights = self._model.get_weights()
        return weights if _are_finite(weights) else []

    def _keep_best_weights(self, was_finished: bool) -> None:
        """Puts them in place and stores them, after an interruption too. A finished task is not
        replaced by one that may be of other data."""
        self.best_weights = self._weights_to_keep()
        if self.best_weights:
            self._model.set_weights(self.best_weights)
            self._module.on_train_end()
            self._calibrate(math.inf if was_finished else self._clock.deadline())
            if self._folder and (self._folder.is_data_checked or not was_finished):
                self._save_task(self._folder.task_file)

    # Checkpoints.

    def _save_checkpoint_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS * self._saving_seconds:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        started = time.monotonic()
        if self._folder:
            kept = self._weights_to_keep()
            if kept and kept is not self._saved_weights:
                current = self._model.get_weights()
                self._model.set_weights(kept)
                self._save_task(self._folder.task_file)
                self._model.set_weights(current)
                self._saved_weights = kept
            self.state.seconds = self._clock.seconds()
            self._folder.write(to_checkpoint(self.state, self._module, self.best_weights))
        self._saved_at = time.monotonic()
        self._saving_seconds = max(self._saved_at - started, 1.0)

    def _resume(self) -> None:
        if stored := self._replicas.from_chief(self._folder.read() if self._folder else b""):
            self.state, self.best_weights = restore(Checkpoint.from_bytes(stored), self._module)
            self._clock.earlier_seconds = self.state.seconds


def _are_finite(values: Iterable[Any]) -> bool:
    return all(np.isfinite(value).all() for value in values)
