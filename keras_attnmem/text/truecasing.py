"""Giving a sentence in capitals its ordinary case."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex
import tensorflow as tf

from keras_attnmem.text.casing import lower, upper
from keras_attnmem.text.subwords import tidy

MAX_WORDS = 50_000
_IN_CAPITALS = r"[^\p{Ll}\p{Lo}]*\p{Lu}\p{Lu}[^\p{Ll}\p{Lo}]*"
_WORD, _CODE = r"[\pL\pM]+", r"\S*[\pN@]\S*"


def usual_forms(sentences: Iterable[str]) -> list[str]:
    """The commonest words, each in the case that it mostly has inside a sentence."""
    counts: dict[str, float] = defaultdict(float)
    for sentence in sentences:
        first, *others = regex.findall(_WORD, sentence) or [""]
        counts[first.replace("İ", "i").lower()] += 0.01
        for word in others:
            counts[word] += 1
    forms: dict[str, str] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        forms.setdefault(word.upper(), word)
    return [word for word in forms.values() if word][:MAX_WORDS]


class Truecaser:
    """Rewrites a sentence in capitals with the `usual_forms` of its words, if half of them
    have one. Any other word is taken for a name. Codes and addresses stay as they are."""

    def __init__(self, forms: list[str]) -> None:
        by_capitals = {word.upper(): word for word in forms}
        for word in forms:  # Turkish has a dotted capital, and Greek and French drop accents.
            plain = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFD", word))
            for spelling in (word.replace("i", "İ"), plain):
                by_capitals.setdefault(spelling.upper(), word)
        entries = tf.lookup.KeyValueTensorInitializer([*by_capitals], [*by_capitals.values()])
        self.table = tf.lookup.StaticHashTable(entries, default_value="")

    def __call__(self, text: tf.Tensor) -> tf.Tensor:
        capitals = tidy(tf.where(tf.strings.regex_full_match(text, _IN_CAPITALS), text, ""))
        marked = tf.strings.regex_replace(capitals, f"{_CODE}|{_WORD}", "\t\\0\t")
        parts = tf.strings.split(marked, "\t")
        is_word = tf.strings.regex_full_match(parts.values, _WORD)
        forms = self.table.lookup(parts.values)
        small = lower(tf.strings.regex_replace(parts.values, "(.)İ", r"\1I"))
        others = tf.where(is_word, _capitalized(small), parts.values)
        words = parts.with_values(tf.where(forms == "", others, forms))
        votes = parts.with_values(tf.where(forms == "", -tf.cast(is_word, tf.int32), 1))
        joined = _capitalized(tf.strings.reduce_join(words, axis=1))
        return tf.where((capitals != "") & (tf.reduce_sum(votes, axis=1) >= 0), joined, text)


def _capitalized(text: tf.Tensor) -> tf.Tensor:
    """`text`, with its first letter or digit as a capital."""
    start = r"^([^\pL\pN]*[\pL\pN]?)"
    first = tf.strings.regex_replace(text, f"{start}.*", r"\1")
    return upper(first) + tf.strings.regex_replace(text, start, "", False)
