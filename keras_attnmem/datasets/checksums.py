"""The SHA-256 of the published files that come over plain HTTP."""

import gzip
import hashlib
import zlib
from pathlib import Path, PurePosixPath

from keras_attnmem.errors import InputError, reason

TABLE = Path(__file__).with_name("checksums.txt")


def published(data_set: str, pattern: str) -> str | None:
    """The checksum of that data set's file whose path matches `pattern`, if one is known."""
    for line in TABLE.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            checksum, path = line.split()
            if PurePosixPath(path).match(f"{data_set}/{pattern}"):
                return checksum
    return None


def sha256(path: Path, unzip: bool) -> str:
    """The checksum of a file, or with `unzip` of what a gzip file holds."""
    try:
        with gzip.GzipFile(path) if unzip else path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error
