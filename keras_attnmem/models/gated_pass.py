"""A recurrent layer for sequences that lie end to end, in any order."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from keras_attnmem.backend.running_mean import running_mean
from keras_attnmem.backend.search_ops import take_rows
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import widen

NUM_HEADS = 8
"""Each has its own gate. The first half go forward, and the others backward."""


class Route(NamedTuple):
    """All the heads' ways through the items, as one run of `items × heads` steps."""

    visits: Tensor
    """Which item and head each step reads."""
    goes_on: Tensor
    """0 where a step starts a group, and otherwise 1."""
    previous: Tensor
    """For each item and head, the step before its own, or one past the last if there is none."""

    @classmethod
    def through(cls, groups: Tensor) -> "Route":
        """The route that takes the items of each of `groups` `[items]` in their order."""
        count = ops.shape(groups)[0]
        order = ops.argsort(ops.cast(groups, "int64") * 2**32 + ops.arange(count, dtype="int64"))
        items = ops.repeat(ops.stack([order, ops.flip(order, 0)]), NUM_HEADS // 2, axis=0)
        along = take_rows(groups, items)
        goes_on = ops.ravel(along == ops.pad(along[:, :-1], [(0, 0), (1, 0)], constant_values=-1))
        visits = ops.ravel(items * NUM_HEADS + ops.arange(NUM_HEADS, dtype="int32")[:, None])
        total = count * NUM_HEADS
        before = ops.where(goes_on, ops.arange(total, dtype="int32") - 1, total)
        return cls(visits, ops.cast(goes_on, "float32"), ops.segment_sum(before, visits, total))


class GatedPass(keras.Layer):
    """Tells each of `[items, units]` what came before and after it on a `Route`.

    In each head, h_t = a_t h_{t-1} + (1 - a_t) v_t, where the gate a and the value v depend on item
    t alone, as in the query-reduction network of Seo et al. 2017. A hidden layer then joins the
    item with the states on either side of it.
    """

    def __init__(self, units: int) -> None:
        super().__init__()
        self.head_size = max(units // NUM_HEADS, 1)
        width = NUM_HEADS * self.head_size
        self.gates, self.values = built_dense(units, NUM_HEADS), built_dense(units, width)
        # Some heads start with a short memory, and some with a long one.
        self.gates.bias.assign(np.tile(np.linspace(-2, 1, NUM_HEADS // 2), 2))
        self.hidden = built_dense(units + width, 2 * units, "relu")
        self.outputs = built_dense(2 * units, units)
        self.built = True

    def call(
        self, x: Tensor, visits: Tensor, goes_on: Tensor, previous: Tensor, training: bool = False
    ) -> Tensor:
        odds = ops.exp(ops.minimum(take_rows(ops.ravel(widen(self.gates(x))), visits), 10.0))
        values = ops.reshape(widen(self.values(x)), (-1, self.head_size))
        states = running_mean(odds * goes_on, take_rows(values, visits), training)
        states = take_rows(ops.pad(states, [(0, 1), (0, 0)]), previous)
        states = ops.cast(ops.reshape(states, (-1, self.values.units)), self.compute_dtype)
        return self.outputs(self.hidden(ops.concatenate([x, states], axis=-1)))


def built_dense(inputs: int, units: int, activation: str | None = None) -> keras.layers.Dense:
    """A `Dense` layer that has its weights."""
    layer = keras.layers.Dense(units, activation)
    layer.build((None, inputs))
    return layer
