"""The network of BERT, DistilBERT and RoBERTa, as a sentence encoder and as a reader."""

from typing import Any

import keras
from keras import layers, ops

from keras_attnmem import checks
from keras_attnmem.layers.registry import register
from keras_attnmem.models.building import built
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked

POOLINGS = ("mean", "cls")


class Bert(keras.Model):
    """The Transformer of Devlin et al. 2019. DistilBERT's segment vector is zero, and RoBERTa's
    positions are loaded from its first real one on.

    Its weights are zeros until they are loaded. The embeddings are not trained.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.width = width
        self.words = self.add_weight((vocabulary_size, width), "zeros", trainable=False)
        self.positions = self.add_weight((num_positions, width), "zeros", trainable=False)
        self.segment = self.add_weight((width,), "zeros", trainable=False)
        self.norm = _norm(width, epsilon)
        self.blocks = [_Block(width, inner_width, num_heads, epsilon) for _ in range(num_layers)]

    def embed(self, ids: Tensor) -> Tensor:
        """`[batch, tokens, width]`."""
        positions = self.positions[: ops.shape(ids)[1]]
        return ops.take(self.words, ids, axis=0) + positions + self.segment

    def transform(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """The last block's states, in the shape of `embedded`."""
        states = self.norm(ops.reshape(embedded, (-1, self.width)))
        penalties = ops.where(mask, 0.0, -1e30)[:, None, None]
        for block in self.blocks:
            states = block(states, penalties)
        return ops.reshape(states, ops.shape(embedded))


@register
class BertEncoder(Bert):
    """Pools the states into a vector, as Reimers and Gurevych 2019 do. It takes `ids` and
    `ids_mask`, both `[batch, tokens]`."""

    def __init__(self, pooling: str, is_normalized: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pooling = checks.choice("pooling", pooling, POOLINGS)
        self.is_normalized = is_normalized
        self.trainable, self.built = False, True

    def call(self, ids: Tensor, ids_mask: Tensor) -> Tensor:
        states = self.transform(self.embed(ids), ids_mask)
        if self.pooling == "cls":
            vector = states[:, 0]
        else:
            count = ops.sum(ops.cast(ids_mask, "float32"), axis=1, keepdims=True)
            vector = ops.sum(drop_masked(states, ids_mask), axis=1) / count
        return ops.normalize(vector) if self.is_normalized else vector


@register
class BertReader(Bert):
    """Gives `[batch, tokens, 2]`: each token's logits for starting and for ending the answer. It
    takes `ids`, `is_story` and `is_real`, each `[batch, tokens]`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # What BERT's vector for the second segment has more than that for the first.
        self.story_shift = self.add_weight((self.width,), "zeros", trainable=False)
        self.pointer = _dense(self.width, 2)
        self.built = True

    def call(self, ids: Tensor, is_story: Tensor, is_real: Tensor) -> Tensor:
        shifts = ops.cast(is_story, "float32")[..., None] * self.story_shift
        return self.pointer(self.transform(self.embed(ids) + shifts, is_real))


class _Block(keras.Layer):
    """Self-attention, then a feed-forward network; each is added to its input and normalised.

    Its states are `[batch × tokens, width]`, since only a product of two matrices is fused with
    its bias and its activation.
    """

    def __init__(self, width: int, inner_width: int, num_heads: int, epsilon: float) -> None:
        super().__init__(dtype="float32")
        self.num_heads, self.head_size = num_heads, width // num_heads
        self.query, self.key, self.value, self.mix = (_dense(width, width) for _ in range(4))
        self.expand, self.contract = _dense(width, inner_width), _dense(inner_width, width)
        self.attention_norm, self.output_norm = _norm(width, epsilon), _norm(width, epsilon)
        self.built = True

    def call(self, states: Tensor, penalties: Tensor) -> Tensor:
        batch, _, _, tokens = ops.shape(penalties)
        by_head = batch, tokens, self.num_heads, self.head_size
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
    return built(layers.Dense(units, kernel_initializer="zeros", dtype="float32"), (None, inputs))


def _norm(width: int, epsilon: float) -> layers.LayerNormalization:
    return built(layers.LayerNormalization(epsilon=epsilon, dtype="float32"), (None, width))
