"""A responder's stored pairs, encoded once, and the look-up in them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.data.tables import Exchange
from keras_attnmem.tasks.response_network import ResponseNetwork
from keras_attnmem.text.ngram_features import Bags, NgramFeatures

SHORTLIST = 128
"""So many pairs, those with the nearest keys, are compared with the message n-gram by n-gram."""
RESPONSE_SHARE = 0.3
"""How much it counts that a message has the words of a response, beside those of its message."""
SAME_WORDS_BONUS = 20.0
"""Added to the score of a stored message that has exactly the words of the one asked."""
_BUCKETS = 2**16
_ENCODE_BATCH_SIZE = 256


def in_batches(texts: Sequence[str]) -> list[Sequence[str]]:
    """`texts`, a few hundred at a time."""
    return [texts[i : i + _ENCODE_BATCH_SIZE] for i in range(0, len(texts), _ENCODE_BATCH_SIZE)]


class Found(NamedTuple):
    """The shortlist for each message, `[batch, slots]`."""

    pairs: tf.Tensor
    labels: tf.Tensor
    """The number of each pair's response."""
    weights: tf.Tensor
    """The attention p."""
    closeness: tf.Tensor
    """The mix of the two cosines behind p."""
    overlap: tf.Tensor
    """The cosine of the n-grams alone."""


class _StoredBags(tf.Module):
    """Texts' n-grams, kept so that a few of them can be compared with a message."""

    def __init__(self, parts: list[Sequence[np.ndarray]]) -> None:
        lengths, buckets, weights = map(np.concatenate, zip(*parts, strict=True))
        self.splits = tf.Variable(np.pad(np.cumsum(lengths), (1, 0)), trainable=False)
        self.buckets = tf.Variable(buckets, trainable=False)
        self.weights = tf.Variable(weights, trainable=False)

    @staticmethod
    def part(bags: Bags) -> list[tf.Tensor]:
        buckets = tf.cast(bags.hashes.values % _BUCKETS, tf.int32)
        return [bags.hashes.row_lengths(), buckets, bags.weights.values]

    def cosines(self, asked: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """Between dense bags `[batch, buckets]` and the stored `rows` `[batch, slots]`."""
        flat = tf.reshape(rows, [-1])
        places = tf.ragged.range(tf.gather(self.splits, flat), tf.gather(self.splits, flat + 1))
        owners = tf.cast(places.value_rowids(), tf.int32)
        cells = owners // tf.shape(rows)[1] * _BUCKETS + tf.gather(self.buckets, places.values)
        products = tf.gather(tf.reshape(asked, [-1]), cells) * tf.gather(
            self.weights, places.values
        )
        sums = tf.math.unsorted_segment_sum(products, owners, tf.size(flat))
        return tf.reshape(sums, tf.shape(rows))


class ResponseMemory(tf.Module):
    """The keys and n-grams of `pairs`, as variables, so that an export holds them."""

    def __init__(
        self, pairs: Sequence[Exchange], features: NgramFeatures, network: ResponseNetwork
    ) -> None:
        def read(text: tf.Tensor) -> tuple[Bags, tf.Tensor]:
            bags = features(text)
            return bags, network(network.sparse(bags.ids, bags.weights))

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
        def encode(text: tf.Tensor) -> list[tf.Tensor]:
            bags, keys = read(text)
            return [keys, *_StoredBags.part(bags)]

        def store(texts: Sequence[str]) -> tuple[np.ndarray, _StoredBags]:
            parts = [[x.numpy() for x in encode(tf.constant(batch))] for batch in in_batches(texts)]
            return np.concatenate([p[0] for p in parts]), _StoredBags([p[1:] for p in parts])

        self._read: Callable[[tf.Tensor], tuple[Bags, tf.Tensor]] = read
        numbers: dict[str, int] = {}
        labels = [numbers.setdefault(pair.response, len(numbers)) for pair in pairs]
        messages, responses = [pair.message for pair in pairs], list(numbers)
        keys, self._message_bags = store(messages)
        _, self._response_bags = store(responses)
        self.keys, self.labels, self.messages, self.responses = (
            tf.Variable(x, trainable=False) for x in (keys, labels, messages, responses)
        )

    def look_up(self, message: tf.Tensor, scales: Sequence[float]) -> Found:
        """p = softmax(a), where a mixes the keys' and the n-grams' cosines by `scales`."""
        bags, query = self._read(message)
        learned = tf.matmul(query, self.keys, transpose_b=True)
        learned, pairs = tf.math.top_k(learned, min(SHORTLIST, self.keys.shape[0]))
        cells = tf.stack([bags.hashes.value_rowids(), bags.hashes.values % _BUCKETS], axis=1)
        asked = tf.scatter_nd(cells, bags.weights.values, [bags.hashes.nrows(), _BUCKETS])
        labels = tf.gather(self.labels, pairs)
        overlap = self._message_bags.cosines(asked, pairs)
        lexical = overlap + RESPONSE_SHARE * self._response_bags.cosines(asked, labels)
        scores = scales[0] * learned + scales[1] * lexical
        weights = tf.nn.softmax(scores + tf.where(overlap > 0.999, SAME_WORDS_BONUS, 0.0))
        return Found(pairs, labels, weights, scores / sum(scales), overlap)
