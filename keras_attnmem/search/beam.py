"""Beam search."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.search_ops import least, take_in_rows, take_rows, top_k
from keras_attnmem.ops import Tensor
from keras_attnmem.search.bound_step import BoundStep, Step
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Hypotheses, Record
from keras_attnmem.search.loop import extend

MAX_BEAM_WIDTH = 1024
_BLOCK_SIZES = range(32, 97)


def beam_search(
    step: Step,
    state: Any,
    *,
    start_id: int | Tensor,
    end_id: int,
    max_length: int | Tensor,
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
        step: `step(ids, state) -> (log_probs, state)`, with `ids` of shape `[rows]` and
            `log_probs` of shape `[rows, vocabulary]`. It is given `beam_width` adjacent rows for
            each example. With a `BoundStep`, finished examples are dropped from the batch.
        state: The first state, a nest of tensors whose first axis is the batch.
        start_id: The first input, an integer or a tensor of shape `[batch]`.
        end_id: The token that ends a sequence.
        max_length: The most tokens before `end_id`, an integer or a tensor of shape `[batch]`.
        beam_width: Number of hypotheses for each example, from 1 to 1,024. Defaults to 5.
        length_penalty: α. The final order is by log-probability / ((5 + n) / 6)^α, where n counts
            the tokens and `end_id` (Wu et al. 2016). Defaults to 0.
        banned_ids: Tokens that are never chosen. Defaults to none.
        record: Optional function that picks the `[rows, n]` tensor in the state that becomes
            `alignments`.

    Returns:
        `Hypotheses`, whose `ids` have shape `[batch, beam_width, steps]`.

    Example:

        >>> table = ops.log(ops.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]))
        >>> def step(ids, state):
        ...     return ops.take(table, ids, axis=0), state
        >>> found = keras_attnmem.search.beam_search(
        ...     step, ops.zeros((1, 1)), start_id=0, end_id=2, max_length=5, beam_width=2
        ... )
        >>> print(ops.convert_to_numpy(found.ids)[:, 0, :2])
        [[1 2]]
    """
    width = checks.integer("beam_width", beam_width, high=MAX_BEAM_WIDTH)
    alpha = checks.positive("length_penalty", length_penalty, or_zero=True)

    def scored(log_probs: Tensor, lengths: Tensor) -> Tensor:
        penalty = (ops.cast(lengths + 6, "float32") / 6) ** alpha
        return ops.where(log_probs > IMPOSSIBLE, log_probs / penalty, IMPOSSIBLE)

    from_logits = isinstance(step, BoundStep) and step.from_logits

    def choose(outputs: Tensor, beams: Beams, must_end: Tensor) -> Any:
        # Only a row's best few tokens can make the beam, so the vocabulary is passed over once.
        count = least(width + len(banned_ids) + 1, ops.shape(outputs)[1])
        (gains, ids), ending = _top_k(outputs, count), outputs[:, end_id, None]
        if from_logits:
            # One probability gives the normaliser, and softmax is twice as fast as log_softmax.
            normaliser = gains[:, :1] - ops.log(take_in_rows(ops.softmax(outputs), ids[:, :1]))
            gains, ending = gains - normaliser, ending - normaliser
        batch = ops.shape(must_end)[0]
        beams_per_row = batch * width // ops.shape(outputs)[0]
        own_rows = ops.arange(batch * width, dtype="int32") // beams_per_row
        gains, ids, ending = take_rows((gains, ids, ending), own_rows)
        closed_ids = ops.convert_to_tensor([end_id, *banned_ids], "int32")
        is_closed = ops.any(ids[:, :, None] == closed_ids, axis=-1)
        is_closed |= ops.reshape(beams.has_ended | must_end[:, None], [-1, 1])
        ending = ops.where(ops.reshape(beams.has_ended, [-1, 1]), 0.0, ending)
        gains = ops.concatenate([ending, ops.where(is_closed, 2 * IMPOSSIBLE, gains)], axis=1)
        ids = ops.pad(ids, [[0, 0], [1, 0]], constant_values=end_id)
        shape = [batch, width * (count + 1)]
        totals = ops.reshape(gains + ops.reshape(beams.log_probs, [-1, 1]), shape)
        # The best hypothesis that has ended is safe, even from more probable ones that have not.
        ended = ops.where(beams.has_ended, scored(beams.log_probs, beams.lengths), IMPOSSIBLE)
        best_ended, place = top_k(ended, 1)
        is_safe = ops.arange(shape[1], dtype="int32") == place * (count + 1)
        _, best = top_k(ops.where(is_safe & (best_ended > IMPOSSIBLE), 1.0, totals), width)
        ids = take_in_rows(ops.reshape(ids, shape), best)
        return best // (count + 1), ids, take_in_rows(totals, best)

    found = extend(step, state, choose, width, start_id, end_id, max_length, record)
    scores = scored(found.log_probs, found.lengths)
    _, order = top_k(scores, width)
    return Hypotheses(*(take_in_rows(x, order) for x in found._replace(scores=scores)))


def _top_k(values: Tensor, count: Any) -> tuple[Tensor, Tensor]:
    """`top_k` of `[rows, n]`, several times faster: a maximum is much cheaper, and the best
    `count` values lie in the `count` blocks with the highest maxima."""
    rows, size = ops.shape(values)
    # A block size that divides the vocabulary needs no padding, and so no copy into fresh pages.
    block = min(_BLOCK_SIZES, key=lambda block: -(values.shape[1] or 0) % block)
    num_blocks = (size + block - 1) // block
    padded = ops.pad(values, [[0, 0], [0, -size % block]], constant_values=-float("inf"))
    blocks = ops.reshape(padded, [rows, num_blocks, block])
    num_kept = least(count, num_blocks)
    _, kept = top_k(ops.max(blocks, -1), num_kept)
    best, places = top_k(ops.reshape(take_in_rows(blocks, kept), [rows, num_kept * block]), count)
    return best, take_in_rows(kept, places // block) * block + places % block
