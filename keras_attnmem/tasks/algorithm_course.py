"""How an algorithm is trained and measured."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import models
from keras_attnmem.data.algorithm_batches import ALGORITHMS, Algorithm
from keras_attnmem.data.algorithms import algorithm_dataset
from keras_attnmem.models.answer_loss import AnswerLoss, grouped
from keras_attnmem.tasks.algorithm_recipes import RECIPES, AlgorithmSettings
from keras_attnmem.tasks.course import Course, Logs
from keras_attnmem.tasks.trainers import PlainTrainer

TRAIN, VALID, TEST = range(3)
"""The first number of a stream's seed, which keeps the three apart."""

CLEAN_BIT_ERRORS = 0.02
"""Three epochs in a row with no more errors than this end the training."""
PASS_MARK = 0.95
"""The share of right answers at which the next lesson starts."""


def scorer(algorithm: Algorithm, model: keras.Model) -> Callable[..., Logs]:
    """A function `(lengths, seed, num_batches, batch_size)` that measures `model` on fresh
    batches, which take the lengths in turn. Every figure is per sequence."""
    # These networks have no dropout, so `training` only chooses the compiled loop.
    spec = tf.TensorSpec(model.input_shape)
    run = tf.function(lambda x: model(x, training=True), input_signature=[spec], autograph=False)

    def score(lengths: Sequence[int], seed: Sequence[int], num_batches: int, size: int) -> Logs:
        rng, errors, losses = np.random.default_rng(seed), [], []
        for length in np.resize(lengths, num_batches):
            inputs, targets, due = algorithm.make(rng, size, int(length))
            logits = tf.cast(run(inputs), tf.float32)
            if algorithm.num_classes:
                chosen = tf.argmax(grouped(logits, algorithm.num_classes), axis=-1)
                bits = np.eye(algorithm.num_classes)[chosen].reshape(targets.shape)
            else:
                bits = np.asarray(logits > 0)
            errors.append(np.sum((bits != targets) * due[..., None], axis=(1, 2)))
            losses.append(
                np.sum(AnswerLoss(algorithm.num_classes).call(targets, logits) * due, axis=1)
            )
        return {
            "bit_errors": float(np.mean(errors)),
            "accuracy": float(np.mean(np.equal(errors, 0))),
            "loss": float(np.mean(losses)),
        }

    return score


class AlgorithmCourse(Course):
    """Trains on an endless stream, lesson by lesson where the task has lessons."""

    def __init__(
        self, settings: AlgorithmSettings, network: keras.Model, epochs: int | None, seed: int
    ) -> None:
        self._settings, self._seed = settings, seed
        self._algorithm = algorithm = ALGORITHMS[settings.task]
        self._lesson, self._is_learned = 1, False
        self._score = scorer(algorithm, network)
        self.build = lambda: models.sequence_model(**settings.network())
        self.epochs = epochs or RECIPES[settings.task].epochs
        self.steps_per_epoch = settings.steps_per_epoch
        self.model = PlainTrainer(network.input, network.output)
        self.model.batch_size = settings.batch_size
        self.model.compile(
            keras.optimizers.Adam(settings.rate(), global_clipnorm=10.0),
            AnswerLoss(algorithm.num_classes, settings.batch_size),
            jit_compile=False,
        )

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        return algorithm_dataset(
            self._settings.task,
            self._settings.batch_size,
            self._lesson_lengths if self._algorithm.has_lessons else None,
            seed=[TRAIN, self._seed, restart],
            start=first_epoch * self.steps_per_epoch,
        )

    def callbacks(self) -> Sequence[keras.callbacks.Callback]:
        def rate_at(epoch: int, _: float) -> float:
            """Constant for half the epochs, then down a straight line."""
            return self._settings.rate() * min(1, 2 * (1 - epoch / self.epochs))

        return [keras.callbacks.LearningRateScheduler(rate_at)]

    def _lesson_lengths(self) -> list[int]:
        """The lesson's length, and in a tenth of the batches an earlier one."""
        earlier = list(range(1, self._lesson))
        return earlier + [self._lesson] * max(9 * len(earlier), 1)

    def review(self, log: Sequence[dict[str, Any]]) -> None:
        if self._algorithm.has_lessons:
            passed = sum(row["val_accuracy"] >= PASS_MARK for row in log)
            self._lesson = min(passed + 1, self._algorithm.lengths[-1])
            self._is_learned = passed >= self._algorithm.lengths[-1]
        else:
            clean = [row["val_bit_errors"] <= CLEAN_BIT_ERRORS for row in log[-3:]]
            self._is_learned = sum(clean) == 3

    def is_learned(self) -> bool:
        return self._is_learned

    def measure(self) -> Logs:
        has_lessons = self._algorithm.has_lessons
        lengths = [self._lesson] if has_lessons else self._algorithm.lengths[::-2]
        scores = self._score(lengths, [VALID, self._seed], 10, 32)
        logs = {f"val_{name}": value for name, value in scores.items()}
        return {**logs, "lesson": self._lesson} if has_lessons else logs

    def rank(self, logs: Logs, epoch: int | None) -> list[float] | None:
        if self._algorithm.has_lessons:
            return [-(logs["lesson"] + logs["val_accuracy"]), logs["val_loss"]]
        return [logs["val_bit_errors"], logs["val_loss"]]
