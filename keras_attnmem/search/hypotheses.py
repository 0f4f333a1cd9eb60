"""The result of a search, and its state on the way."""

from collections.abc import Callable
from typing import Any, NamedTuple

from keras_attnmem.ops import Tensor

Record = Callable[[Any], Tensor]
"""Picks a `[rows, n]` tensor, such as attention weights, from the state after a step."""

Choose = Callable[[Tensor, "Beams", Tensor], tuple[Tensor, Tensor, Tensor]]
"""`choose(log_probs, beams, must_end)` gives each next beam's parent, id and total
log-probability, all `[batch, width]`. At the start, an example's beams may share one row of
`log_probs`."""

IMPOSSIBLE = -1e30
"""The log-probability of a beam that holds no hypothesis. It is finite, for the sake of JSON."""


class Hypotheses(NamedTuple):
    """What a search found. Beam search adds an axis after the batch, best first."""

    ids: Tensor
    """`[batch, steps]`: the tokens, then `end_id` to the end. Under `jax.jit`, `steps` is the
    greatest `max_length` + 1."""
    lengths: Tensor
    """`[batch]`: the number of tokens before `end_id`."""
    log_probs: Tensor
    """`[batch]`: the log-probability of the tokens and of one `end_id`."""
    scores: Tensor
    """`[batch]`: `log_probs` after the length penalty, if there is one."""
    alignments: Tensor
    """`[batch, steps, n]`: what `record` gave for each token and for the first `end_id`, then
    zeros. Without `record`, n is 0."""


class Beams(NamedTuple):
    """Hypotheses on their way, `[batch, width, ...]`. Where shapes are fixed, `ids` and
    `alignments` have room for every step, and the newest comes last."""

    ids: Tensor
    """With the start."""
    num_steps: Tensor
    """`[batch]`."""
    lengths: Tensor
    """The number of tokens before any end."""
    log_probs: Tensor
    has_ended: Tensor
    alignments: Tensor
