"""Learning-rate schedules, and giving their rate to the optimiser."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np

from keras_attnmem.errors import InputError


class Position(NamedTuple):
    """Where a restart stands in its schedule."""

    step: int
    """The steps taken."""
    epoch: float
    """The epochs done, or under a time budget the same share of them, if that is more."""


@dataclasses.dataclass
class Trapezoid:
    """Rises to `peak` over `warm_up` steps, or the first quarter if that is shorter, and falls
    to 0 over the second half of `epochs`."""

    peak: float
    warm_up: int
    epochs: int

    def __call__(self, position: Position) -> float:
        share = position.epoch / self.epochs
        rising = max((position.step + 1) / (self.warm_up + 1), 4 * share)
        return self.peak * min(rising, 2 * (1 - share), 1)


@dataclasses.dataclass
class ByEpoch:
    """Holds `rate_at(epoch)` through each epoch, so that Keras's callbacks can change it."""

    rate_at: Callable[[int], float]

    def __call__(self, position: Position) -> float:
        return self.rate_at(int(position.epoch))


Schedule = Trapezoid | ByEpoch


class RateSetter:
    """Gives `optimizer` the rate of `schedule`, and notices when a callback has changed it."""

    def __init__(self, optimizer: keras.optimizers.Optimizer, schedule: Schedule) -> None:
        self._optimizer, self._schedule = optimizer, schedule
        self._last_set: np.float32 | None = None

    @property
    def rate(self) -> float:
        """The optimiser's rate."""
        return float(self._optimizer.learning_rate.numpy())

    def set(self, position: Position, scale: float, is_new_epoch: bool) -> None:
        """A rate that a callback set as the epoch began stands while the schedule's is level."""
        rate = np.float32(self._schedule(position) * scale)
        if is_new_epoch or rate != self._last_set:
            self._optimizer.learning_rate = self._last_set = rate

    def refuse_if_changed(self) -> None:
        """A change would last for one step, if the schedule sets the rate at each."""
        if isinstance(self._schedule, Trapezoid) and self.rate != self._last_set:
            raise own_schedule_error("a callback")


def own_schedule_error(setter: str) -> InputError:
    """The error for a callback that would set the rate of a `Trapezoid`."""
    return InputError(
        "This task follows its own schedule, which changes the learning rate at every step, so "
        f"{setter} cannot set it. Give `learning_rate`, and `epochs` or `budget_minutes`, instead."
    )
