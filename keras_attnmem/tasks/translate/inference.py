"""From raw text to translations, scores and alignments, in TensorFlow ops."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.constants import UNKNOWN_ID
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.grouping import in_groups
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.translate import kept, paragraphs
from keras_attnmem.tasks.translate.familiarity import Familiarity
from keras_attnmem.tasks.translate.tokenizer import MAX_BYTES, Sentences, Tokenizer
from keras_attnmem.text.literals import PATTERNS
from keras_attnmem.text.status import status_of
from keras_attnmem.text.subwords import END_ID, MAX_SUBWORDS, PAD_ID, previous_ids, with_end
from keras_attnmem.text.truecasing import Truecaser
from keras_attnmem.text.words import repair, without_huge
from keras_attnmem.training.losses import target_losses

MAX_OUTPUT_SUBWORDS = 4 * MAX_SUBWORDS
REFUSAL = f"refused: over {MAX_SUBWORDS} subwords"
_BYTES_REFUSAL = f"refused: over {MAX_BYTES:,} bytes"
_INVALID = "invalid UTF-8 replaced"


class TranslationGraph(NamedTuple):
    """The one path that validation, `predict` and the export share."""

    network: EncoderDecoder
    tokenizer: Tokenizer
    length_ratio: float
    """A translation may have this many subwords for each of its source's, and 10 more."""
    length_penalty: float
    parts: str
    """What it translates at a time: "sentences", "blocks" or whole "texts"."""
    truecaser: Truecaser | None
    kinds_kept: list[str]
    """Those of `kept.kinds_kept` that should come through unchanged."""
    familiarity: Familiarity | None

    def translate(self, text: tf.Tensor, beam_width: int, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""

        def search_each(inputs: Arrays) -> Arrays:
            return self._search(inputs["text"], beam_width, explain)

        text, is_huge = without_huge(text, MAX_BYTES)
        if self.parts == "texts":
            found = search_each({"text": text})
        else:
            parts = paragraphs.split(text, self.parts, self.kinds_kept)
            found = paragraphs.joined(in_groups(search_each, {"text": parts.texts.values}), parts)
            if "numbers" in self.kinds_kept:
                has_no_word = tf.strings.regex_full_match(text, r"\PL*[^\pL\s]\PL*")
                is_number = tf.strings.regex_full_match(text, PATTERNS["numbers"])
                found["is_unlike"] |= has_no_word & ~is_number
        is_long = found.pop("is_long") | is_huge
        notes = {
            _INVALID: repair(text) != text,
            "source unlike the training text": found.pop("is_unlike"),
            "empty translation": found.pop("is_empty"),
            "translation cut at its length limit": found.pop("is_cut"),
            "unknown characters left out": found.pop("has_lost"),
            "a name or number is not in the translation": found.pop("lacks_name"),
            "a placeholder, address or tag is not in the translation": found.pop("lacks_markup"),
        }
        status = tf.where(is_huge, _BYTES_REFUSAL, tf.where(is_long, REFUSAL, status_of(notes)))
        translation = tf.where(is_long, "", found["translation"])
        return found | {"translation": translation, "status": status}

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
        candidates = self.tokenizer.join(vocabulary.spell(found.ids))
        is_copied = tf.reduce_any(source[:, None, :, None] == found.ids[:, :, None], axis=3)
        is_lost = (self.network.without_extra_ids(source) == UNKNOWN_ID)[:, None] & ~is_copied
        num_lost = tf.reduce_sum(tf.cast(is_lost, tf.int32), axis=2)
        missing = [*self._count_missing(text, candidates), num_lost]
        faults = tf.add_n([*missing, tf.cast(candidates == "", tf.int32)])
        faults = tf.where(found.log_probs > IMPOSSIBLE, faults, MAX_BYTES)
        order = tf.math.top_k(-faults, beam_width).indices  # Equals keep their order.
        found, candidates, missing = tf.nest.map_structure(
            lambda x: tf.gather(x, order, batch_dims=1), (found, candidates, missing)
        )
        best = found.ids[:, 0]
        outputs = {
            "translation": candidates[:, 0],
            "score": found.log_probs[:, 0],
            "is_long": read.is_long,
            "is_cut": found.lengths[:, 0] >= limit,
            "has_lost": missing[2][:, 0] > 0,
            "is_empty": (candidates[:, 0] == "") & (count > 0),
            "is_unlike": self._is_unlike(text),
            "lacks_name": missing[0][:, 0] > 0,
            "lacks_markup": missing[1][:, 0] > 0,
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

    def _count_missing(self, text: tf.Tensor, candidates: tf.Tensor) -> list[tf.Tensor]:
        """`[batch, beams]` of names and numbers, and the same of markup."""
        kinds, tokenizer = self.kinds_kept, self.tokenizer
        literals = kept.with_marks(tokenizer.literals(text, kinds), tokenizer.number_marks)
        numbers, markup = kept.count_changed_literals(literals, candidates, kinds)
        if "names" in kinds and self.truecaser:
            numbers += kept.count_missing_names(literals.others(), candidates, self.truecaser.table)
        return [numbers, markup]

    def _is_unlike(self, text: tf.Tensor) -> tf.Tensor:
        if self.familiarity is None:
            return tf.zeros(tf.shape(text), tf.bool)
        return self.familiarity.is_unlike(text)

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
        is_huge = without_huge(source, MAX_BYTES)[1] | without_huge(target, MAX_BYTES)[1]
        is_long = (sides[0].is_long | sides[1].is_long) & ~is_huge
        return sides, {_BYTES_REFUSAL: is_huge, REFUSAL: is_long, _INVALID: is_invalid}

    def _in_ordinary_case(self, text: tf.Tensor) -> tf.Tensor:
        return self.truecaser(text) if self.truecaser else text
