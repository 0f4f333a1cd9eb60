"""Beam search."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Hypotheses, Record, Step, extend

MAX_BEAM_WIDTH = 1024


def beam_search(
    step: Step,
    state: Any,
    *,
    start_id: int | tf.Tensor,
    end_id: int,
    max_length: int | tf.Tensor,
    beam_width: int = 5,
    length_penalty: float = 0.0,
    banned_ids: Sequence[int] = (),
    record: Record | None = None,
) -> Hypotheses:
    """The `beam_width` best hypotheses that it finds for each example, best first.

    A hypothesis that has ended keeps its place in the beam, unchanged, for as long as it is among
    the most probable. An example's result does not depend on the rest of its batch. If fewer
    sequences exist than there are beams, the spare ones have a log-probability of -1e30.

    Args:
        step: `step(ids, state) -> (log_probs, state)`. It is given `beam_width` rows for each
            example, side by side.
        state: the first state, with one row for each example.
        start_id: the first input, one for all or `[batch]`.
        end_id: the token that ends a hypothesis.
        max_length: the most tokens before `end_id`, one for all or `[batch]`.
        beam_width: from 1 to 1,024.
        length_penalty: α. The final order is by log-probability / ((5 + n) / 6)^α, where n counts
            the tokens and `end_id` (Wu et al. 2016).
        banned_ids: tokens that are never chosen.
        record: picks the `[rows, n]` tensor in the state that becomes `alignments`.
    """
    width = checks.integer("beam_width", beam_width, high=MAX_BEAM_WIDTH)
    alpha = checks.positive("length_penalty", length_penalty, or_zero=True)

    def choose(log_probs: tf.Tensor, beams: Beams, must_end: tf.Tensor) -> Any:
        # Only a row's best few tokens can make the beam, so the vocabulary is passed over once.
        count = tf.minimum(width + len(banned_ids) + 1, tf.shape(log_probs)[1])
        gains, ids = tf.math.top_k(log_probs, count)
        is_closed = tf.reduce_any(ids[:, :, None] == [end_id, *banned_ids], axis=-1)
        is_closed |= tf.reshape(beams.has_ended | must_end[:, None], [-1, 1])
        ending = tf.where(tf.reshape(beams.has_ended, [-1]), 0.0, log_probs[:, end_id])
        gains = tf.concat([ending[:, None], tf.where(is_closed, 2 * IMPOSSIBLE, gains)], axis=1)
        ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=end_id)
        shape = [tf.shape(must_end)[0], width * (count + 1)]
        totals = tf.reshape(gains + tf.reshape(beams.log_probs, [-1, 1]), shape)
        totals, best = tf.math.top_k(totals, width)
        return best // (count + 1), tf.gather(tf.reshape(ids, shape), best, batch_dims=1), totals

    found = extend(step, state, choose, width, start_id, end_id, max_length, record)
    penalty = (tf.cast(found.lengths + 6, tf.float32) / 6) ** alpha
    scores = tf.where(found.log_probs > IMPOSSIBLE, found.log_probs / penalty, IMPOSSIBLE)
    order = tf.math.top_k(scores, width).indices
    return Hypotheses(*(tf.gather(x, order, batch_dims=1) for x in found._replace(scores=scores)))
