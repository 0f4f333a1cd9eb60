"""How a question answerer is trained."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches, without_autotuning
from keras_attnmem.models import LinearStart
from keras_attnmem.tasks.choices import loss_and_accuracy, totals
from keras_attnmem.tasks.course import Course, Logs, fingerprint_of, take
from keras_attnmem.tasks.qa_networks import QANetwork, Size
from keras_attnmem.tasks.qa_recipes import Recipe
from keras_attnmem.tasks.trainers import PlainTrainer

_MEASURE_BATCH_SIZE = 256
_MAX_BATCHES_PER_STEP = 32


class Encoded(NamedTuple):
    """Examples as ids. An answer that training never saw is -1."""

    story: tf.RaggedTensor
    question: tf.RaggedTensor
    answer: tf.Tensor


class QACourse(Course):
    """Shuffled batches of one shape, so that XLA compiles a tiny network's whole step once."""

    def __init__(
        self,
        network: QANetwork,
        arguments: dict[str, Any],
        recipe: Recipe,
        train: Encoded,
        valid: Encoded,
        size: Size,
        select: str,
        seed: int,
    ) -> None:
        self._network, self._recipe, self._size, self._seed = network, recipe, size, seed
        self._train, self._valid, self._select = train, valid, select
        self._batch_size = min(recipe.batch_size, len(train.answer))
        self._has_converged = False
        self.build = lambda: type(network)(arguments).model
        self.epochs = recipe.epochs
        parts = tf.nest.flatten([train, valid], expand_composites=True)
        self.fingerprint = fingerprint_of(*(part.numpy() for part in parts))

        num_batches = -(-len(train.answer) // self._batch_size)
        most = _MAX_BATCHES_PER_STEP if network.has_fixed_shapes else 1
        self.steps_per_epoch = -(-num_batches // most)
        self._rows_per_step = -(-num_batches // self.steps_per_epoch) * self._batch_size
        self.model = PlainTrainer(network.model.input, network.model.output, name="trainer")
        self.model.batch_size = self._batch_size
        self.model.compile(
            recipe.optimizer(
                recipe.learning_rate, clipnorm=recipe.clipnorm, weight_decay=recipe.weight_decay
            ),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="sum"),
            jit_compile=network.has_fixed_shapes,
        )
        self._totals = tf.function(self._count, reduce_retracing=True, autograph=False)
        self._valid_batches = self._in_batches(valid)

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        count, shape = len(self._train.answer), [self.steps_per_epoch, self._rows_per_step]
        lengths = self._train.story.merge_dims(1, 2).row_lengths()
        growth = min(self._recipe.curriculum_epochs, self.epochs)

        def rows_of(epoch: tf.Tensor) -> tf.data.Dataset:
            keys = tf.random.stateless_uniform([count], [self._seed, restart * self.epochs + epoch])
            order = tf.argsort(keys)
            if growth:
                longest = tf.sort(lengths)[(count - 1) * tf.minimum(epoch + 1, growth) // growth]
                order = tf.boolean_mask(order, tf.gather(lengths, order) <= longest)
            # The last batches are filled up from the first, so that all have one shape.
            order = tf.gather(order, tf.range(np.prod(shape), dtype=tf.int32) % tf.size(order))
            if growth:
                by_length = tf.gather(order, tf.argsort(tf.gather(lengths, order), stable=True))
                order = tf.gather(tf.reshape(by_length, shape), tf.argsort(keys[: shape[0]]))
            return tf.data.Dataset.from_tensor_slices(tf.reshape(order, shape))

        def batch(rows: tf.Tensor) -> tuple[Any, tf.Tensor]:
            story, question, answer = take(self._train, rows)
            return self._network.inputs(story, question, self._size), answer

        rows = tf.data.Dataset.range(first_epoch, self.epochs).flat_map(rows_of)
        return without_autotuning(rows.map(batch).prefetch(2))

    def callbacks(self) -> Sequence[keras.callbacks.Callback]:
        schedule = keras.callbacks.LearningRateScheduler(
            lambda epoch, _: self._recipe.learning_rate_at(epoch)
        )
        linear = self._recipe.linear_epochs()
        return [schedule, LinearStart(linear)] if linear else [schedule]

    def review(self, log: Sequence[dict[str, Any]]) -> None:
        recent = log[self._recipe.linear_epochs() :][-3:]
        solved = [
            row["val_loss"] < 0.002 and row["loss"] < 0.002 * self._batch_size for row in recent
        ]
        self._has_converged = sum(solved) == 3

    def is_learned(self) -> bool:
        return self._recipe.keeps_best_epoch and self._has_converged

    def is_solved(self) -> bool:
        return self.is_learned()

    def measure(self) -> Logs:
        loss, accuracy = self._score(self._valid_batches)
        return {"val_loss": loss, "val_accuracy": accuracy}

    def rank(self, logs: Logs, epoch: int | None) -> list[float] | None:
        by_epoch = self._recipe.keeps_best_epoch and self._select == "valid"
        if epoch is not None and (not by_epoch or epoch < self._recipe.linear_epochs()):
            return None
        if self._select == "valid":
            return [-logs["val_accuracy"], logs["val_loss"]]
        loss, accuracy = self._score(self._in_batches(self._train))
        return [-accuracy, loss]

    def _in_batches(self, examples: Encoded) -> list[tuple[Any, tf.Tensor]]:
        rows = np.arange(len(examples.answer))
        parts = (take(examples, part) for part in in_batches(rows, _MEASURE_BATCH_SIZE))
        return [(self._network.inputs(part.story, part.question), part.answer) for part in parts]

    def _score(self, batches: list[tuple[Any, tf.Tensor]]) -> tuple[float, float]:
        return loss_and_accuracy([self._totals(*batch) for batch in batches])

    def _count(self, inputs: Any, answer: tf.Tensor) -> tf.Tensor:
        return totals(self._network.model(inputs), answer)
