"""How a DNC is trained on whole stories, with each question where it is asked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.layers import DNC
from keras_attnmem.tasks.qa.networks import WordByWord
from keras_attnmem.tasks.qa.settings import Recipe
from keras_attnmem.tasks.qa.training import Encoded
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.metrics import batch_totals, loss_and_accuracy
from keras_attnmem.training.module import Logs, fingerprint_of

MAX_HELD_OUT = 4000
MAX_QUESTIONS = 10
"""A story with more is read again for the others."""
LEFT_OUT = 0.3
"""The chance that a question before a story's last is left out. In use, there are none."""
_VALIDATION_BATCH_SIZE = 128


class Stories(NamedTuple):
    """Word ids `[stories, (steps)]`, and for each the example whose question it is in, or -1."""

    words: tf.RaggedTensor
    examples: tf.RaggedTensor


def whole_stories(network: WordByWord, examples: Encoded) -> tuple[Stories, np.ndarray]:
    """Joins each run of examples whose story goes on from the last. Also gives each one's row."""
    stories, questions = (
        np.split(part.values.numpy(), part.row_splits.numpy()[1:-1])
        for part in network.with_ends(examples.story, examples.question)
    )
    words: list[np.ndarray] = []
    owners: list[np.ndarray] = []
    rows = np.zeros(len(stories), "int64")
    row, count, read = -1, MAX_QUESTIONS, stories[0]
    for index, (story, question) in enumerate(zip(stories, questions, strict=True)):
        if count == MAX_QUESTIONS or not np.array_equal(story[: len(read)], read):
            row, count, read = row + 1, 0, story[:0]
        words.append(np.concatenate([story[len(read) :], question]))
        owners.append(np.repeat([-1, index], [len(story) - len(read), len(question)]))
        rows[index], count, read = row, count + 1, story
    row_ids = np.repeat(rows, list(map(len, words)))
    joined = tf.RaggedTensor.from_value_rowids(np.concatenate(words), row_ids)
    return Stories(joined, joined.with_values(np.concatenate(owners))), rows


class JointModule(AveragedModule):
    """Reads a story once for all its questions. A batch's rows are the examples that it asks."""

    def __init__(
        self,
        network: WordByWord,
        recipe: Recipe,
        train: Encoded,
        valid: Encoded,
        select: str,
        seed: int,
    ) -> None:
        self._reader, self._train, self._valid, self._select = network, train, valid, select
        self._stories, self._story_of = whole_stories(network, train)
        lengths = self._stories.words.row_lengths().numpy()
        starts = np.flatnonzero(np.diff(self._story_of)) + 1
        self._examples_of = np.split(np.arange(len(self._story_of)), starts)
        stories_per_batch = recipe.batch_size * len(lengths) // len(self._story_of)
        self._batches = LengthBatches(lengths[None], max(stories_per_batch, 1))
        super().__init__(_at_every_word(network.model), len(self._batches), recipe.epochs, seed)
        network.model.jit_compile = False  # On a GPU, Keras would compile for each length.
        self.use_muon(recipe.learning_rate, recipe.clipnorm, recipe.weight_decay)
        parts = tf.nest.flatten([train, valid], expand_composites=True)
        self.fingerprint = fingerprint_of(*(part.numpy() for part in parts))

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        is_asked = rng.random(len(self._story_of)) > LEFT_OUT
        is_asked[[examples[-1] for examples in self._examples_of]] = True
        for stories in self._batches.sample(rng):
            rows = np.concatenate([self._examples_of[story] for story in stories])
            yield rows[is_asked[rows]]

    def shards(self, rows: tf.Tensor) -> Any:
        """Replicas share the stories, since a question is read with the others of its own."""
        stories, places = tf.unique(tf.gather(self._story_of, rows))

        def collate_stories(own: tf.Tensor) -> Any:
            return self.collate(rows[tf.reduce_any(places[:, None] == own, axis=1)])

        return self.model.replicas.shard(tf.range(tf.size(stories)), collate_stories)

    def collate(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The words, and the answer that is due at each that ends a question."""
        words, examples = take(self._stories, tf.unique(tf.gather(self._story_of, rows)).y)
        is_asked = tf.reduce_any(examples.values[:, None] == rows, axis=1)
        is_kept = words.with_values(is_asked | (examples.values < 0))
        due = examples.values[is_asked & (words.values == self._reader.question_end)]
        answers = tf.gather(self._train.answer, due)
        return tf.ragged.boolean_mask(words, is_kept).to_tensor(), answers

    def losses(self, network: keras.Model, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        words, answers = batch
        logits = network(words, training=True)[words == self._reader.question_end]
        return tf.nn.sparse_softmax_cross_entropy_with_logits(answers, logits)

    def validate(self) -> Logs:
        return self._measure(self._valid)

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        if self._select == "train":
            if not is_last:
                return None
            logs = self._measure(self._train)
        return [-logs["val_accuracy"], logs["val_loss"]]

    def _measure(self, examples: Encoded) -> Logs:
        """Each question by itself, as it is asked in use."""
        order, totals = np.argsort(examples.story.merge_dims(1, 2).row_lengths()), []
        for rows in in_batches(order, _VALIDATION_BATCH_SIZE):
            story, question, answer = take(examples, rows)
            logits = self._reader.model.predict_on_batch(self._reader.inputs(story, question))
            totals.append(batch_totals(logits, answer))
        return loss_and_accuracy(totals)


def _at_every_word(reader: keras.Model) -> keras.Model:
    """A `story_reader` that answers at every word, with the weights of `reader`."""
    words = keras.Input((None,), dtype="int32", name="words")
    memory = DNC(reader.get_layer("memory").cell, return_sequences=True, use_kernel=True)
    return keras.Model(words, memory(reader.get_layer("embedding")(words), mask=words > 0))
