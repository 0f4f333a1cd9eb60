"""How an algorithm is trained."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import models
from keras_attnmem.data.algorithm_batches import ALGORITHMS, Batch, graph_practice, with_next_labels
from keras_attnmem.data.algorithms import stream
from keras_attnmem.models.answer_loss import AnswerLoss
from keras_attnmem.tasks.algorithm.inference import scorer
from keras_attnmem.tasks.algorithm.recipes import Recipe
from keras_attnmem.tasks.algorithm.settings import Settings
from keras_attnmem.training.module import Logs, Stop, TrainingModule
from keras_attnmem.training.optimizers import muon
from keras_attnmem.training.schedules import ByEpoch
from keras_attnmem.training.steps import SupervisedModel

TRAIN, VALID, TEST = range(3)
"""The first number of a stream's seed, which keeps the three apart."""

CLIPNORM = 10.0
CLEAN_BIT_ERRORS = 0.02
"""Three epochs in a row with no more errors than this end the training."""
PASS_MARK = 0.95
"""The share of right answers at which the next lesson starts."""


class AlgorithmModule(TrainingModule):
    """Trains on an endless stream, lesson by lesson where the task has lessons.

    `arguments` are those with which `sequence_model` made `network`.
    """

    def __init__(
        self,
        settings: Settings,
        network: keras.Model,
        arguments: dict[str, Any],
        recipe: Recipe,
        seed: int,
    ) -> None:
        self._settings, self._arguments, self._seed = settings, arguments, seed
        self._algorithm = algorithm = ALGORITHMS[settings.task]
        self._recipe, self._lesson, self._is_hinted = recipe, 1, False
        self._measure = scorer(algorithm, network)
        self.schedule = ByEpoch(self._rate_at)
        self.epochs = recipe.epochs
        self.steps_per_epoch = settings.steps_per_epoch
        self.model = SupervisedModel(network.input, network.output)
        self.model.batch_size = settings.batch_size
        if recipe.optimizer == "muon":
            optimizer = muon(recipe.learning_rate, CLIPNORM, weight_decay=0.01)
        else:
            optimizer = keras.optimizers.Adam(recipe.learning_rate, global_clipnorm=CLIPNORM)
        loss = AnswerLoss(algorithm.num_classes, settings.batch_size)
        self.model.compile(optimizer, loss, jit_compile=False)

    def new_model(self) -> keras.Model:
        return models.sequence_model(**self._arguments)

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        algorithm, practice = self._algorithm, None
        if self._recipe.looks_ahead:
            practice = self._graph_practice
        elif self._recipe.dnc_noise and self._settings.cell == "dnc":
            practice = self._noisy_practice
        return stream(
            algorithm,
            self._settings.batch_size,
            self._lesson_lengths if algorithm.has_lessons else algorithm.lengths,
            seed=[TRAIN, self._seed, restart],
            start=first_epoch * self.steps_per_epoch,
            practice=practice,
        )

    def _graph_practice(self, rng: np.random.Generator, size: int, length: int) -> Batch:
        # A second long walk keeps the DNC from finding that it can follow links.
        batch = graph_practice(rng, size, length, least_walks=1)
        return with_next_labels(batch) if self._is_hinted else batch

    def _noisy_practice(self, rng: np.random.Generator, size: int, length: int) -> Batch:
        inputs, targets, due = self._algorithm.make(rng, size, length)
        noise = self._recipe.dnc_noise * rng.standard_normal(inputs.shape, np.float32)
        return inputs + noise, targets, due

    def _rate_at(self, epoch: int) -> float:
        """Constant for half the epochs, then down a straight line."""
        return self._recipe.learning_rate * min(1, 2 * (1 - epoch / self.epochs))

    def _lesson_lengths(self) -> list[int]:
        """The lesson's length, and in some batches another."""
        if self._recipe.looks_ahead:
            every = list(self._algorithm.lengths)
            this_and_next_two = every[self._lesson - 1 : self._lesson + 2]
            return every + np.resize(this_and_next_two, len(every)).tolist()
        earlier = list(range(1, self._lesson))
        return earlier + [self._lesson] * max(9 * len(earlier), 1)

    def on_epoch_begin(self, epoch: int, log: Sequence[Logs]) -> None:
        self._is_hinted = epoch < self._recipe.hinted_share * self.epochs
        if self._algorithm.has_lessons:
            self._lesson = min(_lessons_passed(log) + 1, self._algorithm.lengths[-1])

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        if self._algorithm.has_lessons:
            is_done = _lessons_passed(log) >= self._algorithm.lengths[-1]
        else:
            num_clean = sum(row["val_bit_errors"] <= CLEAN_BIT_ERRORS for row in log[-3:])
            is_done = self._recipe.stops_when_clean and num_clean == 3
        return Stop.ENDED if is_done else None

    def validate(self) -> Logs:
        has_lessons = self._algorithm.has_lessons
        lengths = [self._lesson] if has_lessons else self._algorithm.lengths[::-2]
        scores = self._measure(lengths, [VALID, self._seed], 10, 32)
        logs = {f"val_{name}": value for name, value in scores.items()}
        return {**logs, "lesson": self._lesson} if has_lessons else logs

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        if self._algorithm.has_lessons:
            return [-(logs["lesson"] + logs["val_accuracy"]), logs["val_loss"]]
        return [logs["val_bit_errors"], logs["val_loss"]]


def _lessons_passed(log: Sequence[Logs]) -> int:
    return sum(row["val_accuracy"] >= PASS_MARK for row in log)
