"""An n-gram model as a Keras model of stock ops."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_attnmem.constants import SENTENCE_END, SENTENCE_START
from keras_attnmem.layers.registry import register
from keras_attnmem.models.ngram_counts import LOG_ZERO, Level
from keras_attnmem.ops import Tensor, Tensors

LOG_FLOOR = LOG_ZERO * math.log(10)
"""The natural log-probability that stands for 0."""


@register
class NgramModel(keras.Model):
    """Scores each id of `[batch, steps]` after those before it in its sentence.

    Returns natural log-probabilities `[batch, steps]`, and `[batch, steps, order]` with 1 where
    the n-gram that ends there is known, 0 where it is not, and -1 where the sentence is too short.

    Args:
        sizes: the number of n-grams of each order. The first is that of the ids.
    """

    def __init__(self, sizes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.sizes = list(sizes)
        # Each array has one more entry, past every key, so that a search always lands in it.
        self.tables = [
            self.add_weight((size + 1,), "zeros", dtype, trainable=False, name=f"{name}_{n}")
            for n, size in enumerate(sizes, 1)
            for name, dtype in zip(Level._fields, ("int64", "float32", "float32"), strict=True)
        ]
        self.built = True

    def set_levels(self, levels: Sequence[Level]) -> None:
        """Fills in an estimate."""
        for table, values in zip(self.tables, (x for level in levels for x in level), strict=True):
            last = ops.convert_to_tensor([2**62 if table.dtype == "int64" else 0], table.dtype)
            table.assign(ops.concatenate([ops.convert_to_tensor(values, table.dtype), last]))

    def levels(self) -> list[Level]:
        """What `set_levels` was given."""
        arrays = [table.numpy()[:-1] for table in self.tables]
        return [Level(*arrays[i : i + 3]) for i in range(0, len(arrays), 3)]

    def call(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        previous = _before(ops.cast(ids, "int64"), SENTENCE_END)
        log_probs, is_known = self._look_up(self._contexts(previous), ids[:, :, None])
        known, fits = [ops.ones_like(previous)], ops.ones_like(previous, "bool")
        for is_found in is_known:
            known.append(ops.where(fits, ops.cast(is_found[:, :, 0], "int64"), -1))
            fits = (previous != SENTENCE_END) & _before(fits, False)
        return log_probs[:, :, 0], ops.stack(known, axis=-1)

    def score(self, previous: Tensor, candidates: Tensor) -> Tensor:
        """The log-probabilities of `candidates` `[batch, n, ids]`, each as the id that follows
        one of the last n steps of `previous` `[batch, steps]`."""
        contexts = self._contexts(ops.cast(previous, "int64"))
        count = ops.shape(candidates)[1]
        return self._look_up([context[:, -count:] for context in contexts], candidates)[0]

    def _contexts(self, ids: Tensor) -> Tensors:
        """For each order but the highest, the place of the n-gram that ends at each id, or -1."""
        opens = ids == SENTENCE_END
        contexts = [ops.where(opens, SENTENCE_START, ids)]
        for level in range(1, len(self.sizes) - 1):
            place, is_found = self._find(level, _before(contexts[-1], -1), ids)
            contexts.append(ops.where(is_found & ~opens, place, -1))
        return contexts[: len(self.sizes) - 1]

    def _look_up(self, contexts: Tensors, candidates: Tensor) -> tuple[Tensor, Tensors]:
        """The log-probabilities, and for each order above 1 whether the n-gram is known."""
        candidates = ops.cast(candidates, "int64")
        total, is_known = ops.take(self.tables[1], candidates), []
        is_unlisted = total < LOG_ZERO
        for level, context in enumerate(contexts, 1):
            backoffs, _, log_probs = self.tables[3 * level - 1 : 3 * level + 2]
            place, is_found = self._find(level, context[:, :, None], candidates)
            # A context that is absent is -1, which takes the last back-off: 0.
            backed_off = total + ops.take(backoffs, context)[:, :, None]
            total = ops.where(is_found, ops.take(log_probs, place), backed_off)
            is_known.append(is_found)
            is_unlisted = is_unlisted & ~is_found
        # An unlisted word stays below the floor, whatever its back-offs, so it is not taken for 0.
        below, above = ops.minimum(total, LOG_ZERO - 0.01), ops.maximum(total, LOG_ZERO)
        return ops.where(is_unlisted, below, above) * math.log(10), is_known

    def _find(self, level: int, context: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The place in `level`, from 0, of each id after its context, and whether it is there."""
        keys, wanted = self.tables[3 * level], context * self.sizes[0] + ids
        place = ops.cast(ops.searchsorted(keys, ops.reshape(wanted, (-1,))), "int64")
        place = ops.reshape(place, ops.shape(wanted))
        return place, ops.take(keys, place) == wanted

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), "sizes": self.sizes}


def _before(x: Tensor, first: Any) -> Tensor:
    return ops.concatenate([ops.full_like(x[:, :1], first), x[:, :-1]], axis=1)
