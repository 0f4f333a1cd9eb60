"""Greedy search, sampling and beam search, for any decoder, on any back end.

Each sees only `step(ids, state) -> (log_probs, state)`. `ids` are `[rows]`, `log_probs` are
`[rows, vocabulary]`, and `state` is any nest of tensors whose first axis is the rows.
"""

from keras_attnmem.search.beam import beam_search
from keras_attnmem.search.bound_step import BoundStep
from keras_attnmem.search.hypotheses import Hypotheses
from keras_attnmem.search.one_path import greedy_search, sample

__all__ = ["BoundStep", "Hypotheses", "beam_search", "greedy_search", "sample"]
