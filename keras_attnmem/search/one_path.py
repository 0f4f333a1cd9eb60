"""Searches that follow one path for each example."""

from collections.abc import Callable, Sequence
from typing import Any

from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend import search_ops
from keras_attnmem.ops import Tensor
from keras_attnmem.search.bound_step import Step
from keras_attnmem.search.hypotheses import IMPOSSIBLE, Beams, Hypotheses, Record
from keras_attnmem.search.loop import extend


def greedy_search(
    step: Step,
    state: Any,
    *,
    start_id: int | Tensor,
    end_id: int,
    max_length: int | Tensor,
    banned_ids: Sequence[int] = (),
    record: Record | None = None,
) -> Hypotheses:
    """Takes the most probable token at each step.

    Args:
        step: `step(ids, state) -> (log_probs, state)`, with `ids` of shape `[batch]` and
            `log_probs` of shape `[batch, vocabulary]`.
        state: The first state, a nest of tensors whose first axis is the batch.
        start_id: The first input, an integer or a tensor of shape `[batch]`.
        end_id: The token that ends a sequence.
        max_length: The most tokens before `end_id`, an integer or a tensor of shape `[batch]`.
        banned_ids: Tokens that are never chosen. Defaults to none.
        record: Optional function that picks the `[batch, n]` tensor in the state that becomes
            `alignments`.

    Returns:
        `Hypotheses`, whose `ids` have shape `[batch, steps]`.

    Example:

        >>> table = ops.log(ops.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]))
        >>> def step(ids, state):
        ...     return ops.take(table, ids, axis=0), state
        >>> found = keras_attnmem.search.greedy_search(
        ...     step, ops.zeros((1, 1)), start_id=0, end_id=2, max_length=5
        ... )
        >>> print(ops.convert_to_numpy(found.ids))
        [[1 2]]
    """

    def pick(log_probs: Tensor, _: Tensor) -> Tensor:
        return ops.argmax(log_probs, axis=-1)

    return _follow(pick, step, state, start_id, end_id, max_length, banned_ids, record)


def sample(
    step: Step,
    state: Any,
    *,
    start_id: int | Tensor,
    end_id: int,
    max_length: int | Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    seed: int | Tensor | None = None,
    banned_ids: Sequence[int] = (),
    record: Record | None = None,
) -> Hypotheses:
    """Draws each token at random. The result's `log_probs` are the model's own.

    Args:
        step: `step(ids, state) -> (log_probs, state)`, with `ids` of shape `[batch]` and
            `log_probs` of shape `[batch, vocabulary]`.
        state: The first state, a nest of tensors whose first axis is the batch.
        start_id: The first input, an integer or a tensor of shape `[batch]`.
        end_id: The token that ends a sequence.
        max_length: The most tokens before `end_id`, an integer or a tensor of shape `[batch]`.
        temperature: Divides the log-probabilities, so that below 1 the draws are more cautious.
            Defaults to 1.
        top_k: If given, draws among this many of the most probable tokens only.
        seed: The same seed and batch give the same draws. By default there are new ones at each
            call, or under `jax.jit`, at each compilation.
        banned_ids: Tokens that are never chosen. Defaults to none.
        record: Optional function that picks the `[batch, n]` tensor in the state that becomes
            `alignments`.

    Returns:
        `Hypotheses`, whose `ids` have shape `[batch, steps]`.

    Example:

        >>> table = ops.log(ops.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]))
        >>> def step(ids, state):
        ...     return ops.take(table, ids, axis=0), state
        >>> found = keras_attnmem.search.sample(
        ...     step, ops.zeros((1, 1)), start_id=0, end_id=2, max_length=5, top_k=1
        ... )
        >>> print(ops.convert_to_numpy(found.ids))
        [[1 2]]
    """
    checks.positive("temperature", temperature)
    if top_k is not None:
        checks.integer("top_k", top_k)
    first = search_ops.new_seed() if seed is None else seed

    def pick(log_probs: Tensor, position: Tensor) -> Tensor:
        if top_k:
            best, _ = ops.top_k(log_probs, search_ops.least(top_k, ops.shape(log_probs)[1]))
            log_probs = ops.where(log_probs < best[:, -1:], IMPOSSIBLE, log_probs)
        return search_ops.draw(log_probs / temperature, first, position)

    return _follow(pick, step, state, start_id, end_id, max_length, banned_ids, record)


def _follow(
    pick: Callable[[Tensor, Tensor], Tensor],
    step: Step,
    state: Any,
    start_id: int | Tensor,
    end_id: int,
    max_length: int | Tensor,
    banned_ids: Sequence[int],
    record: Record | None,
) -> Hypotheses:
    def choose(log_probs: Tensor, beams: Beams, must_end: Tensor) -> Any:
        tokens = ops.arange(ops.shape(log_probs)[1], dtype="int32")[:, None]
        is_banned = ops.any(tokens == ops.convert_to_tensor([-1, *banned_ids], "int32"), axis=1)
        position = ops.max(beams.num_steps, initial=0) + 1
        ids = pick(ops.where(is_banned, IMPOSSIBLE, log_probs), position)
        ids = ops.where(beams.has_ended | must_end[:, None], end_id, ids[:, None])
        gains = ops.where(beams.has_ended, 0.0, search_ops.take_in_rows(log_probs, ids))
        return ops.zeros_like(ids), ids, beams.log_probs + gains

    # As a plain function, a `BoundStep` keeps its whole batch, on whose places the draws depend.
    found = extend(
        lambda *both: step(*both), state, choose, 1, start_id, end_id, max_length, record
    )
    return Hypotheses(*(x[:, 0] for x in found))
