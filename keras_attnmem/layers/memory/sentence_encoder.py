"""From a sentence's word vectors to one vector."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.masks import MaskedLayer
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import drop_masked
from keras_attnmem.ops.position import ENCODINGS, ramp, word_terms


@register
class SentenceEncoder(MaskedLayer):
    """Encodes a sentence as the sum of its word vectors, weighted by their positions.

    Sukhbaatar et al. 2015, "End-To-End Memory Networks": m = Σ_j l_j∘x_j, for word j of J and
    dimension k of d, both counted from 1.

        "position"   l_kj = (1 - j/J) - (k/d)(1 - 2j/J)                  the paper's formula
        "centered"   l_kj = 1 + 4 (k - (d+1)/2)(j - (J+1)/2) / (d J)     the authors' code
        "bag"        l_kj = 1

    Masked words are not counted in j or J, wherever the padding is. The layer has no trainable
    weights.

    Args:
        encoding: One of `"position"`, `"centered"` and `"bag"`. Defaults to `"position"`.
        num_positions: A fixed value for J. With it, a word's weights do not depend on the length
            of its sentence, and all words after the J-th share position J. Defaults to `None`,
            which uses each sentence's own length.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        word_vectors: Tensor of shape `[batch, words, d]`, or `[batch, slots, words, d]` for
            several sentences per sample.
        mask: Optional boolean tensor in the shape of `word_vectors` without its last axis, which
            is `False` for padding. Defaults to the Keras mask of `word_vectors`.

    Returns:
        The sentence vectors, of shape `[batch, d]` or `[batch, slots, d]`. In the second case,
            fully masked sentences are masked in the output.

    Example:

        >>> story = np.array([[[3, 7, 0], [5, 2, 9]]])  # One sample of two sentences.
        >>> words = keras.layers.Embedding(10, 4, mask_zero=True)(story)
        >>> tuple(keras_attnmem.SentenceEncoder()(words).shape)
        (1, 2, 4)
    """

    _padded_arguments = ("word_vectors",)

    def __init__(
        self, encoding: str = "position", num_positions: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.encoding = checks.choice("encoding", encoding, ENCODINGS)
        if num_positions is not None:
            checks.integer("num_positions", num_positions)
        self.num_positions = num_positions
        self.supports_masking = True

    def call(self, word_vectors: Tensor, mask: Tensor | None = None) -> Tensor:
        _check(word_vectors.shape, checks.shape_of(mask))
        present = ops.ones_like(word_vectors[..., 0]) if mask is None else mask
        terms = ops.cast(word_terms(present, self.encoding, self.num_positions), self.compute_dtype)
        base, slope = ops.unstack(ops.matmul(terms, drop_masked(word_vectors, mask)), 2, axis=-2)
        return base + slope * ramp(word_vectors.shape[-1], self.encoding, self.compute_dtype)

    def compute_output_spec(self, word_vectors: Tensor, mask: Tensor | None = None) -> Tensor:
        shape = word_vectors.shape
        _check(shape, checks.shape_of(mask))
        return keras.KerasTensor(self.compute_output_shape(shape), self.compute_dtype)

    def compute_output_shape(self, word_vectors_shape: checks.Shape) -> checks.Shape:
        return *word_vectors_shape[:-2], word_vectors_shape[-1]

    def compute_mask(self, word_vectors: Tensor, mask: Tensor | None) -> Tensor | None:
        return None if mask is None or len(mask.shape) == 2 else ops.any(mask, axis=-1)

    def get_config(self) -> dict[str, Any]:
        config = {"encoding": self.encoding, "num_positions": self.num_positions}
        return {**super().get_config(), **config}


def _check(word_vectors: Any, mask: Any) -> None:
    checks.shapes(word_vectors=(word_vectors, "batch, words, d | batch, slots, words, d"))
    axes = "batch, words" if len(word_vectors) == 3 else "batch, slots, words"
    checks.shapes(word_vectors=(word_vectors, f"{axes}, d"), mask=(mask, axes))
