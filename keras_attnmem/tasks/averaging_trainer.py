"""Training one network while another follows the running average of its weights."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_attnmem.tasks.course import Logs

Losses = Callable[[keras.Model, Any], tf.Tensor]
"""`losses(network, batch)`: one loss for each item, such as a token, that the batch holds."""

AVERAGED_SHARE = 0.1
"""The average is mostly of this last share of the updates, however many there have been."""


class AveragingTrainer(keras.Model):
    """Trains `learner` on the mean of `losses`, and keeps `average` as its running average, or
    as its copy if not `is_averaged`."""

    def __init__(
        self, average: keras.Model, learner: keras.Model, losses: Losses, is_averaged: bool
    ) -> None:
        super().__init__(name="trainer")
        self.average, self.learner, self._losses_of = average, learner, losses
        self._share = AVERAGED_SHARE if is_averaged else 0.0
        self.built = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Saves the plain network, so that a `ModelCheckpoint`'s file opens anywhere."""
        self.average.save(*args, **kwargs)

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        return self.learner.trainable_variables

    def train_step(self, data: Any) -> Logs:
        with tf.GradientTape() as tape:
            losses = self._losses_of(self.learner, data)
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, self.trainable_variables, unconnected_gradients="zero")
        # The update's shapes never change, so XLA compiles it once, to one pass over each weight.
        tf.function(self._update, jit_compile=True, autograph=False)(
            [tf.convert_to_tensor(gradient) for gradient in gradients]
        )
        self.metrics[0].update_state(losses)
        return self.get_metrics_result()

    def _update(self, gradients: list[tf.Tensor]) -> None:
        self.optimizer.apply(gradients, self.trainable_variables)
        rate = 1 / (1 + self._share * tf.cast(self.optimizer.iterations - 1, tf.float32))
        pairs = zip(self.average.trainable_variables, self.trainable_variables, strict=True)
        for mean, weight in pairs:
            mean.assign_add(rate * (weight - mean))
