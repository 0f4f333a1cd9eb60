"""Which stored pairs a message attends to."""

import math
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.tasks.respond.encodings import Encodings
from keras_attnmem.tasks.respond.memory import ResponseMemory


class Found(NamedTuple):
    """The shortlist for each message, `[batch, slots]`."""

    pairs: tf.Tensor
    labels: tf.Tensor
    weights: tf.Tensor
    """The attention p."""
    scores: tf.Tensor
    """What p was made from."""
    closeness: tf.Tensor
    """The cosine between the message and the pair's."""
    overlap: tf.Tensor
    """That of their n-grams alone."""
    response_overlap: tf.Tensor
    """That of the n-grams of the message and of the pair's response."""


class Regression(NamedTuple):
    """Kernel ridge regression over the nearest pairs. The message is rebuilt from theirs, as
    w = (K + λI)⁻¹k, and a response scores the sum of its pairs' w. Unlike a vote, that discounts
    what the neighbours have in common, and so finds the words that tell them apart.

    The defaults were chosen on held-out training messages.
    """

    shortlist: int
    meaning_share: float
    """Of the cosine between two messages, the share of their meanings; the rest is the n-grams'."""
    sharpness: float
    """γ, in the kernel (exp(γ cosine) − 1) / (exp(γ) − 1)."""
    ridge: float
    """λ."""
    response_words: float
    """How much it counts that the message has n-grams of the response itself."""
    response_meaning: float
    """How much it counts that what the pairs leave unexplained is in the response's meaning. It is
    divided by the root of the usual number of messages for a response."""
    key_vote: float
    """How much the attention of the learned keys counts."""

    def __call__(self, memory: ResponseMemory, asked: Encodings, by_key: tf.Tensor) -> Found:
        """`by_key` `[batch, pairs]` holds the cosines of the keys."""
        is_same = asked.wordings[:, None] == memory.messages.wordings
        sameness = tf.reduce_sum(tf.cast(is_same, tf.float32), axis=-1)
        slots = min(self.shortlist, memory.keys.shape[0])
        pairs = tf.math.top_k(by_key + 2 * sameness, slots).indices
        by_key, sameness = (tf.gather(x, pairs, batch_dims=1) for x in (by_key, sameness))
        labels = tf.gather(memory.labels, pairs)
        share_response = labels[:, :, None] == labels[:, None]

        meanings = tf.gather(memory.messages.meanings, pairs)
        overlap = memory.messages.cosines(asked, pairs)
        response_overlap = memory.responses.cosines(asked, labels)
        closeness = self._mix(by_key, overlap)
        mutual_overlap = memory.messages.mutual_cosines(pairs)
        mutual = self._mix(tf.matmul(meanings, meanings, transpose_b=True), mutual_overlap)
        is_negated = tf.gather(memory.messages.is_negated, pairs)
        mutual *= _agreement(is_negated[:, :, None], is_negated[:, None], mutual_overlap)
        closeness *= _agreement(is_negated, asked.is_negated[:, None], overlap)
        gram = self._kernel(mutual) + self.ridge * tf.eye(slots)
        w = tf.linalg.solve(gram, self._kernel(closeness)[:, :, None])[:, :, 0]

        votes = w + self.key_vote * tf.nn.softmax(_KEY_SCALE * by_key)
        unexplained = asked.meanings - tf.einsum("bs,bsd->bd", w, meanings)
        said = tf.linalg.matvec(tf.gather(memory.responses.meanings, labels), unexplained)
        said /= math.sqrt(memory.messages_per_response)
        scores = (
            tf.linalg.matvec(tf.cast(share_response, tf.float32), votes)
            + self.response_words * response_overlap
            + self.response_meaning * tf.where(labels == memory.empty_label, 0.0, said)
        )
        same = tf.reduce_max(tf.where(share_response, sameness[:, None], 0.0), axis=-1)
        scores = tf.where(same > 0, SAME_WORDS * same, scores)
        # A response's weight is the softmax of the scores, and its nearest pairs share that.
        nearness = _PAIR_SCALE * (closeness + sameness)
        totals = tf.reduce_logsumexp(tf.where(share_response, nearness[:, None], -1e30), axis=-1)
        weights = tf.nn.softmax(_RESPONSE_SCALE * scores + nearness - totals)
        return Found(pairs, labels, weights, scores, closeness, overlap, response_overlap)

    def _mix(self, of_meanings: tf.Tensor, of_ngrams: tf.Tensor) -> tf.Tensor:
        return self.meaning_share * of_meanings + (1 - self.meaning_share) * of_ngrams

    def _kernel(self, cosines: tf.Tensor) -> tf.Tensor:
        return tf.math.expm1(self.sharpness * cosines) / tf.math.expm1(self.sharpness)


def _agreement(is_negated: tf.Tensor, is_other_negated: tf.Tensor, overlap: tf.Tensor) -> tf.Tensor:
    """A negation that one of two messages lacks counts as far as their other words agree."""
    return tf.where(is_negated == is_other_negated, 1.0, 1 - _NEGATION * overlap**2)


_NEGATION = 0.2
_KEY_SCALE, _PAIR_SCALE, _RESPONSE_SCALE = 20.0, 10.0, 10.0
SAME_WORDS = 2.0
"""The score of a response to the very words asked; that again if the accents agree, and again if
the signs do."""

WITH_ENCODER = Regression(
    shortlist=64,
    meaning_share=0.85,
    sharpness=1.0,
    ridge=0.2,
    response_words=0.1,
    response_meaning=0.5,
    key_vote=0.0,
)
WITHOUT_ENCODER = Regression(
    shortlist=128,
    meaning_share=0.0,
    sharpness=0.1,
    ridge=0.3,
    response_words=0.4,
    response_meaning=0.0,
    key_vote=0.1,
)
