"""Reading a text file line by line, within limits."""

import gzip
import os
import zlib
from collections.abc import Iterator

from keras_attnmem import checks
from keras_attnmem.errors import InputError

FilePath = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 1_000_000
MAX_FILE_CHARACTERS = 1_000_000_000


def read_lines(path: FilePath, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The numbered lines of a file, unpacked if its name ends in `.gz`, without their ends."""
    opener = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    number = total = 0
    try:
        with opener(path, "rt", encoding=encoding) as file:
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
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}."
        ) from error


def line_error(path: FilePath, number: int, problem: str) -> InputError:
    """The error for one line of a file."""
    return InputError(f"{path}, line {number}: {problem}")
