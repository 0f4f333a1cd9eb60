"""Normalising text, and splitting it into sentences and words."""

import functools
import importlib
from collections.abc import Iterable
from types import ModuleType

import numpy as np
import tensorflow as tf

from keras_attnmem.errors import InputError
from keras_attnmem.text.casing import Table, replace_characters

_SEPARATORS = r"[^\P{P}_]|[\p{Z}\p{Cc}]"
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = rf"([{UNSPACED_SCRIPTS}]\p{{M}}*)"
_IN_WORD = r"[^\p{P}\p{Z}\p{C}]"
# Sentence ends of Latin, CJK, Devanagari, Arabic, Armenian, Ethiopic, Myanmar, Khmer, Tibetan,
# Mongolian and Greek script.
SENTENCE_ENDS = r"!?…。｡！？．।॥؟۔։።፧။។།᠃‼⁇⁈⁉\x{37E}"
CLOSERS = r"\p{Pe}\p{Pf}\"'"
# These put each sentence on a line of its own.
_LINE_BREAKS = (
    (r"[\r\x{85}\x{2028}\x{2029}]", "\n"),
    (rf"([{SENTENCE_ENDS}][.{SENTENCE_ENDS}{CLOSERS}]*)", "\\1\n"),
    (rf"(\.[.{CLOSERS}]*)([^0-9.{CLOSERS}])", "\\1\n\\2"),
)
# A hyphen or a point that counts becomes a symbol, which is no separator.
_SIGNS = (
    (r"(^|\PL)-([\p{Sc}.]?\pN)", r"\1 − \2"),
    (r"(^|\s)\.(\pN)", r"\1 ∙ \2"),
    (r"!=", "≠"),
    (r"(\pN)['’]($|[^\pL])", r"\1 ´ \2"),
    (r"\((\pN+ ?[-−+*/])", r" ⌜ \1"),
    (r"(^|\s)(\pL\pL?)-($|[\s?!.,])", r"\1\2 − \3"),
    (r"(\pN)[.,:](\pN)", r"\1 ∙ \2"),
    (r"([#*/%&@\\+=<>])", r" \1 "),
)
_PLAIN_LETTERS = {"đ": "d", "ı": "i", "ł": "l", "ø": "o", "œ": "oe", "æ": "ae"}
_PLAIN_LETTERS |= {r"[\x{6CC}\x{649}]": "\u064a", r"\x{6A9}": "\u0643"}
SPELLED_NUMBERS = dict(
    zip(
        "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
        "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty "
        "ninety".split(),
        [*range(2, 20), *range(20, 100, 10)],
        strict=True,
    )
)
"""Without "one", which is seldom a number."""
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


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


def without_huge(text: tf.Tensor, max_bytes: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`text`, in which the rows past `max_bytes` are empty, and which those are."""
    is_huge = tf.strings.length(text) > max_bytes
    return tf.where(is_huge, "", text), is_huge


def rewritten(text: tf.Tensor, rules: Iterable[tuple[str, str]]) -> tf.Tensor:
    """`text` after each of the `rules` in turn, which are a pattern and its replacement."""
    for pattern, replacement in rules:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return text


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
    """Normalises strings to Unicode's NFKC, with case folding.

    `Zoë`, `ZOË` and a decomposed `zoë` become one string. Accents and punctuation are kept, and
    bytes that are not UTF-8 become U+FFFD. The result does not depend on the process's locale.

    Args:
        text: String tensor of any shape, dense or ragged, or a list of strings.

    Returns:
        A string tensor of the same shape.

    Example:

        >>> text = keras_attnmem.text.normalize(["ZOË", "Straße, m²"])
        >>> [string.decode() for string in text.numpy()]
        ['zoë', 'strasse, m2']
    """
    # `case_fold_utf8` does this in one op, which needs data of ICU's that TF Serving may lack.
    if isinstance(text, tf.RaggedTensor):
        return text.with_flat_values(normalize(text.flat_values))
    text = tf.convert_to_tensor(text, tf.string)
    return tf.ensure_shape(tf.reshape(_fold(tf.reshape(text, [-1])), tf.shape(text)), text.shape)


# As a function, it puts its table into an export once, however often it is called.
@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def _fold(text: tf.Tensor) -> tf.Tensor:
    joined = replace_characters(repair(text), _foldings())
    return tensorflow_text().normalize_utf8(joined, "NFC")


@functools.cache
def _foldings() -> Table:
    codes = np.r_[:0xD800, 0xE000:0x20000, 0x2F800:0x30000, 0xE0000:0xE1000].astype("int32")
    with tf.init_scope():
        characters = tf.strings.unicode_encode(codes[:, None], "UTF-8").numpy()
        folded = tensorflow_text().case_fold_utf8(characters).numpy()
    is_changed = folded != characters
    return np.append(codes[is_changed], np.int32(0x110000)), np.append(folded[is_changed], b"")


def split_words(text: tf.Tensor) -> tf.RaggedTensor:
    """Splits strings into words, after applying `normalize`.

    Any script's punctuation separates words and is dropped. Underscores and combining marks stay
    inside their words. In scripts written without spaces, each character is a word.

    Args:
        text: String tensor, dense or ragged, usually of shape `[batch]`, or a list of strings.

    Returns:
        A ragged string tensor with one more axis, such as `[batch, (words)]`.

    Example:

        >>> keras_attnmem.text.split_words(["Where is Mary?", "api_call, NOW"]).to_list()
        [[b'where', b'is', b'mary'], [b'api_call', b'now']]
    """
    if isinstance(text, tf.RaggedTensor):
        return text.with_flat_values(split_words(text.flat_values))
    return _split(tf.strings.regex_replace(normalize(text), _SEPARATORS, " "))


def words_or_signs(text: tf.Tensor, words: tf.RaggedTensor | None = None) -> tf.RaggedTensor:
    """The `words` of `[batch]` strings. One without any, such as `:)`, is split at its spaces."""
    words = split_words(text) if words is None else words
    signs = tf.strings.split(tf.where(words.row_lengths() == 0, text, ""))
    return tf.concat([words, signs], axis=1)


def split_words_and_signs(text: tf.Tensor) -> tf.RaggedTensor:
    """As `split_words`, but punctuation that changes a meaning is kept, as a word of its own:
    that of `C#`, `6*2`, `-20`, `A-`, `2.5` and `9:30`."""
    text = tf.strings.regex_replace(normalize(text), r"[\p{Pd}\x{2212}]", "-")
    text = rewritten(text, _SIGNS)
    return _split(tf.strings.regex_replace(text, r"[^\P{P}_#*/%&@\\]|[\p{Z}\p{Cc}]", " "))


def without_accents(text: tf.Tensor) -> tf.Tensor:
    """Lower-case text without the accents of Latin, Greek and Cyrillic letters, or the optional
    vowel marks of Hebrew and Arabic. Letters that the Arabic and the Persian keyboard give in
    different forms get one."""
    marks = r"[\x{300}-\x{36F}\x{5B0}-\x{5C7}\x{64B}-\x{652}\x{640}]"
    text = tf.strings.regex_replace(tensorflow_text().normalize_utf8(text, "NFD"), marks, "")
    return tensorflow_text().normalize_utf8(rewritten(text, _PLAIN_LETTERS.items()), "NFC")


def _split(spaced: tf.Tensor) -> tf.RaggedTensor:
    return tf.strings.split(tf.strings.regex_replace(spaced, _UNSPACED, r" \1 "))


def split_sentences(text: tf.Tensor) -> tf.RaggedTensor:
    """Splits strings into sentences, which keep their case and punctuation.

    A sentence ends at a line break or at closing punctuation, but not at a full stop before a
    digit, as in 3.5. Sentences without a word are dropped.

    Args:
        text: String tensor of shape `[batch]`, or a list of strings.

    Returns:
        A ragged string tensor of shape `[batch, (sentences)]`.

    Example:

        >>> keras_attnmem.text.split_sentences(["Mary ran 3.5 km. Why?", "..."]).to_list()
        [[b'Mary ran 3.5 km.', b'Why?'], []]
    """
    parts = tf.strings.strip(tf.strings.split(rewritten(repair(text), _LINE_BREAKS), "\n"))
    return tf.ragged.boolean_mask(parts, tf.strings.regex_full_match(parts, f".*{_IN_WORD}.*"))
