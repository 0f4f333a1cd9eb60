"""The half of an encoder-decoder that reads."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.models.recurrence import Recurrence
from keras_attnmem.ops import Tensor, Tensors


def scaled_embedding(size: int, width: int) -> keras.layers.Embedding:
    """An embedding whose rows start at length 1, which suits an output layer too. Its users
    multiply a looked-up row by √width."""
    initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
    return keras.layers.Embedding(size, width, initializer, name="embedding")


class Container(keras.Layer):
    """The one or two recurrences of a depth. A list would do, but Keras before 3.15 neither saves
    nor loads a list within a list. The names here give the keys that later versions give to one."""

    def __init__(self, first: Recurrence, second: Recurrence | None = None) -> None:
        super().__init__()
        self.recurrence, self.recurrence_1 = first, second
        self.built = True

    def directions(self) -> list[Recurrence]:
        """Those that there are. Keras would take a property for the place of their weights."""
        return [layer for layer in (self.recurrence, self.recurrence_1) if layer is not None]


class SourceEncoder(keras.Layer):
    """Ids `[batch, slots]` to a memory `[batch, slots, n]` and the state after the last word read.

    `reading` is `"forward"`, `"backward"`, `"both"`, or `"residual"`: two layers that each read
    both ways and add to their input. Where it reads both ways, the state is the backward one.
    """

    def __init__(
        self,
        size: int,
        reading: str,
        cell: str,
        units: int,
        embedding_size: int,
        dropout: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.embedding = scaled_embedding(size, embedding_size)
        self.dropout = keras.layers.Dropout(dropout)
        is_residual = reading == "residual"
        backwards = {"forward": [False], "backward": [True]}.get(reading, [False, True])
        widths = [embedding_size // 2, -(-embedding_size // 2)] if is_residual else [units, units]
        directions = list(zip(widths, backwards, strict=False))
        self.stack = [
            Container(*(Recurrence(cell, width, flag) for width, flag in directions))
            for _ in range(2 if is_residual else 1)
        ]
        self.norms = [keras.layers.LayerNormalization() for _ in self.stack if is_residual]
        self.width = sum(layer.units for layer in self.stack[-1].directions())

    def build(self, input_shape: checks.Shape) -> None:
        self.embedding.build(input_shape)
        recurrences = [layer for container in self.stack for layer in container.directions()]
        for layer in [*recurrences, *self.norms]:
            layer.build((None, None, self.embedding.output_dim))

    def call(self, ids: Tensor, training: bool = False) -> tuple[Tensor, Tensors]:
        x = self.embedding(ids) * self.embedding.output_dim**0.5
        x = self.dropout(x, training=training)
        for depth, container in enumerate(self.stack):
            sides = []
            for layer in container.directions():
                side, state = layer(x, is_real=ids > 0, training=training)
                sides.append(side)
            read = self.dropout(ops.concatenate(sides, axis=-1), training=training)
            x = self.norms[depth](x + read) if self.norms else read
        return x, state
