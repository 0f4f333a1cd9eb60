"""The embedding matrices of an end-to-end memory network."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.memory.sentence_encoder import SentenceEncoder
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.position import ramp, word_terms

MAX_WORDS_TO_COUNT = 256
"""Up to this vocabulary, counting words is quicker than looking up a vector for each."""


@register
class StoryEmbedding(keras.Layer):
    """One word matrix with its time matrix: A and T_A, or C and T_C. Id 0 is padding.

    It embeds a question `[batch, words]` as `[batch, d]`. Given `times`, it embeds a story
    `[batch, slots, words]` as `[batch, slots, d]`. With `num_answers`, it scores a state
    `[batch, d]` against the words with ids 1 to `num_answers`, which is how W is tied to C.
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_times: int,
        encoding: str,
        num_positions: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size, self.units, self.num_times = vocabulary_size, units, num_times
        self.encoder = SentenceEncoder(encoding, num_positions, dtype=self.dtype_policy)
        self.words = self._matrix(vocabulary_size, "words")
        self.times = self._matrix(num_times, "times") if num_times else None
        self.built = self.encoder.built = True

    def _matrix(self, rows: int, name: str) -> keras.Variable:
        initializer = keras.initializers.RandomNormal(stddev=0.1)
        return self.add_weight((rows, self.units), initializer=initializer, name=name)

    def call(self, inputs: Tensor, times: Tensor | None = None, num_answers: int = 0) -> Tensor:
        if num_answers:
            return ops.matmul(inputs, ops.transpose(self.words[1 : num_answers + 1]))
        if self.vocabulary_size <= MAX_WORDS_TO_COUNT:
            sentences = self._encode_by_counting(inputs)
        else:
            sentences = self.encoder.call(_look_up(self.words, inputs), mask=inputs > 0)
        return sentences if times is None else sentences + _look_up(self.times, times)

    def _encode_by_counting(self, ids: Tensor) -> Tensor:
        """What the encoder gives, as one product of weighted word counts with the matrix."""
        encoding, size = self.encoder.encoding, self.vocabulary_size
        *rows, width = ops.shape(ids)
        ids = ops.reshape(ids, (-1, width))
        terms = word_terms(ids > 0, encoding, self.encoder.num_positions)
        num_bags = 2 * ops.shape(ids)[0]
        places = ops.reshape(size * ops.arange(num_bags), (-1, 2, 1)) + ids[:, None]
        counts = ops.segment_sum(ops.ravel(terms), ops.ravel(places), num_bags * size)
        counts = ops.cast(ops.reshape(counts, (-1, 2 * size)), self.compute_dtype)
        slopes = self.words * ramp(self.units, encoding, self.compute_dtype)
        sentences = ops.matmul(counts, ops.concatenate([self.words, slopes]))
        return ops.reshape(sentences, (*rows, self.units))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "vocabulary_size": self.vocabulary_size,
            "units": self.units,
            "num_times": self.num_times,
            "encoding": self.encoder.encoding,
            "num_positions": self.encoder.num_positions,
        }


def _look_up(matrix: Tensor, ids: Tensor) -> Tensor:
    # The product makes the gradient dense, so that clipping sees each row's total.
    return ops.take(matrix * 1.0, ids, axis=0)


@register
class StoryTimes(keras.Layer):
    """Each sentence's age: 0 for the last one, up to `num_times - 1`, which older ones share.

    It takes a mask of the sentences `[batch, slots]`. In training, `noise` makes room for blank
    memories as the authors' code does: with n sentences it draws b from 0 to ceil(noise n), and
    gives them a sorted random choice of n ages among n + b.
    """

    def __init__(self, num_times: int, noise: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_times, self.noise = num_times, checks.fraction("noise", noise)
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, present: Tensor, training: bool = False) -> Tensor:
        present = ops.cast(present, "float32")
        count = ops.sum(present, axis=1, keepdims=True)
        ages = count - ops.cumsum(present, axis=1)
        if training and self.noise:
            most = int(self.noise * self.num_times) + 1
            batch, slots = ops.shape(present)
            shape = (batch, 1 + most + slots)
            draws = keras.random.uniform(shape, seed=self.seed_generator, dtype="float32")
            blanks = ops.floor(draws[:, :1] * (ops.ceil(self.noise * count) + 1))
            # Shuffle n + b places by random keys. The sentences keep their order, so sentence
            # k is delayed by the blanks that have at most k sentences before them.
            blank_keys, keys = draws[:, 1 : 1 + most, None], draws[:, None, 1 + most :]
            gaps = ops.sum(ops.cast(keys < blank_keys, "float32") * present[:, None], axis=-1)
            used = ops.arange(most, dtype="float32") < blanks
            delays = ops.logical_and(used[:, :, None], gaps[:, :, None] <= ages[:, None])
            ages = ages + ops.sum(ops.cast(delays, "float32"), axis=1)
        return ops.cast(ops.minimum(ages, self.num_times - 1), "int32")

    def compute_output_spec(self, present: Tensor, training: bool = False) -> Tensor:
        return keras.KerasTensor(present.shape, "int32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_times": self.num_times, "noise": self.noise}
