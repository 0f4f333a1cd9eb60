"""Beam search."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.layers.bound_step import BoundStep, Step
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Hypotheses, Record
from keras_attnmem.search.loop import extend

MAX_BEAM_WIDTH = 1024
_BLOCK_SIZES = range(32, 97)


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
    the most probable or is the best that has ended. An example's result does not depend on the
    rest of its batch. If fewer sequences exist than there are beams, the spare ones have a
    log-probability of -1e30.

    Args:
        step: `step(ids, state) -> (log_probs, state)`. It is given `beam_width` rows for each
            example, side by side. With a `BoundStep`, examples leave the batch as they end.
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

    def scored(log_probs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        penalty = (tf.cast(lengths + 6, tf.float32) / 6) ** alpha
        return tf.where(log_probs > IMPOSSIBLE, log_probs / penalty, IMPOSSIBLE)

    from_logits = isinstance(step, BoundStep) and step.from_logits

    def choose(outputs: tf.Tensor, beams: Beams, must_end: tf.Tensor) -> Any:
        # Only a row's best few tokens can make the beam, so the vocabulary is passed over once.
        count = tf.minimum(width + len(banned_ids) + 1, tf.shape(outputs)[1])
        (gains, ids), ending = _top_k(outputs, count), outputs[:, end_id]
        if from_logits:
            # One probability gives the normaliser, and softmax is twice as fast as log_softmax.
            highest = tf.gather(tf.nn.softmax(outputs), ids[:, 0], batch_dims=1)
            normaliser = gains[:, 0] - tf.math.log(highest)
            gains, ending = gains - normaliser[:, None], ending - normaliser
        rows = tf.size(beams.has_ended)
        own_rows = tf.range(rows) // (rows // tf.shape(outputs)[0])
        gains, ids, ending = (tf.gather(x, own_rows) for x in (gains, ids, ending))
        is_closed = tf.reduce_any(ids[:, :, None] == [end_id, *banned_ids], axis=-1)
        is_closed |= tf.reshape(beams.has_ended | must_end[:, None], [-1, 1])
        ending = tf.where(tf.reshape(beams.has_ended, [-1]), 0.0, ending)
        gains = tf.concat([ending[:, None], tf.where(is_closed, 2 * IMPOSSIBLE, gains)], axis=1)
        ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=end_id)
        shape = [tf.shape(must_end)[0], width * (count + 1)]
        totals = tf.reshape(gains + tf.reshape(beams.log_probs, [-1, 1]), shape)
        # The best hypothesis that has ended is safe, even from more probable ones that have not.
        lengths = tf.reduce_sum(tf.cast(beams.ids[:, :, 1:] != end_id, tf.int32), axis=2)
        ended = tf.where(beams.has_ended, scored(beams.log_probs, lengths), IMPOSSIBLE)
        is_safe = tf.one_hot(tf.argmax(ended, 1, tf.int32) * (count + 1), shape[1], True, False)
        is_safe &= tf.reduce_max(ended, axis=1, keepdims=True) > IMPOSSIBLE
        best = tf.math.top_k(tf.where(is_safe, 1.0, totals), width).indices
        totals = tf.gather(totals, best, batch_dims=1)
        return best // (count + 1), tf.gather(tf.reshape(ids, shape), best, batch_dims=1), totals

    found = extend(step, state, choose, width, start_id, end_id, max_length, record)
    scores = scored(found.log_probs, found.lengths)
    order = tf.math.top_k(scores, width).indices
    return Hypotheses(*(tf.gather(x, order, batch_dims=1) for x in found._replace(scores=scores)))


def _top_k(values: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k` of `[rows, n]`, several times faster: a maximum is much cheaper, and the
    best `count` values lie in the `count` blocks with the highest maxima."""
    rows, size = tf.unstack(tf.shape(values))
    # A block size that divides the vocabulary needs no padding, and so no copy into fresh pages.
    block = min(_BLOCK_SIZES, key=lambda block: -(values.shape[1] or 0) % block)
    padded = tf.pad(values, [[0, 0], [0, -size % block]], constant_values=-float("inf"))
    blocks = tf.reshape(padded, [rows, (size + block - 1) // block, block])
    kept = tf.math.top_k(tf.reduce_max(blocks, -1), tf.minimum(count, tf.shape(blocks)[1])).indices
    finalists = tf.reshape(tf.gather(blocks, kept, batch_dims=1), [rows, tf.shape(kept)[1] * block])
    best, places = tf.math.top_k(finalists, count)
    return best, tf.gather(kept, places // block, batch_dims=1) * block + places % block
