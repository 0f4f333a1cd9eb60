"""The chance that a responder's choice is right."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.tasks.declining import MIN_UNANSWERABLE
from keras_attnmem.tasks.respond.look_up import SAME_WORDS, Found
from keras_attnmem.tasks.respond.word_attention import Alignment
from keras_attnmem.training.calibration import logistic_regression

LEAST_CLOSENESS = 0.15
"""Below this cosine with the nearest stored message, the confidence falls to 0, however the
calibration came out: held-out pairs say nothing of such text."""
_SCORE, _NUM_SCORES = 1, 3
_LARGE_RESPONSE = 30.0
_PULL = 3.0
"""Held-out training messages are easier than real ones, so a few should change little."""
_LEAD, _TIE_SCALE = 2, 30.0
"""A choice with no lead is right at most half of the time, however high its score."""


class Choice(NamedTuple):
    """The best response that is not empty, `[batch]`."""

    label: tf.Tensor
    share: tf.Tensor
    """Its share of the attention."""
    is_outscored: tf.Tensor
    """Whether the messages that nothing should answer had more."""


def choose(found: Found, empty_label: int) -> Choice:
    """The response with the most attention."""
    same = tf.cast(found.labels[:, :, None] == found.labels[:, None], tf.float32)
    shares = tf.linalg.matvec(same, found.weights)
    real = tf.where(found.labels == empty_label, -1.0, shares)
    label = tf.gather(found.labels, tf.argmax(real, axis=1), batch_dims=1)
    share = tf.reduce_max(real, axis=1)
    return Choice(label, tf.maximum(share, 0), share < tf.reduce_max(shares, axis=1))


def evidence(
    found: Found, choice: Choice, nearest: tf.Tensor, aligned: Alignment, size: tf.Tensor
) -> tf.Tensor:
    """`[batch, 9]`: a 1, the choice's score and its lead; the overlap of n-grams with the pair in
    the slot `nearest`, and with its response; what `aligned` shows; and the log of the
    choice's `size`, since a response with many messages has a high score more easily."""
    is_chosen = found.labels == choice.label[:, None]
    score = tf.reduce_max(tf.where(is_chosen, found.scores, -1.0), axis=1)
    second = tf.reduce_max(tf.where(is_chosen, 0.0, found.scores), axis=1)
    overlaps = [
        tf.gather(x, nearest, batch_dims=1) for x in (found.overlap, found.response_overlap)
    ]
    of_scores = tf.ones_like(score), tf.minimum(score, 2), tf.minimum(score - second, 2)
    log_size = tf.math.log(tf.minimum(size, _LARGE_RESPONSE))
    return tf.stack([*of_scores, *overlaps, *aligned.evidence(overlaps[0]), log_size], axis=1)


class Calibration(NamedTuple):
    """P(the table has an answer) × P(the choice is it), each a logistic regression on the first
    columns of the `evidence`. The first also has a term for the other columns, by `wording`.
    Held-out pairs hold too few near misses to change that."""

    answerable: Any
    right: Any
    wording: Any
    threshold: float
    """The default for a table of this kind."""

    def refined(
        self, evidence: np.ndarray, is_answerable: np.ndarray, is_right: np.ndarray
    ) -> dict[str, list[float]]:
        """The coefficients that held-out messages can refine, with a pull to these."""
        scores, offset = evidence[:, :_NUM_SCORES], evidence[:, _NUM_SCORES:] @ self.wording
        known = scores[is_answerable], is_right[is_answerable]
        fitted = {"right": logistic_regression(*known, self.right, _PULL)}
        if np.sum(~is_answerable) >= MIN_UNANSWERABLE:
            problem = scores, is_answerable, self.answerable
            fitted["answerable"] = logistic_regression(*problem, _PULL, offset)
        return fitted

    def __call__(self, evidence: tf.Tensor, closeness: tf.Tensor) -> tf.Tensor:
        """`closeness` is the cosine with the nearest stored message."""
        rows = [[*self.answerable, *self.wording], [*self.right, *np.zeros(len(self.wording))]]
        answerable, right = tf.unstack(tf.sigmoid(evidence @ np.array(rows, "float32").T), axis=1)
        answerable = tf.where(evidence[:, _SCORE] < SAME_WORDS, answerable, 1.0)
        chance = tf.minimum(answerable * right, tf.sigmoid(_TIE_SCALE * evidence[:, _LEAD]))
        return chance * tf.clip_by_value(closeness / LEAST_CLOSENESS, 0, 1)


DEFAULTS = {
    (True, False): Calibration(
        [2.34, 14.29, -2.94], [-1.11, 3.05, 10.23], [-8.81, 0.59, -1.84, -2.62, -2.99, 0.0], 0.25
    ),
    (True, True): Calibration(
        [0.53, 6.5, 0.95], [-1.19, 2.93, 5.44], [-1.23, 1.5, -0.74, -1.11, 0.22, -0.41], 0.5
    ),
    (False, False): Calibration(
        [4.73, 5.09, -5.17], [-2.2, 7.77, 4.58], [-4.23, 4.37, -1.07, -3.6, -4.15, 0.0], 0.5
    ),
    (False, True): Calibration(
        [1.16, 6.17, -1.8], [-1.78, 3.01, 4.86], [-1.62, 1.64, -0.76, -1.12, 0.62, -0.45], 0.5
    ),
}
"""By whether there is a sentence encoder, and whether most responses have several messages.
`benchmarks/faq.py calibrate` fits them."""
