"""A responder's stored pairs, as variables, so that an export holds them."""

import collections
import statistics
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.data.tables import Exchange
from keras_attnmem.tasks.editable import EncodedTexts
from keras_attnmem.tasks.respond.codes import StoredCodes
from keras_attnmem.tasks.respond.encodings import BUCKETS, Encodings
from keras_attnmem.tasks.respond.small_talk import SmallTalk
from keras_attnmem.text.ngram_features import as_sparse

RESPONSE_CHARACTERS = 100
"""The n-grams of so much of a response are compared with a message."""


def messages_per_response(pairs: Sequence[Exchange]) -> float:
    """The median."""
    return statistics.median(collections.Counter(pair.response for pair in pairs).values())


class StoredTexts(tf.Module):
    """Texts with their n-grams and meanings."""

    def __init__(self, texts: Sequence[str], encodings: Encodings) -> None:
        def stored(value: object) -> tf.Variable:
            return tf.Variable(value, trainable=False)

        self.texts, self.splits = stored(list(texts)), stored(encodings.buckets.row_splits)
        self.buckets = stored(encodings.buckets.values)
        self.weights = stored(encodings.weights.values)
        self.wordings, self.meanings = stored(encodings.wordings), stored(encodings.meanings)
        self.is_negated = stored(encodings.is_negated)

    def cosines(self, asked: Encodings, rows: tf.Tensor) -> tf.Tensor:
        """Between each bag of `asked` and the bags of its `rows` `[batch, slots]`."""
        cells = asked.buckets.value_rowids() * BUCKETS + tf.cast(asked.buckets.values, tf.int64)
        size = asked.buckets.nrows() * BUCKETS
        dense = tf.scatter_nd(cells[:, None], asked.weights.values, [size])
        owners, buckets, weights = self._bags(tf.reshape(rows, [-1]))
        products = tf.gather(dense, owners // tf.shape(rows)[1] * BUCKETS + buckets) * weights
        sums = tf.math.unsorted_segment_sum(products, owners, tf.size(rows))
        return tf.reshape(sums, tf.shape(rows))

    def mutual_cosines(self, rows: tf.Tensor) -> tf.Tensor:
        """Between the bags of each set of `rows`: `[batch, slots, slots]`."""
        slots = rows.shape[1]

        def of_one(rows: tf.Tensor) -> tf.Tensor:
            owners, buckets, weights = self._bags(rows)
            distinct, columns = tf.unique(buckets)
            cells = tf.stack([owners, columns], axis=1)
            bags = tf.scatter_nd(cells, weights, [slots, tf.size(distinct)])
            return tf.matmul(bags, bags, transpose_b=True)

        return tf.map_fn(of_one, rows, fn_output_signature=tf.TensorSpec([slots, slots]))

    def _bags(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For each n-gram of `rows`: the place of its row among them, its bucket and its weight."""
        places = tf.ragged.range(tf.gather(self.splits, rows), tf.gather(self.splits, rows + 1))
        owners = tf.cast(places.value_rowids(), tf.int32)
        buckets, weights = (tf.gather(x, places.values) for x in (self.buckets, self.weights))
        return owners, buckets, weights


class ResponseMemory(tf.Module):
    """Each pair's message, key and label, which is the row of its response.

    A key is what `network` makes of the message's n-grams, or with no network, its meaning.
    """

    def __init__(
        self,
        pairs: Sequence[Exchange],
        messages: EncodedTexts,
        responses: EncodedTexts,
        network: keras.Model | None,
    ) -> None:
        def key_of(texts: Encodings) -> tf.Tensor:
            if network is None:
                return texts.meanings
            return network(as_sparse(texts.ids, texts.weights, network.num_features))

        self.key_of, self.read = key_of, messages.reader
        numbers: dict[str, int] = {}
        labels = [numbers.setdefault(pair.response, len(numbers)) for pair in pairs]
        self.labels = tf.Variable(labels, trainable=False)
        self.sizes = tf.Variable(np.bincount(labels).astype("float32"), trainable=False)
        """The number of messages of each response."""
        self.messages_per_response = messages_per_response(pairs)
        self.empty_label = numbers.get("", -1)
        """That of the messages that nothing should answer."""
        asked = [pair.message for pair in pairs]
        encodings = messages.of(asked)
        self.messages = StoredTexts(asked, encodings)
        self.responses = StoredTexts(list(numbers), responses.of(list(numbers)))
        self.codes = StoredCodes(asked, labels, list(numbers))
        self.small_talk = SmallTalk(self.read) if network is None else None
        self.keys = self.messages.meanings
        if network is not None:
            parts = in_batches(list(range(len(asked))), 4096)
            keys = [key_of(take(encodings, rows)) for rows in parts]
            self.keys = tf.Variable(tf.concat(keys, axis=0), trainable=False)
