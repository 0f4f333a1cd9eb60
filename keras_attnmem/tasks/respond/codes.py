"""Whether a message names another number, model or code than the pairs that it matched."""

import collections
from collections.abc import Sequence

import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.text.ngram_features import readable
from keras_attnmem.text.words import SPELLED_NUMBERS, WEEKDAYS, normalize, rewritten

_NUMBER = r"[0-9]+(?:[.:][0-9]+)*"
_UNITS = "v|w|kw|mah|hz|ghz|mb|gb|tb|mg|g|kg|lb|oz|mm|cm|m|km|ft|inch|mile|ml|l"
_VARIANTS = "pro|max|plus|mini|ultra|lite"
_REWRITES = (
    *((rf"\b{word}\b", str(number)) for word, number in SPELLED_NUMBERS.items()),
    ("#", " "),
    (r"([0-9]),([0-9]{3}\b)", r"\1\2"),
    (rf"(\p{{Sc}}) ?({_NUMBER})", r"\2\1"),
    (rf"([0-9]) ?(?:(\p{{Sc}})|({_UNITS})s?\b)", r"\1\2\3"),
    (rf"([0-9]) ?({_VARIANTS})(?: ({_VARIANTS}))?\b", r"\1#\2#\3"),  # 15 Pro Max
    (r"\B[-−]([0-9])", r"#\1"),
    (r"\pL\pL-([a-z])\b|\b(?:usb|vitamin|size) ([a-z])\b|\b(xx?[sl])\b", r" #\1\2\3"),
    (rf"\b({'|'.join(WEEKDAYS)})s?\b", r"#\1"),
)
"""Each makes one word of a code. A `#` marks what is more than a number and its unit."""
_CODE = rf"(?:[a-z#]*{_NUMBER}|#)(?:[a-z#\p{{Sc}}]+[0-9]*|[.:][0-9]+)*"


def codes_of(text: tf.Tensor) -> tf.Tensor:
    """The numbers, models, sizes and weekdays of each string, with spaces between them."""
    text = rewritten(normalize(readable(text)), _REWRITES)
    return tf.strings.regex_replace(text, rf"(?s)({_CODE})|.", r"\1 ")


class StoredCodes(tf.Module):
    """For each response, the codes that it is about, and all that it or its messages name.

    It is about a code that most of its messages share. An order number that differs from one
    message to the next is no such code.
    """

    def __init__(
        self, messages: Sequence[str], labels: Sequence[int], responses: Sequence[str]
    ) -> None:
        named: list[list[set[bytes]]] = [[] for _ in responses]
        for label, codes in zip(labels, _sets(messages), strict=True):
            named[label].append(codes)
        about = [b" ".join(_shared(sets)) for sets in named]
        known = [
            b" ".join(sorted(own.union(*sets)))
            for own, sets in zip(_sets(responses), named, strict=True)
        ]
        self._about, self._known = (tf.Variable(x, trainable=False) for x in (about, known))

    def conflict(self, message: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
        """`[batch]`: whether `message` has a new code in place of one that `label` is about."""
        asked = tf.strings.split(codes_of(message))
        about = tf.strings.split(tf.gather(self._about, label))
        known = tf.strings.split(tf.gather(self._known, label))
        return _has_other(asked, known) & _has_other(about, asked)


def _sets(texts: Sequence[str]) -> list[set[bytes]]:
    parts = (codes_of(tf.constant(part)).numpy() for part in in_batches(texts))
    return [set(codes.split()) for part in parts for codes in part]


def _shared(sets: list[set[bytes]]) -> list[bytes]:
    naming = sum(map(bool, sets))
    counts = collections.Counter(code for codes in sets for code in codes)
    return sorted(c for c, count in counts.items() if 2 * count > naming >= len(sets) / 2)


def _has_other(codes: tf.RaggedTensor, among: tf.RaggedTensor) -> tf.Tensor:
    """Whether a row of `codes` has one that its row of `among` lacks. A bare number stands for
    any code with its digits, since `12V` is also written `12 volts`."""
    ours, theirs = codes.values[:, None], tf.gather(among.to_tensor(), codes.value_rowids())
    our_digits, their_digits = (
        tf.strings.regex_replace(x, r"[a-z\p{Sc}]", "") for x in (ours, theirs)
    )
    is_same = (ours == theirs) | (ours == their_digits) | (our_digits == theirs)
    is_other = tf.cast(~tf.reduce_any(is_same, axis=1), tf.int32)
    return tf.math.unsorted_segment_sum(is_other, codes.value_rowids(), codes.nrows()) > 0
