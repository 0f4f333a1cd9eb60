"""The ARPA format of n-gram models, to and from lines of text."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attnmem.constants import UNKNOWN_WORD
from keras_attnmem.data.arpa_start import holds_arpa
from keras_attnmem.data.lines import FilePath, line_error
from keras_attnmem.data.summary import log_reading
from keras_attnmem.errors import InputError
from keras_attnmem.models.ngram_counts import LOG_UNLISTED, LOG_ZERO, Level

_log = logging.getLogger(__name__)


def arpa_file(data: Any, encoding: str = "utf-8") -> FilePath | None:
    """The ARPA file that the data of `fit` names, if it names one, known by name or by content."""
    given = list(data[:100]) if isinstance(data, list | tuple) else [data]
    for path in given:
        if not isinstance(path, str | os.PathLike):
            continue
        if ".arpa" in Path(str(path).lower()).suffixes or holds_arpa(path, encoding):
            if len(given) == 1:
                return path
            if os.path.isfile(path):
                raise InputError(f"{path} holds a whole n-gram model. Give it with no other file.")
    return None


def arpa_lines(levels: Sequence[Level], names: Sequence[str]) -> Iterator[str]:
    """The file's lines, with their ends."""
    yield "\\data\\\n"
    yield from (f"ngram {n}={len(level.keys)}\n" for n, level in enumerate(levels, 1))
    texts = [""]
    for n, level in enumerate(levels, 1):
        yield f"\n\\{n}-grams:\n"
        pairs = (divmod(key, len(names)) for key in level.keys.tolist())
        texts = [f"{texts[context]} {names[word]}".lstrip(" ") for context, word in pairs]
        for text, log_prob, backoff in zip(texts, *(x.tolist() for x in level[1:]), strict=True):
            yield f"{log_prob:.7g}\t{text}" + (f"\t{backoff:.7g}\n" if n < len(levels) else "\n")
    yield "\n\\end\\\n"


def read_arpa(
    path: FilePath, symbols: Sequence[str], encoding: str
) -> tuple[list[Level], list[str]]:
    """The levels, and the names of the ids, of which `symbols` are the first. The very first is
    the unknown word."""
    from keras_attnmem.data.arpa_sections import read_sections  # Other work need not load Arrow.

    names: list[str] = []
    levels: list[Level] = []
    count, first = 0, ""
    for section in read_sections(path, encoding):
        if not levels:
            listed = section.words.to_pylist()
            names, first = _names(listed, symbols), "".join(listed[:1])
        keys = _keys(path, section.ids(names), section.lines, levels)
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            later = np.setdiff1d(order, np.unique(keys, return_index=True)[1])
            raise line_error(path, section.lines[later[0]], "repeats an n-gram.")
        level = Level(keys[order], section.log_probs[order], section.backoffs[order])
        levels.append(_floored(level) if levels else _unigrams(level, len(names)))
        count += len(keys)
    log_reading(_log, f"N-grams up to order {len(levels)}", path, count, first)
    return levels, [*symbols, *names[len(symbols) :]]


def _names(listed: list[str], symbols: Sequence[str]) -> list[str]:
    """The word of each id, as the file spells it."""
    unknown = symbols[0]
    if unknown not in listed and unknown.upper() in listed:  # As some toolkits spell it.
        unknown = unknown.upper()
    return list(dict.fromkeys([unknown, *symbols[1:], *listed]))


def _keys(path: FilePath, grams: np.ndarray, lines: np.ndarray, below: list[Level]) -> np.ndarray:
    """The key of each of the `grams` `[entries, n]`, in which -1 is a word without an id."""
    places, is_known = grams[:, 0], (grams >= 0).all(axis=1)
    if not below:
        return places
    size = len(below[0].keys)
    for level, words in zip(below[1:], grams.T[1:-1], strict=True):
        wanted = places * size + words
        order = np.argsort(wanted)  # A search for sorted keys stays within the CPU's cache.
        places = np.empty_like(wanted)
        places[order] = np.searchsorted(level.keys, wanted[order])
        is_known &= np.append(level.keys, -1)[places] == wanted
    if not is_known.all():
        problem = "its last word, or the words before that, have no entry of their own."
        raise line_error(path, lines[is_known.argmin()], problem)
    return places * size + grams[:, -1]


def _floored(level: Level) -> Level:
    return Level(level.keys, *(np.maximum(x, LOG_ZERO).astype("float32") for x in level[1:]))


def _unigrams(listed: Level, size: int) -> Level:
    """The first level, which has every id, even a symbol that the file leaves out."""
    log_probs, backoffs = np.full(size, LOG_ZERO), np.zeros(size)
    log_probs[UNKNOWN_WORD] = LOG_UNLISTED
    log_probs[listed.keys], backoffs[listed.keys] = listed.log_probs, listed.backoffs
    level = _floored(Level(np.arange(size), log_probs, backoffs))
    if log_probs[UNKNOWN_WORD] == LOG_UNLISTED:
        level.log_probs[UNKNOWN_WORD] = LOG_UNLISTED
    return level
