"""The ARPA format of n-gram models, to and from lines of text."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attnmem.constants import MAX_NGRAM_ORDER
from keras_attnmem.data.lines import FilePath, line_error, read_lines
from keras_attnmem.errors import InputError
from keras_attnmem.models.ngram_counts import LOG_ZERO, Level


def arpa_file(data: Any) -> FilePath | None:
    """The ARPA file that the data of `fit` names, if it names one."""
    given = list(data[:100]) if isinstance(data, list | tuple) else [data]
    for path in given:
        if isinstance(path, str | os.PathLike) and ".arpa" in Path(str(path).lower()).suffixes:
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
    ids = {name: number for number, name in enumerate(symbols)}
    levels: list[Level] = []
    for n, entries in enumerate(_sections(path, read_lines(path, encoding)), 1):
        if n == 1:
            listed, unknown = {words[0] for _, words, *_ in entries}, symbols[0]
            if unknown not in listed and unknown.upper() in listed:  # As some toolkits spell it.
                ids[unknown.upper()] = ids.pop(unknown)
            entries += [(0, (name,), LOG_ZERO, 0.0) for name in ids if name not in listed]
            for _, (name,), *_ in entries:
                ids.setdefault(name, len(ids))
        grams = np.array([[ids.get(word, -1) for word in e[1]] for e in entries], "int64").reshape(
            -1, n
        )
        keys, is_known = grams[:, 0], (grams >= 0).all(axis=1)
        for level, words in zip(levels, grams.T[1:], strict=True):
            is_known &= np.isin(keys, level.keys)
            keys = np.searchsorted(level.keys, keys) * len(ids) + words
        if not is_known.all():
            problem = "its last word, or the words before that, have no entry of their own."
            raise line_error(path, entries[is_known.argmin()][0], problem)
        order = np.argsort(keys, kind="stable")
        for twice in order[1:][np.diff(keys[order]) == 0]:
            raise line_error(path, entries[twice][0], "repeats an n-gram.")
        values = np.array([e[2:] for e in entries], "float32").reshape(-1, 2)[order]
        levels.append(Level(keys[order], *np.maximum(values, LOG_ZERO).T))
    return levels, [*symbols, *list(ids)[len(symbols) :]]


def _sections(path: FilePath, lines: Iterable[tuple[int, str]]) -> Iterator[list]:
    """For each order, its entries as (line, words, log10 p, log10 back-off)."""
    declared: list[int] = []
    order, entries = 0, []  # type: int, list
    for number, line in lines:
        line = line.strip(" \t")
        if not order and (count := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d{1,12})", line)):
            declared.append(int(count[1]))
        elif line in (f"\\{order + 1}-grams:", "\\end\\"):
            if order and len(entries) != declared[order - 1]:
                problem = (
                    f"{len(entries)} {order}-grams end here, of {declared[order - 1]} declared."
                )
                raise line_error(path, number, problem)
            if order:
                yield entries
            if (line == "\\end\\") != (order == len(declared)) or not 0 < len(
                declared
            ) <= MAX_NGRAM_ORDER:
                raise line_error(
                    path, number, f"expected the 1 to {MAX_NGRAM_ORDER} orders declared."
                )
            if line == "\\end\\":
                return
            order, entries = order + 1, []
        elif order and line:
            log_prob, *fields = re.split("[ \t]+", line)
            try:
                numbers = [float(x) for x in (log_prob, *fields[order:], 0)][:2]
            except ValueError:
                numbers = [math.nan] * 2
            if len(fields) - order not in (0, 1) or not (
                numbers[0] <= 0 and numbers[1] < -LOG_ZERO
            ):
                problem = f"expected a log10 probability, {order} words and perhaps a back-off."
                raise line_error(path, number, problem)
            entries.append((number, tuple(map(sys.intern, fields[:order])), *numbers))
    raise InputError(f"{path} is cut short or is not an ARPA file: it has no \\end\\.")
