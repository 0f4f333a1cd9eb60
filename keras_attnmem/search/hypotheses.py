"""The result of a search, and its state on the way."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Record = Callable[[Any], tf.Tensor]
"""Picks a `[rows, n]` tensor, such as attention weights, from the state after a step."""

Choose = Callable[[tf.Tensor, "Beams", tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]
"""`choose(log_probs, beams, must_end)` gives each next beam's parent, id and total
log-probability, all `[batch, width]`. At the start, an example's beams may share one row of
`log_probs`."""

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
