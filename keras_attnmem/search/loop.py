"""The loop that grows hypotheses token by token."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.layers.bound_step import BoundStep, Step
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Choose, Hypotheses, Record

LEAVING_SHARE = 8
"""A `BoundStep` is bound again when one in so many of its examples has ended."""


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
    batch = _num_rows(state)
    limits = tf.broadcast_to(tf.cast(max_length, tf.int32), [batch])
    recorded = record or (lambda state: tf.zeros([_num_rows(state), 0]))
    first = Beams(
        tf.broadcast_to(tf.reshape(tf.cast(start_id, tf.int32), [-1, 1, 1]), [batch, width, 1]),
        tf.one_hot(tf.zeros([batch], tf.int32), width, 0.0, IMPOSSIBLE),
        tf.zeros([batch, width], tf.bool),
        tf.zeros([batch, width, 0, tf.shape(recorded(state))[1]]),
    )

    def grow(step: Step, beams: Beams, state: Any, limits: tf.Tensor, most_running: Any) -> Any:
        return _loop(
            lambda beams, _: tf.size(_running(beams)) > most_running,
            lambda *both: _advance(step, choose, recorded, end_id, limits, *both),
            (beams, state),
        )

    if isinstance(step, BoundStep):
        # Two halves run side by side, so that the small ops of one overlap the other's products.
        beams = first
        for half in (tf.range(batch)[::2], tf.range(batch)[1::2]):
            part = _grow_leaving(grow, step, end_id, half, *_take((first, state, limits), half))
            beams = _with_part(beams, half, part, end_id)
    else:
        beams, _ = grow(step, first, _take(state, tf.range(batch * width) // width), limits, 0)
    ids = beams.ids[:, :, 1:]
    lengths = tf.reduce_sum(tf.cast(ids != end_id, tf.int32), axis=2)
    return Hypotheses(ids, lengths, beams.log_probs, beams.log_probs, beams.alignments)


def _grow_leaving(
    grow: Callable[..., Any],
    step: BoundStep,
    end_id: int,
    examples: tf.Tensor,
    first: Beams,
    state: Any,
    limits: tf.Tensor,
) -> Beams:
    """The last beams of these `examples`, which leave the batch as they end. `grow` steps until
    no more than a given number are running."""
    width = tf.shape(first.ids)[1]

    def grow_running(beams: Beams, state: Any, running: tf.Tensor) -> Any:
        own_step = step.select(tf.gather(examples, running))
        part, own_limits = _take((beams, limits), running)
        most_running = tf.size(running) * (LEAVING_SHARE - 1) // LEAVING_SHARE
        part, state = grow(own_step, part, state, own_limits, most_running)
        staying = _running(part)
        rows = tf.reshape(width * staying[:, None] + tf.range(width), [-1])
        beams = _with_part(beams, running, part, end_id)
        return beams, _take(state, rows), tf.gather(running, staying)

    start = first, state, tf.range(tf.size(examples))
    return _loop(lambda _, __, running: tf.size(running) > 0, grow_running, start)[0]


def _advance(
    step: Step,
    choose: Choose,
    record: Record,
    end_id: int,
    limits: tf.Tensor,
    beams: Beams,
    state: Any,
) -> tuple[Beams, Any]:
    """One token more. At the start, an example's beams may share one row of `state`."""
    batch, width, length = tf.unstack(tf.shape(beams.ids), 3)
    beams_per_row = batch * width // _num_rows(state)
    log_probs, state = step(tf.reshape(beams.ids[:, ::beams_per_row, -1], [-1]), state)
    parents, ids, totals = choose(tf.cast(log_probs, tf.float32), beams, length > limits)
    rows = tf.reshape(parents + width * tf.range(batch)[:, None], [-1])
    state = _take(state, rows // beams_per_row)
    old = Beams(*(tf.gather(x, parents, batch_dims=1) for x in beams))
    looked = tf.cast(record(state), tf.float32)
    looked = tf.reshape(looked, [batch, width, 1, tf.shape(looked)[1]])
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


def _with_part(beams: Beams, examples: tf.Tensor, part: Beams, end_id: int) -> Beams:
    """`beams` with those of `examples` replaced by `part`, all padded to one length."""
    length = tf.maximum(tf.shape(beams.ids)[2], tf.shape(part.ids)[2])

    def padded(beams: Beams) -> Beams:
        steps = [[0, 0], [0, 0], [0, length - tf.shape(beams.ids)[2]]]
        return beams._replace(
            ids=tf.pad(beams.ids, steps, constant_values=end_id),
            alignments=tf.pad(beams.alignments, [*steps, [0, 0]]),
        )

    count = tf.shape(beams.ids)[0]
    places = tf.tensor_scatter_nd_update(
        tf.range(count), examples[:, None], count + tf.range(tf.size(examples))
    )
    both = tf.nest.map_structure(lambda *pair: tf.concat(pair, 0), padded(beams), padded(part))
    return _take(both, places)


def _loop(condition: Callable[..., tf.Tensor], body: Callable[..., Any], start: Any) -> Any:
    """A loop over beams and more, in which the beams' shapes and any first axis may change."""
    beams, *rest = start
    shapes = (
        Beams(*(tf.TensorShape([None] * x.shape.rank) for x in beams)),
        *tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), rest),
    )
    return tf.while_loop(condition, body, start, shapes)


def _running(beams: Beams) -> tf.Tensor:
    """The places of the examples that have a beam which has not ended."""
    return tf.cast(tf.where(~tf.reduce_all(beams.has_ended, axis=1))[:, 0], tf.int32)


def _take(nest: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, rows), nest)


def _num_rows(state: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(state)[0])[0]
