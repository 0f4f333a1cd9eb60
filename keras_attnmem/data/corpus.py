"""Running text: one sentence or paragraph a line."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from keras_attnmem.data.arpa_start import ARPA_START
from keras_attnmem.data.given import as_text, names_files, rows_of
from keras_attnmem.data.lines import FilePath, read_sentences, refuse_json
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
    are_files = names_files(rows)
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
    refuse_json(path, lines, "running text")
    log_reading(_log, "Lines", path, len(lines), lines[0])
    return lines
