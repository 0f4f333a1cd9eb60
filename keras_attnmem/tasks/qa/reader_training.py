"""How the mention reader is trained."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.tasks.qa import spans
from keras_attnmem.tasks.qa.inference import SpanGraph, is_same_answer
from keras_attnmem.tasks.qa.settings import Recipe, Settings
from keras_attnmem.tasks.qa.spans import Labels, Passages
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.module import Logs, Stop, fingerprint_of

SOLVED_LOSS, SOLVED_EPOCHS = 0.005, 6
"""So many epochs in a row with less in validation leave nothing to learn."""
NAME, ASKED_ABOUT, OTHER = 0.9, 0.35, 0.03
"""The chance that a word of each kind is made unknown, in a story that is renamed."""
_VALIDATION_BATCH_SIZE = 128


class Labelled(NamedTuple):
    """Examples, ready for the network."""

    passages: Passages
    labels: Labels
    answers: tf.Tensor
    """As they are compared."""

    def at(self, rows: Any) -> "Labelled":
        """Those at `rows`."""
        return tf.nest.map_structure(lambda column: tf.gather(column, rows), self)


class ReaderModule(AveragedModule):
    """Shuffled batches, in which half of the stories have their names made unknown."""

    def __init__(
        self,
        graph: SpanGraph,
        settings: Settings,
        recipe: Recipe,
        train: Labelled,
        valid: Labelled,
        seed: int,
    ) -> None:
        self._graph, self._train, self._valid = graph, train, valid
        self._select = settings.select
        self._num_batches = math.ceil(len(train.answers) / recipe.batch_size)
        self._renaming = None if settings.renaming == "off" else self._chances_of_renaming()
        super().__init__(graph.network, self._num_batches, recipe.epochs, seed)
        # With Adam, the network stays at guessing where an answer needs several steps at once.
        self.use_muon(recipe.learning_rate, recipe.clipnorm, recipe.weight_decay)
        texts = [part.passages.typed.values for part in (train, valid)]
        texts += [part.answers for part in (train, valid)]
        self.fingerprint = fingerprint_of(*(tf.fingerprint(x[None]).numpy() for x in texts))
        specs = tf.nest.map_structure(_with_any_rows, valid)
        self._measure_batch = tf.function(self._measured, [specs], autograph=False)

    def _chances_of_renaming(self) -> np.ndarray:
        """For each id. A name is a word of the stories that is rare, is never in lower case, or is
        quoted in an answer. The rule is the same for any data, and knows no word."""
        passages, labels, _ = self._train
        inputs = spans.network_inputs(passages, self._graph.vocabulary)
        ids, is_story = inputs["words"].numpy(), inputs["is_story"].numpy()
        size = len(self._graph.vocabulary)

        def count(where: np.ndarray) -> np.ndarray:
            return np.bincount(ids[where], minlength=size)

        starts = np.flatnonzero(labels.is_start.values)
        lengths = labels.length.numpy()[inputs["rows"].numpy()[starts]]
        is_quoted = count(tf.ragged.range(starts, starts + lengths).values.numpy()) > 0
        shapes = inputs["shapes"].numpy()
        is_never_lower = count((shapes == 0) | (shapes == 3)) == 0
        is_name = is_quoted | is_never_lower | (count(is_story) <= 2)
        is_asked_about = count(inputs["flags"].numpy()[:, spans.IS_SHARED]) > 0
        chances = np.where(is_asked_about, ASKED_ABOUT, OTHER)
        return np.where(is_name & (count(is_story) > 0), NAME, chances).astype("float32")

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        return iter(np.array_split(rng.permutation(len(self._train.answers)), self._num_batches))

    def collate(self, rows: tf.Tensor) -> Any:
        return self._train.at(rows)

    def losses(self, network: keras.Model, batch: Labelled) -> tf.Tensor:
        inputs = spans.network_inputs(batch.passages, self._graph.vocabulary)
        if self._renaming is not None:
            inputs["renaming"] = tf.gather(self._renaming, inputs["words"])
        scores = network(inputs, training=True)
        chances = spans.chances_of(scores, batch.passages, self._graph.max_span)
        return spans.answer_losses(chances, batch.labels)

    def _measured(self, batch: Labelled) -> tuple[tf.Tensor, tf.Tensor]:
        """Each row's loss, and whether it is answered rightly."""
        _, chances, choice = self._graph.read(batch.passages)
        is_right = is_same_answer(choice.answer, batch.answers)
        return spans.answer_losses(chances, batch.labels), is_right

    def _logs(self, examples: Labelled) -> Logs:
        parts = in_batches(np.arange(len(examples.answers)), _VALIDATION_BATCH_SIZE)
        found = [self._measure_batch(examples.at(rows)) for rows in parts]
        losses, is_right = map(np.concatenate, zip(*found, strict=True))
        return {"val_loss": float(losses.mean()), "val_accuracy": float(is_right.mean())}

    def validate(self) -> Logs:
        return self._logs(self._valid)

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        if self._select == "train":
            if not is_last:
                return None
            logs = self._logs(self._train)
        return [-logs["val_accuracy"], logs["val_loss"]]

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        is_solved = [row["val_loss"] < SOLVED_LOSS and row["val_accuracy"] > 0.99 for row in log]
        return Stop.SOLVED if sum(is_solved[-SOLVED_EPOCHS:]) == SOLVED_EPOCHS else None


def _with_any_rows(x: Any) -> tf.TypeSpec:
    if isinstance(x, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None], x.dtype)
    return tf.TensorSpec([None], x.dtype)
