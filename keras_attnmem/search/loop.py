"""The loop that grows hypotheses token by token."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend import search_ops
from keras_attnmem.backend.search_ops import HAS_FIXED_SHAPES, take_in_rows, take_rows, while_loop
from keras_attnmem.ops import Tensor
from keras_attnmem.search.bound_step import BoundStep, Step
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Choose, Hypotheses, Record

LEAVING_SHARE = 8
"""Finished sequences are dropped from a `BoundStep` once an eighth of its batch has ended."""


def extend(
    step: Step,
    state: Any,
    choose: Choose,
    width: int,
    start_id: Any,
    end_id: int,
    max_length: Any,
    record: Record | None,
) -> Hypotheses:
    """Grows `width` hypotheses for each example, until all have ended."""
    if not ops.is_tensor(max_length) and not hasattr(max_length, "__len__"):
        checks.integer("max_length", max_length, low=0)
    state = keras.tree.map_structure(ops.convert_to_tensor, state)
    if not keras.tree.flatten(state):
        raise checks.refuse("state", "at least one tensor, whose first axis is the batch", state)
    batch = _num_rows(state)
    limits = ops.broadcast_to(ops.cast(max_length, "int32"), [batch])
    recorded = record or (lambda state: ops.zeros([_num_rows(state), 0]))
    room = _most_steps(max_length) if HAS_FIXED_SHAPES else 0
    start = ops.reshape(ops.cast(start_id, "int32"), [-1, 1, 1])
    first = Beams(
        ops.broadcast_to(start, [batch, width, room + 1]),
        ops.zeros([batch], "int32"),
        ops.zeros([batch, width], "int32"),
        ops.broadcast_to(ops.where(ops.arange(width) == 0, 0.0, IMPOSSIBLE), [batch, width]),
        ops.zeros([batch, width], "bool"),
        ops.zeros([batch, width, room, ops.shape(recorded(state))[1]], "float32"),
    )

    def grow(step: Step, beams: Beams, state: Any, limits: Tensor, most_running: Any) -> Any:
        return while_loop(
            lambda beams, _: ops.sum(ops.cast(_is_running(beams), "int32")) > most_running,
            lambda *both: _advance(step, choose, recorded, end_id, limits, *both),
            (beams, state),
        )

    if isinstance(step, BoundStep) and not HAS_FIXED_SHAPES:
        # Two halves run side by side, so that the small ops of one overlap the other's products.
        beams, examples = first, _range(batch)
        for half in (examples[::2], examples[1::2]):
            part = _grow_leaving(grow, step, end_id, half, *take_rows((first, state, limits), half))
            beams = _with_part(beams, half, part, end_id)
    else:
        step = step.select() if isinstance(step, BoundStep) else step
        beams, _ = grow(step, first, take_rows(state, _range(batch * width) // width), limits, 0)
    beams = _from_the_start(beams, end_id) if HAS_FIXED_SHAPES else beams
    ids, totals = beams.ids[:, :, 1:], beams.log_probs
    return Hypotheses(ids, beams.lengths, totals, totals, beams.alignments)


def _grow_leaving(
    grow: Callable[..., Any],
    step: BoundStep,
    end_id: int,
    examples: Tensor,
    first: Beams,
    state: Any,
    limits: Tensor,
) -> Beams:
    """The last beams of these `examples`, which leave the batch as they end. `grow` steps until
    no more than a given number are running."""
    width = ops.shape(first.ids)[1]

    def grow_running(beams: Beams, state: Any, running: Tensor) -> Any:
        own_step = step.select(take_rows(examples, running))
        part, own_limits = take_rows((beams, limits), running)
        most_running = ops.shape(running)[0] * (LEAVING_SHARE - 1) // LEAVING_SHARE
        part, state = grow(own_step, part, state, own_limits, most_running)
        staying = search_ops.places_of(_is_running(part))
        rows = ops.ravel(width * staying[:, None] + _range(width))
        beams = _with_part(beams, running, part, end_id)
        return beams, take_rows(state, rows), take_rows(running, staying)

    start = first, state, _range(ops.shape(examples)[0])
    return while_loop(lambda _, __, running: ops.size(running) > 0, grow_running, start)[0]


def _advance(
    step: Step,
    choose: Choose,
    record: Record,
    end_id: int,
    limits: Tensor,
    beams: Beams,
    state: Any,
) -> tuple[Beams, Any]:
    """One token more. At the start, an example's beams may share one row of `state`."""
    batch, width, _ = ops.shape(beams.ids)
    beams_per_row = batch * width // _num_rows(state)
    log_probs, state = step(ops.ravel(beams.ids[:, ::beams_per_row, -1]), state)
    must_end = beams.num_steps >= limits
    parents, ids, totals = choose(ops.cast(log_probs, "float32"), beams, must_end)
    rows = ops.ravel(parents + width * _range(batch)[:, None])
    state = take_rows(state, rows // beams_per_row)
    old_ids, lengths, had_ended, alignments = (
        take_in_rows(x, parents)
        for x in (beams.ids, beams.lengths, beams.has_ended, beams.alignments)
    )
    looked = ops.cast(record(state), "float32")
    looked = ops.reshape(looked, [batch, width, 1, ops.shape(looked)[1]])
    looked = ops.where(had_ended[:, :, None, None], 0.0, looked)
    is_empty = ~(totals > IMPOSSIBLE)
    ids = ops.where(is_empty, end_id, ids)
    has_ended = ids == end_id
    beams = Beams(
        _appended(old_ids, ids[:, :, None]),
        beams.num_steps + 1,
        lengths + ops.cast(~has_ended, "int32"),
        ops.where(is_empty, IMPOSSIBLE, totals),
        has_ended,
        _appended(alignments, looked),
    )
    return beams, state


def _appended(steps: Tensor, new: Tensor) -> Tensor:
    return ops.concatenate([steps[:, :, 1:] if HAS_FIXED_SHAPES else steps, new], axis=2)


def _most_steps(max_length: Any) -> int:
    try:
        return int(np.max(np.asarray(max_length), initial=0)) + 1
    except TypeError:
        expected = "a number or an array under `jax.jit`"
        raise checks.refuse("max_length", expected, max_length) from None


def _from_the_start(beams: Beams, end_id: int) -> Beams:
    """Beams of a fixed shape, with their first step first."""
    room, taken = beams.alignments.shape[2], ops.max(beams.num_steps, initial=0)
    ids, alignments = (ops.roll(x, taken - room, axis=2) for x in (beams.ids, beams.alignments))
    ids = ops.where(_range(room + 1) <= taken, ids, end_id)
    kept = search_ops.known_integer(taken)
    kept = room if kept is None else kept
    return beams._replace(ids=ids[:, :, : kept + 1], alignments=alignments[:, :, :kept])


def _with_part(beams: Beams, examples: Tensor, part: Beams, end_id: int) -> Beams:
    """`beams` with those of `examples` replaced by `part`, all padded to one length."""
    length = ops.maximum(ops.shape(beams.ids)[2], ops.shape(part.ids)[2])

    def padded(beams: Beams) -> Beams:
        batch, width, steps, size = ops.shape(beams.alignments)
        ends = ops.full([batch, width, length - steps - 1], end_id, "int32")
        zeros = ops.zeros([batch, width, length - steps - 1, size], "float32")
        return beams._replace(
            ids=ops.concatenate([beams.ids, ends], axis=2),
            alignments=ops.concatenate([beams.alignments, zeros], axis=2),
        )

    count = ops.shape(beams.ids)[0]
    replacing = count + _range(ops.shape(examples)[0])
    places = ops.scatter_update(_range(count), examples[:, None], replacing)
    both = Beams(*map(ops.concatenate, zip(padded(beams), padded(part), strict=True)))
    return take_rows(both, places)


def _is_running(beams: Beams) -> Tensor:
    """Whether each example has a beam that has not ended."""
    return ~ops.all(beams.has_ended, axis=1)


def _range(count: Any) -> Tensor:
    return ops.arange(count, dtype="int32")


def _num_rows(state: Any) -> Any:
    return ops.shape(keras.tree.flatten(state)[0])[0]
