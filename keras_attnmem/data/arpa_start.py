"""Telling an ARPA file from text by how it starts."""

import contextlib
import itertools
import os
import re

from keras_attnmem.data.lines import FilePath, read_blocks
from keras_attnmem.errors import InputError

ARPA_START = re.compile(r"^[ \t]*\\data\\\s+ngram\s+1\s*=\s*\d", re.MULTILINE)


def holds_arpa(path: FilePath, encoding: str) -> bool:
    """Whether a file starts as an n-gram model does, after any preface. A pipe is left unread."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(InputError):  # Whatever reads the file reports that.
        start = itertools.islice(read_blocks(path, encoding), 1)
        return any(ARPA_START.search(block) for _, block in start)
    return False
