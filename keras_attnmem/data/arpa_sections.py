"""The entries of an ARPA file as arrays, parsed a block of lines at a time."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_attnmem.constants import MAX_NGRAM_ORDER
from keras_attnmem.data.lines import FilePath, line_error, read_blocks
from keras_attnmem.errors import InputError

_MAX_BACKOFF = 99
_DATA, _END = "\\data\\", "\\end\\"
_MARK = re.compile(r"(\\(?:data\\|\d+-grams:|end\\))[ \t]*$", re.MULTILINE)
_COUNT = re.compile(r"^[ \t]*ngram[ \t]+\d+[ \t]*=[ \t]*(\d{1,12})[ \t]*$", re.MULTILINE)


class Section(NamedTuple):
    """Entries of one order, as the file lists them."""

    order: int
    words: pa.ChunkedArray
    """`order` for each entry."""
    lines: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray

    def ids(self, names: list[str]) -> np.ndarray:
        """`[entries, order]`: the place of each word in `names`, or -1."""
        places = pc.index_in(self.words, pa.array(names, pa.string())).fill_null(-1)
        return places.to_numpy().astype("int64").reshape(-1, self.order)


def read_sections(path: FilePath, encoding: str) -> Iterator[Section]:
    """The entries of each order. Text before `\\data\\` and after `\\end\\` is ignored."""
    declared: list[int] = []
    order = 0
    parts: list[Section] = []
    for number, text, mark in _stretches(path, encoding):
        if order:
            parts.append(_entries(path, number, text, order))
        else:
            declared = [] if mark == _DATA else declared + list(map(int, _COUNT.findall(text)))
        if not mark or not declared:  # A preface may quote the marks.
            continue
        number += text.count("\n")
        if order:
            section = _joined(parts)
            if len(section.lines) != declared[order - 1]:
                found = f"{len(section.lines)} {order}-grams end here"
                raise line_error(path, number, f"{found}, of {declared[order - 1]} declared.")
            yield section
        if len(declared) > MAX_NGRAM_ORDER:
            raise line_error(path, number, f"expected at most {MAX_NGRAM_ORDER} orders.")
        expected = _END if order == len(declared) else f"\\{order + 1}-grams:"
        if mark != expected:
            raise line_error(path, number, f"expected {expected}, by the orders declared.")
        if mark == _END:
            return
        order, parts = order + 1, []
    lacks = _END if declared else f"{_DATA} followed by 'ngram 1=COUNT'"
    raise InputError(f"{path} is cut short or is not an ARPA file: it has no {lacks}.")


def _stretches(path: FilePath, encoding: str) -> Iterator[tuple[int, str, str]]:
    """The text between marks such as `\\2-grams:`, in pieces: the number of its first line, the
    text, and the mark that follows it, if one does."""
    for number, block in read_blocks(path, encoding):
        start = 0
        for mark in _MARK.finditer(block):
            line_start = block.rfind("\n", 0, mark.start()) + 1
            if not block[line_start : mark.start()].strip(" \t"):
                yield number, block[start:line_start], mark[1]
                number, start = number + block.count("\n", start, line_start), mark.end()
        yield number, block[start:], ""


def _entries(path: FilePath, number: int, text: str, order: int) -> Section:
    fields, line_ends = _fields(text)
    counts = np.diff(line_ends, prepend=0)
    lines = np.flatnonzero(counts)
    counts, firsts = counts[lines], (line_ends - counts)[lines]
    has_backoff = counts == order + 2
    log_probs, backoffs = _numbers(fields.take(firsts)), np.zeros(len(lines))
    backoffs[has_backoff] = _numbers(fields.take(firsts[has_backoff] + order + 1))
    is_right = (has_backoff | (counts == order + 1)) & (log_probs <= 0) & (backoffs < _MAX_BACKOFF)
    if not is_right.all():
        problem = f"expected a log10 probability, {order} words and perhaps a back-off."
        raise line_error(path, number + lines[is_right.argmin()], problem)
    words = fields.take((firsts[:, None] + np.arange(1, order + 1)).ravel())
    return Section(order, pa.chunked_array([words]), number + lines, log_probs, backoffs)


def _fields(text: str) -> tuple[pa.Array, np.ndarray]:
    """What stands between spaces and tabs, and for each line how many of those end by its end."""
    codes = np.frombuffer(f"{text}\n".encode(), "uint8")
    is_gap = (codes == ord(" ")) | (codes == ord("\t")) | (codes == ord("\n"))
    gaps = np.flatnonzero(is_gap)
    lengths = np.diff(gaps, prepend=-1) - 1  # Of the field before each gap.
    offsets = np.append(0, np.cumsum(lengths[lengths > 0])).astype("int32")
    buffers = pa.py_buffer(offsets), pa.py_buffer(codes[~is_gap])
    fields = pa.StringArray.from_buffers(len(offsets) - 1, *buffers)
    return fields, np.cumsum(lengths > 0)[codes[gaps] == ord("\n")]


def _numbers(fields: pa.Array) -> np.ndarray:
    """NaN stands for a field that is no number."""
    try:
        return fields.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:  # It does not say which.
        return np.array(list(map(_number, fields.to_pylist())))


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def _joined(parts: list[Section]) -> Section:
    words = pa.chunked_array([chunk for part in parts for chunk in part.words.chunks])
    arrays = zip(*(part[2:] for part in parts), strict=True)
    return Section(parts[0].order, words, *map(np.concatenate, arrays))
