"""Literals: text that no language changes, such as a placeholder, an address or a number.

The patterns mean the same to TensorFlow and to the package `regex`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

TAG = r"</?[A-Za-z0-9][\w:.-]*(?:\s[^<>]*)?/?>"
_LETTERS = "A-Za-z0-9\u00c0-\u052f\u1e00-\u1eff"
"""Latin, Greek and Cyrillic. A script without spaces would draw its whole sentence into a name."""
_NAME = rf"[{_LETTERS}_-]+(?:\.[{_LETTERS}_-]+)*"
_ADDRESS_END = r"""[^\s<>"]*[^\s<>".,;:!?)\]'’”»。]"""
CURRENCY_AFTER = r"(?:\p{Sc}\B|\p{Zs}[€£¥₹])?"
"""After a space, a dollar sign may start a placeholder."""
_MARKUP = (
    TAG,
    r"<!--.*?-->|`[^`]+`|&#?\w+;|\B:[a-z][a-z_]+\b",
    r"[$%#]?\{\{?[^{}]{0,80}\}\}?|\[\[[^\[\]]+\]\]|\[[A-Z_]{2,}\]|\$[A-Za-z_]\w*|%[A-Za-z_]\w+%",
    r"%(?:[0-9]+\$|\(\w+\))?[-+#]?[0-9.]*(?:l{0,2}[sdifuxX]\b|@)|\B%[0-9]+",  # printf
    rf"(?:[a-z]+://|www\.|mailto:){_ADDRESS_END}",
    rf"[{_LETTERS}._%+-]+@[{_LETTERS}-]+\.{_NAME}|\B(?:[@#]|--)[A-Za-z](?:[\w-]*\w)?",
    rf"[A-Za-z]:\\(?:[{_LETTERS}_()-]+(?:[ .][{_LETTERS}_()-]+){{0,3}}\\)*(?:{_NAME})?",
    rf"(?:{_NAME}|\\)?(?:\\{_NAME})+\\?",
    rf"(?:~|\.\.?|\B)(?:/\.?{_NAME})+/?",
    rf"(?:{_NAME}/)*{_NAME}(?:\.(?:[a-z][a-z0-9]{{1,4}}|[A-Z]{{3}})|\w\.[a-z])\b(?:/{_ADDRESS_END})?",
    r"\w*[A-Za-z0-9]_\w+|\b(?:[A-Z]+-?|v)[0-9]\w*(?:[.-][0-9]\w*)*",  # user_id, X200, v2.1
)
PATTERNS = {
    "markup": "|".join(_MARKUP),
    "numbers": (
        r"(?:\B[-+−])?\p{Sc}?(?:\B\.)?(?:[0-9]{1,3}(?:\p{Zs}[0-9]{3}\b)+|[0-9]+)"
        r"(?:[.,:/'’–-][0-9]+)*" + CURRENCY_AFTER
    ),
}
"""Here markup also takes in addresses, paths, file names and codes."""
UNKNOWN_BYTE = "\x7f"
"""No vocabulary of subwords has it."""


class Literals(NamedTuple):
    """`[batch, (parts)]`: tidy texts, cut before and after each literal."""

    parts: tf.RaggedTensor
    is_literal: tf.Tensor
    """For the flat values."""

    @classmethod
    def of(cls, text: tf.Tensor, kinds: Sequence[str]) -> "Literals":
        """Those of `[batch]` tidy strings, of the `kinds` that are keys of `PATTERNS`."""
        for_kinds = [pattern for kind, pattern in PATTERNS.items() if kind in kinds]
        if for_kinds:
            text = tf.strings.regex_replace(text, "|".join(for_kinds), "\t\\0\t")
        parts = tf.strings.split(text, "\t")
        return cls(parts, tf.ragged.range(parts.row_lengths()).values % 2 == 1)

    def text(self) -> tf.Tensor:
        """The texts, whole again."""
        return _joined(self.parts, self.parts.values)

    def masked(self) -> tf.Tensor:
        """The texts, with an unknown character for each byte of a literal."""
        unknown = tf.strings.regex_replace(self.parts.values, r"\C", UNKNOWN_BYTE)
        return _joined(self.parts, tf.where(self.is_literal, unknown, self.parts.values))

    def others(self) -> tf.Tensor:
        """The texts, without their literals."""
        return _joined(self.parts, tf.where(self.is_literal, " ", self.parts.values))

    def found(self) -> tf.RaggedTensor:
        """`[batch, (literals)]`."""
        return tf.ragged.boolean_mask(self.parts, self.parts.with_values(self.is_literal))

    def shared_with(self, other: "Literals") -> "Literals":
        """The same texts, in which only what the row of `other` has too is a literal."""
        theirs = tf.gather(other.found().to_tensor(), self.parts.value_rowids())
        is_shared = tf.reduce_any(theirs == self.parts.values[:, None], axis=1)
        return self._replace(is_literal=self.is_literal & is_shared)


def _joined(parts: tf.RaggedTensor, values: tf.Tensor) -> tf.Tensor:
    return tf.strings.unsorted_segment_join(values, parts.value_rowids(), parts.nrows())
