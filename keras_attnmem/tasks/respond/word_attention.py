"""Attention between the words of a message and those of the pairs that it matched.

A message about something else often differs from a stored one in a single word, and is then nearer
to it than a paraphrase is. What tells the two apart is a word that matters and has no counterpart.
"""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.text.ngram_features import NgramFeatures

MAX_WORDS = 48
"""So many of each text's first words are compared."""
_BUCKETS = 512
_UNLIKE, _ALIKE = 0.5, 0.75
"""Between these cosines of their spellings, two words go from no match to a whole one."""
_LONG_WORD = 6


class Alignment(NamedTuple):
    """The texts are a message, the stored messages that it matched best, and their response."""

    words: tf.Tensor
    """`[batch, texts, words]`, padded with empty strings."""
    importance: tf.Tensor
    """The same shape. It grows with a word's length and its rarity in the table."""
    asked_matches: tf.Tensor
    """`[batch, texts - 1, words]`: for each word of the message, its best match in each text."""
    stored_matches: tf.Tensor
    """The same shape: for each word of those texts, its best match in the message."""

    @classmethod
    def of(cls, sentences: tf.Tensor, features: NgramFeatures) -> "Alignment":
        """`sentences` `[batch, texts]` have a space between their words."""
        split = tf.strings.split(tf.reshape(sentences, [-1]))[:, :MAX_WORDS]
        width = tf.maximum(split.bounding_shape(1, out_type=tf.int32), 1)
        shape = tf.concat([tf.shape(sentences), [width]], axis=0)
        words = tf.reshape(split.to_tensor(shape=tf.stack([tf.size(sentences), width])), shape)
        distinct, places = tf.unique(tf.reshape(words, [-1]))
        places = tf.reshape(places, shape)
        lengths = tf.minimum(tf.strings.length(distinct, unit="UTF8_CHAR"), _LONG_WORD)
        of_distinct = features.rarities(distinct) ** 2 * tf.cast(lengths, "float32")
        importance = tf.gather(of_distinct, places)
        vectors = tf.gather(_spellings(distinct), places)
        cosines = tf.einsum("bmd,btwd->btmw", vectors[:, 0], vectors[:, 1:])
        matches = tf.clip_by_value((cosines - _UNLIKE) / (_ALIKE - _UNLIKE), 0, 1)
        return cls(words, importance, tf.reduce_max(matches, 3), tf.reduce_max(matches, 2))

    def evidence(self, overlap: tf.Tensor) -> list[tf.Tensor]:
        """Each `[batch]` from 0 to 1: how much a word of the message matters that no text has; how
        much of the nearest stored message is missing; and how much it looks like that message,
        with which it has this `overlap` of n-grams, with one word swapped for another."""
        asked, stored = self.importance[:, 0], self.importance[:, 1]
        new = asked * (1 - tf.reduce_max(self.asked_matches, axis=1))
        missing = stored * (1 - self.stored_matches[:, 0])
        divide = tf.math.divide_no_nan
        most_new = divide(tf.reduce_max(new, 1), tf.reduce_max(asked, 1))
        most_missing = divide(tf.reduce_max(missing, 1), tf.reduce_max(stored, 1))
        share_missing = divide(tf.reduce_sum(missing, 1), tf.reduce_sum(stored, 1))
        return [most_new, share_missing, tf.minimum(most_new, most_missing) * overlap]


def _spellings(words: tf.Tensor) -> tf.Tensor:
    """Unit vectors of the words' letters and pairs of letters, which a slip changes little."""
    pairs = tf.strings.ngrams(tf.strings.unicode_split(" " + words + " ", "UTF-8"), 2, "")
    ngrams = tf.concat([tf.strings.unicode_split(words, "UTF-8"), pairs], axis=1)
    buckets = tf.strings.to_hash_bucket_fast(ngrams.values, _BUCKETS)
    cells = tf.stack([ngrams.value_rowids(), buckets], axis=1)
    counts = tf.scatter_nd(cells, tf.ones(tf.shape(buckets)), [ngrams.nrows(), _BUCKETS])
    return tf.math.l2_normalize(tf.minimum(counts, 1), axis=1)
