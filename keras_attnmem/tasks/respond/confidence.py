"""The chance that a responder's choice is right."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.tasks.respond.look_up import Found
from keras_attnmem.training.calibration import logistic_regression

MIN_UNANSWERABLE = 5
"""With fewer held-out messages that nothing should answer, the default for them is kept."""
LEAST_CLOSENESS = 0.15
"""Below this cosine with the nearest stored message, the confidence falls to 0, however the
calibration came out: held-out pairs say nothing of such text."""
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


class Calibration(NamedTuple):
    """P(the table has an answer) × P(the choice is it), each a logistic regression."""

    answerable: Any
    right: Any

    @staticmethod
    def evidence(found: Found, choice: Choice) -> dict[str, tf.Tensor]:
        """A 1, the choice's score and its lead; and the best cosine."""
        is_chosen = found.labels == choice.label[:, None]
        score = tf.reduce_max(tf.where(is_chosen, found.scores, -1.0), axis=1)
        second = tf.reduce_max(tf.where(is_chosen, 0.0, found.scores), axis=1)
        columns = tf.ones_like(score), tf.minimum(score, 2), tf.minimum(score - second, 2)
        return {"evidence": tf.stack(columns, axis=1), "overlap": tf.reduce_max(found.closeness, 1)}

    def refined(
        self, evidence: np.ndarray, is_answerable: np.ndarray, is_right: np.ndarray
    ) -> "Calibration":
        """Fitted to held-out messages, with a pull to these coefficients."""
        answerable = self.answerable
        if np.sum(~is_answerable) >= MIN_UNANSWERABLE:
            answerable = logistic_regression(evidence, is_answerable, answerable, 0.3)
        right = logistic_regression(
            evidence[is_answerable], is_right[is_answerable], self.right, 0.3
        )
        return Calibration(answerable, right)

    def __call__(self, evidence: tf.Tensor, overlap: tf.Tensor) -> tf.Tensor:
        coefficients = np.array([self.answerable, self.right], "float32")
        chance = tf.reduce_prod(tf.sigmoid(tf.matmul(evidence, coefficients.T)), axis=1)
        chance = tf.minimum(chance, tf.sigmoid(_TIE_SCALE * evidence[:, _LEAD]))
        return chance * tf.clip_by_value(overlap / LEAST_CLOSENESS, 0, 1)


DEFAULTS = {
    (True, False): Calibration([-1.26, 8.63, -0.96], [-1.21, 3.04, 7.33]),
    (True, True): Calibration([-1.66, 6.13, 1.98], [-1.14, 3.05, 4.62]),
    (False, False): Calibration([0.25, 3.82, 0.8], [-1.87, 5.56, 2.6]),
    (False, True): Calibration([-0.9, 5.29, -0.36], [-1.57, 2.47, 4.79]),
}
"""By whether there is a sentence encoder, and whether most responses have several messages.
`benchmarks/faq.py calibrate` fits them."""


class Confidence(NamedTuple):
    """That of responders of format 1: a logistic regression, which falls to 0 for text unlike
    anything stored. The default coefficients return the attention's own share."""

    coefficients: Any = (0.0, 1.0, 0.0)
    least_overlap: float = 0.25
    """Below this cosine with the nearest stored message, the confidence shrinks by the square."""

    @staticmethod
    def evidence(found: Found, choice: Choice) -> dict[str, tf.Tensor]:
        """A 1, the log-odds of the choice's share and the best score; and the best cosine."""
        share = tf.clip_by_value(choice.share, 1e-4, 1 - 1e-4)
        columns = (
            tf.ones_like(share),
            tf.math.log(share / (1 - share)),
            tf.reduce_max(found.scores, 1),
        )
        return {"evidence": tf.stack(columns, axis=1), "overlap": tf.reduce_max(found.closeness, 1)}

    @classmethod
    def fit(cls, evidence: np.ndarray, overlap: np.ndarray, is_right: np.ndarray) -> "Confidence":
        """On held-out pairs."""
        coefficients = logistic_regression(evidence, is_right, cls().coefficients, 0.1)
        return cls(coefficients, float(np.clip(np.quantile(overlap, 0.01), 0.1, 0.4)))

    def __call__(self, evidence: tf.Tensor, overlap: tf.Tensor) -> tf.Tensor:
        chance = tf.sigmoid(tf.linalg.matvec(evidence, np.array(self.coefficients, "float32")))
        return chance * tf.minimum(overlap / self.least_overlap, 1) ** 2
