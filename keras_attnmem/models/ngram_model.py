"""An n-gram model as a Keras model of stock ops."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_attnmem.layers.registry import register
from keras_attnmem.models.ngram_counts import END_ID, LOG_ZERO, START_ID, Level
from keras_attnmem.ops import Tensor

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
        ids = ops.cast(ids, "int64")
        opens = _before(ids, END_ID) == END_ID
        total = ops.take(self.tables[1], ids)
        known, fits = [ops.ones_like(ids)], ops.ones_like(opens)
        context = ops.where(opens, START_ID, _before(ids, 0))
        for n in range(3, len(self.tables), 3):
            backoffs, keys, log_probs = self.tables[n - 1 : n + 2]
            wanted = context * self.sizes[0] + ids
            place = ops.cast(ops.searchsorted(keys, ops.reshape(wanted, (-1,))), "int64")
            place = ops.reshape(place, ops.shape(ids))
            is_found = ops.take(keys, place) == wanted
            # A context that is absent is -1, which takes the last back-off: 0.
            total = ops.where(
                is_found, ops.take(log_probs, place), total + ops.take(backoffs, context)
            )
            known.append(ops.where(fits, ops.cast(is_found, "int64"), -1))
            context = ops.where(opens, -1, _before(ops.where(is_found, place, -1), -1))
            fits = ~opens & _before(fits, False)
        return ops.maximum(total, LOG_ZERO) * math.log(10), ops.stack(known, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), "sizes": self.sizes}


def _before(x: Tensor, first: Any) -> Tensor:
    return ops.concatenate([ops.full_like(x[:, :1], first), x[:, :-1]], axis=1)
