"""A network, a neural cache and an n-gram model as one distribution."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.models import LanguageNetwork
from keras_attnmem.models.ngram_model import LOG_FLOOR, NgramModel
from keras_attnmem.ops.attention import masked_softmax
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.token_loss import token_losses
from keras_attnmem.text.corpus_tokens import END_ID

CHUNK_STEPS = 512
_SHARPNESSES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)
_UNTUNED_SHARPNESS, _UNTUNED_SHARES = 0.1, (0.7, 0.1, 0.2)


class LanguageMixture(keras.Model):
    """p = λ₁ p_network + λ₂ p_cache + λ₃ p_ngram, of the parts that are present.

    The cache is that of Grave et al. 2017: p_cache(w) ∝ Σ [x_{i+1} = w] exp(θ h_tᵀh_i), over the
    last `cache` steps. The network stands in for the share of it that is still empty.
    """

    def __init__(
        self, network: LanguageNetwork | None, ngram: NgramModel | None, cache: int
    ) -> None:
        super().__init__(name="language_model")
        self.network, self.ngram, self._cache = network, ngram, cache
        options = {"dtype": "float32", "trainable": False, "autocast": False}
        self.shares = self.add_weight((3,), "zeros", name="shares", **options)
        self.shares.assign(np.eye(3)[0 if network else 2])
        self.sharpness = self.add_weight((), "zeros", name="sharpness", **options)
        self.built = True
        self._chunk = _Hidden(tf.function(self._neural, reduce_retracing=True, autograph=False))

    def _start(self, batch: tf.Tensor) -> list[tf.Tensor]:
        """The id before, the cache's states and ids, and the network's own state."""
        assert self.network
        width = self.network.output_weights()[0].shape[1]
        cached = tf.zeros([batch, 0, width]), tf.zeros([batch, 0], tf.int32)
        return [tf.fill([batch, 1], END_ID), *cached, *self.network.get_initial_state(batch)]

    def _read(self, ids: tf.Tensor, state: Sequence[tf.Tensor], sharpness: Any) -> Any:
        """The features, the attention, the cache's weights `[θs, batch, steps, slots]` with the
        ids in those slots, and the next state."""
        assert self.network
        last, hidden, cached, *inner = state
        features, attention, inner = self.network.features(
            tf.concat([last, tf.maximum(ids[:, :-1], 0)], 1), inner
        )
        features, weights = tf.cast(features, tf.float32), None
        if self._cache:
            now = tf.shape(cached)[1] + tf.range(tf.shape(ids)[1])
            hidden, cached = tf.concat([hidden, features], 1), tf.concat([cached, ids], 1)
            ages = now[:, None] - tf.range(tf.shape(cached)[1])
            is_open = (ages > 0) & (ages <= self._cache) & (cached[:, None] >= 0)
            scores = tf.matmul(features, hidden, transpose_b=True)
            weights = masked_softmax(tf.reshape(sharpness, [-1, 1, 1, 1]) * scores, is_open)
            weights *= tf.reduce_sum(tf.cast(is_open, tf.float32), -1, keepdims=True) / self._cache
        kept = [x[:, -self._cache :] for x in (hidden, cached)]
        return features, attention, weights, cached, [ids[:, -1:], *kept, *inner]

    def _neural(self, ids: tf.Tensor, state: Sequence[tf.Tensor], sharpness: Any) -> Any:
        """The network's log-probabilities, the cache's for each θ, the attention and the state."""
        assert self.network
        features, attention, weights, cached, state = self._read(ids, state, sharpness)
        own = _log_probs(features, *self.network.output_weights(), ids)
        remembered = own[None]
        if weights is not None:
            hits = tf.reduce_sum(
                weights * tf.cast(cached[:, None] == ids[:, :, None], tf.float32), -1
            )
            rest = tf.nn.relu(1 - tf.reduce_sum(weights, axis=-1)) * tf.exp(own)
            remembered = tf.maximum(tf.math.log(hits + rest), LOG_FLOOR)
        return own, remembered, tf.cast(attention, tf.float32), state

    def mix(self, own: Any, remembered: Any, counted: Any) -> tf.Tensor:
        """The log-probability of the mixture, from those of its parts."""
        parts = tf.stack([own, remembered, counted], axis=-1)
        return tf.reduce_logsumexp(parts + tf.math.log(self.shares), axis=-1)

    def call(self, ids: tf.Tensor) -> Arrays:
        """`log_probs` of each of the ids `[batch, steps]`, each row afresh, and `attention`.
        Rows are padded with -1."""
        counted = self.ngram(tf.maximum(ids, 0))[0] if self.ngram else None
        if not self.network:
            return {
                "log_probs": counted,
                "attention": tf.zeros([*tf.unstack(tf.shape(ids)), 0]),
            }
        own, remembered, attention, _ = self._neural(
            ids, self._start(tf.shape(ids)[0]), self.sharpness.value
        )
        counted = own if counted is None else counted
        return {"log_probs": self.mix(own, remembered[0], counted), "attention": attention}

    def stream(self, ids: np.ndarray, sharpness: Any = None) -> tuple[np.ndarray, ...]:
        """The parts' log-probabilities of one long stream; the cache's has a row for each θ."""
        counted = self.ngram(ids[None])[0][0].numpy() if self.ngram else None
        if not self.network:
            return counted, counted[None], counted  # type: ignore[index, return-value]
        sharpness = tf.constant(self.sharpness.numpy() if sharpness is None else sharpness)
        state, found = self._start(tf.constant(1)), []
        for start in range(0, len(ids), CHUNK_STEPS):
            chunk = tf.constant(ids[None, start : start + CHUNK_STEPS])
            own, remembered, _, state = self._chunk.function(chunk, state, sharpness)
            found.append(np.concatenate([own, remembered[:, 0]]))
        own, *remembered = np.concatenate(found, axis=1)
        return own, np.array(remembered), own if counted is None else counted

    def distribution(self, ids: tf.Tensor, size: int) -> tf.Tensor:
        """The probability of each of the `size` ids after `ids` `[steps]`."""
        total = tf.zeros([size])
        if self.ngram:
            context = tf.tile(ids[None, -len(self.ngram.sizes) :], [size, 1])
            counted = self.ngram(tf.concat([context, tf.range(size)[:, None]], axis=1))[0][:, -1]
            total += self.shares[2] * tf.exp(counted)
        if self.network:
            asked = tf.pad(ids, [[0, 1]])[None]
            features, _, weights, cached, _ = self._read(
                asked, self._start(1), self.sharpness.value
            )
            vectors, bias = (tf.cast(x, tf.float32) for x in self.network.output_weights())
            own = remembered = tf.nn.softmax(tf.linalg.matvec(vectors, features[0, -1]) + bias)
            if weights is not None:
                hits = tf.math.unsorted_segment_sum(weights[0, 0, -1], cached[0], size)
                remembered = hits + tf.nn.relu(1 - tf.reduce_sum(hits)) * own
            total += self.shares[0] * own + self.shares[1] * remembered
        return total

    def tune(self, ids: np.ndarray | None) -> None:
        """Chooses θ from a grid, and the shares by expectation-maximisation, on held-out text.
        Without any they are fixed: on the training text, the n-grams would win it all."""
        present = np.array([1, bool(self._cache), bool(self.ngram)], "float64")
        if ids is None:
            self.sharpness.assign(_UNTUNED_SHARPNESS)
            self.shares.assign(present * _UNTUNED_SHARES / (present @ _UNTUNED_SHARES))
            return
        own, remembered, counted = self.stream(ids, _SHARPNESSES)
        trials = []
        for sharpness, cache in zip(_SHARPNESSES, remembered, strict=False):
            chances = np.exp(np.stack([own, cache, counted], axis=1), dtype="float64")
            shares = present
            for _ in range(50):
                shares = np.mean(shares * chances / (chances @ shares)[:, None], axis=0)
            trials.append((np.log(chances @ shares).sum(), sharpness, shares.tolist()))
        _, sharpness, best = max(trials)
        self.sharpness.assign(sharpness)
        self.shares.assign(best)


def _log_probs(
    features: tf.Tensor, vectors: tf.Tensor, bias: tf.Tensor, ids: tf.Tensor
) -> tf.Tensor:
    """`[batch, steps]`, a chunk of tokens at a time, and 0 for padding, which is the id -1."""
    places = tf.where(ids >= 0)
    real = tf.gather_nd(features, places), tf.gather_nd(ids, places)

    def body(start: tf.Tensor, losses: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        seen, wanted = (x[start : start + CHUNK_STEPS] for x in real)
        return start + CHUNK_STEPS, tf.concat(
            [losses, token_losses(seen, vectors, bias, wanted)], 0
        )

    shapes = tf.TensorShape([]), tf.TensorShape([None])
    _, losses = tf.while_loop(
        lambda start, _: start < tf.size(real[1]), body, (0, tf.zeros([0])), shapes, 1
    )
    return tf.scatter_nd(places, -losses, tf.shape(ids, tf.int64))


class _Hidden:
    """Keeps a traced function out of the exporter's sight."""

    def __init__(self, function: Any) -> None:
        self.function = function
