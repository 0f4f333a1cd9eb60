"""The network of a responder."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.registry import register
from keras_attnmem.models.encoder_decoder import EncoderDecoder
from keras_attnmem.ops import Tensor

NUM_HEADS = 2


@register
class ResponseNetwork(keras.Model):
    """Turns bags of features into keys of length 1, `[batch, units]`.

    Its input is flat, so that nothing is padded: `ids` `[features]`, `rows` `[features]` with the
    row of each, `weights` `[features]`, and the scalar `num_rows`. A key is two unit vectors side
    by side, scaled together. Each is trained alone, so that they work as an ensemble.

    Args:
        num_features: the number of ids.
        units: the width of a key.
        num_subwords: if not 0, `writer` is an encoder-decoder over so many subwords. Its encoder
            makes the memory's values, and its decoder writes a response from what was read.
        dropout: the share of features that each half of a key does not see in training.
    """

    def __init__(
        self,
        num_features: int,
        units: int = 256,
        num_subwords: int = 0,
        dropout: float = 0.6,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if checks.integer("units", units) % NUM_HEADS:
            raise checks.refuse("units", "an even number", units)
        self.num_features, self.units, self.num_subwords = num_features, units, num_subwords
        self.dropout = keras.layers.Dropout(checks.fraction("dropout", dropout))
        initializer = keras.initializers.RandomNormal(stddev=0.025)
        self.vectors = self.add_weight((num_features, units), initializer, name="vectors")
        if num_subwords:
            sizes = {"units": 128, "embedding_size": 64, "dropout": 0.0}
            self.writer = EncoderDecoder(num_subwords, num_subwords, "cho", **sizes)
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        weights = ops.stack([inputs["weights"]] * NUM_HEADS, axis=1)
        weights = self.dropout(weights, training=training)
        vectors = ops.take(self.vectors, inputs["ids"], axis=0)
        vectors = ops.reshape(vectors, (-1, NUM_HEADS, self.units // NUM_HEADS))
        heads = ops.segment_sum(vectors * weights[:, :, None], inputs["rows"], inputs["num_rows"])
        lengths = ops.sqrt(NUM_HEADS * ops.sum(heads**2, axis=-1, keepdims=True) + 1e-12)
        return ops.reshape(heads / lengths, (-1, self.units))

    def get_config(self) -> dict[str, Any]:
        sizes = {name: getattr(self, name) for name in ("num_features", "units", "num_subwords")}
        return {**keras.Layer.get_config(self), **sizes, "dropout": self.dropout.rate}
