"""Sentences as the ids that a translator reads and writes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.tasks.translate.kept import with_marks
from keras_attnmem.text.extra_ids import ExtraIds
from keras_attnmem.text.literals import Literals
from keras_attnmem.text.subwords import MAX_SUBWORDS, Subwords, join_subwords, tidy
from keras_attnmem.text.words import without_huge

MAX_BYTES = 20_000
"""Text past this is refused before it is tokenised."""
_OPENING, _CLOSING = r"(<[A-Za-z0-9](?:[^<>]*[^<>/])?>)", r"(</[\w:.-]+>)"


class Sentences(NamedTuple):
    """A batch as ids. A row that is too long has none."""

    ids: tf.RaggedTensor
    is_long: tf.Tensor
    vocabulary: Subwords | ExtraIds


class Tokenizer(NamedTuple):
    """The subwords of both sides. A model that copies has the same for each.

    Args:
        kinds_masked: the kinds of literal that it copies whole, each as one unknown token.
        number_marks: see `kept.number_marks`.
    """

    source: Subwords
    target: Subwords
    is_copying: bool
    kinds_masked: Sequence[str]
    number_marks: Mapping[str, str]

    def read_source(self, text: tf.Tensor) -> Sentences:
        """Tokenises `[batch]` strings, within the limits."""
        literals = with_marks(self.literals(text, self.kinds_masked), self.number_marks)
        return self._read_source(literals, text)

    def read_pairs(self, source: tf.Tensor, target: tf.Tensor) -> tuple[Sentences, Sentences]:
        """As `read_source`, for both sides. A literal that one of them lacks is spelled out."""
        given = with_marks(self.literals(source, self.kinds_masked), self.number_marks)
        written = self.literals(target, self.kinds_masked)
        read = self._read_source(given.shared_with(written), source)
        return read, _sentences(self.target_vocabulary(read), written.shared_with(given), target)

    def target_vocabulary(self, source: Sentences) -> Subwords | ExtraIds:
        """What the translations of `source` are spelled with."""
        return source.vocabulary if self.is_copying else self.target

    def literals(self, text: tf.Tensor, kinds: Sequence[str]) -> Literals:
        """Those of `[batch]` strings. A word inside masked tags gets spaces, to read as a word."""
        text = without_huge(text, MAX_BYTES)[0]
        if "markup" in self.kinds_masked:
            text = tf.strings.regex_replace(text, _OPENING, r"\1 ")
            text = tf.strings.regex_replace(text, _CLOSING, r" \1")
        return Literals.of(tidy(text), kinds)

    def join(self, subwords: tf.Tensor) -> tf.Tensor:
        """The text of the subwords on the last axis."""
        text = join_subwords(subwords)
        if "markup" in self.kinds_masked:
            text = tf.strings.regex_replace(text, f"{_OPENING} ", r"\1")
            text = tf.strings.regex_replace(text, f" {_CLOSING}", r"\1")
        return text

    def _read_source(self, literals: Literals, text: tf.Tensor) -> Sentences:
        vocabulary = ExtraIds.of(self.source, literals) if self.is_copying else self.source
        return _sentences(vocabulary, literals, text)


def _sentences(vocabulary: Subwords | ExtraIds, literals: Literals, text: tf.Tensor) -> Sentences:
    ids = vocabulary(literals) if isinstance(vocabulary, ExtraIds) else vocabulary(literals.text())
    is_long = without_huge(text, MAX_BYTES)[1] | (ids.row_lengths() > MAX_SUBWORDS)
    kept = tf.ragged.boolean_mask(ids, ids.with_values(tf.gather(~is_long, ids.value_rowids())))
    return Sentences(kept, is_long, vocabulary)
