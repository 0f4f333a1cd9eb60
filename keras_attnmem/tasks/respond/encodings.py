"""Texts as the memory compares them."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.pretrained.encoder import TextEncoder
from keras_attnmem.tasks.editable import TextReader
from keras_attnmem.tasks.respond import opposites
from keras_attnmem.text.casing import lower
from keras_attnmem.text.ngram_features import MAX_CHARACTERS, NgramFeatures, plain, words_of
from keras_attnmem.text.words import rewritten, tensorflow_text

BUCKETS = 2**16
"""Two bags are compared by the hashes of their n-grams, modulo this."""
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


class Reader(TextReader):
    """Encodes messages or responses.

    Args:
        num_characters: so many of a text's first characters make its bag of n-grams.
    """

    columns = Encodings

    def __init__(
        self, features: NgramFeatures, encoder: TextEncoder | None, num_characters: int
    ) -> None:
        self.features, self._encoder, self._num_characters = features, encoder, num_characters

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
