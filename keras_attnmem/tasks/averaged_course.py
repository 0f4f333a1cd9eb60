"""What the courses share that train with Adam and keep the running average of the weights."""

import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import from_numpy, without_autotuning
from keras_attnmem.tasks.course import Course
from keras_attnmem.tasks.schedule import Trapezoid
from keras_attnmem.tasks.trainers import AveragingTrainer

MIN_STEPS_PER_EPOCH = 30
"""A small data set is passed over several times in an epoch."""


class AveragedCourse(Course):
    """A subclass says how rows are dealt, what batch they make, and what its losses are."""

    has_long_epochs = True

    def __init__(
        self,
        network: keras.Model,
        num_batches: int,
        epochs: int,
        seed: int,
        is_averaged: bool = True,
    ) -> None:
        self.epochs, self._seed = epochs, seed
        self.steps_per_epoch = num_batches * -(-MIN_STEPS_PER_EPOCH // num_batches)

        def copy() -> keras.Model:
            return type(network).from_config({**network.get_config(), "name": None})

        self.build = lambda: AveragingTrainer(copy(), copy(), self.losses, is_averaged)
        self.model = AveragingTrainer(network, copy(), self.losses, is_averaged)

    def compile(self, learning_rate: float, warm_up: int, **options: Any) -> None:
        """Gives the model Adam, with a rate that rises, stays, and falls to 0 at the end."""
        steps = self.epochs * self.steps_per_epoch
        rate = Trapezoid(learning_rate, min(warm_up, steps // 4), steps)
        optimizer = keras.optimizers.Adam(rate, epsilon=1e-8, **options)
        self.model.compile(optimizer, jit_compile=False, auto_scale_loss=False)

    def deal(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The rows of each batch of one pass over the data."""
        raise NotImplementedError

    def batch(self, rows: tf.Tensor) -> Any:
        """The batch of these rows, in TensorFlow ops."""
        raise NotImplementedError

    def shares(self, rows: tf.Tensor) -> Any:
        """What this process's replicas get of these rows."""
        return self.model.replicas.share(rows, self.batch)

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        """One loss for each item of the batch, such as a token. Their mean is minimised."""
        raise NotImplementedError

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        def dealt(epoch: int) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng([self._seed, restart, epoch])
            passes = itertools.chain.from_iterable(map(self.deal, itertools.repeat(rng)))
            batches = list(itertools.islice(passes, self.steps_per_epoch))
            return np.concatenate(batches, dtype="int64"), np.cumsum([0, *map(len, batches)])

        def of_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
            specs = [tf.TensorSpec([None], tf.int64)] * 2
            rows, ends = from_numpy(dealt, epoch, specs)
            steps = tf.data.Dataset.range(self.steps_per_epoch)
            return steps.map(lambda step: rows[ends[step] : ends[step + 1]])

        dataset = tf.data.Dataset.range(first_epoch, self.epochs).flat_map(of_epoch)
        # No prefetching: TensorFlow warns of starvation when a batch waits through validation.
        return without_autotuning(dataset.map(self.shares))
