"""Fine-tuning a pretrained reader."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.answers import accepted, places_in
from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.data.stories import Example
from keras_attnmem.errors import InputError
from keras_attnmem.pretrained.reader import SpanReader, network_inputs
from keras_attnmem.tasks.qa.settings import Recipe
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.module import Logs, fingerprint_of

MAX_HELD_OUT = 300
MISMATCH_EVERY = 8
"""Where all questions have answers, one in so many is also asked of another story. Without that,
the reader would forget how to decline."""


class Labelled(NamedTuple):
    """A row for each window. Where it holds no answer, its first token is the target."""

    ids: tf.RaggedTensor
    story_starts: tf.Tensor
    is_start: tf.RaggedTensor
    is_end: tf.RaggedTensor


class FineTuningModule(AveragedModule):
    """Maximises the chances of the accepted answers' first and last tokens.

    Args:
        measure: gives SQuAD's scores of the reader on some examples.
    """

    keeps_start = True

    def __init__(
        self,
        reader: SpanReader,
        recipe: Recipe,
        train: list[Example],
        valid: list[Example],
        measure: Callable[[Sequence[Example]], Logs],
        seed: int,
    ) -> None:
        self._valid, self._measure = valid, measure
        rng = np.random.default_rng(seed)
        self._train = _labelled(reader, _with_mismatches(_quoted(train), rng), rng)
        lengths = self._train.ids.row_lengths().numpy()
        self._batches = LengthBatches(lengths[None], recipe.batch_size)
        num_batches = len(self._batches)
        super().__init__(reader.network, num_batches, recipe.epochs, seed, False, 1)
        options = {"weight_decay": recipe.weight_decay, "global_clipnorm": recipe.clipnorm}
        self.use_adam(recipe.learning_rate, num_batches * recipe.epochs // 10, **options)
        texts = [[*x[:2], accepted(x.answer)] for x in train + valid]
        self.fingerprint = fingerprint_of(texts, len(valid))

    def _new_network(self) -> keras.Model:
        """It is large, and always starts from given weights, so there is only the one."""
        return self.network

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        return iter(self._batches.sample(rng))

    def collate(self, rows: tf.Tensor) -> Any:
        ids, story_starts, is_start, is_end = take(self._train, rows)
        targets = tf.stack([is_start.to_tensor(), is_end.to_tensor()], axis=-1)
        return network_inputs(ids, story_starts), targets

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        inputs, targets = batch
        log_chances = tf.nn.log_softmax(tf.where(inputs[2][..., None], network(*inputs), -1e9), 1)
        return -tf.reduce_mean(tf.reduce_logsumexp(tf.where(targets, log_chances, -1e9), 1), 1)

    def validate(self) -> Logs:
        return {f"val_{name}": value for name, value in self._measure(self._valid).items()}

    def score(self, logs: Logs, is_last: bool) -> list[float]:
        return [-logs["val_f1"]]


def _quoted(examples: list[Example]) -> list[Example]:
    kept = [x for x in examples if not x.answer or places_in(x.story, x.answer)]
    if not any(x.answer for x in kept):
        raise InputError(
            "A pretrained reader quotes its answers, and no answer of the training data is in its "
            "story. Copy each answer from its story, or omit `pretrained`."
        )
    if len(kept) < len(examples):
        first = next(x for x in examples if x.answer and not places_in(x.story, x.answer))
        logging.getLogger(__name__).warning(
            f"{len(examples) - len(kept):,} answers are not in their stories, such as "
            f"{first.answer!r:.60}, and are not trained on. A pretrained reader can only quote."
        )
    return kept


def _with_mismatches(examples: list[Example], rng: np.random.Generator) -> list[Example]:
    if not all(x.answer for x in examples):
        return examples
    asked = {(x.story, x.question) for x in examples}
    mismatches = []
    for example in examples[::MISMATCH_EVERY]:
        story = examples[rng.integers(len(examples))].story
        if (story, example.question) not in asked and not places_in(story, example.answer):
            mismatches.append(Example(story, example.question, ""))
    return examples + mismatches


def _labelled(reader: SpanReader, examples: list[Example], rng: np.random.Generator) -> Labelled:
    """Of each story, the windows that hold an answer, and one other."""
    text = tf.TensorSpec([None], tf.string)
    cut = tf.function(reader.cut, input_signature=[text, text], autograph=False)
    ids, story_starts, is_start, is_end = [], [], [], []
    for batch in in_batches(examples, 32):
        windows, _, is_too_long = cut([x.story for x in batch], [x.question for x in batch])
        columns = [x.numpy() for x in (*windows.tokens[:3], windows.story_starts)]
        for row in np.flatnonzero(~is_too_long.numpy()):
            places, has_other = places_in(batch[row].story, batch[row].answer), False
            for window in rng.permutation(np.flatnonzero(windows.rows.numpy() == row)):
                tokens, starts, ends, story_start = (column[window] for column in columns)
                first, last = _targets(starts, ends, places)
                if not (first[0] and has_other):
                    has_other |= first[0]
                    ids.append(tokens)
                    story_starts.append(story_start)
                    is_start.append(first)
                    is_end.append(last)
    if not ids:
        raise InputError("Every story is past the reader's limit of tokens. Cut them into parts.")
    lengths = list(map(len, ids))
    ragged = [
        tf.RaggedTensor.from_row_lengths(np.concatenate(rows), lengths)
        for rows in (ids, is_start, is_end)
    ]
    return Labelled(ragged[0], tf.constant(story_starts), *ragged[1:])


def _targets(
    starts: np.ndarray, ends: np.ndarray, places: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Which tokens of a window start and end an answer that lies wholly in it."""
    is_start, is_end = np.zeros((2, len(starts)), bool)
    for start, end in places:
        inside = np.flatnonzero((start < ends) & (starts < end))
        if inside.size and starts[inside[0]] <= start and end <= ends[inside[-1]]:
            is_start[inside[0]] = is_end[inside[-1]] = True
    is_start[0] = is_end[0] = not is_start.any()
    return is_start, is_end
