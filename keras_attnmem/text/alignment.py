"""Attention between subwords, as attention between whole words."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from keras_attnmem.text.subwords import WORD_START

END = "</s>"
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


def by_word(source: Sequence[str], target: Sequence[str], attention: np.ndarray) -> dict[str, list]:
    """The words of both sides, each followed by `</s>`, and a row of weights for each target word.

    `attention` has a row and a column for each subword and for the end. A source word gets the sum
    of its subwords' weights, and a target word their mean, so that rows still sum to 1.
    """
    (source_words, columns), (target_words, rows) = _words(source), _words(target)
    weights = rows @ attention[: len(target) + 1, : len(source) + 1] @ columns.T
    weights /= rows.sum(axis=1, keepdims=True)
    return {"source": source_words, "target": target_words, "weights": weights.tolist()}


def _words(subwords: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The words, and `[words, subwords + 1]` with 1 where a subword is part of a word."""
    words: list[str] = []
    owners = []
    for subword in subwords:
        joins = words and not subword.startswith(WORD_START) and _continues(words[-1], subword)
        if not joins and (not words or words[-1]):
            words.append("")
        words[-1] += subword.replace(WORD_START, "")
        owners.append(len(words) - 1)
    return [*words, END], np.eye(len(words) + 1)[:, [*owners, len(words)]]


def _continues(word: str, subword: str) -> bool:
    ends = word[-1:] + subword[0]
    in_word = all(unicodedata.category(character)[0] in "LMN" for character in ends)
    return in_word and not unicodedata.name(subword[0], "").startswith(_UNSPACED)
