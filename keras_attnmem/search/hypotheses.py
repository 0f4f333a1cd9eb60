"""The result of a search, and the loop that builds it token by token."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from keras_attnmem import checks

Step = Callable[[tf.Tensor, Any], tuple[tf.Tensor, Any]]
"""`step(ids, state) -> (log_probs, state)`."""

Record = Callable[[Any], tf.Tensor]
"""Picks a `[rows, n]` tensor, such as attention weights, from the state after a step."""

Choose = Callable[[tf.Tensor, "Beams", tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]
"""`choose(log_probs, beams, must_end)` gives each next beam's parent, id and total
log-probability, all `[batch, width]`."""

IMPOSSIBLE = -1e30
"""The log-probability of a beam that holds no hypothesis. It is finite, for the sake of JSON."""


class Hypotheses(NamedTuple):
    """What a search found. Beam search adds an axis after the batch, best first."""

    ids: tf.Tensor
    """`[batch, steps]`: the tokens, then `end_id` to the end."""
    lengths: tf.Tensor
    """`[batch]`: the number of tokens before `end_id`."""
    log_probs: tf.Tensor
    """`[batch]`: the log-probability of the tokens and of one `end_id`."""
    scores: tf.Tensor
    """`[batch]`: `log_probs` after the length penalty, if there is one."""
    alignments: tf.Tensor
    """`[batch, steps, n]`: what `record` gave for each token and for the first `end_id`, then
    zeros. Without `record`, n is 0."""


class Beams(NamedTuple):
    """Hypotheses on their way, `[batch, width, ...]`."""

    ids: tf.Tensor
    log_probs: tf.Tensor
    has_ended: tf.Tensor
    alignments: tf.Tensor


def extend(
    step: Step,
    state: Any,
    choose: Choose,
    width: int,
    start_id: int | tf.Tensor,
    end_id: int,
    max_length: int | tf.Tensor,
    record: Record | None,
) -> Hypotheses:
    """Grows `width` hypotheses for each example, until all have ended."""
    if not tf.is_tensor(max_length) and not hasattr(max_length, "__len__"):
        checks.integer("max_length", max_length, low=0)
    state = tf.nest.map_structure(tf.convert_to_tensor, state)
    if not tf.nest.flatten(state):
        raise checks.refuse("state", "at least one tensor, whose first axis is the batch", state)
    batch = tf.shape(tf.nest.flatten(state)[0])[0]
    limits = tf.broadcast_to(tf.cast(max_length, tf.int32), [batch])
    recorded = record or (lambda _: tf.zeros([batch * width, 0]))
    state = tf.nest.map_structure(lambda x: tf.repeat(x, width, axis=0), state)
    slots = tf.shape(recorded(state))[1]

    def body(beams: Beams, state: Any) -> tuple[Beams, Any]:
        log_probs, state = step(tf.reshape(beams.ids[:, :, -1], [-1]), state)
        must_end = tf.shape(beams.ids)[2] > limits
        parents, ids, totals = choose(tf.cast(log_probs, tf.float32), beams, must_end)
        rows = tf.reshape(parents + width * tf.range(batch)[:, None], [-1])
        state = tf.nest.map_structure(lambda x: tf.gather(x, rows), state)
        old = Beams(*(tf.gather(x, parents, batch_dims=1) for x in beams))
        looked = tf.reshape(tf.cast(recorded(state), tf.float32), [batch, width, 1, slots])
        looked = tf.where(old.has_ended[:, :, None, None], 0.0, looked)
        is_empty = ~(totals > IMPOSSIBLE)
        ids = tf.where(is_empty, end_id, ids)
        beams = Beams(
            tf.concat([old.ids, ids[:, :, None]], axis=2),
            tf.where(is_empty, IMPOSSIBLE, totals),
            ids == end_id,
            tf.concat([old.alignments, looked], axis=2),
        )
        return beams, state

    first = Beams(
        tf.broadcast_to(tf.reshape(tf.cast(start_id, tf.int32), [-1, 1, 1]), [batch, width, 1]),
        tf.one_hot(tf.zeros([batch], tf.int32), width, 0.0, IMPOSSIBLE),
        tf.zeros([batch, width], tf.bool),
        tf.zeros([batch, width, 0, slots]),
    )
    shapes = (
        Beams(*(tf.TensorShape([None] * x.shape.rank) for x in first)),
        tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), state),
    )
    beams, _ = tf.while_loop(
        lambda beams, _: ~tf.reduce_all(beams.has_ended), body, (first, state), shapes
    )
    ids = beams.ids[:, :, 1:]
    lengths = tf.reduce_sum(tf.cast(ids != end_id, tf.int32), axis=2)
    return Hypotheses(ids, lengths, beams.log_probs, beams.log_probs, beams.alignments)
