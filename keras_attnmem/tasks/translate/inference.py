"""From raw text to translations, scores and alignments, in TensorFlow ops."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.constants import UNKNOWN_ID
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.grouping import in_groups
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.translate import names, paragraphs
from keras_attnmem.text.extra_ids import ExtraIds
from keras_attnmem.text.prose import split_prose
from keras_attnmem.text.status import status_of
from keras_attnmem.text.subwords import (
    END_ID,
    MAX_SUBWORDS,
    PAD_ID,
    Subwords,
    join_subwords,
    previous_ids,
    with_end,
)
from keras_attnmem.text.truecasing import Truecaser
from keras_attnmem.text.words import repair
from keras_attnmem.training.losses import target_losses

MAX_BYTES = 20_000
"""Text past this is refused before it is tokenised."""
MAX_OUTPUT_SUBWORDS = 4 * MAX_SUBWORDS
REFUSAL = f"refused: over {MAX_SUBWORDS} subwords"
_INVALID = "invalid UTF-8 replaced"


class Sentences(NamedTuple):
    """A batch as ids. A row that is too long has none."""

    ids: tf.RaggedTensor
    is_long: tf.Tensor
    vocabulary: Subwords | ExtraIds


class Tokenizer(NamedTuple):
    """The subwords of both sides. A model that copies has the same for each."""

    source: Subwords
    target: Subwords
    is_copying: bool

    def read_source(self, text: tf.Tensor) -> Sentences:
        """Tokenises `[batch]` strings, within the limits."""
        if not self.is_copying:
            return _sentences(self.source, text)
        return _sentences(ExtraIds.of(self.source, _without_huge(text)[0]), text)

    def read_pairs(self, source: tf.Tensor, target: tf.Tensor) -> tuple[Sentences, Sentences]:
        """As `read_source`, for both sides."""
        read = self.read_source(source)
        return read, _sentences(self.target_vocabulary(read), target)

    def target_vocabulary(self, source: Sentences) -> Subwords | ExtraIds:
        """What the translations of `source` are spelled with."""
        return source.vocabulary if self.is_copying else self.target


class TranslationGraph(NamedTuple):
    """The one path that validation, `predict` and the export share."""

    network: EncoderDecoder
    tokenizer: Tokenizer
    length_ratio: float
    """A translation may have this many subwords for each of its source's, and 10 more."""
    length_penalty: float
    splits_paragraphs: bool
    truecaser: Truecaser | None
    kinds_kept: list[str]
    """Whether "names" and "numbers" should come through unchanged."""

    def translate(self, text: tf.Tensor, beam_width: int, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""

        def search_each(inputs: Arrays) -> Arrays:
            return self._search(inputs["text"], beam_width, explain)

        kept, is_huge = _without_huge(text)
        if self.splits_paragraphs:
            sentences = split_prose(kept)
            found = paragraphs.joined(in_groups(search_each, {"text": sentences.values}), sentences)
        else:
            found = search_each({"text": kept})
        is_long = found.pop("is_long") | is_huge
        notes = {
            REFUSAL: is_long,
            _INVALID: repair(kept) != kept,
            "translation cut at its length limit": found.pop("is_cut"),
            "unknown characters left out": found.pop("has_lost"),
            "a name or number is not in the translation": found.pop("lacks_name"),
        }
        translation = tf.where(is_long, "", found["translation"])
        return found | {"translation": translation, "status": status_of(notes)}

    def _search(self, text: tf.Tensor, beam_width: int, explain: bool) -> Arrays:
        text = self._in_ordinary_case(text)
        read = self.tokenizer.read_source(text)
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
        vocabulary = self.tokenizer.target_vocabulary(read)
        candidates = join_subwords(vocabulary.spell(found.ids))
        missing = self._count_missing_names(text, candidates)
        missing = tf.where(found.log_probs > IMPOSSIBLE, missing, MAX_BYTES)
        order = tf.math.top_k(-missing, beam_width).indices  # Equals keep their order.
        found, candidates, missing = tf.nest.map_structure(
            lambda x: tf.gather(x, order, batch_dims=1), (found, candidates, missing)
        )
        best = found.ids[:, 0]
        is_copied = tf.reduce_any(source[:, :, None] == best[:, None], axis=2)
        is_unknown = self.network.without_extra_ids(source) == UNKNOWN_ID
        outputs = {
            "translation": candidates[:, 0],
            "score": found.log_probs[:, 0],
            "is_long": read.is_long,
            "is_cut": found.lengths[:, 0] >= limit,
            "has_lost": tf.reduce_any(is_unknown & ~is_copied, axis=1),
            "lacks_name": (missing[:, 0] > 0) & ~read.is_long,
        }
        if explain:
            outputs |= {
                "candidates": candidates,
                "candidate_scores": found.log_probs,
                "source_tokens": read.vocabulary.spell(source),
                "target_tokens": vocabulary.spell(best),
                "attention": found.alignments[:, 0],
            }
        return outputs

    def _count_missing_names(self, text: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
        if not (self.kinds_kept and self.truecaser):
            return tf.zeros(tf.shape(candidates), tf.int32)
        return names.count_missing(text, candidates, self.kinds_kept, self.truecaser.table)

    def score(self, source: tf.Tensor, target: tf.Tensor) -> Arrays:
        """The signature `score`: log p(target | source), and the tokens that it sums over."""
        sides, notes = self._read(source, target)
        ids = with_end(sides[1].ids)
        losses = target_losses(self.network, with_end(sides[0].ids), ids)
        notes["the target has unknown characters"] = tf.reduce_any(ids == UNKNOWN_ID, axis=1)
        totals = tf.math.segment_sum(losses, tf.where(ids > 0)[:, 0])
        return {
            "score": tf.where(notes[REFUSAL], IMPOSSIBLE, -totals),
            "num_tokens": sides[1].ids.row_lengths() + 1,
            "status": status_of(notes),
        }

    def align(self, source: tf.Tensor, target: tf.Tensor) -> Arrays:
        """The attention with which the network would write `target`."""
        sides, notes = self._read(source, target)
        source_ids, target_ids = (with_end(side.ids) for side in sides)
        return {
            "source_tokens": sides[0].vocabulary.spell(source_ids),
            "target_tokens": sides[1].vocabulary.spell(target_ids),
            "attention": self.network.attention(source_ids, previous_ids(target_ids)),
            "status": status_of(notes),
        }

    def _read(self, source: tf.Tensor, target: tf.Tensor) -> tuple[tuple[Sentences, ...], Arrays]:
        """Both sides, and the notes of their status."""
        sides = self.tokenizer.read_pairs(self._in_ordinary_case(source), target)
        is_invalid = (repair(source) != source) | (repair(target) != target)
        return sides, {REFUSAL: sides[0].is_long | sides[1].is_long, _INVALID: is_invalid}

    def _in_ordinary_case(self, text: tf.Tensor) -> tf.Tensor:
        return self.truecaser(text) if self.truecaser else text


def _without_huge(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    is_huge = tf.strings.length(text) > MAX_BYTES
    return tf.where(is_huge, "", text), is_huge


def _sentences(vocabulary: Subwords | ExtraIds, text: tf.Tensor) -> Sentences:
    text, is_huge = _without_huge(text)
    ids = vocabulary(text)
    is_long = is_huge | (ids.row_lengths() > MAX_SUBWORDS)
    kept = tf.ragged.boolean_mask(ids, ids.with_values(tf.gather(~is_long, ids.value_rowids())))
    return Sentences(kept, is_long, vocabulary)
