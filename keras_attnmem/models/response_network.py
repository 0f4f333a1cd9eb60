"""The network of a responder."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.registry import register
from keras_attnmem.models.encoder_decoder import EncoderDecoder
from keras_attnmem.ops import Tensor

NUM_HEADS = 4


@register
class ResponseNetwork(keras.Model):
    """Turns bags of features, a sparse `[batch, num_features]`, into keys of length 1.

    A key is several unit vectors side by side, scaled together. Each is trained alone, so that
    they work as an ensemble. It loads on any back end, and runs on TensorFlow.

    Args:
        num_features: the number of ids.
        units: the width of a key.
        num_subwords: if not 0, `writer` is an encoder-decoder over so many subwords. Its encoder
            makes the memory's values, and its decoder writes a response from what was read.
        dropout: the share of features that each part of a key does not see in training.
    """

    def __init__(
        self,
        num_features: int,
        units: int = 256,
        num_subwords: int = 0,
        dropout: float = 0.75,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if checks.integer("units", units) % NUM_HEADS:
            raise checks.refuse("units", f"a multiple of {NUM_HEADS}", units)
        self.num_features, self.units, self.num_subwords = num_features, units, num_subwords
        self.dropout = checks.fraction("dropout", dropout)
        self.seeds = keras.random.SeedGenerator()
        shape, initializer = (num_features, units // NUM_HEADS), keras.initializers.RandomNormal
        self.heads = [self.add_weight(shape, initializer(stddev=0.025)) for _ in range(NUM_HEADS)]
        if num_subwords:
            sizes: dict[str, Any] = {"units": 128, "embedding_size": 64, "dropout": 0.0}
            self.writer = EncoderDecoder(num_subwords, num_subwords, "cho", **sizes)
        self.built = True

    def call(self, bags: Tensor, training: bool = False) -> Tensor:
        from keras_attnmem.backend import sparse

        parts = []
        for vectors in self.heads:
            seen = bags
            if training:
                draws = keras.random.uniform(ops.shape(bags.values), seed=self.seeds)
                seen = sparse.retain(bags, draws >= self.dropout)
            parts.append(sparse.unit_product(seen, vectors))
        return ops.concatenate(parts, axis=1) * NUM_HEADS**-0.5

    def get_config(self) -> dict[str, Any]:
        sizes = {name: getattr(self, name) for name in ("num_features", "units", "num_subwords")}
        return {**keras.Layer.get_config(self), **sizes, "dropout": self.dropout}
