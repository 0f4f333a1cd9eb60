"""The numbers and the new names of a source, which its translation should hold unchanged."""

from collections import Counter
from collections.abc import Sequence

import regex
import tensorflow as tf

_WORD = r"[\pL\pM]+|\pN+"
_KINDS = {"names": r"\p{Lu}[\pL\pM]+", "numbers": r"\pN\pN+"}


def kinds_kept(sources: Sequence[str], targets: Sequence[str]) -> list[str]:
    """Of "names" and "numbers", those that the targets mostly leave unchanged. Here a name has a
    capital inside a sentence, and occurs once."""
    sentences = [regex.findall(_WORD, source) for source in sources]
    counts = Counter(word.upper() for words in sentences for word in words)
    votes = dict.fromkeys(_KINDS, 0)
    for words, target in zip(sentences, targets, strict=True):
        for word in words[1:]:
            kind = "numbers" if word.isnumeric() else "names"
            is_rare = kind == "numbers" or counts[word.upper()] == 1
            if is_rare and regex.fullmatch(_KINDS[kind], word):
                votes[kind] += 1 if word in regex.findall(_WORD, target) else -1
    return [kind for kind, balance in votes.items() if balance >= 0]


def count_missing(
    sources: tf.Tensor,
    translations: tf.Tensor,
    kinds: Sequence[str],
    known: tf.lookup.StaticHashTable,
) -> tf.Tensor:
    """How many words of these `kinds` in `sources` `[batch]` each of their `translations`
    `[batch, beams]` lacks. `known` has the words of training, in capitals."""
    words = _words(sources)
    is_kept = tf.strings.regex_full_match(words.values, "|".join(_KINDS[kind] for kind in kinds))
    is_kept &= known.lookup(tf.strings.upper(words.values, "utf-8")) == ""
    kept, rows = words.values[is_kept], words.value_rowids()[is_kept]
    flat = _words(tf.reshape(translations, [-1])).to_tensor()
    found = tf.reshape(flat, tf.concat([tf.shape(translations), tf.shape(flat)[1:]], axis=0))
    is_missing = ~tf.reduce_any(tf.gather(found, rows) == kept[:, None, None], axis=2)
    return tf.math.unsorted_segment_sum(tf.cast(is_missing, tf.int32), rows, tf.size(sources))


def _words(text: tf.Tensor) -> tf.RaggedTensor:
    return tf.strings.split(tf.strings.regex_replace(text, _WORD, " \\0 "))
