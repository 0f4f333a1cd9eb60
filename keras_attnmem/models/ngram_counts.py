"""Estimating an n-gram model from counts, in NumPy.

The model is a trie of sorted arrays. An n-gram's key is the place of its first n - 1 words in the
level below, times the size of the vocabulary, plus its last word. The first level has every id.
"""

import logging
from typing import NamedTuple

import numpy as np

from keras_attnmem.constants import SENTENCE_END, SENTENCE_START

LOG_ZERO = -99.0
"""How ARPA files write the log10 of 0."""
LOG_UNLISTED = -100.0
"""What KenLM gives `<unk>` where a file has none. It alone is below `LOG_ZERO`, and is not 0."""
_FALLBACK_DISCOUNTS = (0, 0.5, 1, 1.5)
_BLOCK_SIZE = 2**17
_log = logging.getLogger(__name__)


class Level(NamedTuple):
    """The n-grams of one order, with the log10 values of an ARPA file."""

    keys: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray


class _Counts(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    suffixes: np.ndarray
    """The place of each n-gram's last n - 1 words in the level below."""
    opens: np.ndarray
    """Whether it begins with the start of a sentence."""


def estimate(ids: np.ndarray, size: int, order: int, smoothing: str, k: float = 1.0) -> list[Level]:
    """The model of a stream of `ids` below `size`, in which each sentence is followed by the end.

    Every smoothing has the form p(w | h) = share(hw) + b(h) p(w | h without its oldest word), and
    ends in the uniform distribution. `"kneser-ney"` is interpolated and modified, as in KenLM.
    """
    found = _count(ids, size, order)
    levels: list[Level] = []
    lower, fallbacks = np.array([1 / (size - 1)]), []
    for n, (keys, counts, suffixes, opens) in enumerate(found, 1):
        if n < order and smoothing != "mle":
            left_words = np.bincount(found[n].suffixes, minlength=len(keys))
            counts = np.where(opens, counts, left_words if smoothing == "kneser-ney" else 0)
        taken = np.zeros(len(keys))
        if smoothing == "kneser-ney":
            discounts = _discounts(counts)
            fallbacks += [n] if discounts is None and len(keys) else []
            taken = np.take(discounts or _FALLBACK_DISCOUNTS, np.minimum(counts, 3))
        contexts, added = keys // size, k * (size - 1) if smoothing == "add-k" else 0
        totals = np.bincount(contexts, counts, len(lower)) + added
        freed = np.bincount(contexts, taken, len(lower)) + added
        backoffs = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = (counts - taken) / totals[contexts] + backoffs[contexts] * lower[suffixes]
        if levels:
            levels[-1] = levels[-1]._replace(backoffs=_log10(backoffs))
        levels.append(Level(keys, _log10(lower), np.zeros(len(keys), "float32")))
    levels[0].log_probs[SENTENCE_START] = LOG_ZERO
    if fallbacks:
        _log.warning(
            "The text is too small to estimate the discounts of order %s, which use the fallback "
            "0.5, 1 and 1.5.",
            ", ".join(map(str, fallbacks)),
        )
    return levels


def _count(ids: np.ndarray, size: int, order: int) -> list[_Counts]:
    stream = np.insert(ids, np.flatnonzero(np.roll(ids, 1) == SENTENCE_END), SENTENCE_START)
    words = np.arange(size)
    found = [_Counts(words, np.bincount(ids, minlength=size), words * 0, words == SENTENCE_START)]
    blocks = _by_first_word(stream)
    places = stream  # In its level, of the n-gram that starts at each position.
    for n in range(1, order):
        blocks = [starts[stream[starts + n - 1] != SENTENCE_END] for starts in blocks]
        below, places = places, np.empty(len(stream), np.min_scalar_type(len(stream)))
        parts: list[_Counts] = []
        for starts in blocks:
            keys, inverse, counts = np.unique(
                below[starts].astype("int64") * size + stream[starts + n],
                return_inverse=True,
                return_counts=True,
            )
            places[starts] = inverse + sum(len(part.keys) for part in parts)
            suffixes = np.empty(len(keys), "int64")
            suffixes[inverse] = below[starts + 1]
            parts.append(_Counts(keys, counts, suffixes, found[-1].opens[keys // size]))
        found.append(_Counts(*map(np.concatenate, zip(*parts, strict=True))))
    return found


def _by_first_word(stream: np.ndarray) -> list[np.ndarray]:
    """The positions in `stream`, in blocks that each hold a range of words. The n-grams that start
    in a block are a stretch of their level, so each is sorted alone, within the CPU's cache."""
    numbers = np.cumsum(np.bincount(stream)) // _BLOCK_SIZE
    of_position = numbers.astype(np.min_scalar_type(numbers[-1]))[stream]
    return np.split(np.argsort(of_position, kind="stable"), np.cumsum(np.bincount(of_position)))


def _discounts(counts: np.ndarray) -> list[float] | None:
    """Chen and Goodman's D for the counts 0, 1, 2, and 3 or more, if the text allows them."""
    t = np.bincount(np.minimum(counts, 5), minlength=5)
    if not t[1:4].all():
        return None
    y = t[1] / (t[1] + 2 * t[2])
    discounts = [c - (c + 1) * y * t[c + 1] / t[c] for c in (1, 2, 3)]
    return [0, *discounts] if min(discounts) > 0 else None


def _log10(values: np.ndarray) -> np.ndarray:
    return np.log10(np.maximum(values, 10**LOG_ZERO)).astype("float32")
