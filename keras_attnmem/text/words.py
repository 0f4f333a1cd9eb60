"""Normalising text, and splitting it into sentences and words."""

import importlib
from types import ModuleType

import tensorflow as tf

from keras_attnmem.errors import InputError

_SEPARATORS = r"[^\P{P}_]|[\p{Z}\p{Cc}]"
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*)"
_IN_WORD = r"[^\p{P}\p{Z}\p{C}]"
# Sentence ends of Latin, CJK, Devanagari, Arabic, Armenian, Ethiopic, Myanmar, Khmer, Tibetan,
# Mongolian and Greek script.
_ENDS = r"!?…。｡！？．।॥؟۔։።፧။។།᠃‼⁇⁈⁉\x{37E}"
_CLOSERS = r"\p{Pe}\p{Pf}\"'"


def repair(text: tf.Tensor) -> tf.Tensor:
    """`text` with U+FFFD in place of bytes that are not UTF-8."""
    return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="replace")


def within_limit(
    text: tf.Tensor, limit: int, keep_end: bool
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Valid text cut to `limit` characters, and whether each row was invalid, and too long."""
    valid = repair(text)
    excess = tf.maximum(tf.strings.length(valid, unit="UTF8_CHAR") - limit, 0)
    start = excess if keep_end else tf.zeros_like(excess)
    kept = tf.strings.substr(valid, start, tf.fill(tf.shape(start), limit), unit="UTF8_CHAR")
    return kept, valid != text, excess > 0


def tensorflow_text() -> ModuleType:
    """That package, which only text tasks need."""
    try:
        return importlib.import_module("tensorflow_text")
    except ModuleNotFoundError as error:
        raise InputError(
            "Text tasks need the package tensorflow-text, which is not installed. It has no "
            "wheel for Windows: use WSL there. The layers work without it."
        ) from error


def normalize(text: tf.Tensor) -> tf.Tensor:
    """Unicode's NFKC with case folding: `Zoë`, `ZOË` and a decomposed `zoë` become one string."""
    return tensorflow_text().case_fold_utf8(repair(text))


def split_words(text: tf.Tensor) -> tf.RaggedTensor:
    """The normalised words of each string, along a new ragged axis.

    Any script's punctuation separates words and is dropped. Underscores and combining marks stay
    inside their words. In scripts written without spaces, each character is a word.
    """
    if isinstance(text, tf.RaggedTensor):
        return text.with_flat_values(split_words(text.flat_values))
    spaced = tf.strings.regex_replace(normalize(text), _SEPARATORS, " ")
    return tf.strings.split(tf.strings.regex_replace(spaced, _UNSPACED, r" \1 "))


def split_sentences(text: tf.Tensor) -> tf.RaggedTensor:
    """The sentences of `[batch]` strings, as typed: `[batch, (sentences)]`.

    A sentence ends at a line break or at closing punctuation, but not at a full stop before a
    digit, as in 3.5. Those without a word are dropped.
    """
    text = tf.strings.regex_replace(repair(text), r"[\r\x{85}\x{2028}\x{2029}]", "\n")
    text = tf.strings.regex_replace(text, rf"([{_ENDS}][.{_ENDS}{_CLOSERS}]*)", "\\1\n")
    text = tf.strings.regex_replace(text, rf"(\.[.{_CLOSERS}]*)([^0-9.{_CLOSERS}])", "\\1\n\\2")
    parts = tf.strings.strip(tf.strings.split(text, "\n"))
    return tf.ragged.boolean_mask(parts, tf.strings.regex_full_match(parts, f".*{_IN_WORD}.*"))
