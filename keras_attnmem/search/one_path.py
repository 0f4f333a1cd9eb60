"""Searches that follow one path for each example."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.layers.bound_step import Step
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Hypotheses, Record
from keras_attnmem.search.loop import extend


def greedy_search(
    step: Step,
    state: Any,
    *,
    start_id: int | tf.Tensor,
    end_id: int,
    max_length: int | tf.Tensor,
    banned_ids: Sequence[int] = (),
    record: Record | None = None,
) -> Hypotheses:
    """Takes the most probable token at each step. The arguments are those of `beam_search`."""

    def pick(log_probs: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        return tf.argmax(log_probs, axis=-1, output_type=tf.int32)

    return _follow(pick, step, state, start_id, end_id, max_length, banned_ids, record)


def sample(
    step: Step,
    state: Any,
    *,
    start_id: int | tf.Tensor,
    end_id: int,
    max_length: int | tf.Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    seed: int | tf.Tensor | None = None,
    banned_ids: Sequence[int] = (),
    record: Record | None = None,
) -> Hypotheses:
    """Draws each token at random. The result's `log_probs` are the model's own.

    Args:
        temperature: divides the log-probabilities, so that below 1 the draws are more cautious.
        top_k: draw among this many of the most probable tokens only.
        seed: the same seed and batch give the same draws; None gives new ones at each call.

    The other arguments are those of `beam_search`.
    """
    checks.positive("temperature", temperature)
    if top_k is not None:
        checks.integer("top_k", top_k)
    first = tf.random.uniform([], maxval=2**31 - 1, dtype=tf.int32) if seed is None else seed

    def pick(log_probs: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        if top_k:
            best = tf.math.top_k(log_probs, tf.minimum(top_k, tf.shape(log_probs)[1])).values
            log_probs = tf.where(log_probs < best[:, -1:], IMPOSSIBLE, log_probs)
        key = [tf.cast(first, tf.int32), position]
        return tf.random.stateless_categorical(log_probs / temperature, 1, key, tf.int32)[:, 0]

    return _follow(pick, step, state, start_id, end_id, max_length, banned_ids, record)


def _follow(
    pick: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    step: Step,
    state: Any,
    start_id: int | tf.Tensor,
    end_id: int,
    max_length: int | tf.Tensor,
    banned_ids: Sequence[int],
    record: Record | None,
) -> Hypotheses:
    def choose(log_probs: tf.Tensor, beams: Beams, must_end: tf.Tensor) -> Any:
        banned = tf.one_hot(tf.constant(banned_ids, tf.int32), tf.shape(log_probs)[1], IMPOSSIBLE)
        ids = pick(log_probs + tf.reduce_sum(banned, axis=0), tf.shape(beams.ids)[2])
        ids = tf.where(beams.has_ended | must_end[:, None], end_id, ids[:, None])
        gains = tf.where(beams.has_ended, 0.0, tf.gather(log_probs, ids, batch_dims=1))
        return tf.zeros_like(ids), ids, beams.log_probs + gains

    # As a plain function, a `BoundStep` keeps its whole batch, on whose places the draws depend.
    found = extend(
        lambda *both: step(*both), state, choose, 1, start_id, end_id, max_length, record
    )
    return Hypotheses(*(x[:, 0] for x in found))
