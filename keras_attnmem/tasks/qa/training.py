"""How a question answerer is trained."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches, take, without_autotuning
from keras_attnmem.models.linear_start import set_linear
from keras_attnmem.tasks.qa.networks import QANetwork, Size
from keras_attnmem.tasks.qa.settings import Recipe
from keras_attnmem.training.metrics import batch_totals, loss_and_accuracy
from keras_attnmem.training.module import Logs, Stop, TrainingModule, fingerprint_of
from keras_attnmem.training.schedules import ByEpoch
from keras_attnmem.training.steps import SupervisedModel

SOLVED_LOSS = 0.002
"""Three epochs in a row with less, in training and in validation, leave nothing to learn."""
_OPTIMIZERS = {"adam": keras.optimizers.Adam, "sgd": keras.optimizers.SGD}
_VALIDATION_BATCH_SIZE = 256
_MAX_BATCHES_PER_STEP = 32


class Encoded(NamedTuple):
    """Examples as ids. An answer that training never saw is -1."""

    story: tf.RaggedTensor
    question: tf.RaggedTensor
    answer: tf.Tensor


class QAModule(TrainingModule):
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
        self._arguments = arguments
        self.epochs, self.schedule = recipe.epochs, ByEpoch(recipe.learning_rate_at)
        with tf.device("CPU"):
            self._schedule_epoch = tf.Variable(0, dtype=tf.int64)
        parts = tf.nest.flatten([train, valid], expand_composites=True)
        self.fingerprint = fingerprint_of(*(part.numpy() for part in parts))

        num_batches = math.ceil(len(train.answer) / self._batch_size)
        most = _MAX_BATCHES_PER_STEP if network.has_fixed_shapes else 1
        self.steps_per_epoch = math.ceil(num_batches / most)
        self._rows_per_step = math.ceil(num_batches / self.steps_per_epoch) * self._batch_size
        self.model = SupervisedModel(network.model.input, network.model.output, name="trainer")
        self.model.batch_size = self._batch_size
        self.model.compile(
            _OPTIMIZERS[recipe.optimizer](
                recipe.learning_rate, clipnorm=recipe.clipnorm, weight_decay=recipe.weight_decay
            ),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="sum"),
            jit_compile=network.has_fixed_shapes,
        )
        self._totals = tf.function(
            lambda inputs, answer: batch_totals(network.model(inputs), answer),
            reduce_retracing=True,
            autograph=False,
        )
        self._valid_batches = self._in_batches(valid)

    def new_model(self) -> keras.Model:
        return type(self._network)(self._arguments).model

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        count, shape = len(self._train.answer), [self.steps_per_epoch, self._rows_per_step]
        lengths = self._train.story.merge_dims(1, 2).row_lengths()
        growth = min(self._recipe.curriculum_epochs, self.epochs)
        self._schedule_epoch.assign(first_epoch)

        def rows_of(epoch: tf.Tensor) -> tf.data.Dataset:
            keys = tf.random.stateless_uniform([count], [self._seed, restart * self.epochs + epoch])
            order = tf.argsort(keys)
            if growth:
                stage = tf.minimum(tf.maximum(epoch, self._schedule_epoch) + 1, growth)
                longest = tf.sort(lengths)[(count - 1) * stage // growth]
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

    def on_epoch_begin(self, epoch: int, log: Sequence[Logs]) -> None:
        self._schedule_epoch.assign(epoch)
        self._set_linear(epoch < self._recipe.linear_epochs())

    def on_train_end(self) -> None:
        self._set_linear(False)

    def _set_linear(self, is_linear: bool) -> None:
        self.can_be_kept = not is_linear
        if self._arguments.get("use_linear_start"):
            set_linear(self.model, is_linear)

    def validate(self) -> Logs:
        return self._measure(self._valid_batches)

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        is_chosen_by_epoch = self._recipe.keeps_best_epoch and self._select == "valid"
        if not is_last and not is_chosen_by_epoch:
            return None
        if self._select == "train":
            logs = self._measure(self._in_batches(self._train))
        return [-logs["val_accuracy"], logs["val_loss"]]

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        recent = log[self._recipe.linear_epochs() :][-3:]
        losses = [max(row["val_loss"], row["loss"] / self._batch_size) for row in recent]
        is_solved = len(losses) == 3 and max(losses) < SOLVED_LOSS
        return Stop.SOLVED if is_solved and self._recipe.keeps_best_epoch else None

    def _in_batches(self, examples: Encoded) -> list[tuple[Any, tf.Tensor]]:
        rows = np.arange(len(examples.answer))
        parts = (take(examples, part) for part in in_batches(rows, _VALIDATION_BATCH_SIZE))
        return [(self._network.inputs(part.story, part.question), part.answer) for part in parts]

    def _measure(self, batches: list[tuple[Any, tf.Tensor]]) -> Logs:
        return loss_and_accuracy([self._totals(*batch) for batch in batches])
