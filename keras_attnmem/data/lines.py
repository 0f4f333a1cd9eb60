"""Reading a text file, packed or not, within limits."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO, Any, TextIO

from keras_attnmem import checks
from keras_attnmem.errors import InputError, reason

FilePath = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 1_000_000
MAX_FILE_BYTES = 1_000_000_000
"""Unpacked."""
WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (*WORKBOOKS, ".csv", ".tsv")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
"""What opens a compressed file, by its suffix."""
_OTHER_FORMATS = {
    **dict.fromkeys([".yaml", ".yml"], "YAML"),
    **dict.fromkeys([".xml", ".tmx", ".xlf", ".xliff"], "XML"),
    **dict.fromkeys([".html", ".htm"], "HTML"),
    **dict.fromkeys([".doc", ".docx", ".odt", ".rtf", ".pages"], "a word processor's document"),
    **dict.fromkeys([*WORKBOOKS, ".xls", ".xlsb", ".ods", ".numbers"], "a spreadsheet"),
    **dict.fromkeys([".parquet", ".arrow", ".feather", ".sqlite", ".pkl"], "a binary table"),
    ".toml": "TOML",
    ".pdf": "PDF",
}
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def format_of(path: FilePath) -> str:
    """The suffix, before any of compression."""
    name = PurePath(PurePath(path).name.lower())
    return PurePath(name.stem).suffix if name.suffix in (*OPENERS, ".zip") else name.suffix


def read_lines(path: FilePath, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, without their ends, of which a carriage return is one."""
    for number, block in read_blocks(path, encoding):
        yield from enumerate(block.removesuffix("\n").split("\n"), number)


def filled_lines(path: FilePath, encoding: str) -> tuple[str, Iterator[tuple[int, str]]]:
    """The first line that is not blank, trimmed, and all such lines. A workbook has none."""
    numbered = () if format_of(path) in WORKBOOKS else read_lines(path, encoding)
    lines = ((number, line) for number, line in numbered if line.strip())
    first = list(itertools.islice(lines, 1))
    return first[0][1].strip() if first else "", itertools.chain(first, lines)


def read_sentences(path: FilePath, encoding: str = "utf-8") -> list[str]:
    """The lines of free text, where nothing would show that one was cut in two. So a lone carriage
    return is a space, unless that is how most of the file's lines end."""
    text = "".join(block for _, block in read_blocks(path, encoding, newline=""))
    text = re.sub("\r\r?\n", "\n", text)
    text = text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")
    lines = text.removesuffix("\n").split("\n") if text else []
    for number, line in enumerate(lines, 1):
        _check_length(path, number, len(line))
    return [line.removeprefix("\ufeff") for line in lines]


def read_blocks(
    path: FilePath, encoding: str, newline: str | None = None
) -> Iterator[tuple[int, str]]:
    """A file's text in blocks of whole lines, each with the number of its first. `newline` is
    as for `open`."""
    number, total = 1, 0
    with _opened_as_text(path, encoding, newline) as file:
        # Only the last line of a block of this size can be too long.
        while block := file.read(MAX_LINE_CHARACTERS):
            last_start = max(block.rfind("\n"), block.rfind("\r")) + 1
            block += file.readline(MAX_LINE_CHARACTERS + 1)
            _refuse_nuls(path, number, block, encoding)
            last_number = number + block.count("\n", 0, last_start)
            _check_length(path, last_number, len(block[last_start:].rstrip("\r\n")))
            if (total := total + len(block)) > MAX_FILE_BYTES:  # A pipe has no size before.
                raise _too_large(path)
            # Files joined with `cat` have a byte order mark on later lines too.
            yield number, block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
            number = last_number + 1


def read_text(path: FilePath, encoding: str) -> str:
    """All of a file, however long its lines."""
    with _opened_as_text(path, encoding, None) as file:
        return file.read().removeprefix("\ufeff")


@contextlib.contextmanager
def _opened_as_text(path: FilePath, encoding: str, newline: str | None) -> Iterator[TextIO]:
    check_encoding(encoding)
    try:
        with _open(path) as binary, _decoded(path, binary, encoding, newline) as file:
            yield file
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error


def line_error(path: FilePath, number: int, problem: str) -> InputError:
    """The error for one line of a file."""
    return InputError(f"{path}, line {number}: {problem}")


def refuse_json(path: FilePath, lines: list[str], expected: str) -> None:
    """Raises an error if the `lines` of a file, which should be the `expected`, are JSON."""
    start = list(itertools.islice(filter(str.strip, lines), 20))
    if not start or start[0].lstrip()[0] not in '{["':
        return
    is_named = format_of(path) in (".json", *JSON_LINES)
    if is_named or all(_is_json(x, dict) for x in start) or _is_json("\n".join(lines), dict | list):
        raise InputError(
            f"{path} is JSON, not {expected}: it starts with {start[0]!r:.60}. Write its texts "
            "to a file, one a line, as `jq -r` does."
        )


def _is_json(text: str, kind: Any) -> bool:
    try:
        return isinstance(json.loads(text), kind)
    except (ValueError, RecursionError):
        return False


def _decoded(path: FilePath, binary: Any, encoding: str, newline: str | None) -> TextIO:
    if os.path.isfile(path):
        binary.seek(MAX_FILE_BYTES)
        if binary.read(1):
            raise _too_large(path)
        binary.seek(0)
    return io.TextIOWrapper(binary, marked_encoding(binary.peek(3), encoding), newline=newline)


def marked_encoding(start: bytes, encoding: str) -> str:
    """`encoding`, unless that is the default and a byte order mark names another."""
    return json.detect_encoding(start[:3]) if codecs.lookup(encoding).name == "utf-8" else encoding


def wrong_encoding(subject: object, encoding: str) -> InputError:
    """The error for a file that cannot be decoded."""
    return InputError(
        f"{subject} is not {encoding} text. Save it as UTF-8, or name its encoding with the "
        "`encoding` option, as in --encoding cp1252."
    )


def check_encoding(encoding: str) -> None:
    """Raises an error unless `encoding` names one of text."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError) as error:
        raise checks.refuse("encoding", "a text encoding such as 'cp1252'", encoding) from error


def _too_large(path: FilePath) -> InputError:
    return InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes of text. Use a part of it.")


def _open(path: FilePath) -> IO[bytes]:
    if kind := _OTHER_FORMATS.get(format_of(path)):
        advice = "Save a table as .xlsx, .csv or .jsonl, and plain text as .txt."
        raise InputError(f"{path} is {kind}, in a format that is not read here. {advice}")
    if format_of(path) in (".tar", ".tgz", ".tbz2", ".txz"):
        raise InputError(f"{path} is a tar archive. Unpack it, and name the files in it.")
    suffix = PurePath(path).suffix.lower()
    if suffix != ".zip":
        return OPENERS.get(suffix, open)(path, "rb")
    with zipfile.ZipFile(path) as archive:
        # Names such as _about.txt, __MACOSX/ and .DS_Store accompany the data.
        names = [
            item.filename
            for item in archive.infolist()
            if not item.is_dir() and not PurePath(item.filename).name.startswith(("_", "."))
        ]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name one of them.")
        return archive.open(names[0])


def _check_length(path: FilePath, number: int, length: int) -> None:
    if length > MAX_LINE_CHARACTERS:
        raise line_error(path, number, f"is over {MAX_LINE_CHARACTERS:,} characters.")


def _refuse_nuls(path: FilePath, number: int, block: str, encoding: str) -> None:
    if (place := block.find("\0")) >= 0:
        problem = (
            f"has a NUL character, so it is not {encoding} text. If it is UTF-16 without a byte "
            "order mark, add --encoding utf-16-le. If it is an archive, unpack it."
        )
        raise line_error(path, number + block.count("\n", 0, place), problem)
