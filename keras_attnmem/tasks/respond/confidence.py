"""The chance that a responder's choice is right."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.tasks.respond.memory import Found

_PRIOR = np.array([0.0, 1.0, 0.0])
"""The coefficients that return the attention's own share."""


def choose(found: Found) -> tuple[tf.Tensor, tf.Tensor]:
    """The response with the most attention, and the evidence `[batch, 3]` for it: a 1, the
    log-odds of its share, and the closeness of the nearest pair."""
    same = tf.cast(found.labels[:, :, None] == found.labels[:, None], tf.float32)
    shares = tf.linalg.matvec(same, found.weights)
    label = tf.gather(found.labels, tf.argmax(shares, axis=1), batch_dims=1)
    share = tf.clip_by_value(tf.reduce_max(shares, axis=1), 1e-4, 1 - 1e-4)
    evidence = tf.math.log(share / (1 - share)), tf.reduce_max(found.closeness, axis=1)
    return label, tf.stack([tf.ones_like(share), *evidence], axis=1)


class Confidence(NamedTuple):
    """A logistic regression on the evidence, which falls to 0 for text unlike anything stored."""

    coefficients: Any = tuple(_PRIOR)
    least_overlap: float = 0.25
    """Below this cosine with the nearest stored message, the confidence shrinks by the square."""

    @classmethod
    def fit(cls, evidence: np.ndarray, overlap: np.ndarray, is_right: np.ndarray) -> "Confidence":
        """Newton's method on held-out pairs, with a weak pull to the prior."""
        coefficients, pull = np.zeros(3), 0.1
        for _ in range(30):
            chances = 1 / (1 + np.exp(-evidence @ coefficients))
            slope = evidence.T @ (chances - is_right) + pull * (coefficients - _PRIOR)
            curvature = evidence.T * (chances * (1 - chances)) @ evidence + pull * np.eye(3)
            coefficients -= np.linalg.solve(curvature, slope)
        return cls(coefficients.tolist(), float(np.clip(np.quantile(overlap, 0.01), 0.1, 0.4)))

    def __call__(self, evidence: tf.Tensor, overlap: tf.Tensor) -> tf.Tensor:
        chance = tf.sigmoid(tf.linalg.matvec(evidence, np.array(self.coefficients, "float32")))
        return chance * tf.minimum(overlap / self.least_overlap, 1) ** 2
