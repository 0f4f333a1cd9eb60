"""A network, a neural cache and an n-gram model as one distribution."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.constants import SENTENCE_END
from keras_attnmem.models import LanguageNetwork
from keras_attnmem.models.ngram_model import LOG_FLOOR, NgramModel
from keras_attnmem.ops.attention import masked_softmax
from keras_attnmem.serving.signature import Arrays

CHUNK_STEPS = 512
_SHARPNESSES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)
_UNTUNED_SHARPNESS, _UNTUNED_SHARES = 0.1, (0.7, 0.1, 0.2)


class State(NamedTuple):
    """What the mixture remembers of the text so far."""

    ids: tf.Tensor
    """`[batch, n]`: the last ids read, as many as the cache or the n-grams need."""
    features: tf.Tensor
    """`[batch, m, width]`: the network's output after each id that the cache holds."""
    network: list[tf.Tensor]


class Reading(NamedTuple):
    """What `LanguageMixture.read` gives."""

    parts: tf.Tensor
    """`[θs, batch, n, candidates, 3]`: the log-probabilities of the network, the cache and the
    n-grams. One that is absent has the share 0, and repeats another."""
    attention: tf.Tensor
    state: State


class LanguageMixture(keras.Model):
    """p = λ₁ p_network + λ₂ p_cache + λ₃ p_ngram, of the parts that are present.

    The cache is that of Grave et al. 2017: p_cache(w) ∝ Σ [x_{i+1} = w] exp(θ h_tᵀh_i), over the
    last `cache` steps. The network stands in for the share of it that is still empty.

    Scoring, tuning and predicting the next word all go through `read`.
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
        self._one_row = _TracedRead(self)

    def initial_state(self, batch: Any) -> State:
        """Before any text."""
        width = self.network.output_weights()[0].shape[1] if self.network else 0
        inner = list(self.network.get_initial_state(batch)) if self.network else []
        return State(tf.zeros([batch, 0], tf.int32), tf.zeros([batch, 0, width]), inner)

    def read(
        self, previous: tf.Tensor, candidates: tf.Tensor, state: State, sharpness: tf.Tensor
    ) -> Reading:
        """Reads the ids `previous` `[batch, steps]`, and scores `candidates` `[batch, n, ids]` as
        what follows each of the last n, for each θ in `sharpness`. The candidate -1 is padding."""
        ids, count = tf.concat([state.ids, previous], axis=1), tf.shape(candidates)[1]
        kept_ids = ids[:, -max(self._cache, len(self.ngram.sizes) if self.ngram else 1) :]
        counted = self.ngram.score(ids, tf.maximum(candidates, 0)) if self.ngram else None
        if not self.network:
            no_attention = tf.zeros([tf.shape(ids)[0], count, 0])
            parts = tf.stack([counted] * 3, axis=-1)[None]
            return Reading(parts, no_attention, state._replace(ids=kept_ids))

        features, attention, inner = self.network.features(previous, state.network)
        features, cached = tf.cast(features, tf.float32), state.features
        own = _log_softmax_at(features[:, -count:], *self.network.output_weights(), candidates)
        remembered = own[None]
        if self._cache:
            cached = tf.concat([cached, features], axis=1)
            remembered = self._look_up_cache(cached, ids, candidates, own, sharpness)
            cached = cached[:, -self._cache :]
        parts = [own, remembered, own if counted is None else counted]
        parts = tf.stack([tf.broadcast_to(x, tf.shape(remembered)) for x in parts], axis=-1)
        attention = tf.cast(attention[:, -count:], tf.float32)
        return Reading(parts, attention, State(kept_ids, cached, list(inner)))

    def _look_up_cache(
        self,
        features: tf.Tensor,
        ids: tf.Tensor,
        candidates: tf.Tensor,
        own: tf.Tensor,
        sharpness: tf.Tensor,
    ) -> tf.Tensor:
        """log p_cache. A slot holds one step's features, and the id that came next."""
        steps, count = tf.shape(features)[1], tf.shape(candidates)[1]
        words = tf.pad(ids[:, -steps:][:, 1:], [[0, 0], [0, 1]])
        ages = tf.range(steps - count, steps)[:, None] - tf.range(steps)
        is_open = (ages > 0) & (ages <= self._cache)
        scores = tf.matmul(features[:, -count:], features, transpose_b=True)
        weights = masked_softmax(tf.reshape(sharpness, [-1, 1, 1, 1]) * scores, is_open)
        filled = tf.reduce_sum(tf.cast(is_open, tf.float32), -1, keepdims=True) / self._cache
        is_word = tf.cast(words[:, None, :, None] == candidates[:, :, None, :], tf.float32)
        hits = tf.einsum("tbns,bnsc->tbnc", weights, is_word)
        return tf.maximum(tf.math.log(filled * hits + (1 - filled) * tf.exp(own)), LOG_FLOOR)

    def mix(self, parts: Any) -> tf.Tensor:
        """The log-probability of the mixture, from those of its parts on the last axis."""
        return tf.reduce_logsumexp(parts + tf.math.log(self.shares), axis=-1)

    def call(self, ids: tf.Tensor) -> Arrays:
        """`log_probs` of each of the ids `[batch, steps]`, each row afresh, and `attention`.
        Rows are padded with -1."""
        but_last = tf.maximum(ids[:, :-1], 0)
        previous = tf.pad(but_last, [[0, 0], [1, 0]], constant_values=SENTENCE_END)
        state = self.initial_state(tf.shape(ids)[0])
        parts, attention, _ = self.read(previous, ids[:, :, None], state, self.sharpness[None])
        return {"log_probs": self.mix(parts)[0, :, :, 0], "attention": attention}

    def stream(
        self, ids: np.ndarray, sharpness: Sequence[float] | None = None, deadline: float = math.inf
    ) -> np.ndarray:
        """The parts `[θs, ids, 3]` of one long text, or of as much as is read by `deadline`."""
        previous, state, found = np.insert(ids[:-1], 0, SENTENCE_END), self.initial_state(1), []
        size = CHUNK_STEPS if self.network else len(ids)
        for start in range(0, len(ids), size):
            chunk = slice(start, start + size)
            parts, _, state = self._one_row(
                previous[None, chunk],
                ids[None, chunk, None],
                state,
                sharpness or self.sharpness[None],
            )
            found.append(parts[:, 0, :, 0])
            if time.monotonic() > deadline:
                break
        return np.concatenate(found, axis=1)

    def step(self, previous: Any, state: State, size: int) -> tuple[tf.Tensor, State]:
        """`[1, size]`: the log-probability of each id after the ids `previous` `[1, steps]`."""
        every_id = tf.range(size)[None, None]
        parts, _, state = self._one_row(previous, every_id, state, self.sharpness[None])
        return self.mix(parts)[0, :, 0], state

    def tune(self, ids: np.ndarray | None, deadline: float = math.inf) -> None:
        """Chooses θ from a grid, and the shares by expectation-maximisation, on held-out text.
        Without any they are fixed: on the training text, the n-grams would win it all."""
        present = np.array([1, bool(self._cache), bool(self.ngram)], "float64")
        if ids is None:
            self.sharpness.assign(_UNTUNED_SHARPNESS)
            self.shares.assign(present * _UNTUNED_SHARES / (present @ _UNTUNED_SHARES))
            return
        grid, trials = _SHARPNESSES if self._cache else _SHARPNESSES[:1], []
        found = self.stream(ids, grid, deadline)
        if found.shape[1] < len(ids):
            logging.getLogger(__name__).warning(
                f"The time ran out, so the mixture is tuned on {found.shape[1]:,} of the "
                f"{len(ids):,} validation tokens."
            )
        for sharpness, parts in zip(grid, found, strict=True):
            chances, shares = np.exp(parts, dtype="float64"), present
            for _ in range(50):
                shares = np.mean(shares * chances / (chances @ shares)[:, None], axis=0)
            trials.append((np.log(chances @ shares).sum(), sharpness, shares.tolist()))
        _, sharpness, best = max(trials)
        self.sharpness.assign(sharpness)
        self.shares.assign(best)


def _log_softmax_at(
    features: tf.Tensor, vectors: tf.Tensor, bias: tf.Tensor, candidates: tf.Tensor
) -> tf.Tensor:
    """The softmax's sums are found a chunk of steps at a time, and not at all for padding."""
    vectors, bias = tf.cast(vectors, tf.float32), tf.cast(bias, tf.float32)
    places = tf.where(candidates[:, :, 0] >= 0)
    real = tf.gather_nd(features, places)

    def body(start: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = tf.matmul(real[start : start + CHUNK_STEPS], vectors, transpose_b=True) + bias
        return start + CHUNK_STEPS, tf.concat([sums, tf.reduce_logsumexp(logits, axis=1)], 0)

    shapes = tf.TensorShape([]), tf.TensorShape([None])
    _, sums = tf.while_loop(
        lambda start, _: start < tf.shape(real)[0], body, (0, tf.zeros([0])), shapes, 1
    )
    sums = tf.scatter_nd(places, sums, tf.shape(candidates, tf.int64)[:2])
    ids = tf.maximum(candidates, 0)
    logits = tf.linalg.matvec(tf.gather(vectors, ids), features) + tf.gather(bias, ids)
    return tf.where(candidates >= 0, tf.minimum(logits - sums[:, :, None], 0), 0.0)


class _TracedRead:
    """`read` of one row, traced once. In an object of its own, it stays out of an export."""

    def __init__(self, mixture: LanguageMixture) -> None:
        blank = mixture.initial_state(1)
        ids = tf.TensorSpec([1, None], tf.int32)
        state = State(
            ids,
            tf.TensorSpec([1, None, blank.features.shape[2]]),
            [tf.TensorSpec(x.shape, x.dtype) for x in blank.network],
        )
        specs = [ids, tf.TensorSpec([1, None, None], tf.int32), state, tf.TensorSpec([None])]
        self._function = tf.function(mixture.read, specs, autograph=False)

    def __call__(self, previous: Any, candidates: Any, state: State, sharpness: Any) -> Reading:
        ids = tf.cast(previous, tf.int32), tf.cast(candidates, tf.int32)
        return self._function(*ids, state, tf.convert_to_tensor(sharpness, tf.float32))
