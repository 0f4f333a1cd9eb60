"""A memory network over words, which knows a word by where else it is mentioned."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.search_ops import take_rows
from keras_attnmem.constants import NUM_WORD_FLAGS, NUM_WORD_SHAPES
from keras_attnmem.layers.registry import register
from keras_attnmem.models.gated_pass import GatedPass, Route, built_dense
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import widen

RENAMED_ROWS, RESHAPED_WORDS = 0.5, 0.3
"""In training, the share of stories that are renamed, and of renamed words that change shape."""
_LOWEST = -1e30


@register
class MentionReader(keras.Model):
    """Scores the spans of a story, and a list of other answers.

    Each hop passes over the words in the order of the text, and then over the mentions of each
    word, as the coreference layers of Dhingra et al. 2018 do. Then the question attends to the
    story. A word with no embedding still has its mentions, so new names match and differ.

    The words of a batch lie end to end, with no padding: each row's story, its question, and an
    end. All inputs are `[words]`, but for `flags`:

    | Input | Holds |
    |---|---|
    | `words` | ids, with 0 for an unknown word |
    | `shapes`, `flags` | its kind of spelling, used if it is unknown; `[words, 5]` facts |
    | `rows` | its row of the batch |
    | `mentions` | a number below `words` that the same word has throughout its row, and no other |
    | `is_story` | whether it belongs to the story |
    | `renaming` | in training, the chance that it is made unknown, if its row is renamed |

    It returns the scores `start` and `end` `[words]`, those of the listed `answers`
    `[batch, num_answers]`, and `attention` `[words, hops]`. The last hop's scores are `start`.
    """

    def __init__(
        self,
        vocabulary_size: int,
        num_answers: int,
        *,
        units: int = 32,
        num_hops: int = 3,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._arguments = {
            "vocabulary_size": checks.integer("vocabulary_size", vocabulary_size),
            "num_answers": checks.integer("num_answers", num_answers),
            "units": checks.integer("units", units),
            "num_hops": checks.integer("num_hops", num_hops),
            "dropout": checks.fraction("dropout", dropout),
        }
        initializer = keras.initializers.RandomNormal(stddev=0.5)
        self.embeddings = self.add_weight((vocabulary_size, units), initializer, name="embeddings")
        self.features = built_dense(NUM_WORD_SHAPES + NUM_WORD_FLAGS, units)
        # The last flag, for a comma or the like, is to change nothing if training never sets it.
        self.features.kernel.assign(ops.pad(self.features.kernel[:-1], [(0, 1), (0, 0)]))
        self.dropout = keras.layers.Dropout(dropout)
        self.along_text = [GatedPass(units) for _ in range(num_hops + 1)]
        self.along_mentions = [GatedPass(units) for _ in range(num_hops)]
        self.queries = [built_dense(units, units) for _ in range(num_hops + 1)]
        self.updates = [built_dense(2 * units, units) for _ in range(num_hops - 1)]
        self.hidden = built_dense(3 * units, 2 * units, "relu")
        self.answers = built_dense(2 * units, num_answers)
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        rows, mentions, is_story = inputs["rows"], inputs["mentions"], inputs["is_story"]
        batch, text, mentioned = rows[-1] + 1, Route.through(rows), Route.through(mentions)
        is_question = ops.cast(ops.logical_not(is_story), self.compute_dtype)[:, None]

        def per_row(x: Tensor) -> Tensor:
            return ops.segment_sum(x, rows, batch, sorted=False)

        def attend(hop: int, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            """The question's mean, and each word's score and weight."""
            question = per_row(x * is_question) / per_row(is_question)
            query = take_rows(self.queries[hop](question), rows)
            scores = widen(ops.sum(x * query, axis=-1)) / x.shape[-1] ** 0.5
            weights = _row_softmax(ops.where(is_story, scores, _LOWEST), rows, batch)
            return question, scores, ops.cast(weights, self.compute_dtype)[:, None]

        x, attention = self._embed(inputs, training), []
        x += self.along_text[0](_normalized(x), *text, training=training)
        for hop, along_mentions in enumerate(self.along_mentions):
            x += along_mentions(_normalized(x), *mentioned, training=training)
            x += self.along_text[hop + 1](_normalized(x), *text, training=training)
            memory = _normalized(x)
            question, start, weights = attend(hop, memory)
            read = per_row(weights * memory)
            attention.append(weights)
            if hop < len(self.updates):
                x += take_rows(self.updates[hop](ops.concatenate([question, read], -1)), rows)

        last = take_rows(memory, ops.cumsum(per_row(ops.ones_like(rows))) - 1)
        summary = self.dropout(ops.concatenate([question, read, last], -1), training=training)
        return {
            "start": start,
            "end": attend(-1, memory)[1],
            "answers": widen(self.answers(self.hidden(summary))),
            "attention": widen(ops.concatenate(attention, axis=-1)),
        }

    def _embed(self, inputs: dict[str, Tensor], training: bool) -> Tensor:
        words, shapes = inputs["words"], inputs["shapes"]
        if training and "renaming" in inputs:
            draws = keras.random.uniform(
                (ops.shape(words)[0], 4), seed=self.seed_generator, dtype="float32"
            )
            own = take_rows(draws, inputs["mentions"])
            is_renamed = take_rows(draws[:, 0], inputs["rows"]) < RENAMED_ROWS
            is_renamed = ops.logical_and(is_renamed, own[:, 1] < widen(inputs["renaming"]))
            words = ops.where(is_renamed, 0, words)
            is_reshaped = ops.logical_and(is_renamed, own[:, 2] < RESHAPED_WORDS)
            shapes = ops.where(is_reshaped, ops.cast(own[:, 3] * NUM_WORD_SHAPES, "int32"), shapes)
        shapes = ops.one_hot(shapes, NUM_WORD_SHAPES, dtype=self.compute_dtype)
        shapes *= ops.cast(words == 0, self.compute_dtype)[:, None]
        features = ops.concatenate([shapes, ops.cast(inputs["flags"], self.compute_dtype)], -1)
        vectors = ops.take(self.embeddings, words, axis=0) + self.features(features)
        return self.dropout(vectors, training=training)

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), **self._arguments}


def _normalized(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + 1e-4)


def _row_softmax(scores: Tensor, rows: Tensor, batch: Tensor) -> Tensor:
    """A softmax within each row, which gives zeros if all its scores are the lowest."""
    top = ops.maximum(ops.stop_gradient(ops.segment_max(scores, rows, batch)), _LOWEST / 2)
    shares = ops.exp(scores - take_rows(top, rows))
    return shares / take_rows(ops.maximum(ops.segment_sum(shares, rows, batch), 0.5), rows)
