"""Giving a sentence in capitals its ordinary case."""

import re
from collections import defaultdict
from collections.abc import Iterable

import tensorflow as tf

from keras_attnmem.text.subwords import tidy

MAX_WORDS = 50_000
_IN_CAPITALS = r"[^\p{Ll}\p{Lo}]*\p{Lu}\p{Lu}[^\p{Ll}\p{Lo}]*"
_WORD = r"[\pL\pM\pN]+"


def usual_forms(sentences: Iterable[str]) -> list[str]:
    """The commonest words, each in the case that it mostly has inside a sentence."""
    counts: dict[str, float] = defaultdict(float)
    for sentence in sentences:
        first, *others = re.findall(r"[^\W_]+", sentence) or [""]
        counts[first.lower()] += 0.01
        for word in others:
            counts[word] += 1
    forms: dict[str, str] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        forms.setdefault(word.upper(), word)
    return [word for word in forms.values() if word][:MAX_WORDS]


class Truecaser:
    """Rewrites sentences in capitals with the `usual_forms` of their words. Any other word is taken
    for a name, unless it has a digit."""

    def __init__(self, forms: list[str]) -> None:
        entries = tf.lookup.KeyValueTensorInitializer([word.upper() for word in forms], forms)
        self.table = tf.lookup.StaticHashTable(entries, default_value="")

    def __call__(self, text: tf.Tensor) -> tf.Tensor:
        is_in_capitals = tf.strings.regex_full_match(text, _IN_CAPITALS)
        marked = tf.strings.regex_replace(
            tidy(tf.where(is_in_capitals, text, "")), _WORD, "\t\\0\t"
        )
        parts = tf.strings.split(marked, "\t")
        words, forms = parts.values, self.table.lookup(parts.values)
        has_digit = tf.strings.regex_full_match(words, r".*\pN.*")
        names = tf.where(has_digit, words, _capitalized(tf.strings.lower(words, "utf-8")))
        words = tf.where(forms == "", names, forms)
        joined = tf.strings.reduce_join(parts.with_values(words), axis=1)
        return tf.where(is_in_capitals, _capitalized(joined), text)


def _capitalized(text: tf.Tensor) -> tf.Tensor:
    """`text`, with its first letter or digit as a capital."""
    start = r"^([^\pL\pN]*[\pL\pN]?)"
    first = tf.strings.regex_replace(text, f"{start}.*", r"\1")
    return tf.strings.upper(first, "utf-8") + tf.strings.regex_replace(text, start, "", False)
