"""Sentence pairs: two columns of a table, or two aligned files."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keras_attnmem import checks
from keras_attnmem.data.columns import Columns, Layout
from keras_attnmem.data.given import as_text, collect, fields_of, rows_of
from keras_attnmem.data.lines import JSON_LINES, FilePath, format_of, read_sentences, refuse_json
from keras_attnmem.data.summary import log_reading
from keras_attnmem.data.table_file import read_table_columns
from keras_attnmem.errors import InputError

_LAYOUT = Layout(
    known=(("source", "src", "sources"), ("target", "tgt", "trg", "targets")),
    without_headings="--source-column 1 --target-column 2",
    has_plain_tabs=True,
)
_log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """A sentence and its translation: one sample for a `Translator`.

    Args:
        source: The text to translate.
        target: Its translation.
    """

    source: str
    target: str


class PlacedPair(NamedTuple):
    """A pair and where it was read, for errors."""

    source: str
    target: str
    place: str


def read_pairs(
    path: FilePath,
    target_path: FilePath | None = None,
    *,
    encoding: str = "utf-8",
    source_column: str | None = None,
    target_column: str | None = None,
) -> list[Pair]:
    r"""Reads sentence pairs from lines of `source<TAB>target`, a table, or two aligned files.

    In lines without headings, further columns are ignored, and quotation marks are text. Lines that
    are quoted as a spreadsheet does it are refused until the columns are given. A table is CSV,
    TSV, `.xlsx` or JSON Lines, with the headings `source` and `target`.
    Pairs with an empty side are skipped, with a warning that counts them.

    Args:
        path: The file of pairs, or with `target_path` the file of sources. A text file may be
            compressed as `.gz`, `.bz2` or `.xz`, or be a zip of one file.
        target_path: A file with the translation of each line of `path`. Defaults to `None`.
        encoding: Text encoding of the files. Defaults to `"utf-8"`.
        source_column: Heading of the sources in a file of pairs. For a file without headings, the
            column's number from 1, such as `"2"`. Defaults to `None`, which takes the column
            headed `source`, or else the first.
        target_column: Heading or number of the translations. Defaults to `None`, which takes the
            column headed `target`, or else the second.

    Returns:
        A list of `Pair`s, in the order of the file.

    Raises:
        InputError: If a file is malformed, its columns are ambiguous, or it holds no pair.

    Example:

        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "pairs.tsv")
        ...     _ = path.write_text("Hello.\tBonjour.\nThanks.\tMerci.\n")
        ...     keras_attnmem.data.read_pairs(path)
        [Pair(source='Hello.', target='Bonjour.'), Pair(source='Thanks.', target='Merci.')]
    """
    paths = [path] if target_path is None else [path, target_path]
    pairs = as_pairs(paths, encoding, columns=(source_column, target_column))
    return [Pair(pair.source, pair.target) for pair in pairs]


def as_pairs(
    data: Any,
    encoding: str = "utf-8",
    argument: str = "data",
    keep_empty: bool = False,
    columns: Columns = (None, None),
) -> list[PlacedPair]:
    """The pairs in one file or two, a list of pairs or dicts, or a `tf.data.Dataset`. Only a single
    file has `columns` to pick."""
    rows = list(rows_of(data, argument))
    if not rows or not all(isinstance(row, str | os.PathLike) for row in rows):
        return _complete(_from_rows(rows, argument), f"`{argument}`", keep_empty)
    if len(rows) == 1:
        table = read_table_columns(rows[0], encoding, _layout(rows[0], columns))
        name, origin = str(rows[0]), table.description
        found: Iterable[PlacedPair] = (
            PlacedPair(source, target, f"{name}, line {n}") for n, (source, target) in table.rows
        )
    elif len(rows) == 2:
        name = origin = f"{rows[0]} and {rows[1]}"
        found = _aligned(rows[0], rows[1], encoding)
    else:
        expected = "one file of pairs, two aligned files, or a list of (source, target) pairs"
        raise checks.refuse(argument, expected, f"{len(rows)} strings")
    pairs = _complete(found, name, keep_empty)
    log_reading(_log, "Pairs", origin, len(pairs), pairs[0].source, pairs[0].target)
    return pairs


def _layout(path: FilePath, columns: Columns) -> Layout:
    """`columns` are two headings, or two numbers from 1."""
    for field, column in zip(Pair._fields, columns, strict=True):
        if not isinstance(column, str | None):
            raise checks.refuse(f"{field}_column", "a heading, or a number such as '2'", column)
    are_numbers = [bool(re.fullmatch("[0-9]{1,4}", column)) for column in columns if column]
    if not any(are_numbers) or format_of(path) in JSON_LINES:
        return _LAYOUT._replace(named=columns)
    if all(are_numbers):
        numbers = [int(columns[0] or 1) - 1, int(columns[1] or 2) - 1]
        if min(numbers) >= 0 and numbers[0] != numbers[1]:
            return _LAYOUT._replace(numbers=numbers)
    raise InputError(
        "`source_column` and `target_column` (--source-column, --target-column) must be two "
        f"headings, or two different numbers from 1. Received: {columns!r:.80}"
    )


def _from_rows(rows: Iterable[Any], argument: str) -> Iterator[PlacedPair]:
    names = Pair._fields
    found = collect(rows, argument, lambda row: list(map(as_text, names, fields_of(row, names))))
    for index, (source, target) in enumerate(found):
        yield PlacedPair(source, target, f"{argument}[{index}]")


def _aligned(source_path: FilePath, target_path: FilePath, encoding: str) -> Iterator[PlacedPair]:
    sides = [
        [as_text("text", line) for line in read_sentences(path, encoding)]
        for path in (source_path, target_path)
    ]
    for path, lines in zip((source_path, target_path), sides, strict=True):
        refuse_json(path, lines, "aligned lines")
    shorter, longer = sorted(sides, key=len)
    if any(longer[len(shorter) :]):  # Blank lines at the end of a file shift nothing.
        raise InputError(
            f"{source_path} has {len(sides[0]):,} lines and {target_path} has {len(sides[1]):,}. "
            "Aligned files need one line each for every sentence."
        )
    if shorter and all("\t" in line for line in itertools.chain(*sides) if line) and any(shorter):
        raise InputError(
            f"Two files are a source and its target, but every line of {source_path} and "
            f"{target_path} has a tab, as files of pairs do. Join files of pairs into one."
        )
    for number, (source, target) in enumerate(zip(*sides, strict=False), 1):
        yield PlacedPair(source, target, f"{source_path}, line {number}")


def _complete(pairs: Iterable[PlacedPair], name: str, keep_empty: bool) -> list[PlacedPair]:
    found = [pair for pair in pairs if pair.source or pair.target]
    complete = [pair for pair in found if pair.source and pair.target]
    if not complete:
        raise InputError(f"There is no pair of sentences in {name}.")
    if keep_empty:
        return found
    if skipped := len(found) - len(complete):
        _log.warning("Skipped %d of the pairs in %s, for an empty side.", skipped, name)
    return complete
