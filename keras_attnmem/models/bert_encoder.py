"""The network of a pretrained sentence encoder."""

from typing import Any

import keras
from keras import layers, ops

from keras_attnmem import checks
from keras_attnmem.layers.registry import register
from keras_attnmem.models.building import built
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked

POOLINGS = ("mean", "cls")


@register
class BertEncoder(keras.Model):
    """BERT (Devlin et al. 2019), pooled into a vector as by Reimers and Gurevych 2019.

    It takes `ids` and `ids_mask`, both `[batch, tokens]`, and is for inference alone. Its weights
    are zeros until they are loaded.
    """

    def __init__(
        self,
        vocabulary_size: int,
        num_positions: int,
        width: int,
        inner_width: int,
        num_layers: int,
        num_heads: int,
        epsilon: float,
        pooling: str,
        is_normalized: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.pooling = checks.choice("pooling", pooling, POOLINGS)
        self.is_normalized = is_normalized
        self.words = self.add_weight((vocabulary_size, width), "zeros", trainable=False)
        self.positions = self.add_weight((num_positions, width), "zeros", trainable=False)
        self.segment = self.add_weight((width,), "zeros", trainable=False)
        self.norm = _norm(width, epsilon)
        self.blocks = [_Block(width, inner_width, num_heads, epsilon) for _ in range(num_layers)]
        self.built = True

    def call(self, ids: Tensor, ids_mask: Tensor) -> Tensor:
        positions = self.positions[: ops.shape(ids)[1]]
        states = self.norm(ops.take(self.words, ids, axis=0) + positions + self.segment)
        penalties = ops.where(ids_mask, 0.0, -1e30)[:, None, None]
        for block in self.blocks:
            states = block(states, penalties)
        if self.pooling == "cls":
            vector = states[:, 0]
        else:
            count = ops.sum(ops.cast(ids_mask, "float32"), axis=1, keepdims=True)
            vector = ops.sum(drop_masked(states, ids_mask), axis=1) / count
        return ops.normalize(vector) if self.is_normalized else vector


class _Block(keras.Layer):
    """Self-attention, then a feed-forward network; each is added to its input and normalised."""

    def __init__(self, width: int, inner_width: int, num_heads: int, epsilon: float) -> None:
        super().__init__(dtype="float32")
        self.num_heads, self.head_size = num_heads, width // num_heads
        self.query, self.key, self.value, self.mix = (_dense(width, width) for _ in range(4))
        self.expand, self.contract = _dense(width, inner_width), _dense(inner_width, width)
        self.attention_norm, self.output_norm = _norm(width, epsilon), _norm(width, epsilon)
        self.built = True

    def call(self, states: Tensor, penalties: Tensor) -> Tensor:
        by_head = (*ops.shape(states)[:2], self.num_heads, self.head_size)
        query, key, value = (
            ops.swapaxes(ops.reshape(project(states), by_head), 1, 2)
            for project in (self.query, self.key, self.value)
        )
        scores = ops.matmul(query, ops.swapaxes(key, 2, 3)) * self.head_size**-0.5 + penalties
        heads = ops.swapaxes(ops.matmul(ops.softmax(scores), value), 1, 2)
        states = self.attention_norm(states + self.mix(ops.reshape(heads, ops.shape(states))))
        inner = ops.gelu(self.expand(states), approximate=False)
        return self.output_norm(states + self.contract(inner))


def _dense(inputs: int, units: int) -> layers.Dense:
    layer = layers.Dense(units, kernel_initializer="zeros", trainable=False, dtype="float32")
    return built(layer, (None, inputs))


def _norm(width: int, epsilon: float) -> layers.LayerNormalization:
    layer = layers.LayerNormalization(epsilon=epsilon, trainable=False, dtype="float32")
    return built(layer, (None, None, width))
