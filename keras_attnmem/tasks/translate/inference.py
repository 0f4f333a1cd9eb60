"""From raw text to translations, scores and alignments, in TensorFlow ops."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.text.status import status_of
from keras_attnmem.text.subwords import (
    END_ID,
    MAX_SUBWORDS,
    PAD_ID,
    UNKNOWN_ID,
    Subwords,
    previous_ids,
    with_end,
)
from keras_attnmem.text.words import repair
from keras_attnmem.training.losses import target_losses

MAX_BYTES = 20_000
"""Text past this is refused before it is tokenised."""
MAX_OUTPUT_SUBWORDS = 4 * MAX_SUBWORDS
REFUSAL = f"refused: over {MAX_SUBWORDS} subwords"


class Sentences(NamedTuple):
    """A batch as ids. A row that is too long has none."""

    ids: tf.RaggedTensor
    is_broken: tf.Tensor
    is_long: tf.Tensor


def sentences(subwords: Subwords, text: tf.Tensor) -> Sentences:
    """Tokenises `[batch]` strings, within the limits."""
    is_huge = tf.strings.length(text) > MAX_BYTES
    text = tf.where(is_huge, "", text)
    ids = subwords(text)
    is_long = is_huge | (ids.row_lengths() > MAX_SUBWORDS)
    kept = tf.ragged.boolean_mask(ids, ids.with_values(tf.gather(~is_long, ids.value_rowids())))
    return Sentences(kept, repair(text) != text, is_long)


class TranslationGraph(NamedTuple):
    """The one path that validation, `predict` and the export share."""

    network: EncoderDecoder
    source: Subwords
    target: Subwords
    length_ratio: float
    """A translation may have this many subwords for each of its source's, and 10 more."""
    length_penalty: float

    def translate(self, text: tf.Tensor, beam_width: int, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        read = sentences(self.source, text)
        count = tf.cast(read.ids.row_lengths(), tf.float32)
        limit = tf.minimum(tf.cast(count * self.length_ratio + 10, tf.int32), MAX_OUTPUT_SUBWORDS)
        source = with_end(read.ids)
        found = search.beam_search(
            *self.network.start(source),
            start_id=END_ID,
            end_id=END_ID,
            max_length=tf.where(count > 0, limit, 0),
            beam_width=beam_width,
            length_penalty=self.length_penalty,
            banned_ids=(PAD_ID, UNKNOWN_ID),
            record=(lambda state: state[0]) if explain else None,
        )
        notes = {"translation cut at its length limit": found.lengths[:, 0] >= limit}
        outputs = {
            "translation": self.target.join(found.ids[:, 0]),
            "score": found.log_probs[:, 0],
            "status": _status(read, notes=notes),
        }
        if explain:
            outputs |= {
                "candidates": self.target.join(found.ids),
                "candidate_scores": found.log_probs,
                "source_tokens": self.source.spell(source),
                "target_tokens": self.target.spell(found.ids[:, 0]),
                "attention": found.alignments[:, 0],
            }
        return outputs

    def score(self, source: tf.Tensor, target: tf.Tensor) -> Arrays:
        """The signature `score`: log p(target | source), and the tokens that it sums over."""
        sides = sentences(self.source, source), sentences(self.target, target)
        ids = with_end(sides[1].ids)
        losses = target_losses(self.network, with_end(sides[0].ids), ids)
        has_unknown = tf.reduce_any(ids == UNKNOWN_ID, axis=1)
        totals = tf.math.segment_sum(losses, tf.where(ids > 0)[:, 0])
        return {
            "score": tf.where(sides[0].is_long | sides[1].is_long, IMPOSSIBLE, -totals),
            "num_tokens": sides[1].ids.row_lengths() + 1,
            "status": _status(*sides, notes={"the target has unknown characters": has_unknown}),
        }

    def align(self, source: tf.Tensor, target: tf.Tensor) -> Arrays:
        """The attention with which the network would write `target`."""
        sides = sentences(self.source, source), sentences(self.target, target)
        source_ids, target_ids = (with_end(side.ids) for side in sides)
        return {
            "source_tokens": self.source.spell(source_ids),
            "target_tokens": self.target.spell(target_ids),
            "attention": self.network.attention(source_ids, previous_ids(target_ids)),
            "status": _status(*sides),
        }


def _status(*sides: Sentences, notes: dict[str, tf.Tensor] | None = None) -> tf.Tensor:
    return status_of(
        {
            REFUSAL: tf.reduce_any([side.is_long for side in sides], axis=0),
            "invalid UTF-8 replaced": tf.reduce_any([side.is_broken for side in sides], axis=0),
            **(notes or {}),
        }
    )
