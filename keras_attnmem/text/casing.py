"""Lower case and capitals that are the same on every machine.

`tf.strings.lower` and `upper` follow the process's locale, so that in Turkey `I` becomes `ı`.
"""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

Table = tuple[np.ndarray, np.ndarray]
"""Code points in order, and what each becomes. The last is none."""
_STRINGS = [tf.TensorSpec([None], tf.string)]


# As functions, these put their table into an export once, however often they are called.
@tf.function(input_signature=_STRINGS, autograph=False)
def lower(text: tf.Tensor) -> tf.Tensor:
    """Python's `str.lower` of `[batch]` strings."""
    text = tf.strings.regex_replace(text, r"(\pL\pM*)Σ($|[^\pL\pM])", r"\1ς\2")
    return replace_characters(text, _table(str.lower))


@tf.function(input_signature=_STRINGS, autograph=False)
def upper(text: tf.Tensor) -> tf.Tensor:
    """Python's `str.upper` of `[batch]` strings."""
    return replace_characters(text, _table(str.upper))


def replace_characters(text: tf.Tensor, table: Table) -> tf.Tensor:
    """Python's `str.translate` of `[batch]` strings. Bytes that are not UTF-8 become U+FFFD."""
    changed, replacements = map(tf.constant, table)
    codes = tf.strings.unicode_decode(text, "UTF-8")
    places = tf.searchsorted(changed, codes.values)
    is_changed = tf.gather(changed, places) == codes.values
    kept = tf.strings.unicode_encode(codes.values[:, None], "UTF-8")
    characters = tf.where(is_changed, tf.gather(replacements, places), kept)
    return tf.strings.unsorted_segment_join(characters, codes.value_rowids(), codes.nrows())


@functools.cache
def _table(change: Callable[[str], str]) -> Table:
    codes = [code for code in range(0x20000) if change(chr(code)) != chr(code)]
    replacements = [change(chr(code)).encode() for code in codes]
    return np.array([*codes, 0x110000], "int32"), np.array([*replacements, b""], object)
