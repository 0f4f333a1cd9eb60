"""Running text: one sentence or paragraph a line."""

import json
import logging
import os
import re
from collections.abc import Mapping
from typing import Any

from keras_attnmem.data.arpa_start import ARPA_START
from keras_attnmem.data.given import as_text, rows_of
from keras_attnmem.data.lines import FilePath, format_of, read_sentences
from keras_attnmem.data.summary import log_reading
from keras_attnmem.errors import InputError

_SNIFFED_LINES = 1000
_log = logging.getLogger(__name__)


def as_lines(data: Any, encoding: str = "utf-8", argument: str = "data") -> list[str]:
    """The lines that are not blank in a file, a list of sentences, or a `tf.data.Dataset`.
    A sentence may be the `text` of a dict.

    A list is of files if it holds a `pathlib.Path`, or if half of its strings name files or look
    like `name.txt`. So a mistyped name is an error, and not a sentence.
    """
    lines, rows = [], list(rows_of(data, argument, has_fields=False))
    named = [isinstance(row, str) and _is_name(row) for row in rows[:100]]
    are_files = 2 * sum(named) >= len(named) and all(isinstance(row, str) for row in rows)
    for index, row in enumerate(rows):
        if isinstance(row, os.PathLike) or isinstance(data, str) or are_files:
            lines += _read(row, encoding)
            continue
        sentence = row.get("text", row) if isinstance(row, Mapping) else row
        try:
            lines += as_text("sentence", sentence).split("\n")
        except ValueError as error:
            raise InputError(f"{argument}[{index}]: {error}") from None
    if not (lines := [line for line in lines if line.strip()]):
        raise InputError(f"There is no text in `{argument}`: {data!s:.200}")
    return lines


def _read(path: FilePath, encoding: str) -> list[str]:
    lines = [line for line in read_sentences(path, encoding) if line.strip()]
    if not lines:
        return []
    if ARPA_START.search("\n".join(lines[:_SNIFFED_LINES])):
        raise InputError(
            f"{path} holds an n-gram model, not text. To read it, give it as a file, alone, to "
            "--model ngram --train."
        )
    is_json = format_of(path) in (".json", ".jsonl", ".ndjson") and lines[0].lstrip()[0] in '{["'
    if is_json or all(map(_is_json_object, lines[:20])):
        raise InputError(
            f"{path} is JSON, not running text: it starts with {lines[0]!r:.60}. Write its texts "
            "to a file, one a line, as `jq -r .text` does."
        )
    log_reading(_log, "Lines", path, len(lines), lines[0])
    return lines


def _is_json_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _is_name(text: str) -> bool:
    return os.path.isfile(text) or bool(re.fullmatch(r"\S+\.(txt|gz|bz2|xz)", text))
