"""Reading a text file line by line, within limits."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePath
from typing import TextIO

from keras_attnmem import checks
from keras_attnmem.errors import InputError, reason

FilePath = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 1_000_000
MAX_FILE_CHARACTERS = 1_000_000_000


def read_lines(path: FilePath, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, without their ends. A `.gz` or `.zip` is unpacked."""
    number = total = 0
    try:
        with _open(path, encoding) as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number, total, line = number + 1, total + len(line), line.rstrip("\n")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise line_error(path, number, f"is over {MAX_LINE_CHARACTERS:,} characters.")
                if total > MAX_FILE_CHARACTERS:
                    raise InputError(f"{path} is over {MAX_FILE_CHARACTERS:,} characters.")
                # Files joined with `cat` have a byte order mark on later lines too.
                yield number, line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding with the "
            "`encoding` option, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except LookupError as error:
        raise checks.refuse("encoding", "a text encoding such as 'cp1252'", encoding) from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error


def _open(path: FilePath, encoding: str) -> TextIO:
    suffix = PurePath(path).suffix.lower()
    if suffix != ".zip":
        return (gzip.open if suffix == ".gz" else open)(path, "rt", encoding=encoding)
    with zipfile.ZipFile(path) as archive:
        # Names such as _about.txt, __MACOSX/ and .DS_Store accompany the data.
        names = [
            item.filename
            for item in archive.infolist()
            if not item.is_dir() and not PurePath(item.filename).name.startswith(("_", "."))
        ]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name one of them.")
        return io.TextIOWrapper(archive.open(names[0]), encoding)


def line_error(path: FilePath, number: int, problem: str) -> InputError:
    """The error for one line of a file."""
    return InputError(f"{path}, line {number}: {problem}")
