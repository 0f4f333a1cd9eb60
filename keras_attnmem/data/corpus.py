"""Running text: one sentence or paragraph a line."""

import os
import re
from collections.abc import Mapping
from typing import Any

from keras_attnmem.data.given import as_text, rows_of
from keras_attnmem.data.lines import read_lines
from keras_attnmem.errors import InputError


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
            lines += [line for _, line in read_lines(row, encoding)]
            continue
        try:
            lines += as_text(
                "sentence", row.get("text", row) if isinstance(row, Mapping) else row
            ).split("\n")
        except ValueError as error:
            raise InputError(f"{argument}[{index}]: {error}") from None
    if not (lines := [line for line in lines if line.strip()]):
        raise InputError(f"There is no text in `{argument}`: {data!s:.200}")
    return lines


def _is_name(text: str) -> bool:
    return os.path.isfile(text) or bool(re.fullmatch(r"\S+\.(txt|gz)", text))
