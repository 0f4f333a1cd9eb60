"""The module that most tasks train with: Adam, and a running average of the weights."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import from_numpy, without_autotuning
from keras_attnmem.storage.checkpoint import Weights
from keras_attnmem.training.module import TrainingModule
from keras_attnmem.training.optimizers import muon
from keras_attnmem.training.schedules import Trapezoid
from keras_attnmem.training.steps import AveragedModel

MIN_STEPS_PER_EPOCH = 30
"""A small data set is passed over several times in an epoch."""


class AveragedModule(TrainingModule):
    """A subclass writes `sample`, `collate`, `losses` and `validate`, and calls `use_adam`.

    Args:
        network: the task's network, which receives the average.
        num_batches: in one pass over the data.
        is_averaged: if False, the network receives the weights as they are.
    """

    def __init__(
        self,
        network: keras.Model,
        num_batches: int,
        epochs: int,
        seed: int,
        is_averaged: bool = True,
        min_steps_per_epoch: int = MIN_STEPS_PER_EPOCH,
    ) -> None:
        self.network, self.epochs, self.seed = network, epochs, seed
        self.steps_per_epoch = num_batches * math.ceil(min_steps_per_epoch / num_batches)
        self._is_averaged = is_averaged
        self.model = AveragedModel(network, self._new_network(), self.losses, is_averaged)

    def use_optimizer(
        self, optimizer: keras.optimizers.Optimizer, peak: float, warm_up: int
    ) -> None:
        """Trains at a rate that rises to `peak`, stays, and falls to 0 at the end."""
        warm_up = min(warm_up, self.epochs * self.steps_per_epoch // 4)
        self.schedule = Trapezoid(peak, warm_up, self.epochs)
        self.model.compile_with(optimizer)

    def use_adam(self, learning_rate: float, warm_up: int, **options: Any) -> None:
        """`use_optimizer`, with Adam."""
        adam = keras.optimizers.Adam(learning_rate, epsilon=1e-8, **options)
        self.use_optimizer(adam, learning_rate, warm_up)

    def use_muon(self, learning_rate: float, clipnorm: float, weight_decay: float | None) -> None:
        """`use_optimizer`, with Muon."""
        self.use_optimizer(muon(learning_rate, clipnorm, weight_decay), learning_rate, warm_up=50)

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The rows of each batch, for one pass over the data."""
        raise NotImplementedError

    def collate(self, rows: tf.Tensor) -> Any:
        """The batch of these rows, in TensorFlow ops."""
        raise NotImplementedError

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        """One loss for each item of the batch, such as a token. Their mean is minimised."""
        raise NotImplementedError

    def shards(self, rows: tf.Tensor) -> Any:
        """What this process's replicas get of these rows."""
        return self.model.replicas.shard(rows, self.collate)

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        def sample_epoch(epoch: int) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng([self.seed, restart, epoch])
            batches: list[np.ndarray] = []
            while len(batches) < self.steps_per_epoch:
                batches += self.sample(rng)
            batches = batches[: self.steps_per_epoch]
            return np.concatenate(batches, dtype="int64"), np.cumsum([0, *map(len, batches)])

        def rows_of_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
            rows, ends = from_numpy(sample_epoch, epoch, [tf.TensorSpec([None], tf.int64)] * 2)
            steps = tf.data.Dataset.range(self.steps_per_epoch)
            return steps.map(lambda step: rows[ends[step] : ends[step + 1]])

        dataset = tf.data.Dataset.range(first_epoch, self.epochs).flat_map(rows_of_epoch)
        # No prefetching: TensorFlow warns of starvation when a batch waits through validation.
        return without_autotuning(dataset.map(self.shards))

    def new_model(self) -> keras.Model:
        networks = self._new_network(), self._new_network()
        return AveragedModel(*networks, self.losses, self._is_averaged)

    def set_network_weights(self, weights: Weights) -> None:
        self.model.average.set_weights(weights)
        self.model.learner.set_weights(weights)

    def _new_network(self) -> keras.Model:
        return type(self.network).from_config({**self.network.get_config(), "name": None})
