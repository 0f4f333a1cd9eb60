"""A learning rate that follows the count of updates."""

from typing import Any

import keras
from keras import ops

from keras_attnmem.ops import Tensor


class Trapezoid(keras.optimizers.schedules.LearningRateSchedule):
    """Rises to `peak` over `warm_up` updates, and falls to 0 over the second half of `steps`."""

    def __init__(self, peak: float, warm_up: int, steps: int) -> None:
        self.peak, self.warm_up, self.steps = peak, warm_up, steps

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        rising, falling = (step + 1) / (self.warm_up + 1), 2 * (1 - step / self.steps)
        return self.peak * ops.clip(ops.minimum(rising, falling), 0, 1)

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "warm_up": self.warm_up, "steps": self.steps}
