"""Texts as the memory compares them. Each is encoded once, and a task's file keeps the result."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from keras_attnmem.tasks.respond import opposites
from keras_attnmem.tasks.respond.encoder import TextEncoder
from keras_attnmem.text.casing import lower
from keras_attnmem.text.ngram_features import MAX_CHARACTERS, NgramFeatures, plain, words_of
from keras_attnmem.text.words import rewritten, tensorflow_text

BUCKETS = 2**16
"""Two bags are compared by the hashes of their n-grams, modulo this."""
_CHARACTERS_PER_BATCH = 8000
_NOT_WORDING = (
    (r"[\s\p{Z}]+", " "),
    (r"[¿¡]", ""),
    (r"(\pL)’(\pL)", r"\1'\2"),
    (r"([\pL\pM\pN]) ?(?:[?!.,…؟،।]+(?: |$)|[。？！、，]+ ?)", r"\1 "),
)


class Encodings(NamedTuple):
    """A row for each text."""

    ids: tf.RaggedTensor
    """The n-grams, as the network numbers them."""
    buckets: tf.RaggedTensor
    weights: tf.RaggedTensor
    wordings: tf.Tensor
    """`[texts, 3]`: hashes of the `exact_wording`, of the words, and of those without accents."""
    is_negated: tf.Tensor
    meanings: tf.Tensor
    """`[texts, width]`: the sentence encoder's vector. With none, the width is 0."""
    is_cut: tf.Tensor
    """Whether the sentence encoder read only the start."""


def exact_wording(text: tf.Tensor) -> tf.Tensor:
    """Two messages are the same if this is. It lacks only their case, their spacing and the
    punctuation that ends a clause."""
    start = tf.strings.substr(text, 0, MAX_CHARACTERS, unit="UTF8_CHAR")
    rest = tf.strings.substr(text, tf.strings.length(start), tf.strings.length(text))
    start = tensorflow_text().normalize_utf8(lower(start), "NFC")
    return tf.strings.strip(rewritten(start, _NOT_WORDING)) + rest


class Reader:
    """Encodes `[batch]` strings, in TensorFlow ops.

    Args:
        num_characters: so many of a text's first characters make its bag of n-grams.
    """

    def __init__(
        self, features: NgramFeatures, encoder: TextEncoder | None, num_characters: int
    ) -> None:
        self.features, self._encoder, self._num_characters = features, encoder, num_characters

    @functools.cached_property
    def traced(self) -> Any:
        """The same as a graph, for many batches."""
        function = tf.function(self.__call__, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([None], tf.string))

    def __call__(self, text: tf.Tensor) -> Encodings:
        start = tf.strings.substr(text, 0, self._num_characters, unit="UTF8_CHAR")
        words = words_of(start)
        plain_words = plain(words)
        bags = self.features(plain_words)
        joined = [tf.strings.reduce_join(x, axis=1, separator=" ") for x in (words, plain_words)]
        forms = tf.stack([exact_wording(text), *joined], axis=1)
        wordings = tf.strings.to_hash_bucket_fast(forms, 2**62)
        is_negated = opposites.is_negated(opposites.with_negations(joined[1]))
        meanings, is_cut = tf.zeros([tf.size(text), 0]), tf.zeros(tf.shape(text), tf.bool)
        if self._encoder:
            meanings, is_cut = self._encoder.meanings(text)
        buckets = tf.cast(bags.hashes % BUCKETS, tf.int32)
        return Encodings(bags.ids, buckets, bags.weights, wordings, is_negated, meanings, is_cut)


class EncodedTexts:
    """Texts with their `Encodings`, which it gives again without encoding them again."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._rows: dict[str, int] = {}
        self._encodings: Encodings | None = None

    def of(self, texts: Sequence[str], shows_progress: bool = False) -> Encodings:
        """The encodings of `texts`."""
        new = sorted((text for text in dict.fromkeys(texts) if text not in self._rows), key=len)
        if new:
            parts = [self._encodings] if self._encodings else []
            batches = tqdm(
                _batches(new), "Encoding", leave=False, disable=not shows_progress, delay=2
            )
            parts += [self.reader.traced(tf.constant(batch)) for batch in batches]
            first = len(self._encodings.wordings) if self._encodings else 0
            self._encodings = Encodings(*(tf.concat(c, 0) for c in zip(*parts, strict=True)))
            self._rows |= {text: row for row, text in enumerate(new, first)}
        rows = [self._rows[text] for text in texts]
        return Encodings(*(tf.gather(column, rows) for column in self._encodings or ()))

    def arrays(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The encodings of `texts`, for a file."""
        found = self.of(texts)
        flat = {k: np.asarray(getattr(x, "values", x)) for k, x in found._asdict().items()}
        return flat | {"splits": found.ids.row_splits.numpy()}

    def restore(self, texts: Sequence[str], arrays: dict[str, Any]) -> None:
        """Takes up what `arrays` gave for `texts`."""
        ragged = {
            name: tf.RaggedTensor.from_row_splits(arrays[name], arrays["splits"], validate=False)
            for name in ("ids", "buckets", "weights")
        }
        dense = {
            name: tf.constant(arrays[name]) for name in Encodings._fields if name not in ragged
        }
        self._encodings = Encodings(**ragged, **dense)
        self._rows = dict(zip(texts, range(len(dense["wordings"])), strict=True))


def _batches(by_length: list[str]) -> list[list[str]]:
    """Batches that hold little padding, and fewer texts where those are long."""
    batches: list[list[str]] = [[]]
    for text in by_length:
        if batches[-1] and len(batches[-1]) * max(len(text), 30) > _CHARACTERS_PER_BATCH:
            batches.append([])
        batches[-1].append(text)
    return batches
