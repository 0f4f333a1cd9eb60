"""The Keras models whose `train_step` the trainer runs."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_attnmem.training.module import Logs
from keras_attnmem.training.replicas import Replicas

Losses = Callable[[keras.Model, Any], tf.Tensor]
"""`losses(network, batch)`: one loss for each item, such as a token, that the batch holds."""

AVERAGED_SHARE = 0.1
"""The average is mostly of this last share of the updates, however many there have been."""


class SupervisedModel(keras.Model):
    """A functional model whose compiled loss is a sum over the rows of a batch.

    A step that is given several times `batch_size` rows makes an update for each. For a tiny
    network, a call into compiled code costs more than the update itself.
    """

    batch_size: int
    replicas = Replicas()

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Saves the plain network, so that a `ModelCheckpoint`'s file opens anywhere."""
        keras.Model(self.input, self.output).save(*args, **kwargs)

    def train_step(self, data: Any) -> Logs:
        update = super().train_step if self.replicas.count == 1 else self._shared_update
        count = (data[1].shape[0] or 0) // self.batch_size
        if count <= 1:
            return update(data)
        batches = tf.nest.map_structure(
            lambda x: tf.reshape(x, [count, self.batch_size, *x.shape[1:]]), data
        )

        def body(i: tf.Tensor) -> list[tf.Tensor]:
            update(tf.nest.map_structure(lambda x: x[i], batches))
            return [i + 1]

        tf.while_loop(lambda i: i < count, body, [0])
        return self.get_metrics_result()

    def _shared_update(self, data: Any) -> Logs:
        def losses(batch: Any) -> tf.Tensor:
            x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
            rows = tf.shape(y)[0]
            total = self.compute_loss(x, y, self(x, training=True), weights)
            return tf.fill([rows], total / tf.cast(rows, total.dtype))

        shards = self.replicas.shard(
            tf.range(self.batch_size),
            lambda rows: tf.nest.map_structure(lambda x: tf.gather(x, rows), data),
        )
        loss, count, values = self.replicas.gradients(losses, shards, self.trainable_variables)
        scale = self.optimizer.scale_loss(count)  # Under float16, `apply` undoes a scale.
        self.optimizer.apply([scale * x for x in values], self.trainable_variables)
        self.metrics[0].update_state(count * loss)
        return self.get_metrics_result()


class AveragedModel(keras.Model):
    """Trains `learner` on the mean of `losses`, and keeps `average` as its running average, or
    as its copy if not `is_averaged`. A step's data is the `Shard` of each replica."""

    replicas = Replicas()
    train_function: Any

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

    def save_weights(self, *args: Any, **kwargs: Any) -> None:
        """Saves weights that the task's network can load."""
        self.average.save_weights(*args, **kwargs)

    def compile_with(self, optimizer: keras.optimizers.Optimizer) -> None:
        """Shapes change with each batch, so XLA compiles only the update."""
        self.compile(optimizer, jit_compile=False, auto_scale_loss=False)

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        return self.learner.trainable_variables

    def make_train_function(self, force: bool = False) -> None:
        """Traces the step once, for the dataset's shapes. Keras would for each of three batches."""
        if force or self.train_function is None:
            self.train_function = tf.function(
                lambda batches: self.train_step(next(batches)), autograph=False
            )

    def train_step(self, data: Any) -> Logs:
        loss, count, values = self.replicas.gradients(
            lambda batch: self._losses_of(self.learner, batch), data, self.trainable_variables
        )
        # The update's shapes never change, so XLA compiles it once, to one pass over each weight.
        tf.function(self._update, jit_compile=True, autograph=False)(values)
        self.metrics[0].update_state(loss, sample_weight=count)
        return self.get_metrics_result()

    def _update(self, gradients: list[tf.Tensor]) -> None:
        self.optimizer.apply(gradients, self.trainable_variables)
        rate = 1 / (1 + self._share * tf.cast(self.optimizer.iterations - 1, tf.float32))
        pairs = zip(self.average.trainable_variables, self.trainable_variables, strict=True)
        for mean, weight in pairs:
            mean.assign_add(rate * (weight - mean))
