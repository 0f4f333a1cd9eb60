"""A responder's stored pairs, encoded once, and the look-up in them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.tables import Exchange
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.text.ngram_features import Bags, NgramFeatures, as_sparse

SHORTLIST = 128
"""So many pairs, those with the nearest keys, are compared with the message n-gram by n-gram."""
RESPONSE_SHARE = 0.3
"""How much it counts that a message has the words of a response, beside those of its message."""
RESPONSE_CHARACTERS = 100
"""So much of a response counts for that."""
SAME_WORDS_BONUS = 20.0
"""Added to the score of a stored message that has exactly the words of the one asked."""
_BUCKETS = 2**16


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


class _Stored(tf.Module):
    """Texts' keys and n-grams. Texts that `earlier` holds are not encoded again."""

    texts: tf.Variable
    keys: tf.Variable
    splits: tf.Variable
    buckets: tf.Variable
    weights: tf.Variable

    def __init__(self, texts: list[str], encode: Callable, earlier: "_Stored | None") -> None:
        known = [text.decode() for text in earlier.texts.numpy()] if earlier else []
        places = {text: place for place, text in enumerate(known)}
        new = [text for text in dict.fromkeys(texts) if text not in places]
        places |= {text: place for place, text in enumerate(new, len(known))}
        parts = [encode(tf.constant(batch)) for batch in in_batches(new)]
        if earlier:
            bags = (
                tf.RaggedTensor.from_row_splits(x, earlier.splits)
                for x in (earlier.buckets, earlier.weights)
            )
            parts.insert(0, [earlier.keys, *bags])
        order = [places[text] for text in texts]
        keys, buckets, weights = (
            tf.gather(tf.concat(c, 0), order) for c in zip(*parts, strict=True)
        )
        self.texts, self.keys, self.splits, self.buckets, self.weights = (
            tf.Variable(x, trainable=False)
            for x in (texts, keys, buckets.row_splits, buckets.values, weights.values)
        )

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
        self,
        pairs: Sequence[Exchange],
        features: NgramFeatures,
        network: ResponseNetwork,
        earlier: "ResponseMemory | None" = None,
    ) -> None:
        def read(text: tf.Tensor) -> tuple[Bags, tf.Tensor]:
            bags = features(text)
            return bags, network(as_sparse(bags.ids, bags.weights, features.size))

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
        def encode(text: tf.Tensor) -> list[tf.Tensor]:
            bags, keys = read(text)
            return [keys, tf.cast(bags.hashes % _BUCKETS, tf.int32), bags.weights]

        def encode_start(text: tf.Tensor) -> list[tf.Tensor]:
            keys, *bags = encode(tf.strings.substr(text, 0, RESPONSE_CHARACTERS, unit="UTF8_CHAR"))
            return [keys[:, :0], *bags]

        self._read: Callable[[tf.Tensor], tuple[Bags, tf.Tensor]] = read
        numbers: dict[str, int] = {}
        labels = [numbers.setdefault(pair.response, len(numbers)) for pair in pairs]
        self.labels = tf.Variable(labels, trainable=False)
        messages = [pair.message for pair in pairs]
        self._asked: _Stored = _Stored(messages, encode, earlier._asked if earlier else None)
        self._said: _Stored = _Stored(
            list(numbers), encode_start, earlier._said if earlier else None
        )
        self.keys, self.messages, self.responses = (
            self._asked.keys,
            self._asked.texts,
            self._said.texts,
        )

    def look_up(self, message: tf.Tensor, scales: Sequence[float]) -> Found:
        """p = softmax(a), where a mixes the keys' and the n-grams' cosines by `scales`."""
        bags, query = self._read(message)
        learned = tf.matmul(query, self.keys, transpose_b=True)
        learned, pairs = tf.math.top_k(learned, min(SHORTLIST, self.keys.shape[0]))
        cells = tf.stack([bags.hashes.value_rowids(), bags.hashes.values % _BUCKETS], axis=1)
        asked = tf.scatter_nd(cells, bags.weights.values, [bags.hashes.nrows(), _BUCKETS])
        labels = tf.gather(self.labels, pairs)
        overlap = self._asked.cosines(asked, pairs)
        lexical = overlap + RESPONSE_SHARE * self._said.cosines(asked, labels)
        scores = scales[0] * learned + scales[1] * lexical
        weights = tf.nn.softmax(scores + tf.where(overlap > 0.999, SAME_WORDS_BONUS, 0.0))
        return Found(pairs, labels, weights, scores / sum(scales), overlap)
