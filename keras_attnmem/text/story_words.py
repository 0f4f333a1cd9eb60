"""A story and its question as words that keep their spelling, so that a span can be quoted."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.text.prose import split_prose
from keras_attnmem.text.story_tokens import cut_note, within_limits
from keras_attnmem.text.words import UNSPACED_SCRIPTS, normalize

_SYMBOLS = r"[\p{S}%#&@/]"
_LETTER = rf"(?:[^\p{{P}}\p{{Z}}\p{{C}}\p{{S}}{UNSPACED_SCRIPTS}]|_)"
_HYPHENS = r"[-\x{2010}\x{2011}]"
_INVISIBLE = r"[\x{AD}\x{200C}\x{200D}\x{2060}]"  # A soft hyphen, and the joiners.
_JOINT = rf"(?:(?:{_HYPHENS}|{_INVISIBLE}+){_LETTER}|['’]\p{{Lu}}|[.,:–]\pN)"
"""As in Jean-Luc, O'Brien and 1,200.50."""
_THOUSANDS = r"[-−–]?[0-9]{1,3}(?:[\p{Zs}'’][0-9]{3}\b)+"  # 1 250, 1'250
_NUMBER_START = rf"{_THOUSANDS}|[-−–]?\.?\pN|\(\pN+\) ?\pN"  # -5, .5, (555) 123
WORD = (
    rf"[{UNSPACED_SCRIPTS}]\pM*|(?:{_NUMBER_START}|{_LETTER})(?:{_LETTER}|{_JOINT})*"
    rf"|[-−–]\p{{Sc}}|{_SYMBOLS}\pM*"
)


class StoryWords(NamedTuple):
    """What is kept of a batch of stories and questions. Each word is as it was typed, with the
    punctuation and the spaces that follow it."""

    sentences: tf.RaggedTensor
    """`[batch, (sentences)]`."""
    story: tf.RaggedTensor
    """`[batch, (sentences), (words)]`."""
    question: tf.RaggedTensor
    """`[batch, (words)]`."""


def split_story(
    story: tf.Tensor, question: tf.Tensor, max_sentences: int
) -> tuple[StoryWords, dict[str, tf.Tensor]]:
    """Splits `[batch]` strings, keeping the end of a long story, and gives notes for a status."""
    story, question, notes = within_limits(story, question)
    parts = split_prose(story)
    parts = _kept(parts, tf.strings.regex_full_match(parts.values, f"(?s).*(?:{WORD}).*"))
    notes[cut_note(max_sentences)] = parts.row_lengths() > max_sentences
    ends = tf.gather(parts.row_limits(), parts.value_rowids())
    sentences = _kept(parts, ends - _places(parts) <= max_sentences)
    words = sentences.with_values(typed_words(sentences.values))
    return StoryWords(tf.strings.strip(sentences), words, typed_words(question)), notes


def typed_words(text: tf.Tensor) -> tf.RaggedTensor:
    """The words of `[batch]` strings, each with what follows it up to the next."""
    marked = tf.strings.regex_replace(tf.strings.regex_replace(text, "\x01", " "), WORD, "\x01\\0")
    parts = tf.strings.split(marked, "\x01")
    return _kept(parts, _places(parts) > tf.gather(parts.row_starts(), parts.value_rowids()))


def _places(parts: tf.RaggedTensor) -> tf.Tensor:
    return tf.range(tf.size(parts.values, tf.int64))


def _kept(parts: tf.RaggedTensor, is_kept: tf.Tensor) -> tf.RaggedTensor:
    """Some of the flat values. Ragged slices and masks would add hundreds of ops to an export."""
    places = tf.where(is_kept)[:, 0]
    values, rows = tf.gather(parts.values, places), tf.gather(parts.value_rowids(), places)
    return tf.RaggedTensor.from_value_rowids(values, rows, parts.nrows(), validate=False)


def bare(words: tf.Tensor) -> tf.Tensor:
    """Typed words, without what follows them."""
    return tf.strings.regex_replace(words, f"(?s)^({WORD}).*", r"\1")


def as_read(text: tf.Tensor) -> tf.Tensor:
    """`text` without what only lays it out: soft hyphens, and the breaks of wrapped lines."""
    text = tf.strings.regex_replace(text, r"\x{AD}", "")
    return tf.strings.regex_replace(text, r"\s*\n\s*", " ")


def key_of(text: tf.Tensor) -> tf.Tensor:
    """`text` as it is compared: normalised, and with one kind of hyphen."""
    return tf.strings.regex_replace(normalize(as_read(text)), _HYPHENS, "-")


def shape_of(words: tf.Tensor) -> tf.Tensor:
    """Of bare words: 1 with a digit, 2 with a capital first, 3 for a symbol, and otherwise 0."""
    shapes = tf.zeros_like(words, tf.int32)
    for shape, pattern in ((3, f"{_SYMBOLS}.*"), (2, r"\p{Lu}.*"), (1, r".*\pN.*")):
        shapes = tf.where(tf.strings.regex_full_match(words, pattern), shape, shapes)
    return shapes
