"""Text as a bag of word and character n-grams, which survives typing errors and new words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.text.words import repair, split_words_and_signs, without_accents, words_or_signs

MAX_CHARACTERS = 2000
"""Only so much of a text is read."""
MAX_FEATURES = 50_000
SPARE_IDS = 1024
"""The n-grams outside the vocabulary share these ids, by their hash."""
_CHARACTER_WIDTHS = [2, 3, 4, 5]
NUM_HASHES = 2**40
_CONTRACTION = r"(?i)\b(do|does|did|is|are|was|were|has|have|had|would|could|should)n['’]?t\b"


class Bags(NamedTuple):
    """`[batch, (n-grams)]`, each distinct n-gram once."""

    hashes: tf.RaggedTensor
    ids: tf.RaggedTensor
    weights: tf.RaggedTensor
    """Sublinear TF-IDF. The words and the characters each make half of a row's squared length."""


def as_sparse(ids: tf.RaggedTensor, weights: tf.RaggedTensor, size: int) -> tf.SparseTensor:
    """Bags as a matrix `[batch, size]`."""
    cells = tf.stack([ids.value_rowids(), tf.cast(ids.values, tf.int64)], axis=1)
    return tf.SparseTensor(cells, weights.values, [ids.nrows(), size])


def readable(text: tf.Tensor) -> tf.Tensor:
    """The part of each string that is read, as valid UTF-8."""
    return tf.strings.substr(repair(text), 0, MAX_CHARACTERS, unit="UTF8_CHAR")


def words_of(text: tf.Tensor) -> tf.RaggedTensor:
    """The words and signs of `[batch]` strings, with their accents."""
    text = readable(text)
    spelled_out = tf.strings.regex_replace(text, _CONTRACTION, r"\1 not")
    return words_or_signs(text, split_words_and_signs(spelled_out))


def plain(words: tf.RaggedTensor) -> tf.RaggedTensor:
    """`words` as their n-grams are made."""
    return tf.ragged.map_flat_values(without_accents, words)


def counted_ngrams(words: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """The distinct n-grams of each row as hashes, odd for words and even for characters,
    and the count of each. Word n-grams have 1 or 2 words. Character n-grams stay inside a word."""
    spaced = tf.strings.unicode_split(" " + words.values + " ", "UTF-8")
    pieces = words.with_values(tf.strings.ngrams(spaced, _CHARACTER_WIDTHS, "")).merge_dims(1, 2)
    word_grams = tf.strings.ngrams(words, [1, 2])
    return counted(tf.concat([hashed(pieces, is_odd=False), hashed(word_grams, is_odd=True)], 1))


def hashed(texts: tf.Tensor, is_odd: bool | tf.Tensor) -> tf.Tensor:
    """Hashes under `NUM_HASHES`, whose last bit tells two kinds of text apart."""
    return 2 * tf.strings.to_hash_bucket_fast(texts, NUM_HASHES // 2) + tf.cast(is_odd, tf.int64)


def counted(hashes: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """The distinct hashes of each row, and the count of each."""
    found, _, counts = tf.unique_with_counts(hashes.value_rowids() * NUM_HASHES + hashes.values)
    distinct = tf.RaggedTensor.from_value_rowids(
        found % NUM_HASHES, found // NUM_HASHES, hashes.nrows(), validate=False
    )
    return distinct, counts


class NgramFeatures:
    """Numbers n-grams, and weighs them by their rarity.

    Args:
        hashes: those of the vocabulary.
        counts: for each, in how many texts it occurs.
        num_texts: the number of those texts.
    """

    def __init__(self, hashes: Sequence[int], counts: Sequence[int], num_texts: int) -> None:
        self.size = len(hashes) + SPARE_IDS
        # The table may not be empty, and no hash is negative.
        keys, ids = tf.constant([-1, *hashes], tf.int64), tf.range(-1, len(hashes), dtype=tf.int64)
        self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, ids), -1)
        occurrences = np.pad(np.array(counts, "float32"), (0, SPARE_IDS), constant_values=1)
        self._rarities = (1 + np.log((1 + num_texts) / (1 + occurrences))).astype("float32")

    @staticmethod
    def count(batches: Iterable[Sequence[str]]) -> dict:
        """The constructor's arguments, for the commonest n-grams that occur in two texts."""
        read = tf.function(
            lambda text: counted_ngrams(plain(words_of(text)))[0],
            autograph=False,
        ).get_concrete_function(tf.TensorSpec([None], tf.string))
        parts = [read(tf.constant(texts)) for texts in batches]
        hashes, counts = np.unique(np.concatenate([p.values for p in parts]), return_counts=True)
        kept = np.argsort(-counts, kind="stable")[: min(np.sum(counts > 1), MAX_FEATURES)]
        num_texts = sum(int(part.nrows()) for part in parts)
        return {
            "hashes": hashes[kept].tolist(),
            "counts": counts[kept].tolist(),
            "num_texts": num_texts,
        }

    def known_words(self, words: Sequence[str]) -> list[str]:
        """Those of `words` that the vocabulary holds."""
        ids = self.table.lookup(hashed(plain(tf.constant(words, tf.string)), is_odd=True))
        return [word for word, found in zip(words, ids.numpy(), strict=True) if found >= 0]

    def rarities(self, words: tf.Tensor) -> tf.Tensor:
        """The inverse document frequencies of `plain` words."""
        ids = self.table.lookup(hashed(words, is_odd=True))
        return tf.gather(self._rarities, ids % self.size)  # An unknown word gets a spare id.

    def __call__(self, words: tf.RaggedTensor) -> Bags:
        """The bags of `plain` words."""
        hashes, counts = counted_ngrams(words)
        ids = self.table.lookup(hashes.values)
        ids = tf.where(ids < 0, self.size - 1 - hashes.values // 2 % SPARE_IDS, ids)
        weights = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(self._rarities, ids)
        halves = 2 * hashes.value_rowids() + hashes.values % 2
        squares = tf.math.unsorted_segment_sum(weights**2, halves, 2 * hashes.nrows())
        weights *= tf.math.rsqrt(2 * tf.gather(squares, halves))
        return Bags(hashes, hashes.with_values(tf.cast(ids, tf.int32)), hashes.with_values(weights))
