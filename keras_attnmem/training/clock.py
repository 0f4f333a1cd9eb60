"""A run's time limit and time budget."""

import math
import time

from keras_attnmem.training.arguments import FitArguments

OVERRUN_SECONDS = 5
"""The last validation may end this long after the time is up, and calibration twice as long."""


class Clock:
    """`max_minutes` counts this call of `fit`, and `budget_minutes` the whole run."""

    def __init__(self, arguments: FitArguments) -> None:
        self._started = arguments.started
        self._limit = 60 * (arguments.max_minutes or math.inf)
        self._budget = 60 * (arguments.budget_minutes or math.inf)
        self.is_limited = min(self._limit, self._budget) < math.inf
        self.earlier_seconds = 0.0
        """What the calls before this one took."""
        self.validation_seconds: float | None = None
        """What the latest validation took. So much is kept free for the last one."""

    def seconds(self) -> float:
        """The time that the run has taken."""
        return self.earlier_seconds + time.monotonic() - self._started

    def seconds_to_limit(self) -> float:
        """How much longer this call may train."""
        return self._started + self._limit - self._reserve() - time.monotonic()

    def seconds_in_budget(self) -> float:
        """How much longer this run may train."""
        return self._budget - self._reserve() - self.seconds()

    def budget_share(self, began: float, restarts_left: int) -> float:
        """The share of its time that a restart has used, which `began` at that second of the run.
        It and the restarts after it get equal parts of what was then left."""
        allowed = (self._budget - began) / restarts_left - self._reserve()
        return (self.seconds() - began) / allowed if allowed > 0 else 1.0

    def deadline(self) -> float:
        """When calibration should end, on the clock of `time.monotonic`."""
        allowed = min(self._limit, self._budget - self.earlier_seconds)
        return self._started + allowed + 2 * OVERRUN_SECONDS

    def _reserve(self) -> float:
        return max((self.validation_seconds or 0) - OVERRUN_SECONDS, 0)
